//! Device memory that the CPU reaches with no call: through a large BAR, or on an APU.
//!
//! Reading all of it across the bus would take far too long, and a driver's page tables do not say what the CPU has
//! touched. So a few places are read. An allocation in which one has changed while no GPU could have changed it is
//! followed from then on like pinned memory. The places are:
//!
//! - the start and a few more words of a new allocation, before the next kernel and when GPU work is first given it;
//! - what the last kernels' pointers point to, when a wait leaves the GPUs idle and again before the next work.
//!
//! Any kernel may write any allocation, through an address that it works out. So data in a new allocation is known to
//! be the CPU's only if no kernel has run since the allocation was last seen to hold zeros.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Mutex;

use hiptracer_model::change::Author;
use hiptracer_model::{Allocation, BLOCK_BYTES, Direction, MemoryKind, Order, ProblemKind, RangeSet, Ticks};

use super::raw;
use super::site::Site;
use super::transfer::Described;
use crate::gpu;
use crate::guest::lock;

/// How many pointers of the last kernels are kept, and how much is read at each.
const WINDOWS: usize = 8;
const WINDOW_BYTES: u64 = 32;
/// Of a new allocation, this much of the start is read, and this many words of the rest.
const START_BYTES: u64 = 256;
const SPOTS: u64 = 4;
/// A larger allocation is not followed for a write to one window, since every launch would then read all of it.
const LARGEST_ADOPTED: u64 = 64 << 20;
/// After an allocation, the newest unused allocations are sampled at each of this many waits.
const SAMPLED_WAITS: u32 = 16;
/// How many of them that is.
const SAMPLED_AT_A_WAIT: usize = 8;

const UNKNOWN_AUTHOR: &str = "a device allocation held data before any call had named it, and either the CPU wrote \
    it directly or a kernel worked out its address";

#[derive(Default)]
struct Known {
    /// The ranges that have been freed, and so may hold old data.
    used: RangeSet,
    /// Whether the driver has given memory that is not zero, or that the CPU cannot look at.
    must_clear_all: bool,
    /// The number of the block in which the last allocation ended.
    last_block: u64,
    /// The allocations that no call has named yet.
    fresh: BTreeSet<u64>,
    /// Those of them that held zeros after the last kernel, so that only the CPU can have put data there.
    cpu_only: BTreeSet<u64>,
    /// How many more waits will add to `cpu_only`.
    sampled_waits_left: u32,
    /// Whether a kernel has been launched since the GPUs were last seen idle.
    may_be_running: bool,
    /// The places that the last kernels were given, newest last.
    recent: VecDeque<Range<u64>>,
    /// How many of those the last kernel was given, if no other work and no wait has come since.
    newest: usize,
    /// How many kernels and copies have come.
    work: u64,
    /// What some places held when the GPUs were last seen idle, if no work has come since.
    windows: Vec<(Range<u64>, Vec<u8>)>,
}

#[derive(Default)]
pub struct Direct(Mutex<Known>);

/// A copy of a little device memory, if the CPU can read it.
fn glimpse(range: Range<u64>) -> Option<Vec<u8>> {
    // SAFETY: the range is in one live allocation, all of which is mapped as its first page is.
    raw::is_readable(range.start).then(|| unsafe { raw::bytes(range) }.to_vec())
}

/// Fills `bytes` from live device memory, with the CPU if it can, and says whether it could.
pub fn read(address: u64, bytes: &mut [u8]) -> bool {
    let seen: Option<Vec<u8>> = glimpse(address..address + bytes.len() as u64);
    seen.map(|seen| bytes.copy_from_slice(&seen)).is_some() || gpu::read(address, bytes)
}

/// Whether so many bytes at the start of an allocation and a few words of the rest are zero, if the CPU can read it.
fn looks_zero(&Allocation { address, bytes, .. }: &Allocation, start: u64) -> Option<bool> {
    let spot = |number: u64| (bytes / SPOTS * number).saturating_sub(8) & !7;
    let spots = (1..=SPOTS).filter(|_| bytes > START_BYTES).map(|number| spot(number)..spot(number) + 8);
    let mut places = std::iter::once(0..bytes.min(start)).chain(spots);
    places.try_fold(true, |is_zero, place| {
        Some(is_zero && glimpse(address + place.start..address + place.end)?.iter().all(|&byte| byte == 0))
    })
}

fn span(allocation: &Allocation) -> Range<u64> {
    allocation.address..allocation.address + allocation.bytes
}

fn device_allocation(site: &Site, address: u64) -> Option<Allocation> {
    site.state.ledger.allocations.at(address).filter(|found| found.kind == MemoryKind::Device)
}

