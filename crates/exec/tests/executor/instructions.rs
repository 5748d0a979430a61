//! Behaviour that compilers rarely ask for, in assembly, with results worked out from AMD's manuals.

use std::array::from_fn;

use hiptracer_exec::{Cause, Dispatch, Error, Target};
use hiptracer_isa::{Form, Instruction, Op, Operand, Slot, Type};

use crate::device::{Device, words};

/// Runs `text` on a buffer whose word `i` is `1000 + i`, and returns each lane's `v1`, which starts as 99.
fn lanes_on(device: &Device, text: &str) -> [u32; 64] {
    let data = device.buffer(&from_fn::<_, 320, _>(|index| 1000 + index as u32));
    let text = format!(
        "v_mov_b32 v1, 99\n v_lshlrev_b32 v63, 2, v0\n s_nop 1\n {text}\n s_waitcnt 0
        s_mov_b64 exec, -1\n global_store_dword v63, v1, s[0:1] offset:1024\n s_endpgm"
    );
    device.run(&Dispatch { lds_bytes: 1024, ..device.assembly(&text, &data) }).unwrap();
    data.read()[256..].try_into().unwrap()
}

#[track_caller]
fn assert_lanes(text: &str, expected: impl Fn(u32) -> u32) {
    assert_eq!(lanes_on(&Device::new(), text), from_fn(|lane| expected(lane as u32)), "{text}");
}

/// Runs `text` with `v2` and `v3` set, and checks `v1`.
#[track_caller]
fn assert_result(v2: u32, v3: u32, text: &str, expected: u32) {
    assert_lanes(&format!("v_mov_b32 v2, {v2:#x}\n v_mov_b32 v3, {v3:#x}\n {text}"), |_| expected);
}

#[test]
fn the_dpp_scan_that_llvm_emits_for_atomics_gives_prefix_sums() {
    let steps =
        ["row_shr:1", "row_shr:2", "row_shr:4", "row_shr:8", "row_bcast:15 row_mask:0xa", "row_bcast:31 row_mask:0xc"];
    let scan: String = steps.map(|step| format!("s_nop 1\n v_add_u32_dpp v1, v1, v1 {step}\n")).concat();
    assert_lanes(&format!("v_mov_b32 v1, v0\n {scan}"), |lane| (0..=lane).sum());
}

#[test]
fn dpp_moves_lanes_and_honours_its_masks() {
    assert_lanes("v_mov_b32_dpp v1, v0 quad_perm:[3,0,0,2]", |lane| lane & !3 | [3, 0, 0, 2][lane as usize % 4]);
    assert_lanes("v_mov_b32_dpp v1, v0 row_shl:3", |lane| if lane % 16 < 13 { lane + 3 } else { 99 });
    assert_lanes("v_mov_b32_dpp v1, v0 row_ror:2", |lane| lane / 16 * 16 + (lane + 14) % 16);
    assert_lanes("v_mov_b32_dpp v1, v0 wave_shr:1 bound_ctrl:1", |lane| lane.saturating_sub(1));
    assert_lanes("v_mov_b32_dpp v1, v0 wave_rol:1", |lane| (lane + 1) % 64);
    assert_lanes("v_mov_b32_dpp v1, v0 row_half_mirror bank_mask:1", |lane| {
        if lane % 16 < 4 { lane + 7 - lane % 4 * 2 } else { 99 }
    });
    assert_lanes("v_subrev_u32_dpp v1, v0, v0 row_newbcast:0", |lane| lane % 16);
    assert_lanes("s_mov_b64 exec, 13\n v_mov_b32_dpp v1, v0 row_shr:1", |lane| if lane == 3 { 2 } else { 99 });
}

#[test]
fn permutes_and_swizzles_move_lanes() {
    assert_lanes("ds_permute_b32 v1, v63, v0 offset:8", |lane| (lane + 62) % 64);
    assert_lanes("s_mov_b64 exec, 6\n ds_bpermute_b32 v1, v63, v0 offset:4", |lane| {
        *[99, 2, 0].get(lane as usize).unwrap_or(&99)
    });
    assert_lanes("ds_swizzle_b32 v1, v0 offset:0xc020", |lane| lane & 32 | (lane + 1) & 31);
    assert_lanes("ds_swizzle_b32 v1, v0 offset:0xc438", |lane| lane & !7 | (lane + 7) & 7);
    assert_lanes("ds_swizzle_b32 v1, v0 offset:0xe000", |lane| lane & 32 | lane.reverse_bits() >> 27);
    assert_lanes("ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,16)", |lane| lane ^ 16);
    assert_lanes("ds_swizzle_b32 v1, v0 offset:swizzle(BROADCAST,8,3)", |lane| lane / 8 * 8 + 3);
    assert_lanes("ds_swizzle_b32 v1, v0 offset:swizzle(QUAD_PERM,1,2,3,0)", |lane| lane & !3 | (lane + 1) & 3);
    assert_lanes("s_mov_b64 exec, 3\n v_swap_b32 v1, v0", |lane| if lane < 2 { lane } else { 99 });
}

