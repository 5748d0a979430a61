//! Kernel dispatch packets: getting scratch from the runtime, running the kernel, and naming what went wrong.

use std::sync::atomic::Ordering;

use hiptracer_codeobj::KernelDescriptor;
use hiptracer_exec::{Access, Cause, Dispatch, Error, Executor, Host, Message, Observer, Scratch, Stats};
use hiptracer_isa::Isa;
use zerocopy::FromBytes;

use super::aql::field;
use super::halt::{EXCEPTION, ILLEGAL_INSTRUCTION, INVALID_DISPATCH, MEMORY_VIOLATION};
use super::{Halt, Processor, blit, source, symbol};
use crate::clock::GPU_HZ;
use crate::counters::Watch;
use crate::events::EventId;
use crate::hardware::{ENGINE_MHZ, LDS_APERTURE, SCRATCH_APERTURE, SHADER_ENGINES};
use crate::memory::{MemoryFault, Reason};

const NEED_SCRATCH_WAVE64: u64 = 0x1;
const NEED_SCRATCH_WAVE32: u64 = 0x400;
const DONE_WITH_SCRATCH: u64 = 0x200;
/// The queue property with which the runtime lends a large scratch area for one dispatch.
const USE_SCRATCH_ONCE: u32 = 1 << 4;

/// `hsa_kernel_dispatch_packet_t`.
#[derive(FromBytes)]
#[repr(C)]
pub struct Packet {
    _header: [u16; 2],
    workgroup: [u16; 3],
    _reserved: u16,
    grid: [u32; 3],
    private_bytes: u32,
    lds_bytes: u32,
    descriptor: u64,
    kernarg: u64,
    _reserved_and_completion: [u64; 2],
}

/// ROCr's own kernels are bare code behind a 256-byte header, which gives no size of any segment. In a code object,
/// code lies in another segment.
fn is_rocr_blit(descriptor: &KernelDescriptor) -> bool {
    descriptor.entry_offset() == 256 && descriptor.as_bytes().starts_with(&[0; 16])
}

impl Processor {
    pub(super) fn dispatch(&mut self, packet: &Packet, index: u64, slot: u64) -> Result<(), Halt> {
        let ran: Result<Stats, Halt> = self.run_kernel(packet, index, slot);
        let name = || symbol::kernel(&self.device.space, packet.descriptor).map(|kernel| kernel.name);
        let stats: Stats = ran.map_err(|halt| match name() {
            Some(name) => halt.during(format_args!("kernel {name}")),
            None => halt.during(format_args!("nameless kernel at {:#x}", packet.descriptor)),
        })?;
        if let Some(log) = &self.driver.queues.log {
            let place = format_args!("pid={} device={} queue={}", std::process::id(), self.device.id.0, self.id.0);
            let work = format_args!("waves={} instructions={}", stats.waves, stats.instructions);
            log.append(&format!("dispatch {place} {work} name={}\n", name().as_deref().unwrap_or("-")));
        }
        Ok(())
    }

    fn run_kernel(&mut self, packet: &Packet, index: u64, slot: u64) -> Result<Stats, Halt> {
        let descriptor = KernelDescriptor::from_bytes(self.port.read(packet.descriptor)?);
        if packet.private_bytes != 0 {
            self.acquire_scratch(packet.private_bytes, descriptor.is_wave32())?;
        }
        let mut stats = Stats::default();
        match &self.device.executor {
            Some(executor) => stats = self.execute(executor, packet, &descriptor, index, slot)?,
            None if is_rocr_blit(&descriptor) => blit::perform(&mut self.port, packet.kernarg, packet.grid[0])?,
            None => {}
        }
        if packet.private_bytes != 0 && self.queue_properties()? & USE_SCRATCH_ONCE != 0 {
            self.notify_runtime(DONE_WITH_SCRATCH)?;
            // The runtime clears the signal first and the property last.
            self.wait_until(|queue| Ok(queue.queue_properties()? & USE_SCRATCH_ONCE == 0))?;
        }
        Ok(stats)
    }

    /// Queues start without scratch. The runtime sizes it from the packet at the read index, when asked.
    fn acquire_scratch(&mut self, bytes_per_lane: u32, wave32: bool) -> Result<(), Halt> {
        let per_lane_of_64: u32 = self.port.read(self.queue_field(field::SCRATCH_BYTES_PER_LANE))?;
        if u64::from(bytes_per_lane) > u64::from(per_lane_of_64) << u32::from(wave32) {
            let signal = self.notify_runtime(if wave32 { NEED_SCRATCH_WAVE32 } else { NEED_SCRATCH_WAVE64 })?;
            self.wait_until(|queue| Ok(queue.load_signal(signal)? == 0))?;
        }
        Ok(())
    }