impl Known {
    /// Follows a fresh allocation from now on if it holds data, and says whether it does.
    fn adopt_if_written(&mut self, site: &Site, moment: Ticks, allocation: &Allocation, author: Author) -> bool {
        if looks_zero(allocation, START_BYTES) != Some(false) {
            return false;
        }
        if author != Author::Cpu {
            site.problem(ProblemKind::Unfaithful, UNKNOWN_AUTHOR);
        }
        if author == Author::Cpu || allocation.bytes <= LARGEST_ADOPTED {
            site.state.shared.adopt_fresh(site, moment, span(allocation), author);
        }
        // A program that fills one allocation with the CPU is likely to fill the next one too.
        self.sampled_waits_left = SAMPLED_WAITS;
        true
    }

    /// Comes before work that names an allocation.
    fn touch(&mut self, site: &Site, moment: Ticks, allocation: &Allocation) {
        if self.fresh.remove(&allocation.address) {
            // Zeros have the checksum 0.
            let doubtful = Author::Doubtful { old: 0, is_final: !self.may_be_running };
            let author: Author = if self.cpu_only.remove(&allocation.address) { Author::Cpu } else { doubtful };
            self.adopt_if_written(site, moment, allocation, author);
        }
    }

    /// Comes before a kernel, after which nobody could tell the CPU's data from the kernel's.
    fn sample_before_kernel(&mut self, site: &Site, moment: Ticks) {
        let addresses: BTreeSet<u64> = std::mem::take(&mut self.cpu_only);
        for allocation in addresses.into_iter().filter_map(|address| device_allocation(site, address)) {
            if self.adopt_if_written(site, moment, &allocation, Author::Cpu) {
                self.fresh.remove(&allocation.address);
            }
        }
        self.may_be_running = true;
    }

    /// Follows a wait that has left the GPUs idle.
    fn sample_when_idle(&mut self, site: &Site) {
        if std::mem::take(&mut self.may_be_running) && self.sampled_waits_left > 0 {
            self.sampled_waits_left -= 1;
            let newest = self.fresh.iter().rev().take(SAMPLED_AT_A_WAIT);
            let allocations = newest.filter_map(|&address| device_allocation(site, address));
            let unwritten = allocations.filter(|allocation| looks_zero(allocation, START_BYTES) == Some(true));
            self.cpu_only.extend(unwritten.map(|allocation| allocation.address));
        }
    }
}

impl Direct {
    /// Makes sure that new device memory holds zeros, as a replay's does. A result that includes bytes which the program
    /// never wrote could otherwise not be repeated. Memory that comes straight from the driver is only sampled.
    pub fn allocated(&self, site: &Site, allocation: &Allocation) {
        let Range { start, end } = span(allocation);
        if start == end {
            return;
        }
        let must_clear: bool = {
            let mut known = lock(&self.0);
            let is_used: bool = known.used.overlaps(&(start..end));
            // The runtime cuts small allocations from the driver's blocks, so one sample speaks for many.
            let block: u64 = (end - 1) / BLOCK_BYTES;
            let is_new_block: bool = std::mem::replace(&mut known.last_block, block) != block;
            let is_zero: Option<bool> = if is_new_block && !is_used { looks_zero(allocation, 8) } else { Some(true) };
            // Old data in a small allocation may be the runtime's own, and says nothing of the driver.
            known.must_clear_all |= is_zero.is_none_or(|is_zero| !is_zero && allocation.bytes >= BLOCK_BYTES);
            is_used || is_zero != Some(true) || known.must_clear_all
        };
        // The fill is a kernel, which would wait for ever behind one that fills the GPU and waits for this thread.
        if must_clear && site.state.watch.is_lagging() {
            return;
        }
        if must_clear {
            gpu::clear(allocation);
        }
        if site.session.settings.cpu_writes {
            let known: &mut Known = &mut lock(&self.0);
            known.fresh.insert(start);
            known.cpu_only.insert(start);
            known.sampled_waits_left = SAMPLED_WAITS;
        }
    }

    /// Comes before device memory is freed.
    pub fn freed(&self, allocation: &Allocation) {
        let Range { start, end } = span(allocation);
        let known: &mut Known = &mut lock(&self.0);
        known.fresh.remove(&start);
        known.cpu_only.remove(&start);
        known.recent.retain(|place| !(start..end).contains(&place.start));
        known.windows.retain(|(place, _)| !(start..end).contains(&place.start));
        known.used.insert(start..end);
    }

