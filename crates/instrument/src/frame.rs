//! Finds registers for a probe: a *frame* of consecutive scalar registers, and one vector register.
//!
//! Registers that the kernel never names come first, and the allocation grows for them as far as the workgroup still
//! fits on a compute unit. Beyond that they are borrowed around each use:
//!
//! | Short of | What is borrowed | Where the kernel's value waits |
//! |---|---|---|
//! | Scalar registers | Those of the frame that the kernel uses | In lanes of the probe's vector register |
//! | Vector registers | Four lanes of one | In scalar registers |
//! | Both | Those scalar registers, and a whole vector register | In its lanes, and in an accumulator |
//! | Accumulators too | The same | In its lanes, and in scratch |

use hiptracer_codeobj::{Feature, KernelDescriptor, RegisterCounts, Target};

use crate::program::Usage;
use crate::{Launch, Needs, Refusal};

/// VCC, the XNACK mask and the scratch base lie at the top of the allocation.
const RESERVED_SGPRS: u32 = 6;
/// The work-item's indices arrive in the first vector registers, and a probe may overwrite them at the exit.
const KEPT_VGPRS: u32 = 4;
pub(crate) const MOST_SCALARS: u8 = 23;
pub(crate) const BORROWED_LANES: usize = 4;
/// The most lanes of its vector register that a probe may write.
const OWN_LANES: u32 = 16;

/// How a probe comes by its vector register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vector {
    Own,
    /// The kernel's first lanes wait in these scalar registers.
    Lanes([u8; BORROWED_LANES]),
    /// Whoever's value is not in the register waits in an accumulator.
    Swapped {
        kernel: u8,
        probe: u8,
    },
    /// Values wait in scratch: the kernel's at `offset`, and the probe's after it. `base` may hold the offset.
    Spilled {
        offset: u32,
        base: Option<u8>,
    },
}

#[derive(Debug)]
pub(crate) struct Frame {
    pub first: u8,
    /// The position in the frame of the register that keeps SCC. It follows the probe's own.
    pub scc: u8,
    /// A bit for each position whose register the kernel uses too.
    pub shared: u32,
    /// A bit for each scalar register that the kernel uses.
    pub kernel_scalars: u128,
    pub vector: u8,
    /// The lanes of that register are the probe's own, then from here the kernel's value of each position of the frame,
    pub kernel_lane: u8,
    /// and from here the probe's value of each.
    pub probe_lane: u8,
    pub source: Vector,
    pub spare_scalars: Vec<u8>,
    pub spare_vectors: Vec<u8>,
}

