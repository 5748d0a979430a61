//! The counters that follow from instructions.

use hiptracer_counters::{Block, Meaning, Quantity, Tally, why_virtual_gpu_lacks};
use hiptracer_isa::{Field, Form, Instruction, Isa, Op, Target};

use super::*;

/// The SQ counters that are not 0 after each instruction has run once, without the start that their names share.
fn counted(instructions: &[Instruction], start: &str) -> String {
    let target: &str = instructions[0].target().name();
    let mut tally = Tally::default();
    instructions.iter().for_each(|instruction| tally.add_instruction(instruction, 1));
    let mut found: Vec<String> = Vec::new();
    for known in Definitions::built_in(target).all() {
        let (Some(name), &Meaning::Basic { event, .. }) = (known.name.strip_prefix(start), &known.meaning) else {
            continue;
        };
        let count: u64 = Quantity::of(target, Block::Sq, event).map_or(0, |quantity| tally.get(quantity));
        found.extend((count > 0).then(|| format!("{name}={count}")));
    }
    found.join(" ")
}

fn plain(isa: impl Into<Isa>, op: Op) -> Instruction {
    Instruction::new(isa, op, Form::Plain).unwrap()
}

#[test]
fn a_vector_instruction_counts_once_for_its_kind_and_type() {
    use Op::*;
    for (op, expected) in [
        (VSubrevF16, "ADD_F16=1"),
        (VPkAddF32, "ADD_F32=1"),
        (VMulF64, "MUL_F64=1"),
        (VFmacF32, "FMA_F32=1"),
        (VPkFmaF16, "FMA_F16=1"),
        (VSqrtF64, "TRANS_F64=1"),
        (VCvtI32F32, "CVT=1"),
        (VCmpEqI64, "INT64=1"),
        (VMadU64U32, "INT64=1"),
        (VMulU32U24, "INT32=1"),
        (VMinF64, ""),
        (VDot4I32I8, ""),
        (SAddI32, ""),
    ] {
        for target in [Target::Gfx90a, Target::Gfx942, Target::Gfx950] {
            assert_eq!(counted(&[plain(target, op)], "SQ_INSTS_VALU_"), expected, "{target} {op:?}");
        }
    }
}

#[test]
fn the_integers_of_a_vector_copy_are_those_that_an_mi200_counted() {
    use Op::*;
    let index = [VAddU32, VCmpGtI32, VAshrrevI32, VLshlrevB64];
    let address = [VMovB32, VAddCoU32, VAddcCoU32];
    let kernel: Vec<Instruction> =
        [&index[..], &address, &address].concat().into_iter().map(|op| plain(Target::Gfx90a, op)).collect();
    assert_eq!(counted(&kernel, "SQ_INSTS_"), "VALU=10 VALU_INT32=7");
}

#[test]
fn a_matrix_product_counts_the_operations_of_all_its_blocks() {
    for (name, expected) in [
        ("v_mfma_f64_4x4x4f64", "F64=1 MOPS_F64=1"),
        ("v_mfma_f64_16x16x4f64", "F64=1 MOPS_F64=4"),
        ("v_mfma_f32_32x32x1f32", "F32=1 MOPS_F32=8"),
        ("v_mfma_f32_16x16x16f16", "F16=1 MOPS_F16=16"),
        ("v_mfma_f32_16x16x8bf16", "BF16=1 MOPS_BF16=8"),
        ("v_mfma_i32_16x16x16i8", "I8=1 MOPS_I8=16"),
    ] {
        let op = Op::all(Target::Gfx90a).find(|op| op.mnemonic() == name).unwrap();
        assert_eq!(counted(&[plain(Target::Gfx90a, op)], "SQ_INSTS_VALU_MFMA_"), expected, "{name}");
    }
    let fp8: Instruction = plain(Target::Gfx942, Op::VMfmaF3232x32x16Fp8Bf8);
    assert_eq!(counted(&[fp8], "SQ_INSTS_VALU_MFMA_"), "F8=1 MOPS_F8=64");
}

#[test]
fn a_product_of_chosen_formats_counts_for_the_wider() {
    const FP8: u32 = 0;
    const FP6: u32 = 2;
    const FP4: u32 = 4;
    for (first, second, expected) in [(FP4, FP6, "F6F4=1 MOPS_F6F4=128"), (FP4, FP8, "F8=1 MOPS_F8=128")] {
        for op in [Op::VMfmaF3216x16x128F8f6f4, Op::VMfmaScaleF3216x16x128F8f6f4] {
            let mut product: Instruction = plain(Target::Gfx950, op);
            product.set(Field::Cbsz, first).unwrap();
            product.set(Field::Blgp, second).unwrap();
            assert_eq!(counted(&[product], "SQ_INSTS_VALU_MFMA_"), expected, "{op:?}");
        }
    }
}

#[test]
fn a_dual_instruction_is_one_instruction() {
    for target in [Target::Gfx1100, Target::Gfx1151, Target::Gfx1201] {
        // v_dual_add_f32 v255, v4, v2 :: v_dual_add_f32 v6, v1, v3
        let dual = Instruction::decode(target, &[0x04, 0x05, 0x08, 0xc9, 0x01, 0x07, 0x06, 0xff]).unwrap();
        let kernel = [dual, plain(target, Op::VRcpF64), plain(target, Op::VFmaF64)];
        assert_eq!(counted(&kernel, "SQ_INSTS_"), "ALL=3 DUAL_VALU_WAVE32=1 VALU=3 VALU_DP=2 VALU_TRANS=1");
    }
}

#[test]
fn waves_and_their_instructions_count_for_their_own_size() {
    for (wave32, expected) in [(true, "32_INSTS=2 S=1 S_32=1"), (false, "64_INSTS=2 S=1 S_64=1")] {
        let isa = Isa { target: Target::Gfx1201, wave32 };
        assert_eq!(counted(&[plain(isa, Op::VMovB32), plain(isa, Op::SEndpgm)], "SQ_WAVE"), expected);
    }
}

#[test]
fn a_class_whose_members_are_not_known_has_no_virtual_value() {
    for (target, name) in
        [("gfx1100", "SQ_INSTS_FLAT"), ("gfx1201", "SQ_INSTS_VEC32_VALU_WMMA"), ("gfx950", "SQ_INSTS_VALU_FLOPS_FP32")]
    {
        let event = request(&Definitions::built_in(target), name).unwrap().events()[0];
        assert!(why_virtual_gpu_lacks(target, event.block, event.id).is_some(), "{name}");
    }
}
