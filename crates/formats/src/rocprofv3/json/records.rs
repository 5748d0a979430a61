//! The members of rocprofv3's JSON that are read. Those that a release may lack are optional.

use hiptracer_model::timeline::Span;
use serde::Deserialize;

#[derive(Clone, Copy, Deserialize)]
pub struct Handle {
    pub handle: u64,
}

#[derive(Deserialize)]
pub struct Metadata {
    pub pid: u32,
    pub node: Option<Node>,
    pub command: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct Node {
    pub hostname: String,
}

#[derive(Deserialize)]
pub struct Agent {
    pub id: Handle,
    #[serde(rename = "type")]
    pub kind: u32,
    pub name: Option<String>,
    pub product_name: Option<String>,
    pub cu_count: Option<u32>,
}

impl Agent {
    pub const GPU: u32 = 2;
}

#[derive(Deserialize)]
pub struct CounterInfo {
    pub id: Handle,
    pub name: String,
}

/// The names of one kind of record and of its operations.
#[derive(Deserialize)]
pub struct Operations {
    pub kind: String,
    pub operations: Vec<String>,
}

/// A marker's text, by its correlation id.
#[derive(Deserialize)]
pub struct Message {
    pub key: u64,
    pub value: String,
}

#[derive(Deserialize)]
pub struct KernelSymbol {
    pub kernel_id: u64,
    pub kernel_name: String,
    pub formatted_kernel_name: Option<String>,
    pub arch_vgpr_count: Option<u32>,
    pub accum_vgpr_count: Option<u32>,
    pub sgpr_count: Option<u32>,
}

#[derive(Deserialize)]
pub struct Correlation {
    pub internal: u64,
    pub ancestor: Option<u64>,
}

#[derive(Deserialize)]
pub struct Argument {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Sides {
    x: u32,
    y: u32,
    z: u32,
}

impl Sides {
    pub fn all(self) -> [u32; 3] {
        [self.x, self.y, self.z]
    }
}

#[derive(Deserialize)]
pub struct Dispatch {
    pub agent_id: Handle,
    pub queue_id: Handle,
    pub kernel_id: u64,
    pub dispatch_id: u64,
    pub private_segment_size: Option<u32>,
    pub group_segment_size: Option<u32>,
    pub workgroup_size: Sides,
    pub grid_size: Sides,
}

/// A call, a dispatch, a copy or an operation on memory.
#[derive(Deserialize)]
pub struct Record {
    pub kind: Option<usize>,
    pub operation: Option<usize>,
    pub correlation_id: Correlation,
    pub thread_id: Option<u64>,
    pub stream_id: Option<Handle>,
    pub start_timestamp: Option<u64>,
    pub end_timestamp: Option<u64>,
    pub args: Option<Vec<Argument>>,
    pub dispatch_info: Option<Dispatch>,
    pub dst_agent_id: Option<Handle>,
    pub src_agent_id: Option<Handle>,
    pub bytes: Option<u64>,
    pub agent_id: Option<Handle>,
    pub address: Option<String>,
    #[serde(default)]
    pub allocation_size: u64,
}

impl Record {
    pub fn span(&self) -> Option<Span> {
        Some(Span { start: self.start_timestamp?, end: self.end_timestamp? })
    }
}

/// The counters of one dispatch.
#[derive(Deserialize)]
pub struct Counters {
    pub thread_id: Option<u64>,
    pub stream_id: Option<Handle>,
    pub dispatch_data: Record,
    pub records: Vec<CounterValue>,
}

#[derive(Deserialize)]
pub struct CounterValue {
    pub counter_id: Handle,
    pub value: Option<f64>,
}
