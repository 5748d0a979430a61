//! The registers with which a wave starts. A probe may want more than the kernel asked for, which moves the others.
//!
//! Their order is that of "Initial Kernel Execution State" in LLVM's AMDGPUUsage.

use hiptracer_codeobj::{KernelDescriptor, UserSgpr};
use hiptracer_isa::Operand::{Int, Literal, Scalar, Vector};
use hiptracer_isa::register::{FLAT_SCRATCH, TTMP};
use hiptracer_isa::{Family, Feature, Op, Operand, Target};

use crate::family::family_of;
use crate::{Code, Needs, Refusal};

/// Where a dispatch packet has eight reserved bytes, which the hardware ignores.
const PACKET_WORD: u32 = 48;
/// Firmware that preloads arguments skips this many bytes, which hold the code that would load them.
const PRELOAD_SKIP: u64 = 256;
/// The bits of each work-item index, where all three share `v0`.
pub(crate) const ID_BITS: u32 = 10;

/// Some gfx11 chips start a wave of 32 lanes wrongly unless this many scalar registers are set, so LLVM pads to it.
const LEAST_GFX11_SGPRS: u32 = 16;
/// With [`Feature::ArchitectedSgprs`]: the register with the workgroup's X index, and that with Y and, above it, Z.
const WORKGROUP_X: u8 = TTMP + 9;
const WORKGROUP_YZ: u8 = TTMP + 7;

/// Which of the system's values is the wave's offset in scratch.
const SCRATCH_OFFSET: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Value {
    User(UserSgpr, u32),
    /// The workgroup's three indices, its information and the wave's offset in scratch.
    System(usize),
}

/// Each value that a wave is given, with its register.
fn layout(descriptor: &KernelDescriptor, target: Target) -> Vec<(Value, u8)> {
    let user = descriptor.user_sgprs().flat_map(|sgpr| (0..sgpr.dwords()).map(move |word| Value::User(sgpr, word)));
    let has_ids: bool = !target.has(Feature::ArchitectedSgprs);
    let enabled: [bool; 5] = [
        has_ids && descriptor.enables_workgroup_id_x(),
        has_ids && descriptor.enables_workgroup_id_y(),
        has_ids && descriptor.enables_workgroup_id_z(),
        descriptor.enables_workgroup_info(),
        descriptor.enables_private_segment() && !target.has(Feature::ArchitectedFlatScratch),
    ];
    let system = (0..enabled.len()).filter(|&index| enabled[index]).map(Value::System);
    user.zip(0..).chain(system.zip(descriptor.user_sgpr_count() as u8..)).collect()
}

fn find(layout: &[(Value, u8)], wanted: Value) -> Option<u8> {
    layout.iter().find(|(value, _)| *value == wanted).map(|&(_, register)| register)
}

/// What a probe can read as a wave starts, if its [`Needs`] asked for it.
#[derive(Debug)]
pub struct Launch {
    original: KernelDescriptor,
    old: Vec<(Value, u8)>,
    new: Vec<(Value, u8)>,
    needs: Needs,
    target: Target,
    /// The offset of the scratch that has been added.
    spill: Option<u32>,
}

impl Launch {
    /// Makes `descriptor` ask for the values that the probe needs, and with `spills` for two more dwords of scratch.
    pub(crate) fn plan(needs: &Needs, target: Target, spills: bool, descriptor: &mut KernelDescriptor) -> Launch {
        let original: KernelDescriptor = *descriptor;
        let mut wanted: Vec<UserSgpr> = original.user_sgprs().collect();
        wanted.extend(needs.word.then_some(UserSgpr::DispatchPtr));
        wanted.extend((spills && !target.has(Feature::ArchitectedFlatScratch)).then_some(UserSgpr::FlatScratchInit));
        descriptor.set_user_sgprs(&wanted);
        if needs.ids {
            descriptor.enable_all_ids();
        }
        let spill: Option<u32> = original.private_segment_size().checked_next_multiple_of(16).filter(|_| spills);
        spill.into_iter().for_each(|offset| descriptor.set_private_segment_size(offset + 8));
        if family_of(target) == Family::Gfx11 && descriptor.is_wave32() {
            let system = layout(descriptor, target).into_iter().filter(|(value, _)| matches!(value, Value::System(_)));
            descriptor.pad_user_sgprs(LEAST_GFX11_SGPRS - system.count() as u32);
        }
        let old = layout(&original, target);
        let new = layout(descriptor, target);
        Launch { original, old, new, needs: *needs, target, spill }
    }

    pub(crate) fn spill(&self) -> Option<u32> {
        self.spill
    }

    /// Whether the kernel would misread its workgroup's Y index if Z were not 0. Where the two share a register, a
    /// kernel that has not asked for Z takes all of it for Y, and no instruction of a kernel's can change that register.
    pub(crate) fn needs_flat_grid(&self) -> bool {
        let reads_only_y: bool = self.original.enables_workgroup_id_y() && !self.original.enables_workgroup_id_z();
        self.needs.ids && reads_only_y && self.target.has(Feature::ArchitectedSgprs)
    }

    /// Whether a scratch instruction reaches that offset with no register.
    pub(crate) fn reaches_bare(&self, offset: u32) -> bool {
        self.target.has(Feature::OptionalScratchAddresses) && offset < 4096
    }

