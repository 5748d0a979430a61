//! The GPU's clock, and the host clocks that the runtime compares it with.

use hiptracer_vgpu_config::Config;
use rustix::time::{ClockId, clock_gettime};

/// The nominal frequency of the GPU's counter.
pub const GPU_HZ: u64 = 100_000_000;
/// The frequency of the host's counters.
pub const HOST_HZ: u64 = 1_000_000_000;

fn nanoseconds(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * HOST_HZ + time.tv_nsec as u64
}

/// What KFD calls the system counter, to which the runtime converts all GPU times.
pub fn system_counter() -> u64 {
    nanoseconds(ClockId::Boottime)
}

/// What KFD calls the CPU counter.
pub fn cpu_counter() -> u64 {
    nanoseconds(ClockId::MonotonicRaw)
}

/// The GPU's counter. It is a function of the system counter alone, so all processes see the same one.
#[derive(Clone, Copy)]
pub struct GpuClock {
    offset_ns: i64,
    drift: f64,
}

impl GpuClock {
    /// A counter cannot be negative, so an offset that goes back beyond the host's boot makes it start from zero now.
    pub fn new(config: &Config) -> GpuClock {
        let unshifted = GpuClock { offset_ns: 0, drift: f64::from(config.clock_drift_ppm) / 1e6 };
        GpuClock { offset_ns: config.clock_offset_ns.max(-unshifted.nanoseconds_at(system_counter())), ..unshifted }
    }

    fn nanoseconds_at(self, system: u64) -> i64 {
        system as i64 + (system as f64 * self.drift) as i64 + self.offset_ns
    }

    /// The counter at the moment when the system counter reads `system`.
    pub fn ticks_at(self, system: u64) -> u64 {
        self.nanoseconds_at(system) as u64 / (HOST_HZ / GPU_HZ)
    }

    /// The counter now.
    pub fn ticks(self) -> u64 {
        self.ticks_at(system_counter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(options: &str) -> GpuClock {
        GpuClock::new(&format!("gfx90a:{options}").parse().unwrap())
    }

    #[test]
    fn offset_shifts_and_drift_scales() {
        assert_eq!(clock("").ticks_at(HOST_HZ), GPU_HZ);
        assert_eq!(clock("clock-offset=-5000").ticks_at(HOST_HZ), GPU_HZ - 500);
        assert_eq!(clock("clock-drift=250").ticks_at(HOST_HZ), GPU_HZ + 25_000);
    }

    #[test]
    fn an_offset_from_before_boot_does_not_wrap() {
        assert!(clock("clock-offset=-1000000000000000000").ticks() <= clock("").ticks());
    }
}
