//! The clock of a capture is `CLOCK_MONOTONIC`. Where the kernel trusts the processor's counter, the agent reads that
//! instead, at half the cost, and the collector converts.

use std::fs;

use hiptracer_model::Ticks;
use rustix::time::{ClockId, Timespec, clock_gettime};

fn nanoseconds(clock: ClockId) -> u64 {
    let Timespec { tv_sec, tv_nsec } = clock_gettime(clock);
    tv_sec as u64 * 1_000_000_000 + tv_nsec as u64
}

/// The time on a capture's clock.
pub fn now_ns() -> u64 {
    nanoseconds(ClockId::Monotonic)
}

/// Nanoseconds since 1970.
pub fn wall_ns() -> u64 {
    nanoseconds(ClockId::Realtime)
}

/// A source of [`Ticks`].
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub(crate) uses_tsc: bool,
}

/// Both clocks, read at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// The agent's.
    pub ticks: Ticks,
    /// The capture's.
    pub ns: u64,
}

impl Clock {
    /// The kernel takes the counter off this list when it finds it unstable or unequal between processors.
    pub(crate) fn best() -> Clock {
        let sources = fs::read_to_string("/sys/devices/system/clocksource/clocksource0/available_clocksource");
        Clock { uses_tsc: sources.is_ok_and(|list| list.split_whitespace().any(|source| source == "tsc")) }
    }

    /// Reads the clock.
    #[inline]
    pub fn now(self) -> Ticks {
        // SAFETY: every x86-64 processor has the instruction.
        Ticks(if self.uses_tsc { unsafe { std::arch::x86_64::_rdtsc() } } else { now_ns() })
    }

    /// Reads the clock once it has moved on, so that a capture has this moment after every earlier one.
    ///
    /// Two plain reads can be equal: some processors advance their counter only every 10 ns.
    pub fn after_now(self) -> Ticks {
        /// More than a nanosecond, which is a capture's unit, at any rate of the counter.
        const DISTINCT_TICKS: u64 = 16;
        let earliest = Ticks(self.now().0 + DISTINCT_TICKS);
        loop {
            let ticks: Ticks = self.now();
            if ticks >= earliest {
                return ticks;
            }
        }
    }

    /// Reads both clocks, keeping the try that was least disturbed.
    pub fn read(self) -> Reading {
        let attempt = |_| {
            let before = now_ns();
            let ticks = self.now();
            let after = now_ns();
            (after - before, Reading { ticks, ns: if self.uses_tsc { before.midpoint(after) } else { ticks.0 } })
        };
        (1..5).map(attempt).fold(attempt(0), |best, next| if next.0 < best.0 { next } else { best }).1
    }
}

/// Converts ticks to nanoseconds along the line through a series of readings, which follows the kernel's slewing.
#[derive(Debug)]
pub struct Timebase {
    readings: Vec<Reading>,
    /// The stretch that the last conversion fell in: its first reading, its ticks, and nanoseconds per tick << 32.
    stretch: (Reading, u64, u64),
}

impl Timebase {
    /// When there are more readings than this, every other one of the older half is forgotten.
    const MAX_READINGS: usize = 16384;

    /// Starts from two readings.
    pub fn new(first: Reading, second: Reading) -> Timebase {
        Timebase { readings: vec![first, second], stretch: (first, 0, 0) }
    }

    /// Adds a later reading.
    pub fn extend(&mut self, reading: Reading) {
        if self.readings.last().is_some_and(|last| reading.ticks > last.ticks && reading.ns > last.ns) {
            self.readings.push(reading);
        }
        if self.readings.len() > Self::MAX_READINGS {
            let newer: Vec<Reading> = self.readings.split_off(Self::MAX_READINGS / 2);
            self.readings = self.readings.iter().copied().step_by(2).chain(newer).collect();
        }
    }

    /// The time of these ticks.
    #[inline]
    pub fn ns(&mut self, ticks: Ticks) -> u64 {
        if ticks.0.wrapping_sub(self.stretch.0.ticks.0) >= self.stretch.1 {
            let after: usize = self.readings.partition_point(|reading| reading.ticks <= ticks);
            let index: usize = after.clamp(1, self.readings.len() - 1);
            let from = self.readings[index - 1];
            let to = self.readings[index];
            let span: u64 = to.ticks.0.saturating_sub(from.ticks.0).max(1);
            self.stretch = (from, span, ((u128::from(to.ns.saturating_sub(from.ns)) << 32) / u128::from(span)) as u64);
        }
        let (from, _, slope) = self.stretch;
        let elapsed: i128 = i128::from(ticks.0.wrapping_sub(from.ticks.0) as i64) * i128::from(slope);
        from.ns.wrapping_add((elapsed >> 32) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_after_now_is_a_later_nanosecond() {
        let clock = Clock::best();
        // A counter of 16 GHz is faster than any processor's.
        let first = clock.read();
        let mut timebase = Timebase::new(first, Reading { ticks: Ticks(first.ticks.0 + 16_000), ns: first.ns + 1000 });
        for _ in 0..1_000_000 {
            let (earlier, later) = (clock.now(), clock.after_now());
            assert!(timebase.ns(earlier) < timebase.ns(later), "{earlier:?} {later:?}");
        }
    }

    #[test]
    fn conversion_follows_a_change_of_rate() {
        let reading = |ticks: u64, ns: u64| Reading { ticks: Ticks(ticks), ns };
        let mut timebase = Timebase::new(reading(1000, 5000), reading(3000, 6000));
        timebase.extend(reading(7000, 7000));
        let times: Vec<u64> = [2000, 5000, 3000, 800, 9000].map(|ticks| timebase.ns(Ticks(ticks))).to_vec();
        assert_eq!(times, [5500, 6500, 6000, 4900, 7500]);
    }
}