#[test]
fn sdwa_and_op_sel_choose_parts_of_registers() {
    let sdwa = |options| {
        format!("v_mov_b32 v1, -1\n v_add_u32_sdwa v1, sext(v2), v3 {options} src0_sel:BYTE_2 src1_sel:WORD_1")
    };
    assert_result(0x00fe_0000, 0x0082_0000, &sdwa("dst_sel:BYTE_1 dst_unused:UNUSED_PAD"), 0x0000_8000);
    assert_result(0x00fe_0000, 0x0082_0000, &sdwa("dst_sel:BYTE_1 dst_unused:UNUSED_SEXT"), 0xffff_8000);
    assert_result(0x00fe_0000, 0x0082_0000, &sdwa("dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE"), 0x0080_ffff);
    assert_result(0x0005_0002, 0x0003_0007, "v_mad_u16 v1, v2, v3, 1 op_sel:[1,0,0,1]", 36 << 16 | 99);
    assert_result(0x0005_0002, 0x0003_0007, "v_mov_b32 v1, -1\n v_add_u16 v1, v2, v3", 9);
    assert_result(0x0005_0002, 0x0003_0007, "v_mov_b32 v1, -1\n v_max3_u16 v1, v2, v3, 1", 0xffff_0007);
}

#[test]
fn the_mode_register_controls_denormals_and_output_modifiers() {
    let [one, four] = [1.0_f32, 4.0].map(f32::to_bits);
    let denormals = |mode, text| format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), {mode}\n {text}");
    let least_normal = f32::MIN_POSITIVE.to_bits();
    assert_result(least_normal / 2, four, &denormals(3, "v_mul_f32 v1, v2, v3"), 2 * least_normal);
    assert_result(least_normal / 2, four, &denormals(2, "v_mul_f32 v1, v2, v3"), 0);
    assert_result(least_normal, 0, &denormals(2, "v_mul_f32 v1, -0.5, v2"), 1 << 31 | (least_normal / 2));
    assert_result(least_normal, 0, &denormals(1, "v_mul_f32 v1, -0.5, v2"), 1 << 31);
    assert_result(0, 1, &denormals(0, "s_mov_b64 vcc, -1\n v_cndmask_b32 v1, v2, v3, vcc"), 1);
    assert_result(one, 0, "v_add_f32 v1, v2, v3 mul:4", one);
    assert_result(one, 0, "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 6), 0\n v_add_f32 v1, v2, v3 mul:4", four);
    assert_result(f32::NAN.to_bits(), 0, "v_add_f32 v1, v2, v3 clamp", 0);
}

#[test]
fn halves_round_in_each_direction_and_can_saturate() {
    // 1 + 3 * 2^-12 lies three quarters of the way from 1 to the next half, and the high halves are the negatives.
    let ones = 0xbc00_3c00;
    let bits = 0x9200_1200;
    let greatest = 0xfbff_7bff;
    let in_mode = |field: &str, text: &str| format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, {field}\n {text}");
    for (mode, sum, double) in [(1, 0xbc00_3c01, 0xfbff_7c00), (2, 0xbc01_3c00, 0xfc00_7bff), (3, ones, greatest)] {
        let add: String = in_mode(&format!("2, 2), {mode}"), "v_pk_add_f16 v1, v2, v3");
        assert_result(ones, bits, &add, sum);
        assert_result(greatest, greatest, &add, double);
    }
    let saturating: String = in_mode("23, 1), 1", "v_pk_add_f16 v1, v2, v3");
    assert_result(ones, bits, &saturating, 0xbc01_3c01);
    assert_result(0x7c00_7bff, greatest, &saturating, 0x7c00_7bff);
    assert_result(1.0009_f32.to_bits(), 0, &in_mode("2, 2), 3", "v_cvt_f16_f32 v1, v2"), 0x3c00);
}

#[test]
fn a_buffer_load_can_go_straight_into_lds() {
    let text = "s_mov_b64 s[8:9], s[0:1]\n s_mov_b32 s10, 400\n s_mov_b32 m0, 16\n s_mov_b32 s11, 0x20000
        v_lshlrev_b32 v2, 3, v0\n buffer_load_dword v2, s[8:11], 0 offen offset:4 lds\n s_waitcnt 0
        ds_read_b32 v1, v63 offset:20";
    assert_lanes(text, |lane| if lane < 50 { 1001 + 2 * lane } else { 0 });
}

