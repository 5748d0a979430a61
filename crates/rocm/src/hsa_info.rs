//! What hiptracer asks the HSA runtime, by the numbers of `hsa.h`, `hsa_ext_amd.h` and `hsa_ven_amd_loader.h`, and the
//! structs in which the runtime answers.

#![allow(missing_docs, reason = "each number is named as in its header")]

use crate::hsa::Agent;

pub const AGENT_COMPUTE_UNIT_COUNT: u32 = 0xa002;
pub const AGENT_COOPERATIVE_COMPUTE_UNIT_COUNT: u32 = 0xa014;
pub const AGENT_DEVICE: u32 = 17;
pub const AGENT_ISA: u32 = 19;
pub const AGENT_MAX_WAVES_PER_CU: u32 = 0xa00a;
pub const AGENT_NAME: u32 = 0;
pub const AGENT_POOL_INFO_LINK_INFO: u32 = 2;
pub const AGENT_POOL_INFO_NUM_LINK_HOPS: u32 = 1;
pub const AGENT_PRODUCT_NAME: u32 = 0xa009;
pub const AGENT_SHADER_ENGINES: u32 = 0xa00c;
pub const AGENT_SIMDS_PER_CU: u32 = 0xa00b;
pub const AGENT_UUID: u32 = 0xa011;
pub const AGENT_WAVEFRONT_SIZE: u32 = 6;
pub const AGENT_XCCS: u32 = 0xa111;
pub const DEVICE_TYPE_CPU: u32 = 0;
pub const DEVICE_TYPE_GPU: u32 = 1;
pub const GPU_MEMORY_FAULT_EVENT: u32 = 0;
pub const ISA_NAME: u32 = 1;
pub const LOADED_BASE: u32 = 9;
pub const LOADED_DELTA: u32 = 8;
pub const LOADED_SIZE: u32 = 10;
pub const LOADED_STORAGE_MEMORY_BASE: u32 = 5;
pub const LOADED_STORAGE_MEMORY_SIZE: u32 = 6;
pub const POOL_GLOBAL_FLAG_FINE_GRAINED: u32 = 2;
pub const POOL_GLOBAL_FLAG_KERNARG_INIT: u32 = 1;
pub const POOL_INFO_GLOBAL_FLAGS: u32 = 1;
pub const POOL_INFO_RUNTIME_ALLOC_ALLOWED: u32 = 5;
pub const POOL_INFO_SEGMENT: u32 = 0;
pub const PROFILE_FULL: u32 = 1;
pub const SEGMENT_GLOBAL: u32 = 0;
pub const STATUS_ERROR: u32 = 0x1000;
pub const SYMBOL_INFO_KERNEL_OBJECT: u32 = 22;
pub const SYSTEM_TIMESTAMP: u32 = 2;
pub const SYSTEM_TIMESTAMP_FREQUENCY: u32 = 3;

/// `hsa_amd_pointer_info_t`, as far as ROCm 5.2 defines it.
#[repr(C)]
#[derive(Debug, Default)]
pub struct PointerInfo {
    pub size: u32,
    /// 0 if the runtime does not know the address, and 2 for locked host memory.
    pub kind: u32,
    /// Where the allocation starts for an agent.
    pub agent_base: u64,
    /// Where it starts for the host.
    pub host_base: u64,
    pub bytes: u64,
    user_data: u64,
    /// The agent that it lies on.
    pub owner: u64,
}

/// The start of `hsa_amd_event_t`.
#[repr(C)]
pub struct SystemEvent {
    /// What happened. The other fields are those of a memory fault.
    pub kind: u32,
    pub agent: Agent,
    /// An address in the page that it could not reach.
    pub address: u64,
}

/// `hsa_amd_memory_pool_link_info_t`: one hop of the way from an agent to some memory.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Link {
    speeds: [u32; 4],
    /// Whether it carries atomics of 32 bits, and of 64.
    pub atomics: [bool; 2],
    is_coherent: bool,
    kind: u32,
    distance: u32,
}

const _: () = assert!(size_of::<Link>() == 28);
