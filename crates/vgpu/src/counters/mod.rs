//! A device's performance counters, as PM4 programs and reads them.
//!
//! As on a chip, they belong to the device and not to a queue, each XCC has its own, and a value can be read only after
//! it has been sampled. While they run, every dispatch adds what each compute unit did. A counter whose event is not
//! among those quantities stays at 0.

mod registers;
mod watch;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use hiptracer_counters::{Block, Quantity, Tally};
use hiptracer_vgpu_config::{Config, Target};
use registers::{CP_PERFMON_CNTL, CS_EN, GRBM_GFX_INDEX, Half, SQ_PERFCOUNTER_CTRL};
pub use watch::Watch;

use crate::hardware::{COMPUTE_UNITS, ENGINE_MHZ, SHADER_ENGINES};
use crate::sys::lock;

/// What each compute unit did. Those of an XCC are together, and within it those of a shader engine.
pub type Activity = [Tally; COMPUTE_UNITS as usize];

const GRBM_COUNT: u32 = 0;
const GRBM_GUI_ACTIVE: u32 = 2;

/// A value of `GRBM_GFX_INDEX`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Index(u32);

impl Index {
    const ALL_INSTANCES: u32 = 1 << 30;
    const ALL_ENGINES: u32 = 1 << 31;

    fn instance(self) -> u32 {
        self.0 & 0xff
    }

    fn array(self) -> u32 {
        self.0 >> 8 & 0xff
    }

    fn engine(self) -> u32 {
        self.0 >> 16 & 0xff
    }

    /// Whether a write under this index reaches what `other` reads.
    fn covers(self, other: Index) -> bool {
        (self.0 & Self::ALL_INSTANCES != 0 || self.instance() == other.instance())
            && (self.0 & Self::ALL_ENGINES != 0 || self.engine() == other.engine())
    }
}

#[derive(Clone, Copy, Default)]
struct Counts {
    activity: Activity,
    nanoseconds: u64,
}

#[derive(Clone)]
struct Xcc {
    index: Index,
    /// The writes to each other register that still hold somewhere, oldest first.
    writes: BTreeMap<u32, Vec<(Index, u32)>>,
    running_since: Option<u64>,
    counts: Counts,
    sampled: Option<Counts>,
}

impl Xcc {
    fn register(&self, register: u32) -> Option<u32> {
        self.writes.get(&register)?.iter().rev().find(|(index, _)| index.covers(self.index)).map(|write| write.1)
    }

    fn control(&mut self, value: u32, now: u64) {
        const SAMPLE: u32 = 1 << 10;
        self.counts.nanoseconds += self.running_since.take().map_or(0, |since| now.saturating_sub(since));
        match value & 0xf {
            0 => (self.counts, self.sampled) = Default::default(),
            1 => self.running_since = Some(now),
            _ => {}
        }
        if value & SAMPLE != 0 {
            self.sampled = Some(self.counts);
        }
    }
}

/// The counters of one device.
pub struct Counters {
    arch: Target,
    planted: bool,
    xccs: Mutex<Vec<Xcc>>,
    is_running: AtomicBool,
}

impl Counters {
    pub fn new(config: &Config) -> Counters {
        let (writes, running_since, counts, sampled) = Default::default();
        let xcc = Xcc { index: Index(!0 << 29), writes, running_since, counts, sampled };
        let xccs: Mutex<Vec<Xcc>> = Mutex::new(vec![xcc; config.xccs as usize]);
        Counters { arch: config.arch, planted: config.planted, xccs, is_running: false.into() }
    }

    /// A mask with a bit for each XCC.
    pub fn all_xccs(&self) -> u32 {
        (1 << lock(&self.xccs).len()) - 1
    }

    /// Whether a dispatch that starts now must be watched.
    #[inline]
    pub fn is_running(&self) -> bool {
        self.is_running.load(Ordering::Acquire)
    }

    pub fn add(&self, activity: &Activity) {
        for xcc in lock(&self.xccs).iter_mut().filter(|xcc| xcc.running_since.is_some()) {
            xcc.counts.activity.iter_mut().zip(activity).for_each(|(sum, more)| sum.merge(more));
        }
    }

