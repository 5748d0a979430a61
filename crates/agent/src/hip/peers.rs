//! Device memory and events that the program shares with other processes.
//!
//! Each process is replayed alone, so its peers are taken as its other threads are. Memory that it exports or imports
//! becomes a [shared region](super::shared), whose changes are stored. To a replay an import is an allocation, and a
//! peer's event is one that has always happened.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hiptracer_model::{Allocation, Device, HipEvent, MemoryKind, Order, PhysicalMemory, QUIET_RANGE, Step, Virtual};
use hiptracer_rocm::hip::Status;
use hiptracer_rocm::roles::{Role, SharingCall, VirtualCall};
use rustc_hash::{FxHashMap, FxHashSet};

use super::allocate::{Freed, ON_DEVICE, given_range};
use super::shared::InReplay;
use super::site::Site;
use super::{Prepared, Returned};
use crate::frame::Frame;
use crate::gpu;
use crate::guest::lock;
use crate::polling::wait_until;

/// How long an export waits for the program's kernels.
const PATIENCE_AT_EXPORT: Duration = Duration::from_secs(2);
/// How long a peer's event is waited for. The peer has recorded it already, so it only awaits the peer's GPU.
const PATIENCE_FOR_EVENTS: Duration = Duration::from_secs(60);
/// A table of pointers is small, so only this much of an upload is searched for memory that is not shared yet.
const SEARCHED_WORDS: usize = 8 << 10;
const LATE_EVENT: &str = "an event of another process took over a minute, so what that process wrote may be missed";

/// Physical memory that is shared.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Physical {
    /// It is imported, and only its first mapping will tell its size.
    Unsized,
    Known,
}

#[derive(Clone, Copy)]
struct Mapping {
    bytes: u64,
    memory: PhysicalMemory,
    /// The first device that was given access.
    user: Option<Device>,
}

#[derive(Default)]
struct Known {
    /// How many times each import is open, by its address.
    imports: FxHashMap<u64, u64>,
    events: FxHashSet<HipEvent>,
    /// The allocations whose addresses have been uploaded, any of which may be exported later.
    escaped: FxHashSet<u64>,
    physical: FxHashMap<PhysicalMemory, Physical>,
    /// Every mapping of physical memory, since any may be exported later.
    mappings: BTreeMap<u64, Mapping>,
}

#[derive(Default)]
pub struct Peers {
    known: Mutex<Known>,
    shares_memory: AtomicBool,
}

impl Peers {
    /// Whether the program has ever shared memory with another process.
    pub fn shares_memory(&self) -> bool {
        self.shares_memory.load(Relaxed)
    }

    /// Notes the allocations that the start of an upload points to.
    pub fn note_pointers(&self, site: &Site, words: impl Iterator<Item = u64>) {
        let pointers = words.take(SEARCHED_WORDS).filter(|word| QUIET_RANGE.contains(word));
        for allocation in pointers.filter_map(|pointer| site.state.ledger.allocations.at(pointer)) {
            lock(&self.known).escaped.insert(allocation.address);
        }
    }
}

/// Follows memory that the site's device can reach, and that peers can write from now on.
fn follow(site: &Site, span: Range<u64>, in_replay: InReplay) {
    site.state.peers.shares_memory.store(true, Relaxed);
    site.state.staging.prepare(site);
    site.state.changes.forget(site, span.clone());
    site.state.shared.share(site, span, in_replay);
}

/// The same for memory that this process's kernels may have used.
fn follow_own(site: &Site, span: Range<u64>) {
    if !site.session.writes_steps() {
        return follow(site, span, InReplay::Zeros);
    }
    site.state.direct.before_work(site);
    site.state.direct.touch(site, site.now(), [span.start].into_iter());
    let is_idle: bool = wait_until(PATIENCE_AT_EXPORT, gpu::is_idle);
    if is_idle {
        site.order(Order::SyncDevice);
    }
    follow(site, span, if is_idle { InReplay::Same } else { InReplay::Unknown });
}

/// Runs after the allocation that holds an address has been exported.
pub fn exported(site: &Site, address: u64) {
    let allocation: Option<Allocation> = site.state.ledger.allocations.at(address);
    // Host memory is followed already, and a replay stops at work that is given memory of HSA's.
    if let Some(allocation) = allocation.filter(|it| matches!(it.kind, MemoryKind::Device | MemoryKind::Mapped))
        && !site.state.shared.has_peers_in(&allocation.span())
    {
        let device: Device = gpu::active().and_then(|gpu| gpu.device_at(address)).unwrap_or(site.device);
        follow_own(&Site { device, ..*site }, allocation.span());
        let has_escaped: bool = lock(&site.state.peers.known).escaped.contains(&allocation.address);
        site.state.shared.escape(has_escaped.then_some(allocation.address).into_iter());
    }
}

fn opened(site: &Site, pointer: u64, call: &Returned) -> Option<()> {
    let (mut address, mut bytes): (u64, u64) = (0, 0);
    // SAFETY: both are outputs of that size.
    if unsafe { (site.state.api()?.optional.address_range)(&mut address, &mut bytes, pointer) } != Status::SUCCESS {
        site.refuse(call.start, "HIP gave no size for memory that another process shared");
        return None;
    }
    let count: u64 = *lock(&site.state.peers.known).imports.entry(address).and_modify(|it| *it += 1).or_insert(1);
    if count == 1 {
        let allocation = Allocation { kind: MemoryKind::Device, address, bytes, flags: 0 };
        site.state.ledger.allocations.insert(allocation);
        site.step_at(call.end, Step::Allocate(allocation));
        follow(site, allocation.span(), InReplay::Zeros);
    }
    Some(())
}

