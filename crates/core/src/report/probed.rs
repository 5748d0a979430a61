//! What probes found, in the words that the text and the page share.

use hiptracer_analysis::probed::{Allocation, BankConflicts, Breach, Coalescing, Kernel, Violation};
use hiptracer_analysis::words::plural;

/// Such as `12.5%`.
pub fn percent(part: u64, whole: f64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole)
}

/// The share of the fetched bytes that were used.
pub fn used(row: &Coalescing) -> String {
    percent(row.bytes_used, row.bytes_fetched as f64)
}

/// How many times as many LDS cycles were taken as needed.
pub fn ways(row: &BankConflicts) -> String {
    format!("{:.1}", row.cycles as f64 / row.least_cycles as f64)
}

/// The share of lanes that were active.
pub fn active(kernel: &Kernel, lanes: u64, executions: u64) -> String {
    percent(lanes, executions as f64 * f64::from(kernel.wave_size))
}

/// Such as `64 bytes of device memory at 0x1000 (event 3)`.
pub fn describe(Allocation { memory, event, address, size }: &Allocation) -> String {
    let size: String = size.map(|size| format!("{size} bytes of ")).unwrap_or_default();
    let address: String = address.map(|address| format!(" at {address:#x}")).unwrap_or_default();
    let event: String = event.map(|event| format!(" (event {event})")).unwrap_or_default();
    format!("{size}{memory} memory{address}{event}")
}

/// A line for each bad access, uncoalesced access, bank conflict and divergence of a kernel.
pub fn findings(kernel: &Kernel) -> Vec<String> {
    let violations = kernel.violations.iter().map(|it| {
        let Violation { place, kind, lanes, first_offset, last_offset, .. } = it;
        let breach: &str = match it.breach {
            Breach::OutOfBounds => "out of bounds",
            Breach::IntoNeighbour => "probably out of bounds, into the next allocation",
            Breach::Unmapped => "that faulted",
            Breach::AfterFree => "after free",
        };
        let lanes = plural(*lanes, "lane", "lanes");
        let allocation = describe(&it.allocation);
        format!("{place}: {kind} {breach}: {lanes}, at bytes {first_offset} to {last_offset} of {allocation}")
    });
    let strides = kernel.coalescing.iter().filter(|it| it.is_finding).map(|it| {
        let Coalescing { place, kind, bytes_used, bytes_fetched, .. } = it;
        format!("{place}: uncoalesced {kind}: {bytes_used} bytes used of {bytes_fetched} fetched ({})", used(it))
    });
    let conflicts = kernel.bank_conflicts.iter().filter(|it| it.is_finding).map(|it| {
        let BankConflicts { place, kind, cycles, least_cycles, .. } = it;
        format!("{place}: {}-way bank conflict in LDS {kind}: {cycles} cycles for {least_cycles}", ways(it))
    });
    let idle = kernel.divergence.iter().filter(|it| it.is_finding);
    let idle =
        idle.map(|it| format!("{}: divergence: {} of lanes active", it.place, active(kernel, it.lanes, it.executions)));
    violations.chain(strides).chain(conflicts).chain(idle).collect()
}
