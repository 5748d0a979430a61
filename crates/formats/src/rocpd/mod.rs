//! rocpd, the database of rocprofv3. Its 20 tables come in a set for each guid, whose name they end with.

mod arguments;
mod places;
mod read;
mod write;

pub use read::FORMAT;
pub use write::RocpdWriter;

const SCHEMA: &str = "3";
const MARKERS: &str = "MARKER_CORE_RANGE_API";
const DEFAULT_QUEUE: &str = "Default Queue";
const DEFAULT_STREAM: &str = "Default Stream";
/// The tag of a row of `rocpd_metadata` that holds a problem, as `KIND COUNT MESSAGE`.
const PROBLEM: &str = "hiptracer_problem";
