//! What probes and counters need of the HSA runtime: a GPU's sizes, fine-grained memory, and the loading of kernels.

use std::ffi::CString;
use std::ptr::null;
use std::sync::atomic::AtomicU32;

use hiptracer_rocm::hsa::{Agent, Hsa, Status, push};
use hiptracer_rocm::hsa_info::{self as info, Link};

use super::devices;

/// The runtime's functions, applied to one GPU.
#[derive(Clone, Copy)]
pub struct Runtime {
    pub hsa: &'static Hsa,
    pub agent: Agent,
}

/// A rewritten kernel, in an executable of its own.
pub struct Loaded {
    /// The address of its descriptor.
    pub descriptor: u64,
    executable: u64,
    reader: u64,
    /// The runtime and its debugger read this for as long as it is loaded.
    file: Vec<u8>,
}

fn check(status: Status) -> Result<(), Status> {
    if status == 0 { Ok(()) } else { Err(status) }
}

impl Runtime {
    /// A 32-bit attribute of the GPU.
    pub fn attribute(&self, which: u32) -> u32 {
        devices::number(self.hsa, self.agent, which) as u32
    }

    pub fn compute_units(&self) -> u32 {
        self.attribute(info::AGENT_COMPUTE_UNIT_COUNT)
    }

    pub fn resident_waves(&self) -> u32 {
        self.compute_units() * self.attribute(info::AGENT_MAX_WAVES_PER_CU)
    }

    /// The host's pool for kernel arguments, which is fine-grained and which no GPU caches.
    fn fine_grained_pool(&self) -> Option<u64> {
        const FLAGS: u32 = info::POOL_GLOBAL_FLAG_FINE_GRAINED | info::POOL_GLOBAL_FLAG_KERNARG_INIT;
        let mut pools: Vec<u64> = Vec::new();
        for cpu in devices::agents(self.hsa, info::DEVICE_TYPE_CPU) {
            // SAFETY: the callback is given a vector of its type.
            unsafe { (self.hsa.iterate_pools)(cpu, push::<u64>, (&raw mut pools).cast()) };
        }
        pools.into_iter().find(|&pool| {
            let attribute = |which: u32| {
                let mut value: u32 = 0;
                // SAFETY: none of these attributes has more than 32 bits.
                unsafe { (self.hsa.pool_get_info)(pool, which, &mut value) };
                value
            };
            attribute(info::POOL_INFO_SEGMENT) == info::SEGMENT_GLOBAL
                && attribute(info::POOL_INFO_GLOBAL_FLAGS) & FLAGS == FLAGS
                && attribute(info::POOL_INFO_RUNTIME_ALLOC_ALLOWED) != 0
        })
    }

    /// Whether the way to that pool is known to carry no atomics, as with some PCIe bridges and virtual machines.
    pub fn lacks_atomics(&self) -> bool {
        let Some(pool) = self.fine_grained_pool() else { return false };
        let get = self.hsa.agent_pool_get_info;
        let mut hops = 0_u32;
        // SAFETY: the first attribute has 32 bits, and the second a link for each hop.
        unsafe {
            get(self.agent, pool, info::AGENT_POOL_INFO_NUM_LINK_HOPS, (&raw mut hops).cast());
            let mut links: Vec<Link> = vec![Link::default(); hops as usize];
            hops != 0
                && get(self.agent, pool, info::AGENT_POOL_INFO_LINK_INFO, links.as_mut_ptr().cast()) == 0
                && links.iter().any(|link| link.atomics != [true; 2])
        }
    }

    /// Allocates fine-grained memory with the flags of `hsa_amd_memory_pool_allocate`. The memory lasts until the
    /// runtime shuts down, and must not be touched after that.
    pub fn allocate(&self, bytes: usize, flags: u32) -> Option<&'static [AtomicU32]> {
        let pool: u64 = self.fine_grained_pool()?;
        let mut address: u64 = 0;
        // SAFETY: the runtime gives that many bytes of host memory, aligned to a page, which are never freed.
        unsafe {
            check((self.hsa.pool_allocate)(pool, bytes as u64, flags, &mut address)).ok()?;
            if (self.hsa.allow_access)(1, &self.agent, null(), address) != 0 {
                (self.hsa.pool_free)(address);
                return None;
            }
            Some(std::slice::from_raw_parts(address as *const AtomicU32, bytes / 4))
        }
    }

    pub fn load(&self, file: Vec<u8>, kernel: &str) -> Result<Loaded, Status> {
        let name = CString::new(format!("{kernel}.kd")).unwrap_or_default();
        let mut new = Loaded { descriptor: 0, executable: 0, reader: 0, file };
        let mut symbol: u64 = 0;
        let Runtime { hsa, agent } = *self;
        // SAFETY: each handle is one that an earlier call gave, and the file outlives them all.
        let mut load = || unsafe {
            check((hsa.reader_create)(new.file.as_ptr(), new.file.len(), &mut new.reader))?;
            check((hsa.executable_create)(info::PROFILE_FULL, 0, null(), &mut new.executable))?;
            check((hsa.load_agent_code_object)(new.executable, agent, new.reader, 0, 0))?;
            check((hsa.executable_freeze)(new.executable, null()))?;
            check((hsa.symbol_by_name)(new.executable, name.as_ptr(), &agent, &mut symbol))?;
            check((hsa.symbol_get_info)(symbol, info::SYMBOL_INFO_KERNEL_OBJECT, &mut new.descriptor))
        };
        load().inspect_err(|_| self.unload(&new)).map(|()| new)
    }

    /// The kernel must not be running, and is not dispatched again.
    pub fn unload(&self, loaded: &Loaded) {
        // SAFETY: the handles are ours, or 0, which the runtime refuses.
        unsafe { ((self.hsa.executable_destroy)(loaded.executable), (self.hsa.reader_destroy)(loaded.reader)) };
    }
}