#[test]
fn sines_take_their_angle_in_turns() {
    let sine =
        |op, turns: f32| f32::from_bits(lanes_on(&Device::new(), &format!("{op} v1, {:#x}", turns.to_bits()))[0]);
    assert_eq!([sine("v_sin_f32", 3.25), sine("v_sin_f32", 0.5), sine("v_cos_f32", -0.5)], [1.0, 0.0, -1.0]);
    assert_eq!(sine("v_cos_f32", 0.125), std::f32::consts::FRAC_1_SQRT_2);
}

#[test]
fn conversions_to_integers_saturate() {
    for value in [f32::NAN, f32::INFINITY, -3e9, 3e9, 5e9, -0.9, -1.5] {
        assert_result(value.to_bits(), 0, "v_cvt_i32_f32 v1, v2", value as i32 as u32);
        assert_result(value.to_bits(), 0, "v_cvt_u32_f32 v1, v2", value as u32);
    }
}

#[test]
fn a_buffer_gives_zero_and_drops_stores_beyond_its_end() {
    let resource = |stride: u32, records| {
        format!(
            "s_mov_b32 s8, s0\n s_or_b32 s9, s1, {}\n s_mov_b32 s10, {records}\n s_mov_b32 s11, 0x20000\n",
            stride << 16
        )
    };
    let inside = |limit, step, first| move |lane| if lane < limit { first + step * lane } else { 0 };
    let raw = resource(0, 40);
    assert_lanes(&format!("{raw} buffer_load_dword v1, v63, s[8:11], 8 offen offset:4"), inside(7, 1, 1003));
    assert_lanes(&format!("{raw} buffer_load_dword v1, v63, s[8:11], 44 offen"), |_| 0);
    assert_lanes(
        &format!("{raw} buffer_load_dwordx2 v[2:3], v63, s[8:11], 0 offen\n s_waitcnt 0\n v_mov_b32 v1, v2"),
        inside(10, 1, 1000),
    );
    assert_lanes(&format!("{raw} buffer_load_dwordx2 v[0:1], v63, s[8:11], 0 offen"), inside(9, 1, 1001));
    assert_lanes(&format!("{raw} buffer_atomic_add v1, v63, s[8:11], 0 offen glc"), inside(10, 1, 1000));
    let store = format!("{raw} buffer_store_dword v0, v63, s[8:11], 0 offen\n global_load_dword v1, v63, s[0:1]");
    assert_lanes(&store, |lane| if lane < 10 { lane } else { 1000 + lane });
    assert_lanes(
        &format!("{} buffer_load_dword v1, v0, s[8:11], 0 idxen offset:4", resource(12, 5)),
        inside(5, 3, 1001),
    );
    assert_lanes(
        &format!(
            "{raw} s_buffer_load_dwordx2 s[12:13], s[8:11], 36\n s_waitcnt 0\n s_sub_u32 s12, s12, s13
            v_mov_b32 v1, s12"
        ),
        |_| 1009,
    );
}

#[test]
fn a_load_into_half_a_register_clears_the_rest_only_with_ecc() {
    let text = "v_mov_b32 v2, 0\n global_load_sbyte_d16_hi v1, v2, s[0:1]";
    let loaded = u32::from(1000_u32 as i8 as u16) << 16;
    for (ecc, expected) in [(true, loaded), (false, loaded | 99)] {
        assert_eq!(lanes_on(&Device::with(Target::Gfx90a, |config| config.sram_ecc = ecc), text), [expected; 64]);
    }
}

#[test]
fn an_access_may_span_regions_and_a_4_gib_boundary() {
    let device = Device::new();
    let below = device.map((1 << 32) - 128, &[0x1111_1111; 32], true);
    let above = device.map(1 << 32, &[0x2222_2222; 33], true);
    let text = "
        v_add_co_u32 v2, vcc, 0xffffff82, v63\n v_addc_co_u32 v3, vcc, 0, 0, vcc
        flat_load_dword v1, v[2:3]\n s_waitcnt 0\n flat_store_dword v[2:3], v0";
    let expected = |lane: usize| [0x1111_1111, 0x2222_1111, 0x2222_2222][lane.clamp(30, 32) - 30];
    assert_eq!(lanes_on(&device, text), from_fn(expected));
    assert_eq!((below.read()[31], above.read()[0]), (31 << 16, 32 << 16));
}

#[test]
fn paired_lds_accesses_read_their_address_before_overwriting_it() {
    let text = "
        v_add_u32 v2, 64, v0\n ds_write2st64_b32 v63, v0, v2 offset1:1
        v_mov_b32 v0, v63\n ds_read2_b32 v[0:1], v0 offset0:1 offset1:5";
    assert_lanes(text, |lane| lane + 5);
}