impl Frame {
    /// Chooses the probe's registers, and makes `descriptor` allocate them.
    pub fn plan(
        mut usage: Usage,
        needs: &Needs,
        launch: &Launch,
        workgroup_size: u32,
        target: Target,
        descriptor: &mut KernelDescriptor,
    ) -> Result<Frame, Refusal> {
        if needs.scalars > MOST_SCALARS {
            return Err(Refusal::Probe(format!(
                "it needs {} scalar registers, of at most {MOST_SCALARS}",
                needs.scalars
            )));
        }
        let had: RegisterCounts = descriptor.registers(target);
        let sgprs: u32 = target.sgprs.into();
        let initial: u32 = launch.scalars();
        usage.scalars.add_below(if usage.unnamed_scalars { initial.max(had.sgprs) } else { initial });
        usage.vectors.add_below(if usage.unnamed_vectors { had.vgprs } else { KEPT_VGPRS });
        usage.accumulators.add_below(if usage.unnamed_vectors { had.agprs } else { 0 });
        // What lies beyond the allocation is named only by functions that this kernel cannot call.
        let vgprs: u32 = usage.vectors.end(had.vgprs);
        let agprs: u32 = usage.accumulators.end(had.agprs);
        let used_sgprs: u32 = usage.scalars.end(sgprs.min(had.sgprs.max(initial)));

        let size: u32 = u32::from(needs.scalars) + 1;
        let first: u32 = used_sgprs.next_multiple_of(4).min((sgprs - size) / 4 * 4);
        let is_used = |register: u32| register < used_sgprs && usage.scalars.has(register);
        let mut shared: u32 = (0..size).filter(|place| is_used(first + place)).fold(0, |bits, place| bits | 1 << place);
        let mut free_scalars = (0..sgprs)
            .filter(|&register| !is_used(register) && !(first..first + size).contains(&register))
            .map(|r| r as u8);

        let most: u32 = most_vgprs(descriptor, workgroup_size, target);
        let (vgpr_limit, agpr_limit): (u32, u32) = if target.has(Feature::UnifiedVgprs) {
            let total: u32 = most.max(had.vgprs + had.agprs);
            ((total - agprs) / 4 * 4, total - vgprs.next_multiple_of(4))
        } else {
            let each: u32 = most.max(had.vgprs);
            (each, if target.has(Feature::SeparateAccumulators) { each } else { 0 })
        };
        let mut free_vectors =
            (0..vgpr_limit.min(256)).filter(|&r| r >= vgprs || !usage.vectors.has(r)).map(|r| r as u8);
        let mut free_accumulators =
            (0..agpr_limit.min(256)).filter(|&r| r >= agprs || !usage.accumulators.has(r)).map(|r| r as u8);

        let (vector, source): (u8, Vector) = match free_vectors.next() {
            Some(own) => (own, Vector::Own),
            None => {
                let borrowed: u32 = (KEPT_VGPRS..vgprs).rfind(|&r| !usage.addresses.has(r)).unwrap_or(vgprs - 1);
                let lanes: Vec<u8> = free_scalars.clone().take(BORROWED_LANES).collect();
                let source: Vector = match (lanes.try_into(), free_accumulators.next(), free_accumulators.next()) {
                    (Ok(lanes), ..) if shared == 0 => {
                        free_scalars.nth(BORROWED_LANES - 1);
                        Vector::Lanes(lanes)
                    }
                    (_, Some(kernel), Some(probe)) => Vector::Swapped { kernel, probe },
                    _ => {
                        let base: Option<u32> = (0..sgprs).find(|&register| !is_used(register));
                        let offset = launch.spill().filter(|&offset| base.is_some() || launch.reaches_bare(offset));
                        // If it lies in the frame, it is borrowed like one of the kernel's.
                        match base.and_then(|base| base.checked_sub(first)).filter(|&place| place < size) {
                            Some(place) => shared |= 1 << place,
                            None => drop(free_scalars.next()),
                        }
                        let offset: u32 = offset.ok_or(Refusal::NoRegisters { workgroup_size })?;
                        Vector::Spilled { offset, base: base.map(|base| base as u8) }
                    }
                };
                (borrowed as u8, source)
            }
        };
        let spare_scalars: Vec<u8> = free_scalars.take(needs.spare_scalars).collect();
        let spare_vectors: Vec<u8> = free_vectors.take(needs.spare_vectors).collect();

        let end =
            |least: u32, registers: &[u8]| registers.iter().fold(least, |end, &last| end.max(u32::from(last) + 1));
        let (lanes, accumulators): (&[u8], &[u8]) = match &source {
            Vector::Own => (&[], &[]),
            Vector::Lanes(lanes) => (lanes, &[]),
            Vector::Spilled { base, .. } => (base.as_slice(), &[]),
            Vector::Swapped { kernel, probe } => (&[], &[*kernel, *probe]),
        };
        let counts = RegisterCounts {
            vgprs: end(end(vgprs, &[vector]), &spare_vectors),
            agprs: end(agprs, accumulators),
            sgprs: end(end(used_sgprs.max(first + size), lanes), &spare_scalars) + RESERVED_SGPRS,
        };
        descriptor.set_registers(target, counts);
        let own_lanes: u32 = match descriptor.wavefront_size().saturating_sub(2 * size) {
            _ if shared == 0 => OWN_LANES,
            left if left >= BORROWED_LANES as u32 => left.min(OWN_LANES),
            _ => return Err(Refusal::NoSpareRegisters),
        };
        Ok(Frame {
            first: first as u8,
            scc: needs.scalars,
            shared,
            kernel_scalars: (0..sgprs)
                .filter(|&register| is_used(register))
                .fold(0, |set, register| set | 1 << register),
            vector,
            kernel_lane: own_lanes as u8,
            probe_lane: (own_lanes + size) as u8,
            source,
            spare_scalars,
            spare_vectors,
        })
    }
}

/// The most vector registers that each wave can have. A workgroup's waves must all be resident on the SIMDs of one
/// compute unit, or in RDNA's workgroup-processor mode on those of two.
fn most_vgprs(descriptor: &KernelDescriptor, workgroup_size: u32, target: Target) -> u32 {
    let lanes: u32 = descriptor.wavefront_size();
    let waves: u32 = workgroup_size.div_ceil(descriptor.workgroup_simds(target) * lanes).max(1);
    // A wave of twice the usual size takes two of the file's registers for each of its own.
    let granule: u32 = target.simd.vgpr_granule * target.wave_size / lanes;
    target.simd.vgprs / target.simd.vgpr_granule / waves * granule
}
