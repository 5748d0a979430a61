//! One pass of performance counters: chooses dispatches, and puts aqlprofile's packets around them.
//!
//! The command line plans the passes and works out the metrics. This only sets registers and records their values.

mod registers;
mod scheduler;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use hiptracer_codeobj::demangle;
use hiptracer_model::counting::{PASS_VARIABLE, Pass, Reading};
use hiptracer_model::settings::var;
use hiptracer_model::{Device, DispatchId, Numbering, Numbers, QueueId, is_runtime_kernel, timeline};
use hiptracer_rocm::hsa::{Agent, Packet, PacketKind};
use registers::Registers;
use scheduler::Scheduler;

use super::queue::Queue;
use super::{Gpu, active};
use crate::guest::{self, lock, quietly};
use crate::session::thread::{self, Thread};

/// More GPUs than a process can have.
const MAX_DEVICES: usize = 128;

pub struct Counting {
    pass: Pass,
    /// If given, chooses among the program's own launches by their numbers.
    launches: Option<Numbers>,
    launched: AtomicU64,
    numbering: Mutex<Numbering>,
    /// By device, from when it gets its first queue.
    devices: Box<[OnceLock<&'static Scheduler>]>,
}

impl Counting {
    /// `None` unless this run is a pass.
    pub fn new() -> Result<Option<Counting>, String> {
        let Some(text) = std::env::var(PASS_VARIABLE).ok().filter(|text| !text.is_empty()) else { return Ok(None) };
        Ok(Some(Counting {
            pass: text.parse()?,
            launches: std::env::var(var::LAUNCH).ok().and_then(|text| text.parse().ok()),
            launched: AtomicU64::new(0),
            numbering: Mutex::default(),
            devices: (0..MAX_DEVICES).map(|_| OnceLock::new()).collect(),
        }))
    }

    /// Readies a GPU that is about to get a queue. This calls the dynamic linker, so it holds no lock, and of two
    /// threads that race one wastes its work.
    pub fn prepare(&'static self, gpu: &'static Gpu, agent: Agent, device: Device) {
        /// Being registered after aqlprofile's destructors, this runs before them.
        extern "C" fn at_exit() {
            quietly(|| active()?.counting.as_ref().map(|counting| counting.all().for_each(Scheduler::stop_reading)));
        }
        let Some(place) = self.devices.get(device.0 as usize).filter(|place| place.get().is_none()) else { return };
        let registers: Registers =
            thread::with(gpu.session, |thread| thread.muted(|| Registers::new(gpu, self, agent)));
        let scheduler: &'static Scheduler = Box::leak(Box::new(Scheduler::new(registers, self.pass.patience)));
        if scheduler.registers.profile().is_some() {
            if guest::spawn("hiptracer-pmc", || scheduler.serve()).is_err() {
                return;
            }
            // SAFETY: it has no preconditions, and this library is never unmapped.
            unsafe { libc::atexit(at_exit) };
        }
        let _ = place.set(scheduler);
    }

    fn all(&self) -> impl Iterator<Item = &'static Scheduler> {
        self.devices.iter().filter_map(OnceLock::get).copied()
    }

    /// Returns `id` if the pass counts this dispatch. `id` is `None` for a dispatch that the capture leaves out.
    fn choose(&self, name: &str, device: Device, id: Option<DispatchId>) -> Option<DispatchId> {
        let is_asked_for: bool = match &self.launches {
            _ if is_runtime_kernel(name) => self.pass.runtime_kernels,
            Some(launches) => launches.contains(self.launched.fetch_add(1, Relaxed)),
            None => true,
        };
        let id: DispatchId = id.filter(|_| is_asked_for)?;
        let plain = if self.pass.filter.goes_by_name() { demangle(name) } else { name.into() };
        let kernel = timeline::Kernel { name: &plain, mangled: Some(name), ..Default::default() };
        self.pass.filter.keeps(&mut lock(&self.numbering), Some(device), &kernel).then_some(id)
    }

    /// If the last of `outgoing` is a dispatch, puts around it what makes it wait for its turn, and counts it.
    /// `original` is the packet as the program wrote it.
    pub fn surround(
        &self,
        thread: &Thread,
        queue: &Queue,
        original: &Packet,
        id: Option<DispatchId>,
        outgoing: &mut Vec<Packet>,
    ) -> Option<()> {
        let gpu: &Gpu = active().filter(|_| original.kind() == PacketKind::Dispatch)?;
        let scheduler: &Scheduler = self.devices.get(queue.device.0 as usize)?.get()?;
        let chosen: Option<DispatchId> = self.choose(&gpu.code.at(original.kernel_object).name, queue.device, id);
        if let Some(dispatch) = chosen {
            scheduler.registers.record(dispatch, scheduler.registers.refusal().unwrap_or(Reading::Awaited));
        }
        scheduler.enter(gpu, thread, queue.id, chosen, outgoing)
    }

    /// Forgets a queue that is about to be destroyed.
    pub fn leave(&self, queue: QueueId) {
        self.all().for_each(|scheduler| scheduler.leave(Some(queue)));
    }

    /// Forgets all queues, since the runtime is shutting down and frees all signals and buffers.
    pub fn close(&self) {
        self.all().for_each(|scheduler| scheduler.leave(None));
    }
}