#[test]
fn a_comparison_into_exec_disables_lanes() {
    assert_lanes("v_cmpx_gt_u32 vcc, 5, v0\n v_mov_b32 v1, vcc_lo", |lane| if lane < 5 { 31 } else { 99 });
}

#[test]
fn registers_do_not_start_as_zero() {
    assert_lanes("v_mov_b32 v1, v9", |_| 0xcdcd_cdcd);
    assert_lanes("v_mov_b32 v1, s9", |_| 0xcdcd_cdcd);
    assert_lanes("v_mov_b32 v1, m0", |_| 0xcdcd_cdcd);
}

#[test]
fn a_literal_is_sign_extended_only_for_a_signed_operand() {
    let shifted = |op: &str| format!("{op} s[8:9], 0x80000000, 4\n v_mov_b32 v1, s8");
    assert_lanes(&shifted("s_ashr_i64"), |_| 0xf800_0000);
    assert_lanes(&shifted("s_lshr_b64"), |_| 0x0800_0000);
}

#[test]
fn the_64_bit_shift_and_add_shifts_by_at_most_four() {
    let text: &str = "v_and_b32 v2, 7, v0\n v_lshl_add_u64 v[2:3], 1, v2, 0\n v_mov_b32 v1, v2";
    let found: [u32; 64] = lanes_on(&Device::with(Target::Gfx942, |_| {}), text);
    assert_eq!(found[..8], [1, 2, 4, 8, 16, 1, 1, 1]);
}

#[test]
fn a_paired_store_to_one_place_stores_its_first_value() {
    let text: &str =
        "v_lshlrev_b32 v2, 2, v0\n ds_write2_b32 v2, v0, v2 offset0:1 offset1:1\n ds_read_b32 v1, v2 offset:4";
    assert_lanes(text, |lane| lane);
}

#[test]
fn an_lds_address_wraps_around() {
    let text: &str =
        "v_lshlrev_b32 v2, 2, v0\n ds_write_b32 v2, v0\n v_subrev_u32 v2, 20, v2\n ds_read_b32 v1, v2 offset:20";
    assert_lanes(text, |lane| lane);
}

/// Keeps the limits in the manual true.
#[test]
fn only_the_documented_instructions_are_unsupported() {
    #[rustfmt::skip]
    const UNSUPPORTED: &[&str] = &[
        "_fork", "_join", "s_rfe", "s_setvskip", "s_setkill", "halt", "s_endpgm_", "s_scratch_", "s_dcache_discard", "s_setreg",
        "s_getreg", "v_cube", "qsad", "v_cvt_pkaccum", "v_screen", "_format_", "_src2_", "_addtid_",
        "ds_gws_sema", "ds_append", "ds_consume", "ds_ordered", "ds_condxchg", "s_sendmsg_rtn", "s_barrier_", "s_get_barrier",
        "s_alloc_vgpr", "movrelsd_2", "v_swaprel", "v_mullit", "_gs_reg_", "ds_bvh_", "_block", "global_load_tr", "_ordered_add",
    ];
    let mut missing = Vec::new();
    for target in Target::DESCRIBED {
        let device = Device::with(target, |_| {});
        let data = device.buffer(&[0; 64]);
        for op in Op::all(target).filter(|op| !UNSUPPORTED.iter().any(|part| op.mnemonic().contains(part))) {
            let Ok(mut instruction) = Instruction::new(target, op, Form::Plain) else { continue };
            let sources = match op {
                Op::VWritelaneB32 => &[][..],
                Op::VReadlaneB32 | Op::VPermlane16B32 | Op::VPermlanex16B32 => &[Slot::Src0],
                _ if op.mnemonic().starts_with("v_s_") => &[],
                _ => &Slot::SOURCES,
            };
            let blank = instruction;
            for &slot in sources.iter().filter(|&&slot| blank.slot_type(slot) != Some(Type::Mask)) {
                [Operand::Vector(0), Operand::Accumulator(0)]
                    .into_iter()
                    .find(|&row| instruction.set_operand(slot, row).is_ok());
            }
            // With no lane active, the instruction is prepared but touches no memory.
            let clear = [(Slot::Dst, Operand::Scalar(126)), (Slot::Src0, Operand::Int(0))];
            let mut code =
                words(&Instruction::build(target, Op::SMovB64, Form::Plain, &[], clear.into_iter()).unwrap().encode());
            code.extend(words(&instruction.encode()));
            let result = device.run(&device.machine_code(&code, &data).0);
            if matches!(result, Err(Error::Fault(fault)) if fault.offset == 4 && matches!(fault.cause, Cause::Unsupported(_)))
            {
                missing.push(format!("{target} {instruction}"));
            }
        }
    }
    assert!(missing.is_empty(), "{missing:#?}");
}
