//! The entry point: one executor for each device.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hiptracer_codeobj::KernelDescriptor;

use crate::code::Kernel;
use crate::gws::Gws;
use crate::launch::Launch;
use crate::memory::TranslationCache;
use crate::schedule::{self, Resources};
use crate::{Access, Dispatch, Error, Host, Memory, Stats, Target};

/// How to build an [`Executor`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The instruction set.
    pub target: Target,
    /// The most threads that work on one dispatch, the caller included. Helpers start only for long dispatches.
    pub threads: usize,
    /// How many waves of one dispatch may be in flight when they wait for one another. It should be at least what
    /// the device's topology promises, since cooperative launches rely on that.
    pub resident_waves: u32,
    /// Whether the device has SRAM ECC, with which a 16-bit load clears the other half of its register.
    pub sram_ecc: bool,
    /// Whether to leave the processor's vector extensions unused even if it has them.
    pub portable: bool,
    /// Whether to fault on code that a chip would run with unreliable results: see [`Violation`](crate::Violation).
    pub strict: bool,
}

impl Config {
    /// The defaults for `target`: a thread for each available core, room for 4096 waves, SRAM ECC and strictness.
    pub fn new(target: Target) -> Config {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Config { target, threads, resident_waves: 4096, sram_ecc: true, portable: false, strict: true }
    }
}

/// Runs dispatches. It holds the decoded code of one device.
pub struct Executor {
    config: Config,
    /// By the address of their descriptors.
    kernels: Mutex<HashMap<u64, Arc<Kernel>>>,
    resources: Resources,
    gws: Gws,
}

impl Executor {
    /// Makes an executor. This starts no thread.
    pub fn new(config: Config) -> Executor {
        Executor { config, kernels: Mutex::default(), resources: Resources::default(), gws: Gws::new() }
    }

    /// The configuration that the executor was made with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Runs a dispatch to its end, on the calling thread and any helpers. Several may run at once.
    pub fn run(&self, dispatch: &Dispatch, memory: &dyn Memory, host: &dyn Host) -> Result<Stats, Error> {
        let mut cache = TranslationCache::new(memory);
        let kernel = self.kernel(dispatch.descriptor, &mut cache)?;
        let launch = Launch::new(dispatch, &kernel, host, &self.gws, &mut cache)?;
        schedule::run(&launch, memory, &self.resources, &self.config)
    }

    fn kernel(&self, address: u64, memory: &mut TranslationCache<'_>) -> Result<Arc<Kernel>, Error> {
        let mut bytes = [0; KernelDescriptor::SIZE];
        memory.read(address, &mut bytes, Access::Read).map_err(|_| Error::UnmappedDescriptor { address })?;
        let descriptor = KernelDescriptor::from_bytes(bytes);
        let mut kernels = lock(&self.kernels);
        if let Some(kernel) = kernels.get(&address).filter(|kernel| kernel.descriptor == descriptor) {
            return Ok(kernel.clone());
        }
        let kernel = Arc::new(Kernel::new(address, descriptor, &self.config));
        kernels.insert(address, kernel.clone());
        Ok(kernel)
    }

    /// Forgets what was decoded from the addresses `range`.
    ///
    /// Call it when memory that may have held code or descriptors is unmapped, and with `0..u64::MAX` when the
    /// runtime invalidates the instruction cache. Dispatches that are already running keep their code.
    pub fn invalidate_code(&self, range: Range<u64>) {
        lock(&self.kernels).retain(|_, kernel| !kernel.overlaps(&range));
    }
}

/// Every lock in the crate guards data that is whole between any two statements, so poisoning means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