    /// Comes before a copy, just after `moment`. What a download finds is a result, which a replay must produce itself,
    /// unless no kernel can have written it.
    pub fn copying(&self, site: &Site, moment: Ticks, copy: &Described) {
        if copy.transfer.direction != Direction::DeviceToHost {
            return self.touch(site, moment, copy.addresses());
        }
        let known: &mut Known = &mut lock(&self.0);
        for allocation in copy.addresses().filter_map(|address| device_allocation(site, address)) {
            if known.cpu_only.contains(&allocation.address) {
                known.touch(site, moment, &allocation);
            } else if known.fresh.contains(&allocation.address) && looks_zero(&allocation, START_BYTES) == Some(false) {
                site.problem(ProblemKind::Unfaithful, UNKNOWN_AUTHOR);
            }
        }
    }

    /// Comes before work, just after `moment`, that is given or carries these addresses.
    pub fn touch(&self, site: &Site, moment: Ticks, addresses: impl Iterator<Item = u64>) {
        let known: &mut Known = &mut lock(&self.0);
        if !known.fresh.is_empty() {
            let bounds: Range<u64> = site.state.ledger.allocations.bounds();
            let found = addresses.filter(|it| bounds.contains(it)).filter_map(|it| device_allocation(site, it));
            found.for_each(|allocation| known.touch(site, moment, &allocation));
        }
    }

    /// Comes before a copy into a span. The copy may still be under way when the kernels have ended.
    pub fn overwriting(&self, span: &Range<u64>) {
        let known: &mut Known = &mut lock(&self.0);
        known.recent.retain(|place| place.end <= span.start || span.end <= place.start);
        known.windows.clear();
        known.work += 1;
    }

    /// Comes before a kernel with these arguments.
    pub fn launching(&self, site: &Site, moment: Ticks, words: impl Iterator<Item = u64>) {
        let known: &mut Known = &mut lock(&self.0);
        let mut places: Vec<Range<u64>> = Vec::new();
        for pointer in words.filter(|&word| word >> 32 != 0 && word >> 47 == 0) {
            if let Some(allocation) = device_allocation(site, pointer) {
                known.touch(site, moment, &allocation);
                let place: Range<u64> = pointer..span(&allocation).end.min(pointer + WINDOW_BYTES);
                if places.len() < WINDOWS && !places.contains(&place) {
                    places.push(place);
                }
            }
        }
        known.sample_before_kernel(site, moment);
        known.windows.clear();
        known.work += 1;
        known.newest = places.len();
        known.recent.retain(|place| !places.contains(place));
        known.recent.extend(places);
        known.recent.drain(..known.recent.len().saturating_sub(WINDOWS));
    }

    /// Follows a call that waited. After a wait for a stream whose last work was a kernel, a program may read that
    /// kernel's result with the CPU, as PyTorch's `item` does. So with `stores`, samples of it are stored.
    pub fn after_wait(&self, site: &Site, stores: bool) {
        let settings = &site.session.settings;
        let is_wanted: bool = settings.cpu_writes && settings.host_data && lock(&self.0).windows.is_empty();
        let work: u64 = lock(&self.0).work;
        if !is_wanted || site.state.launches.is_any_under_way() || !gpu::is_idle() {
            return;
        }
        let known: &mut Known = &mut lock(&self.0);
        // Another thread has launched meanwhile.
        if known.work != work {
            return;
        }
        known.sample_when_idle(site);
        let unfollowed = known.recent.iter().filter(|place| site.state.shared.exposure(place).is_none());
        known.windows = unfollowed.filter_map(|place| Some((place.clone(), glimpse(place.clone())?))).collect();
        let newest: usize = std::mem::take(&mut known.newest);
        for (place, bytes) in known.windows.iter().rev().take(newest).filter(|_| stores) {
            site.change(site.now(), Author::Sample, place.start, bytes, std::slice::from_ref(&(0..bytes.len())));
        }
    }

    /// Comes before any work is given to a GPU.
    pub fn before_work(&self, site: &Site) {
        let known: &mut Known = &mut lock(&self.0);
        known.newest = 0;
        for (place, old) in std::mem::take(&mut known.windows) {
            let Some(new) = glimpse(place.clone()).filter(|new| *new != old) else { continue };
            let Some(allocation) = device_allocation(site, place.start) else { continue };
            if site.state.shared.exposure(&place).is_some() {
                continue;
            }
            site.order(Order::SyncDevice);
            // The CPU's write hides what the kernel left here, so a replay checks that first.
            site.change(site.now(), Author::Sample, place.start, &old, std::slice::from_ref(&(0..old.len())));
            if allocation.bytes <= LARGEST_ADOPTED {
                site.state.shared.adopt_used(site, span(&allocation));
            } else {
                site.change(site.now(), Author::Cpu, place.start, &new, std::slice::from_ref(&(0..new.len())));
                let message: &str = "the CPU wrote straight to a device allocation of over 64 MiB that kernels had \
                    used, and only some of those writes are recorded";
                site.problem(ProblemKind::Unfaithful, message);
            }
        }
    }
}