/// Runs before a call that closes an import, and forgets the import if no other opening is left.
pub fn closing(site: &Site, pointer: u64) -> Option<Prepared> {
    let address: u64 = site.state.ledger.allocations.at(pointer)?.address;
    let mut known = lock(&site.state.peers.known);
    let count: &mut u64 = known.imports.get_mut(&address)?;
    *count -= 1;
    (*count == 0).then(|| known.imports.remove(&address))?;
    drop(known);
    Some(Prepared::Close(address, Freed::take(site, address..address + 1).into()))
}

/// Runs after a call of [`Role::Share`] has succeeded.
pub fn shared(
    site: &Site,
    frame: &Frame,
    kind: SharingCall,
    prepared: Option<Prepared>,
    call: &Returned,
) -> Option<()> {
    let known = || lock(&site.state.peers.known);
    match kind {
        SharingCall::ExportMemory => exported(site, frame.argument(1)),
        SharingCall::OpenMemory => opened(site, frame.output(0)?, call)?,
        SharingCall::CloseMemory => {
            let Prepared::Close(address, _) = prepared? else { return None };
            site.step_at(call.start, Step::Free { address, waits: true });
        }
        SharingCall::ExportEvent => _ = known().events.insert(HipEvent(frame.argument(1))),
        SharingCall::OpenEvent => {
            let event = HipEvent(frame.output(0)?);
            known().events.insert(event);
            site.step_at(call.end, Step::Order(Order::CreateEvent(event, 0)));
        }
        SharingCall::ImportPhysical => _ = known().physical.insert(PhysicalMemory(frame.output(0)?), Physical::Unsized),
        SharingCall::ExportPhysical => {
            let memory = PhysicalMemory(frame.argument(1));
            known().physical.entry(memory).or_insert(Physical::Known);
            follow_mappings(site, 0..u64::MAX, follow_own);
        }
    }
    Some(())
}

/// Follows the mappings of shared physical memory that begin in a range, once a device has access to them.
fn follow_mappings(site: &Site, range: Range<u64>, follow: impl Fn(&Site, Range<u64>)) {
    let mappings: Vec<(Device, Range<u64>)> = {
        let known = lock(&site.state.peers.known);
        let shared = known.mappings.range(range).filter(|(_, it)| known.physical.contains_key(&it.memory));
        shared.filter_map(|(&address, it)| Some((it.user?, address..address + it.bytes))).collect()
    };
    for (device, span) in mappings.into_iter().filter(|(_, span)| !site.state.shared.has_peers_in(span)) {
        follow(&Site { device, ..*site }, span.clone());
        // A kernel that is given one mapping may run on into the next.
        site.state.shared.escape([span.start].into_iter());
    }
}

/// Runs before the steps of any other call that has succeeded, and returns whether it is to have its steps.
pub fn observe(site: &Site, frame: &Frame, call: &Returned) -> bool {
    let known = || lock(&site.state.peers.known);
    match call.role {
        Role::Free => _ = known().escaped.remove(&frame.argument(0)),
        Role::DestroyEvent => _ = known().events.remove(&HipEvent(frame.argument(0))),
        // Shared memory is read as work is launched, so what the peer wrote before its event must be there by then.
        Role::WaitEvent if call.tracing && known().events.contains(&HipEvent(frame.argument(1))) => {
            let mark = site.state.api().and_then(|api| api.mark(site.stream));
            if !wait_until(PATIENCE_FOR_EVENTS, || mark.as_ref().is_none_or(|mark| mark.is_reached())) {
                site.unfaithful(LATE_EVENT);
            }
        }
        Role::Allocate { memory: MemoryKind::Mapped, .. } => {
            let memory = PhysicalMemory(frame.argument(3));
            let bytes: u64 = frame.argument(1);
            let mut known = known();
            known.mappings.insert(frame.argument(0), Mapping { bytes, memory, user: None });
            if let Some(state @ Physical::Unsized) = known.physical.get_mut(&memory) {
                *state = Physical::Known;
                let location: [u32; 2] = [ON_DEVICE, site.device.0];
                let create = Virtual::Create { memory, bytes: frame.argument(2).saturating_add(bytes), location };
                site.step_at(call.start, Step::Virtual(create));
            }
        }
        Role::Virtual(VirtualCall::Create) => {
            _ = frame.output(0).map(|new| known().physical.remove(&PhysicalMemory(new)))
        }
        Role::Virtual(VirtualCall::Unmap) => {
            known().mappings.extract_if(given_range(frame), |_, _| true).for_each(drop)
        }
        Role::Virtual(VirtualCall::Release) => {
            return known().physical.get(&PhysicalMemory(frame.argument(0))) != Some(&Physical::Unsized);
        }
        _ => {}
    }
    true
}

/// Runs after a device has been given access to the mappings in a range.
pub fn accessible(site: &Site, range: Range<u64>, device: Device) {
    lock(&site.state.peers.known)
        .mappings
        .range_mut(range.clone())
        .for_each(|(_, it)| _ = it.user.get_or_insert(device));
    follow_mappings(site, range, |site, span| follow(site, span, InReplay::Unknown));
}
