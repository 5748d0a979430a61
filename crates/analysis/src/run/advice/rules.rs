//! The words and the thresholds of each rule. docs/reference/reports.md lists them.

use crate::run::costs::Rule;

pub struct RuleSpec {
    /// The rule gives advice only if it matches at least this many times.
    pub least_count: u64,
    /// It must also account for at least this share of the GPUs' time.
    pub least_percent: u64,
    /// The name of what it counts, in the singular and the plural.
    pub unit: [&'static str; 2],
    pub finding: &'static str,
    pub remedy: &'static str,
}

const GAPS: [&str; 2] = ["gap", "gaps"];
const COPIES: [&str; 2] = ["copy", "copies"];
const DISPATCHES: [&str; 2] = ["dispatch", "dispatches"];

pub fn spec(rule: Rule) -> RuleSpec {
    match rule {
        Rule::HostBusy => RuleSpec {
            least_count: 1,
            least_percent: 5,
            unit: GAPS,
            finding: "The GPU is idle while the host runs its own code",
            remedy: "Queue the GPU's next work before that code, or move the code to another thread. A CPU profiler \
                     shows what it is. If it is only start-up, leave it out with --from or --marker.",
        },
        Rule::Sync => RuleSpec {
            least_count: 10,
            least_percent: 5,
            unit: GAPS,
            finding: "The GPU goes idle each time that the host waits for it",
            remedy: "Wait once for many launches, and order streams with hipStreamWaitEvent. In PyTorch, .item(), \
                     .cpu(), nonzero() and printing a tensor all wait.",
        },
        Rule::LaunchBound => RuleSpec {
            least_count: 10,
            least_percent: 5,
            unit: GAPS,
            finding: "The GPU finishes work faster than the host launches it",
            remedy: "Give each launch more to do, or put more of the sequence in one HIP graph. Tracing adds to each \
                     launch, so an untraced run loses less.",
        },
        Rule::SlowCalls => RuleSpec {
            least_count: 1,
            least_percent: 5,
            unit: GAPS,
            finding: "The GPU is idle while the host is in slow calls of the runtime",
            remedy: "Allocate, and load code, ahead of time. A launch is slow when it is the first of its code object, \
                     and a copy when it must pin its memory; after a warm-up, leave those out with --from.",
        },
        Rule::Queued => RuleSpec {
            least_count: 1,
            least_percent: 5,
            unit: GAPS,
            finding: "The GPU is idle although its next work has been launched",
            remedy: "Long gaps mean that the work waits for an event, a host function or another GPU, or that another \
                     process has this one. Short ones are the GPU's own cost of starting a kernel: fuse kernels.",
        },
        Rule::BlockingCopies => RuleSpec {
            least_count: 10,
            least_percent: 1,
            unit: COPIES,
            finding: "Copies block the host, so nothing overlaps them",
            remedy: "Use hipMemcpyAsync with pinned memory, on a stream of its own. In PyTorch, pass \
                     non_blocking=True.",
        },
        Rule::PageableCopies => RuleSpec {
            least_count: 1,
            least_percent: 1,
            unit: COPIES,
            finding: "Large copies use pageable memory, which HIP must stage or pin each time",
            remedy: "Allocate the host's buffers with hipHostMalloc, or pin them once with hipHostRegister. In \
                     PyTorch, use pin_memory.",
        },
        Rule::TinyCopies => RuleSpec {
            least_count: 50,
            least_percent: 1,
            unit: COPIES,
            finding: "Many copies are of 16 KiB or less",
            remedy: "Gather them into one buffer and copy that, or pass the values as kernel arguments.",
        },
        Rule::TinyKernels => RuleSpec {
            least_count: 50,
            least_percent: 1,
            unit: DISPATCHES,
            finding: "Many kernels take under 10 us",
            remedy: "Fuse them, or give each a larger batch. In PyTorch, torch.compile fuses element-wise operators.",
        },
        Rule::RepeatedUploads => RuleSpec {
            least_count: 2,
            least_percent: 1,
            unit: COPIES,
            finding: "The same bytes are uploaded again",
            remedy: "Upload them once, and keep them on the GPU. If a kernel overwrites them, restore them from a \
                     second buffer there.",
        },
        Rule::AllocationLoop => RuleSpec {
            least_count: 10,
            least_percent: 1,
            unit: ["call", "calls"],
            finding: "Memory is freed and allocated again and again",
            remedy: "Allocate once before the loop, or use a pool: hipMallocAsync and hipFreeAsync. hipFree also waits \
                     for the whole GPU.",
        },
        Rule::SmallGrid => RuleSpec {
            least_count: 1,
            least_percent: 1,
            unit: DISPATCHES,
            finding: "Grids are too small for the chip, so compute units have no work",
            remedy: "Launch several workgroups for each compute unit: split the work more finely, batch it, or run \
                     independent kernels on several streams.",
        },
        Rule::Occupancy => RuleSpec {
            least_count: 1,
            least_percent: 1,
            unit: DISPATCHES,
            finding: "Registers or LDS leave room for too few waves to hide the latency of memory",
            remedy: "For VGPRs, keep fewer values live, unroll less, or ask for more waves with __launch_bounds__. For \
                     LDS, use smaller tiles or larger workgroups. A kernel that is bound by arithmetic gains little.",
        },
        Rule::Scratch => RuleSpec {
            least_count: 1,
            least_percent: 1,
            unit: DISPATCHES,
            finding: "Kernels use scratch memory, for spilled registers or private arrays",
            remedy: "Index private arrays only by constants, inline calls, and allow more registers by giving \
                     __launch_bounds__ the real size of the workgroup. -t memtrace shows the lines that touch scratch.",
        },
        Rule::Imbalance => RuleSpec {
            least_count: 1,
            least_percent: 1,
            unit: ["rank", "ranks"],
            finding: "Ranks wait for a straggler",
            remedy: "If it computes longer, share the work more evenly, or check its GPU's clocks and temperature. If \
                     not, its host is late: see its gaps with --rank or --process.",
        },
        Rule::ExposedCollectives => RuleSpec {
            least_count: 1,
            least_percent: 5,
            unit: DISPATCHES,
            finding: "No compute overlaps the collectives",
            remedy: "Start each collective on a stream of its own as soon as its data is ready, and compute meanwhile.",
        },
    }
}
