//! `hsa_amd_queue_create`, with which HIP makes every queue from ROCm 10 on.
//!
//! The runtime cannot make an intercept queue from a descriptor. So one is made in the older way, and then given the
//! descriptor's priority and CU mask. Its ring is in host memory, wherever the descriptor asks for it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use hiptracer_model::ProblemKind;
use hiptracer_rocm::hsa::{Agent, Hsa, Status, Tables};
use hiptracer_rocm::hsa_descriptors::{PRIORITY_NORMAL, QueueDescriptor};

use super::creation::{self, Request};
use super::{Hooks, active, attached, traced_device};
use crate::guest::quietly;

const CREATE: &str = "hsa_amd_queue_create";
/// The mask was set, less the compute units that `HSA_CU_MASK` hides.
const STATUS_CU_MASK_REDUCED: Status = 44;

type CreateQueues = unsafe extern "C" fn(Agent, *mut QueueDescriptor, u32) -> Status;

/// rocprofiler-sdk's hook, which lies between [`create_through_tool`] and [`create`].
static TOOL: AtomicUsize = AtomicUsize::new(0);

pub fn hooks() -> Hooks {
    vec![(CREATE, create as _)]
}

/// Gives a descriptor's queue its priority and its CU mask, and returns whether the runtime took both.
///
/// # Safety
/// The descriptor must be a valid one, and hold a queue.
unsafe fn set_attributes(hsa: &Hsa, descriptor: &QueueDescriptor) -> bool {
    let &QueueDescriptor { queue, priority, cu_mask, cu_mask_bits, .. } = descriptor;
    // SAFETY: by the contract.
    unsafe {
        let has_priority: bool = priority == PRIORITY_NORMAL || (hsa.queue_set_priority)(queue, priority) == 0;
        let masked: Status = if cu_mask.is_null() { 0 } else { (hsa.queue_set_cu_mask)(queue, cu_mask_bits, cu_mask) };
        has_priority && matches!(masked, 0 | STATUS_CU_MASK_REDUCED)
    }
}

/// As in the runtime, a descriptor that fails does not stop the rest, and the first error is returned.
unsafe extern "C" fn create(agent: Agent, descriptors: *mut QueueDescriptor, count: u32) -> Status {
    let real: CreateQueues = attached().newer.create_queues;
    let Some((gpu, device)) = traced_device(agent).filter(|_| !descriptors.is_null() && count > 0) else {
        // SAFETY: the arguments are the caller's.
        return unsafe { real(agent, descriptors, count) };
    };
    let mut first_error: Status = 0;
    // SAFETY: the caller passes that many.
    for descriptor in unsafe { std::slice::from_raw_parts_mut(descriptors, count as usize) } {
        let QueueDescriptor { kind, on_error, error_data, private_size, .. } = *descriptor;
        let request =
            |size: u32| Request { agent, size, kind, on_error, error_data, private_size, group_size: u32::MAX };
        // SAFETY: the descriptor is the caller's, and is used only once it is known to be valid.
        unsafe {
            if let Some(queue) = descriptor.packets().and_then(|size| gpu.make_queue(request(size), device)) {
                descriptor.queue = queue;
                if set_attributes(&gpu.hsa, descriptor) {
                    continue;
                }
                creation::destroy(queue);
            }
        }
        let is_sdma: bool = descriptor.is_sdma();
        // SAFETY: the descriptor is the caller's.
        let mut untraced = || unsafe { real(agent, descriptor, 1) };
        let status: Status = if is_sdma { untraced() } else { gpu.make_untraced_queue(untraced) };
        if is_sdma && status == 0 {
            let message: &str = "the program made SDMA queues of its own, and the copies on those are missing";
            quietly(|| gpu.session.problem(ProblemKind::Lost, message));
        }
        first_error = if first_error == 0 { status } else { first_error };
    }
    first_error
}

/// Called once rocprofiler-sdk has hooked the tables. When the SDK shares queues with us, it replaces each by one with
/// no priority and no CU mask, so they are set again here.
pub fn keep_attributes(tables: &Tables) {
    if let (Some(gpu), Some(slot)) = (active(), tables.named(CREATE))
        && gpu.audit.is_replaced(CREATE)
    {
        TOOL.store(slot.load(Acquire), Release);
        slot.store(create_through_tool as *const () as usize, Release);
    }
}

unsafe extern "C" fn create_through_tool(agent: Agent, descriptors: *mut QueueDescriptor, count: u32) -> Status {
    // SAFETY: `TOOL` holds the function that was in this slot, and the arguments are the caller's.
    unsafe {
        let status: Status = std::mem::transmute::<usize, CreateQueues>(TOOL.load(Acquire))(agent, descriptors, count);
        if !descriptors.is_null() {
            let all: &[QueueDescriptor] = std::slice::from_raw_parts(descriptors, count as usize);
            for made in all.iter().filter(|descriptor| descriptor.packets().is_some() && !descriptor.queue.is_null()) {
                set_attributes(&attached().hsa, made);
            }
        }
        status
    }
}
