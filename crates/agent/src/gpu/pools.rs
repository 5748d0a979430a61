//! Memory that a program takes from the HSA runtime itself. A recording names it if HIP's work uses it.

use hiptracer_model::{Allocation, MemoryKind, Step};
use hiptracer_rocm::hsa::Status;

use super::copies::with_step;
use super::{Hooks, active, attached};

pub fn hooks() -> Hooks {
    vec![
        ("hsa_amd_memory_pool_allocate", from_pool as _),
        ("hsa_memory_allocate", from_region as _),
        ("hsa_amd_memory_pool_free", free_to_pool as _),
        ("hsa_memory_free", free_to_region as _),
    ]
}

/// # Safety
/// `made` must be the output of `real`.
unsafe fn allocate(bytes: u64, flags: u32, made: *mut u64, real: impl FnOnce() -> Status) -> Status {
    with_step(real, |gpu| {
        // SAFETY: by the contract, and the call has succeeded.
        let allocation = Allocation { kind: MemoryKind::Hsa, address: unsafe { *made }, bytes, flags };
        if gpu.session.is_for_replay() {
            gpu.ledger.allocations.insert(allocation);
        }
        (Step::Allocate(allocation), [allocation.address; 2])
    })
}

fn free(address: u64, real: impl FnOnce() -> Status) -> Status {
    if let Some(gpu) = active().filter(|gpu| gpu.ledger.allocations.kind_at(address) == Some(MemoryKind::Hsa)) {
        gpu.ledger.allocations.remove(address);
    }
    with_step(real, |_| (Step::Free { address, waits: false }, [0; 2]))
}

unsafe extern "C" fn from_pool(pool: u64, bytes: u64, flags: u32, made: *mut u64) -> Status {
    // SAFETY: the arguments are the caller's.
    unsafe { allocate(bytes, flags, made, || (attached().hsa.pool_allocate)(pool, bytes, flags, made)) }
}

unsafe extern "C" fn from_region(region: u64, bytes: u64, made: *mut u64) -> Status {
    // SAFETY: the arguments are the caller's.
    unsafe { allocate(bytes, 0, made, || (attached().hsa.region_allocate)(region, bytes, made)) }
}

unsafe extern "C" fn free_to_pool(address: u64) -> Status {
    // SAFETY: the argument is the caller's.
    free(address, || unsafe { (attached().hsa.pool_free)(address) })
}

unsafe extern "C" fn free_to_region(address: u64) -> Status {
    // SAFETY: the argument is the caller's.
    free(address, || unsafe { (attached().hsa.region_free)(address) })
}