    fn scratch(&mut self) -> Result<Scratch, MemoryFault> {
        let tmpring: u32 = self.port.read(self.queue_field(field::TMPRING_SIZE))?;
        let waves = u64::from(tmpring & 0xfff);
        let units_per_wave = u64::from(tmpring >> 12);
        // From gfx11 on the unit is smaller, and the waves are those of one shader engine.
        let unit: u64 = if self.driver.config.arch.generation >= 11 { 256 * SHADER_ENGINES } else { 1024 };
        let descriptor = self.port.read(self.queue_field(field::SCRATCH_DESCRIPTOR))?;
        Ok(Scratch { descriptor, bytes: waves * units_per_wave * unit })
    }

    fn execute(
        &mut self,
        executor: &Executor,
        packet: &Packet,
        descriptor: &KernelDescriptor,
        index: u64,
        slot: u64,
    ) -> Result<Stats, Halt> {
        let dispatch = Dispatch {
            descriptor: packet.descriptor,
            packet: slot,
            queue: self.queue_field(0),
            kernarg: packet.kernarg,
            id: index,
            grid: packet.grid,
            workgroup: packet.workgroup.map(u32::from),
            lds_bytes: packet.lds_bytes,
            private_bytes: packet.private_bytes,
            scratch: self.scratch()?,
            lds_aperture: LDS_APERTURE,
            scratch_aperture: SCRATCH_APERTURE,
        };
        let space = &self.device.space;
        let observations = self.driver.queues.observations.as_ref();
        let observation = observations.and_then(|file| Some(file.start(&symbol::kernel(space, packet.descriptor)?)));
        let observer: Option<&dyn Observer> = observation.as_ref().map(|observation| observation as &dyn Observer);
        let watch = self.device.counters.is_running().then(|| Watch::new(dispatch.grid, dispatch.workgroup, observer));
        let ran = match watch.as_ref().map(|watch| watch as &dyn Observer).or(observer) {
            Some(observer) => executor.run_observed(&dispatch, &**space, self, observer),
            None => executor.run(&dispatch, &**space, self),
        };
        if let (Some(watch), Ok(_)) = (watch, &ran) {
            let isa = Isa { target: executor.config().target, wave32: descriptor.is_wave32() };
            self.device.counters.add(&watch.activity(isa, &mut self.port));
        }
        ran.map_err(|error| {
            let debug_list: u64 = self.driver.queues.debug_list.load(Ordering::Relaxed);
            let line = if let Error::Fault(fault) = &error { source::source_line(debug_list, fault.pc) } else { None };
            line.into_iter().fold(classify(error), Halt::during)
        })
    }
}

/// Chooses the way by which a chip would report `error`.
fn classify(error: Error) -> Halt {
    let message = error.to_string();
    let cause = match error {
        Error::Cancelled => return Halt::Destroyed,
        Error::InvalidDispatch(_) => return Halt::Queue(INVALID_DISPATCH, message),
        Error::UnmappedDescriptor { address } => Cause::Unmapped { address, access: Access::Read },
        Error::Fault(fault) => fault.cause,
    };
    match cause {
        Cause::Unmapped { address, access } => {
            Halt::Memory(MemoryFault { address, access, reason: Reason::Unmapped }, message)
        }
        Cause::ReadOnly { address } => {
            Halt::Memory(MemoryFault { address, access: Access::Write, reason: Reason::ReadOnly }, message)
        }
        Cause::Misaligned { .. } | Cause::ScratchOutOfRange { .. } => Halt::Queue(MEMORY_VIOLATION, message),
        Cause::Strict(_) => {
            let message = format!("{message}; a chip would run on, and so does this device with the option `lenient`");
            Halt::Queue(ILLEGAL_INSTRUCTION, message)
        }
        Cause::Trap { .. } => Halt::Queue(EXCEPTION, message),
        _ => Halt::Queue(ILLEGAL_INSTRUCTION, message),
    }
}

impl Host for Processor {
    fn message(&self, message: Message) {
        if message.is_interrupt() {
            self.driver.events.interrupt(EventId(message.m0 & 0xff_ffff));
        }
    }

    fn clock(&self) -> u64 {
        self.driver.clock.ticks()
    }

    fn cycles(&self) -> u64 {
        self.clock().wrapping_mul(ENGINE_MHZ * 1_000_000 / GPU_HZ)
    }

    fn cancelled(&self) -> bool {
        self.control.destroyed.load(Ordering::Relaxed)
    }
}