    /// Writes a register in the XCCs of a mask, at a time in nanoseconds.
    pub fn write(&self, mask: u32, register: u32, value: u32, now: u64) {
        let mut xccs = lock(&self.xccs);
        for (_, xcc) in xccs.iter_mut().enumerate().filter(|(number, _)| mask >> number & 1 != 0) {
            match register {
                GRBM_GFX_INDEX => xcc.index = Index(value),
                CP_PERFMON_CNTL => xcc.control(value, now),
                _ => {
                    let writes: &mut Vec<(Index, u32)> = xcc.writes.entry(register).or_default();
                    writes.retain(|(index, _)| *index != xcc.index);
                    writes.push((xcc.index, value));
                }
            }
        }
        self.is_running.store(xccs.iter().any(|xcc| xcc.running_since.is_some()), Ordering::Release);
    }

    /// Reads a register of an XCC, if it is half of a counter.
    pub fn read(&self, number: u32, register: u32) -> Option<u32> {
        let Half { block, select, is_high } = registers::half(self.arch, register)?;
        let xccs = lock(&self.xccs);
        let xcc: &Xcc = &xccs[number as usize];
        let is_enabled: bool = block != Block::Sq || xcc.register(SQ_PERFCOUNTER_CTRL).unwrap_or(0) & CS_EN != 0;
        let (Some(select), Some(counts), true) = (xcc.register(select), &xcc.sampled, is_enabled) else {
            return Some(0);
        };
        let event = registers::event(block, select);
        let engine = xcc.index.engine();
        let instance = xcc.index.instance();
        // aqlprofile reads two shader arrays in each engine, and this device has one.
        let value: u64 = if xcc.index.array() != 0 {
            0
        } else if self.planted {
            planted(block, event, number, engine, instance)
        } else if block == Block::Grbm && [GRBM_COUNT, GRBM_GUI_ACTIVE].contains(&event) {
            (counts.nanoseconds * ENGINE_MHZ / 1000).max(1)
        } else {
            let mut engines = counts.activity.chunks(counts.activity.len() / xccs.len() / SHADER_ENGINES as usize);
            let units: &[Tally] = engines.nth((number * SHADER_ENGINES as u32 + engine) as usize).unwrap_or_default();
            let is_counted = |&(unit, _): &(u32, &Tally)| match block {
                Block::Ta => unit == instance,
                // The instance's upper bits choose a workgroup processor, which has two compute units.
                Block::Sq if self.arch.generation >= 11 => unit / 2 == instance >> 2,
                _ => true,
            };
            let quantity: Option<Quantity> = Quantity::of(self.arch.name(), block, event);
            (0..).zip(units).filter(is_counted).filter_map(|(_, tally)| Some(tally.get(quantity?))).sum()
        };
        // A narrow counter stops when it is full, where a chip's may wrap, so that its value shows it.
        let value: u64 = value.min(u64::MAX >> (64 - block.bits(self.arch)));
        Some((value >> if is_high { 32 } else { 0 }) as u32)
    }
}

/// A value whose decimal digits say which register it is in: block (2), event (4), instance (2), XCC and engine.
fn planted(block: Block, event: u32, xcc: u32, engine: u32, instance: u32) -> u64 {
    let digits: [(u32, u64); 5] = [(block as u32, 100), (event, 10_000), (instance, 100), (xcc, 10), (engine, 10)];
    digits.into_iter().fold(0, |value: u64, (part, base)| value * base + u64::from(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts an SQ event as aqlprofile does from gfx11 on, and gives the value of each workgroup processor that it reads.
    fn read_sq(target: &str, event: u32, activity: &Activity) -> Vec<u32> {
        let counters = Counters::new(&target.parse().unwrap());
        let write = |register: u32, value: u32| counters.write(1, register, value, 0);
        write(0xd9c0, event);
        write(SQ_PERFCOUNTER_CTRL, CS_EN);
        write(CP_PERFMON_CNTL, 1);
        counters.add(activity);
        write(CP_PERFMON_CNTL, 1 << 10 | 2);
        let read = |at: u32| {
            let (engine, array, processor) = (at / 4, at / 2 % 2, at % 2);
            write(GRBM_GFX_INDEX, engine << 16 | array << 8 | processor << 2);
            counters.read(0, 0xd1c0).unwrap()
        };
        (0..8).map(read).collect()
    }

    #[test]
    fn each_workgroup_processor_counts_its_own_work_in_32_bits() {
        const SQ_ITEMS: u32 = 8;
        let mut activity = Activity::default();
        activity.iter_mut().zip(1..).for_each(|(tally, items)| tally.add_workgroups(items, 1));
        activity[7].add_workgroups(1024, 1 << 22);
        for target in ["gfx1100", "gfx1201"] {
            assert_eq!(read_sq(target, SQ_ITEMS, &activity), [3, 7, 0, 0, 11, u32::MAX, 0, 0]);
        }
    }
}
