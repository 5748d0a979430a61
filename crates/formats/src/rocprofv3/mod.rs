//! rocprofv3's CSV and JSON files, and the words that they share with its rocpd databases.

pub mod csv;
pub mod jobs;
pub mod json;

use std::hash::Hash;
use std::io;

use hiptracer_model::timeline::{Allocation, Call, Domain, Engine, Event, Marker, Transfer, Work, WorkKind};
use hiptracer_model::{Direction, EventId, MemoryKind, Pid};

use crate::input::Input;
use crate::lifetimes::Lifetimes;
use crate::ordered::OrderedMap;

/// The name of each direction, at its number. rocprofv3 has none for a fill, which it only sees as a kernel.
pub const DIRECTIONS: [&str; 5] = [
    "MEMORY_COPY_HOST_TO_HOST",
    "MEMORY_COPY_HOST_TO_DEVICE",
    "MEMORY_COPY_DEVICE_TO_HOST",
    "MEMORY_COPY_DEVICE_TO_DEVICE",
    "MEMORY_FILL",
];

/// The operation of a range that any thread may close.
pub const FREE_RANGE: &str = "roctxProcessRangeA";
pub const SCRATCH: &str = "records of scratch memory are not read";

/// The prefix that the files of one run share, if this one has a name that rocprofv3 gives.
pub fn prefix(input: &Input) -> Option<String> {
    const WHOLE: [&str; 5] =
        ["results", "agent_info", "counter_collection", "pc_sampling_host_trap", "pc_sampling_stochastic"];
    const DOMAINS: [&str; 16] = [
        "regions",
        "counter_collection",
        "graph_launch",
        "ompt",
        "hip_api",
        "hsa_api",
        "marker_api",
        "rccl_api",
        "rocdecode_api",
        "rocjpeg_api",
        "hip",
        "kernel",
        "memory_copy",
        "memory_allocation",
        "scratch_memory",
        "domain",
    ];
    let name = input.name().file_name()?.to_string_lossy();
    let stem: &str = name.trim_end_matches(".gz").rsplit_once('.')?.0;
    let (stem, ends): (&str, &[&str]) = match stem.strip_suffix("_trace").or(stem.strip_suffix("_stats")) {
        Some(stem) => (stem, &DOMAINS),
        None => (stem, &WHOLE),
    };
    ends.iter().find_map(|end| stem.strip_suffix(end)).map(String::from)
}

/// A correlation id, of which 0 is none.
pub fn correlation(id: Option<u64>) -> Option<EventId> {
    id.filter(|&id| id != 0).map(EventId)
}

/// A record of an API, by its category. A marker's name is its operation where it has a `message`.
pub fn api<'a>(category: &str, call: Call<'a>, message: Option<&'a str>) -> Event<'a> {
    if category.starts_with("MARKER_CORE") {
        let Call { name, pid, tid, start, end, .. } = call;
        let is_free: bool = [FREE_RANGE, "roctxRangeStartA"].contains(&name);
        return Event::Marker(Marker { message: message.unwrap_or(name), pid, tid, start, end, is_free });
    }
    // Those in lower case are the ROCm Systems Profiler's, which also writes rocpd.
    let domains = [
        ("HIP_", Domain::Hip),
        ("rocm_hip_api", Domain::Hip),
        ("HSA_", Domain::Hsa),
        ("rocm_hsa_api", Domain::Hsa),
        ("KFD_", Domain::Kfd),
        ("PYTHON_", Domain::Python),
    ];
    let domain: Option<_> = domains.into_iter().find(|(start, _)| category.starts_with(start));
    Event::Call(Call { domain: domain.map_or(Domain::Other, |found| found.1), ..call })
}

/// A copy, by the name of its operation. The first releases leave out `MEMORY_COPY_`.
pub fn copy(operation: &str, bytes: Option<u64>) -> WorkKind<'static> {
    let is_it = |name: &str| name == operation || name.strip_prefix("MEMORY_COPY_") == Some(operation);
    let direction: Option<Direction> = Direction::ALL.into_iter().find(|&way| is_it(DIRECTIONS[way as usize]));
    WorkKind::Copy(Transfer { direction, bytes, engine: Some(Engine::Dma), ..Transfer::default() })
}

/// Takes a record of memory being allocated or freed, whose operation is such as `MEMORY_ALLOCATION_VMEM_FREE`. The
/// record's device is the GPU that has the memory, unless the host does.
pub fn add_memory(
    lifetimes: &mut Lifetimes,
    operation: &str,
    record: &Work,
    address: u64,
    bytes: u64,
) -> io::Result<()> {
    let &Work { cause, pid, device, span: Some(span), .. } = record else { return Ok(()) };
    let pid: Pid = pid.unwrap_or_default();
    let kind: MemoryKind = match device {
        _ if operation.contains("FREE") => return lifetimes.free(pid, address, span.start),
        _ if operation.contains("VMEM") => MemoryKind::Mapped,
        Some(_) => MemoryKind::Device,
        None => MemoryKind::Pinned,
    };
    lifetimes.allocate(Allocation { cause, pid, device, kind, address, bytes, start: span.end, end: None })
}

/// A dispatch's value for each counter, which rocprofv3 stores for each instance of the hardware.
pub type Sums<K> = OrderedMap<K, Option<f64>>;

pub fn add_value<K: Hash + Eq>(sums: &mut Sums<K>, counter: K, value: Option<f64>) {
    sums.entry(counter).and_modify(|sum| *sum = sum.zip(value).map(|(sum, value)| sum + value)).or_insert(value);
}

/// Adds an argument to a call's text.
pub fn add_argument(text: &mut String, name: &str, value: &str) {
    text.extend([if text.is_empty() { "" } else { ", " }, name, if name.is_empty() { "" } else { "=" }, value]);
}
