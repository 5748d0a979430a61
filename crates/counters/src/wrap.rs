//! Tells whether a counter may have wrapped during a dispatch.
//!
//! A register that wraps shows no sign of it. So its value is believed only if it could not have filled, even by growing
//! at its greatest rate for the whole dispatch. Only [counters of 32 bits](Block::bits) can fill, and each of those
//! belongs to one workgroup processor.

use std::time::Duration;

use hiptracer_target::Target;

use crate::tally::built_in_name;
use crate::{Block, Event};

/// More cycles than any chip's clock has in a microsecond.
const FASTEST_MHZ: u64 = 3500;
/// The SIMDs of a workgroup processor. Each issues at most one instruction of a class in a cycle.
const SIMDS: u64 = 4;
/// The waves that a workgroup processor holds.
const WAVES: u64 = 16 * SIMDS;
/// Each wave may have 64 requests in flight, which bounds every level, and so every accumulator.
const ANY_RATE: u64 = 64 * WAVES;

/// The most that a counter grows in a cycle, by how its name starts. The first row that fits holds.
const RATES: [(&[&str], u64); 3] = [
    (&["SQ_CYCLES", "SQ_BUSY_CYCLES"], 1),
    // A wave issues one instruction at a time, so its slot bounds the totals as it does the times.
    (&["SQ_WAVE_CYCLES", "SQ_WAIT_", "SQ_INST_CYCLES_", "SQ_INSTS_ALL", "SQ_WAVE32_", "SQ_WAVE64_"], WAVES),
    (&["SQ_INSTS_WAVE32", "SQC_LDS_"], 4 * SIMDS),
];

/// What keeps a counter of 32 bits from wrapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WrapLimit {
    /// It counts at most one for each work-item.
    Items,
    /// It cannot fill in less than this time.
    Time(Duration),
}

impl WrapLimit {
    /// The limit of an event on a target, unless its counter is too wide to wrap.
    pub fn of(target: &str, event: &Event) -> Option<WrapLimit> {
        if Target::from_name(target).is_none_or(|target| event.block.bits(target) > 32) {
            return None;
        }
        let name: &str = built_in_name(target, Block::Sq, event.id).unwrap_or_default();
        let listed = RATES.iter().find(|(starts, _)| starts.iter().any(|start| name.starts_with(start)));
        let rate: u64 = match listed {
            Some(&(_, rate)) => rate,
            None if name.starts_with("SQ_WAVES") || name == "SQ_ITEMS" => return Some(WrapLimit::Items),
            None if name.starts_with("SQ_INSTS_") => SIMDS,
            None => ANY_RATE,
        };
        Some(WrapLimit::Time(Duration::from_micros((1 << 32) / rate / FASTEST_MHZ)))
    }

    /// Whether the counter may have wrapped in a dispatch with this grid, and with this duration if that is known.
    pub fn is_reached(self, grid: [u32; 3], duration: Option<Duration>) -> bool {
        match self {
            WrapLimit::Items => grid.into_iter().try_fold(1, u32::checked_mul).is_none(),
            WrapLimit::Time(limit) => duration.is_none_or(|duration| duration >= limit),
        }
    }

    /// Why a dispatch that reached the limit has no value.
    pub fn reason(self) -> String {
        let cause: String = match self {
            WrapLimit::Items => "has over 2^32 work-items".into(),
            WrapLimit::Time(limit) => format!("was not seen to end within {:.1} ms", limit.as_secs_f64() * 1e3),
        };
        format!("its 32-bit counter may have wrapped, since the dispatch {cause}; count a smaller dispatch")
    }
}