    /// Readies scratch instructions as a compiler's prologue does, unless the hardware has done so.
    pub(crate) fn open_scratch(&self, code: &mut Code<'_>) {
        let parts = [Value::User(UserSgpr::FlatScratchInit, 0), Value::System(SCRATCH_OFFSET)];
        if let [Some(base), Some(offset)] = parts.map(|part| find(&self.new, part)) {
            code.op(Op::SAddU32, &[Scalar(FLAT_SCRATCH), Scalar(base), Scalar(offset)]);
            code.op(Op::SAddcU32, &[Scalar(FLAT_SCRATCH + 1), Scalar(base + 1), Int(0)]);
        }
    }

    /// The address of the first instruction that is rewritten, given the descriptor's.
    pub(crate) fn entry(descriptor: &KernelDescriptor, address: u64) -> u64 {
        let skip: u64 = if descriptor.kernarg_preload_length() == 0 { 0 } else { PRELOAD_SKIP };
        descriptor.entry_address(address).wrapping_add(skip)
    }

    /// How many scalar registers are set at the launch, before or after they are moved.
    pub(crate) fn scalars(&self) -> u32 {
        let ends = self.old.iter().chain(&self.new).map(|&(_, register)| u32::from(register) + 1);
        ends.fold(self.original.user_sgpr_count(), u32::max)
    }

    /// Loads a pair of registers with the dispatch's word: bytes 48 to 55 of its packet, where a tool can leave a value.
    pub fn load_word(&self, pair: Operand, code: &mut Code<'_>) {
        let Some(packet) = find(&self.new, Value::User(UserSgpr::DispatchPtr, 0)).filter(|_| self.needs.word) else {
            return code.fail(Refusal::Probe("it reads the dispatch's word without asking for it".into()));
        };
        // The scalar cache may still hold an earlier packet from that slot.
        code.load_scalars(Op::SLoadDwordx2, pair, packet, PACKET_WORD, true);
        code.wait_for_scalars();
    }

    /// The register with the workgroup's index along an axis from 0 to 2. That may be `spare`, which is then set here,
    /// and SCC with it.
    pub fn workgroup(&self, axis: usize, spare: Operand, code: &mut Code<'_>) -> Operand {
        match (axis, find(&self.new, Value::System(axis))) {
            _ if !self.needs.ids || axis > 2 => {
                code.fail(Refusal::Probe("it reads an index of the workgroup that it has not asked for".into()));
            }
            (_, Some(register)) => return Scalar(register),
            (0, None) => code.op(Op::SMovB32, &[spare, Scalar(WORKGROUP_X)]),
            (1, None) => code.op(Op::SAndB32, &[spare, Scalar(WORKGROUP_YZ), Literal(0xffff)]),
            (_, None) => code.op(Op::SLshrB32, &[spare, Scalar(WORKGROUP_YZ), Int(16)]),
        }
        spare
    }

    /// Sets a scalar register to the indices of lane 0's work-item, ten bits for each axis. It changes `spare` and SCC.
    pub fn first_work_item(&self, result: Operand, spare: Operand, code: &mut Code<'_>) {
        code.op(Op::VReadlaneB32, &[result, Vector(0), Int(0)]);
        if !self.target.has(Feature::PackedWorkItemIds) {
            for axis in 1..3 {
                code.op(Op::VReadlaneB32, &[spare, Vector(axis), Int(0)]);
                code.op(Op::SLshlB32, &[spare, spare, Int((axis * ID_BITS as u8) as i8)]);
                code.op(Op::SOrB32, &[result, result, spare]);
            }
        }
        code.pause_if_overlapped(2);
    }

    /// Sets a scalar register to the low half of the address at which buffer instructions find the wave's scratch, or
    /// to 0 if they find none. It changes SCC.
    pub fn scratch(&self, result: Operand, code: &mut Code<'_>) {
        let parts: [Value; 2] = [Value::User(UserSgpr::PrivateSegmentBuffer, 0), Value::System(SCRATCH_OFFSET)];
        let [base, offset] = parts.map(|part| find(&self.new, part).map_or(Int(0), Scalar));
        code.op(Op::SAddU32, &[result, base, offset]);
    }

    /// Puts every value where the kernel expects it.
    pub(crate) fn restore(&self, code: &mut Code<'_>) {
        let moves = self.old.iter().filter_map(|&(value, to)| Some((to, find(&self.new, value)?)));
        // Both layouts have one order, so in this one no move overwrites what a later one reads.
        let down = moves.clone().filter(|(to, from)| to < from);
        let up = moves.filter(|(to, from)| to > from);
        down.chain(up.rev()).for_each(|(to, from)| code.op(Op::SMovB32, &[Scalar(to), Scalar(from)]));

        let axes: u32 = self.original.workitem_id_mode() + 1;
        if self.needs.ids && axes < 3 && self.target.has(Feature::PackedWorkItemIds) {
            code.op(Op::VAndB32, &[Vector(0), Literal((1 << (axes * ID_BITS)) - 1), Vector(0)]);
            code.pause(2);
        }

        // Loading the arguments here works whether or not the firmware can preload them.
        let count: u32 = self.original.kernarg_preload_length();
        let first: u32 = self.original.kernarg_preload_offset();
        let start: u32 = self.original.user_sgprs().map(UserSgpr::dwords).sum();
        match find(&self.old, Value::User(UserSgpr::KernargSegmentPtr, 0)) {
            _ if count == 0 => {}
            Some(arguments) if start + count <= self.original.user_sgpr_count() => {
                for index in 0..count {
                    let result: Operand = Scalar((start + index) as u8);
                    code.load_scalars(Op::SLoadDword, result, arguments, 4 * (first + index), false);
                }
                code.wait_for_scalars();
            }
            _ => code.unsupported("preloaded arguments that its descriptor does not provide for"),
        }
    }
}
