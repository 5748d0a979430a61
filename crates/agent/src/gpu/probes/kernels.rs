//! A code object's rewritten kernels. Each is made at its first dispatch, and lasts as long as the original.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use hiptracer_codeobj::{CodeObject, Kernel, KernelDescriptor, Occupancy, Target};
use hiptracer_instrument::{Placement, Plan, Refusal, Rewriter};
use rustc_hash::FxHashMap;

use super::tracers::{Lease, TracerId};
use crate::gpu::runtime::{Loaded, Runtime};
use crate::guest::lock;

/// A workgroup of up to this many work-items needs one wave's registers on each of a compute unit's SIMDs.
const ITEMS_ON_ALL_SIMDS: u32 = 4 * 64;

/// A kernel with probes, or why there is none.
type Attempt = Result<Arc<ProbedKernel>, String>;

/// What a rewritten kernel was made for.
#[derive(PartialEq, Eq, Hash)]
struct Variant {
    name: String,
    workgroup_size: u32,
    tracer: TracerId,
}

pub struct ProbedKernel {
    pub loaded: Loaded,
    pub plan: Plan,
    /// The bytes of each work-item's scratch to which the probes spill registers, if any.
    pub spill: Option<Range<u32>>,
    /// Whether it could wait for its other workgroups.
    pub can_poll: bool,
    pub capacity: WaveCapacity,
    /// The capacity of the kernel without probes.
    pub original_capacity: WaveCapacity,
}

/// How many of a kernel's waves a SIMD has registers for.
#[derive(Clone, Copy)]
pub struct WaveCapacity {
    waves: u32,
    wave_size: u32,
    /// The SIMDs of a compute unit, and those that a workgroup is spread over.
    unit_simds: u32,
    workgroup_simds: u32,
}

impl WaveCapacity {
    fn of(descriptor: &KernelDescriptor, kernel: &Kernel, target: Target) -> WaveCapacity {
        let without_lds = Kernel { group_segment_size: 0, ..kernel.clone() };
        let waves: u32 = Occupancy::of(&without_lds, descriptor, target).map_or(0, |occupancy| occupancy.waves);
        WaveCapacity {
            waves,
            wave_size: descriptor.wavefront_size(),
            unit_simds: target.simds,
            workgroup_simds: descriptor.workgroup_simds(target),
        }
    }

    /// How many workgroups of this many work-items so many compute units hold.
    pub fn workgroups(self, items: u32, units: u32) -> u32 {
        let each: u32 = self.workgroup_simds * self.waves / items.div_ceil(self.wave_size).max(1);
        units * self.unit_simds / self.workgroup_simds * each
    }
}

pub struct ProbedObject {
    pub executable: u64,
    base: u64,
    file: Arc<[u8]>,
    rewriter: OnceLock<Result<Rewriter, Refusal>>,
    kernels: Mutex<FxHashMap<Variant, (Runtime, Attempt)>>,
}

impl ProbedObject {
    pub fn new(executable: u64, base: u64, file: &[u8]) -> ProbedObject {
        ProbedObject { executable, base, file: file.into(), rewriter: OnceLock::new(), kernels: Mutex::default() }
    }

    /// The kernel of this name, for workgroups of this many work-items.
    pub fn kernel(&self, name: &str, items: u32, lease: &Lease, runtime: Runtime) -> Attempt {
        let workgroup_size: u32 = items.next_multiple_of(ITEMS_ON_ALL_SIMDS);
        let make = || -> Result<Arc<ProbedKernel>, Box<dyn std::error::Error>> {
            let rewriter = self.rewriter.get_or_init(|| Rewriter::new(self.file.clone())).as_ref();
            let rewriter: &Rewriter = rewriter.map_err(Refusal::clone)?;
            let (rewritten, plan) =
                lease.tracer.rewrite(rewriter, name, Placement { base: Some(self.base), workgroup_size })?;
            let kernel: Kernel = CodeObject::parse(&rewritten.object)?.kernels()?.pop().ok_or("it has no metadata")?;
            let spill: Option<Range<u32>> = rewritten.spill.map(|at| at..rewritten.descriptor.private_segment_size());
            let refused = |status| format!("the runtime does not load it once rewritten (status {status:#x})");
            Ok(Arc::new(ProbedKernel {
                loaded: runtime.load(rewritten.object, name).map_err(refused)?,
                plan,
                spill,
                can_poll: rewritten.can_poll,
                capacity: WaveCapacity::of(&rewritten.descriptor, &kernel, rewriter.target()),
                original_capacity: WaveCapacity::of(&rewritten.original, &kernel, rewriter.target()),
            }))
        };
        let attempt = || (runtime, make().map_err(|error| error.to_string()));
        let variant = Variant { name: name.into(), workgroup_size, tracer: lease.id };
        lock(&self.kernels).entry(variant).or_insert_with(attempt).1.clone()
    }

    pub fn unload(&self) {
        for (_, (runtime, attempt)) in lock(&self.kernels).drain() {
            attempt.into_iter().for_each(|probed| runtime.unload(&probed.loaded));
        }
    }
}
