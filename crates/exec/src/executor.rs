//! The entry point: one executor for each device.

use std::ops::Range;

use crate::{Cause, Dispatch, Error, Fault, Host, Memory, Stats, Target};

/// How to build an [`Executor`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The instruction set.
    pub target: Target,
    /// The most threads that work on one dispatch, the caller included. Helpers start when first needed.
    pub threads: usize,
    /// How many waves of one dispatch may be in flight when they wait for one another. It should be at least what
    /// the device's topology promises, since cooperative launches rely on that.
    pub resident_waves: u32,
}

impl Config {
    /// The defaults for `target`: a thread for each available core, and room for 4096 waves.
    pub fn new(target: Target) -> Config {
        Config { target, threads: std::thread::available_parallelism().map_or(1, usize::from), resident_waves: 4096 }
    }
}

/// Runs dispatches. It holds the decoded code and the helper threads of one device.
pub struct Executor {
    config: Config,
}

impl Executor {
    /// Makes an executor. This starts no thread.
    pub fn new(config: Config) -> Executor {
        Executor { config }
    }

    /// The configuration that the executor was made with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Runs a dispatch to its end, on the calling thread and any idle helpers. Several may run at once.
    pub fn run(&self, dispatch: &Dispatch, memory: &dyn Memory, _host: &dyn Host) -> Result<Stats, Error> {
        // No instruction is implemented yet, so every kernel stops at its first.
        let address = dispatch.descriptor;
        let mut entry = [0; 8];
        if !memory.translate(address).is_some_and(|region| region.read(address + 16, &mut entry)) {
            return Err(Error::UnmappedDescriptor { address });
        }
        let pc = address.wrapping_add(u64::from_le_bytes(entry));
        let cause = Cause::Unsupported("instruction");
        let fault = Fault { pc, offset: 0, bytes: Vec::new(), disassembly: None, workgroup: [0; 3], wave: 0, cause };
        Err(Error::Fault(Box::new(fault)))
    }

    /// Forgets what was decoded from the addresses `range`.
    ///
    /// Call it when memory that may have held code or descriptors is unmapped, and with `0..u64::MAX` when the
    /// runtime invalidates the instruction cache. Dispatches that are already running keep their code.
    pub fn invalidate_code(&self, _range: Range<u64>) {}
}
