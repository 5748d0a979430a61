//! Which loads the waits have proved complete.
//!
//! Memory instructions take a ticket from their stream, and a loaded register holds its load's ticket. Vector memory
//! and LDS complete in order, so a count of N leaves at most their last N outstanding. Scalar instructions complete
//! in any order, and only a count of 0 says anything of them. A flat instruction counts as vector memory, unless a lane
//! of it reached LDS: then it too may complete out of order, and both counts must be 0. On RDNA it is in order in both.

use hiptracer_isa::{Class, Effects, Feature, Field, Format, Halves, Operand, Registers, Slot, Unit, WaitCounts};

use super::Found;
use crate::addresses::Addresses;
use crate::{RegisterFile, Violation};

/// The flat instructions that have reached LDS, in the block that is running.
#[derive(Clone, Copy, Default)]
pub(crate) struct FlatsInLds(u128);

impl FlatsInLds {
    /// Each takes 8 bytes, and a block is shorter than 1 KiB.
    fn bit(pc: u64) -> u128 {
        1 << (pc / 8 % 128)
    }

    pub fn insert(&mut self, pc: u64) {
        self.0 |= FlatsInLds::bit(pc);
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stream {
    #[default]
    Vector,
    Lds,
    /// Scalar memory and GDS.
    Unordered,
    Flat,
}

impl Stream {
    fn of(effects: &Effects) -> Option<Stream> {
        let returns: bool = effects.instruction.operand_type(Slot::Dst).is_some();
        let is_store: bool = !returns && effects.instruction.op().class() != Class::Cache;
        let is_flat: bool = effects.instruction.format() == Format::Flat;
        match effects.unit {
            Unit::VectorMemory if is_store && effects.instruction.target().has(Feature::SeparateStoreCounter) => {
                is_flat.then_some(Stream::Lds)
            }
            Unit::Scalar if returns && effects.instruction.op().class() == Class::Message => Some(Stream::Unordered),
            Unit::VectorMemory if is_flat => Some(Stream::Flat),
            Unit::VectorMemory => Some(Stream::Vector),
            Unit::Lds if !effects.instruction.flag(Field::Gds) => Some(Stream::Lds),
            Unit::Lds | Unit::ScalarMemory => Some(Stream::Unordered),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
enum Event {
    /// A register is read, or written by something other than a load. A write of either half counts for both.
    Use(u16, Halves),
    /// With the greatest value of the stream's counter.
    Issue(Stream, u8),
    /// A flat load that is in order with both vector memory and LDS.
    IssueToBoth(u8),
    /// The instruction just issued loads this register.
    Load(u16, Halves),
    Wait(WaitCounts),
}

/// What a block does that the scoreboard must follow, each with the position of its instruction.
pub(super) struct Events {
    list: Vec<(u8, Event)>,
    /// Bit N is set if the first N instructions keep the rules and leave no load outstanding, given that none was at
    /// the start and that no flat instruction reaches LDS. Most paths are of this kind, and need not be followed.
    tidy: u128,
}

impl Events {
    pub fn new(block: &[Effects]) -> Events {
        let mut events: Vec<(u8, Event)> = Vec::new();
        // A register that was ready stays so until it is loaded again.
        let mut ready: [bool; Registers::LIMIT] = [false; Registers::LIMIT];
        for (index, effects) in (0..).zip(block) {
            let stream: Option<Stream> = Stream::of(effects);
            let read = effects.reads().into_iter().zip(effects.halves_read());
            let written = effects.writes().into_iter().filter(|_| stream.is_none()).map(|it| (it, Halves::Both));
            for (registers, halves) in read.chain(written) {
                for number in registers.numbers() {
                    if !ready[usize::from(number)] {
                        ready[usize::from(number)] = halves == Halves::Both;
                        events.push((index, Event::Use(number, halves)));
                    }
                }
            }
            if let Some(stream) = stream {
                let greatest = WaitCounts::none(effects.instruction.family());
                let is_ordered: bool = effects.instruction.target().has(Feature::OrderedFlat);
                let issue: Event = match stream {
                    Stream::Flat if is_ordered => Event::IssueToBoth(greatest.vm.min(greatest.lds)),
                    Stream::Lds => Event::Issue(stream, greatest.lds),
                    _ => Event::Issue(stream, greatest.vm),
                };
                events.push((index, issue));
                for number in effects.named(Slot::Dst).numbers() {
                    ready[usize::from(number)] = false;
                    events.push((index, Event::Load(number, effects.halves_written())));
                }
            } else if let Some(counts) = effects.instruction.waits() {
                events.push((index, Event::Wait(counts)));
            }
        }
        let mut scoreboard = Scoreboard::default();
        let mut tidy: u128 = 0;
        let mut rest: &[(u8, Event)] = &events;
        for count in 1..=block.len() {
            let now: &[(u8, Event)];
            (now, rest) = rest.split_at(rest.partition_point(|&(index, _)| usize::from(index) < count));
            if scoreboard.apply(now, count, FlatsInLds::default(), |_| 0).is_err() {
                break;
            }
            tidy |= u128::from(!scoreboard.busy) << count;
        }
        Events { list: events, tidy }
    }
}

#[derive(Clone, Copy, Default)]
struct Load {
    stream: Stream,
    /// The greatest value of its counter.
    capacity: u8,
    halves: Halves,
    ticket: u64,
    pc: u64,
}

/// One wave's loads. Tickets go on counting from one wave to the next, so nothing needs clearing between them.
#[derive(Default)]
pub(super) struct Scoreboard {
    /// Each register's last load. Empty until it is needed.
    loads: Vec<Load>,
    /// For each stream: the last ticket taken, and the last known to be complete.
    issued: [u64; 4],
    complete: [u64; 4],
    /// For each stream, the ticket of the last load; and whether any of those was outstanding as the last block ended.
    last_loads: [u64; 4],
    busy: bool,
    /// The last flat tickets that the vector counter and the LDS counter have let through.
    flat_by_vm: u64,
    flat_by_lgkm: u64,
}

impl Scoreboard {
    /// Takes every load to be complete.
    #[inline(always)]
    pub fn drain(&mut self) {
        if std::mem::take(&mut self.busy) {
            self.wait(WaitCounts::ALL);
        }
    }

    #[inline(always)]
    fn wait(&mut self, WaitCounts { vm, lds: lgkm, scalar, .. }: WaitCounts) {
        let [vector, lds, unordered, flat] = self.issued;
        let [old_vector, old_lds, old_unordered, _] = self.complete;
        self.flat_by_vm = if vm == 0 { flat } else { self.flat_by_vm };
        self.flat_by_lgkm = if lgkm == 0 { flat } else { self.flat_by_lgkm };
        self.complete = [
            old_vector.max(vector.saturating_sub(vm.into())),
            old_lds.max(lds.saturating_sub(lgkm.into())),
            if scalar == 0 { unordered } else { old_unordered },
            self.flat_by_vm.min(self.flat_by_lgkm),
        ];
    }

    #[inline(always)]
    fn is_outstanding(&self, load: &Load) -> bool {
        load.ticket > self.complete[load.stream as usize]
    }

    /// Whether an outstanding `load` lands before a new one of `stream`, or has been pushed out by later ones: a wave
    /// stalls rather than let a counter overflow.
    #[cold]
    fn is_harmless(&self, load: &Load, stream: Option<Stream>) -> bool {
        let later: u64 = self.issued[load.stream as usize] - load.ticket;
        match load.stream {
            Stream::Vector => stream == Some(Stream::Vector) || later >= load.capacity.into(),
            Stream::Lds => stream == Some(Stream::Lds) || later >= load.capacity.into(),
            Stream::Flat => stream == Some(Stream::Vector) && load.ticket <= self.flat_by_lgkm,
            Stream::Unordered => false,
        }
    }

    #[inline(always)]
    fn check(&self, number: u16, halves: Halves, stream: Option<Stream>) -> Result<(), Violation> {
        let load: &Load = &self.loads[usize::from(number)];
        if !self.is_outstanding(load) || !load.halves.overlap(halves) || self.is_harmless(load, stream) {
            return Ok(());
        }
        let (file, index): (RegisterFile, u8) = match Registers::operand(number) {
            Operand::Vector(index) => (RegisterFile::Vector, index),
            Operand::Accumulator(index) => (RegisterFile::Accumulator, index),
            _ => (RegisterFile::Scalar, number as u8),
        };
        Err(Violation::MissingWait { file, index: index.into(), load: load.pc })
    }

    /// Follows the first `count` instructions of `block`.
    #[inline(always)]
    pub fn follow(&mut self, events: &Events, block: &Addresses, count: usize, flats: FlatsInLds) -> Result<(), Found> {
        if !self.busy && flats.0 == 0 && events.tidy >> count & 1 != 0 {
            return Ok(());
        }
        self.apply(&events.list, count, flats, |index| block.pc(index.into()))
    }

    #[inline(never)]
    fn apply(
        &mut self,
        events: &[(u8, Event)],
        count: usize,
        flats: FlatsInLds,
        pc: impl Fn(u8) -> u64,
    ) -> Result<(), Found> {
        // It stays so after a violation.
        self.busy = true;
        if self.loads.is_empty() {
            self.loads.resize(Registers::LIMIT, Load::default());
        }
        let mut stream = Stream::Vector;
        let mut capacity: u8 = 0;
        for &(index, event) in events.iter().take_while(|(index, _)| usize::from(*index) < count) {
            let found = |violation: Violation| (usize::from(index), violation);
            match event {
                Event::Use(number, halves) => self.check(number, halves, None).map_err(found)?,
                Event::Issue(issued, greatest) => {
                    capacity = greatest;
                    let global: bool = issued == Stream::Flat && flats.0 & FlatsInLds::bit(pc(index)) == 0;
                    stream = if global { Stream::Vector } else { issued };
                    self.issued[stream as usize] += 1;
                }
                Event::IssueToBoth(greatest) => {
                    capacity = greatest;
                    stream = if flats.0 & FlatsInLds::bit(pc(index)) == 0 { Stream::Vector } else { Stream::Lds };
                    self.issued[Stream::Vector as usize] += 1;
                    self.issued[Stream::Lds as usize] += 1;
                }
                Event::Load(number, halves) => {
                    self.check(number, Halves::Both, Some(stream)).map_err(found)?;
                    let ticket: u64 = self.issued[stream as usize];
                    let pc: u64 = pc(index);
                    self.last_loads[stream as usize] = ticket;
                    self.loads[usize::from(number)] = Load { stream, capacity, halves, ticket, pc };
                }
                Event::Wait(counts) => self.wait(counts),
            }
        }
        self.busy = (0..4).fold(false, |busy, stream| busy | (self.last_loads[stream] > self.complete[stream]));
        Ok(())
    }
}
