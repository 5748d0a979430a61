//! What RDNA adds that compilers rarely ask for, in assembly, with results worked out from AMD's manuals.

use std::array::from_fn;

use hiptracer_exec::Target::{Gfx1100, Gfx1151, Gfx1201};
use hiptracer_exec::{Cause, Dispatch, Error, Target, Violation};
use hiptracer_isa::Isa;

use crate::device::Device;

/// Runs `text` on a buffer whose word `i` is `1000 + i`, and returns each lane's `v1`, which starts as 99.
fn lanes(isa: impl Into<Isa>, text: &str) -> Result<Vec<u32>, Cause> {
    let device = Device::with(isa, |_| {});
    let data = device.buffer(&from_fn::<_, 320, _>(|index| 1000 + index as u32));
    let text = format!(
        "v_mov_b32 v1, 99\n v_lshlrev_b32 v63, 2, v0\n {text}\n s_wait_idle
        s_mov_b64 exec, -1\n global_store_b32 v63, v1, s[0:1] offset:1024\n s_endpgm"
    );
    match device.run(&Dispatch { lds_bytes: 1024, ..device.assembly(&text, &data) }) {
        Ok(_) => Ok(data.read()[256..][..device.isa.lanes() as usize].to_vec()),
        Err(Error::Fault(fault)) => Err(fault.cause),
        Err(error) => panic!("{text}: {error}"),
    }
}

#[track_caller]
fn assert_lanes(isa: impl Into<Isa> + Copy, text: &str, expected: impl Fn(u32) -> u32) {
    assert_eq!(lanes(isa, text), Ok((0..isa.into().lanes()).map(expected).collect()), "{text}");
}

const fn wave64(target: Target) -> Isa {
    Isa { target, wave32: false }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_dual_instruction_reads_both_sources_before_it_writes() {
    let swap = "v_mov_b32 v2, v0\n v_dual_mov_b32 v2, v1 :: v_dual_add_nc_u32 v1, 0x100, v2";
    assert_lanes(Gfx1100, &format!("{swap}\n v_add_nc_u32 v1, v1, v2"), |lane| lane + 0x100 + 99);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_mask_of_32_lanes_leaves_the_next_register_alone() {
    let text = "s_mov_b32 vcc_hi, 7\n v_cmp_gt_u32 vcc_lo, 0, v0\n s_cbranch_vccnz 1\n v_mov_b32 v1, vcc_hi";
    assert_lanes(Gfx1100, text, |_| 7);
    assert_lanes(Gfx1201, "s_mov_b32 vcc_lo, 5\n v_cmpx_gt_u32 3, v0\n v_mov_b32 v1, vcc_lo", |lane| {
        if lane < 3 { 5 } else { 99 }
    });
    assert_lanes(Gfx1100, "s_mov_b32 s105, 3\n s_mov_b32 null, 4\n v_add_co_u32 v1, null, s105, null", |_| 3);
}

#[test]
#[ignore = "needs LLVM 22"]
fn halves_of_a_register_are_written_apart() {
    let start = "v_mov_b32 v1, 0x11112222\n v_mov_b32 v2, 0x40003c00";
    assert_lanes(Gfx1100, &format!("{start}\n v_add_f16 v1.h, v2.l, v2.h"), |_| 0x4200_2222);
    assert_lanes(Gfx1100, &format!("{start}\n v_mov_b16 v1.l, v2.h"), |_| 0x1111_4000);
    assert_lanes(Gfx1100, &format!("{start}\n v_swap_b16 v1.l, v1.h"), |_| 0x2222_1111);
    assert_lanes(Gfx1100, &format!("{start}\n v_fmac_f16 v2.h, v2.h, v2.h\n v_mov_b32 v1, v2"), |_| 0x4600_3c00);
    assert_lanes(Gfx1201, &format!("{start}\n v_cvt_f16_f32 v1, 1.0"), |_| 0x1111_3c00);
}

#[test]
#[ignore = "needs LLVM 22"]
fn lanes_are_permuted() {
    assert_lanes(Gfx1100, "v_mov_b32 v1, v0 dpp8:[7,6,5,4,3,2,1,0]", |lane| lane ^ 7);
    assert_lanes(Gfx1100, "v_add3_u32_e64_dpp v1, v0, v1, v1 row_xmask:5", |lane| (lane ^ 5) + 198);
    assert_lanes(
        Gfx1100,
        "s_mov_b32 exec_lo, 1\n v_mov_b32 v1, v0 row_share:3 fi:1",
        |lane| if lane == 0 { 3 } else { 99 },
    );
    let same_column = "s_mov_b32 s8, 0x76543210\n v_permlanex16_b32 v1, v0, s8, 0xfedcba98";
    assert_lanes(wave64(Gfx1100), same_column, |lane| lane ^ 16);
    assert_lanes(Gfx1201, "v_permlane16_var_b32 v1, v0, v1", |lane| lane & 16 | 3);
    assert_lanes(wave64(Gfx1100), "v_permlane64_b32 v1, v0", |lane| lane ^ 32);
    let rotate = "ds_bpermute_b32 v1, v63, v0 offset:4";
    assert_lanes(wave64(Gfx1100), rotate, |lane| lane & 32 | ((lane + 1) % 32));
    assert_lanes(wave64(Gfx1201), rotate, |lane| (lane + 1) % 64);
    assert_lanes(Gfx1100, "s_mov_b32 m0, 2\n v_movrels_b32 v2, v61\n s_mov_b32 m0, 1\n v_movreld_b32 v0, v2", |lane| {
        4 * lane
    });
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_scalar_unit_computes_floats_and_loads_bytes() {
    let through = |text: &str| format!("{text}\n s_wait_idle\n v_mov_b32 v1, s8");
    assert_lanes(Gfx1151, &through("s_mov_b32 s8, 2.0\n s_fmamk_f32 s8, s8, 0x40400000, s8"), |_| 8.0_f32.to_bits());
    assert_lanes(Gfx1201, &through("s_cmp_nlt_f16 1.0, 0x7e00\n s_cselect_b32 s8, 5, 6"), |_| 5);
    assert_lanes(Gfx1201, &through("v_s_rcp_f32 s8, -4.0"), |_| (-0.25_f32).to_bits());
    assert_lanes(Gfx1201, &through("s_load_i8 s8, s[0:1], 4"), |_| 1001_u32 as i8 as u32);
    assert_lanes(Gfx1201, &through("s_load_u8 s8, s[0:1], 5"), |_| 3);
    let signalling = "v_mov_b32 v2, 0x7f800001\n v_min_f32 v1, 1.0, v2";
    assert_lanes(Gfx1201, signalling, |_| 1.0_f32.to_bits());
    assert_lanes(Gfx1100, signalling, |_| 0x7fc0_0001);
}

#[track_caller]
fn needs(target: Target, text: &str, enough: &str, too_little: &str) {
    assert!(lanes(target, &text.replace("WAIT", enough)).is_ok(), "{text}");
    let found = lanes(target, &text.replace("WAIT", too_little));
    assert!(
        matches!(found, Err(Cause::Strict(Violation::MissingWait { .. } | Violation::MissingWaitStates(_)))),
        "{text}"
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn each_kind_of_load_has_its_own_counter() {
    // Unlike on CDNA, a later store does not push the load along.
    let global = "global_load_b32 v4, v63, s[0:1]\n global_store_b32 v63, v0, s[0:1]\n WAIT\n v_mov_b32 v1, v4";
    needs(Gfx1100, global, "s_waitcnt vmcnt(0)", "s_waitcnt vmcnt(1)\n s_waitcnt_vscnt null, 0");
    needs(Gfx1201, global, "s_wait_loadcnt_dscnt 0x3f", "s_wait_loadcnt 1\n s_wait_storecnt 0");
    let halves = "global_load_d16_hi_b16 v4, v63, s[0:1]\n v_mov_b16 v1.l, v4.l\n ds_store_b16 v63, v4\n WAIT";
    needs(Gfx1100, &format!("{halves}\n v_mov_b16 v1.l, v4.h"), "s_waitcnt vmcnt(0)", "");
    needs(Gfx1100, &format!("{halves}\n v_mov_b16 v4.l, 0"), "s_waitcnt vmcnt(0)", "");
    let flat = "v_mov_b32 v2, s0\n v_mov_b32 v3, s1\n ds_load_b32 v4, v63\n flat_load_b32 v5, v[2:3]
        flat_store_b32 v[2:3], v0\n WAIT\n v_mov_b32 v1, v4";
    needs(Gfx1201, flat, "s_wait_dscnt 2", "s_wait_dscnt 3");
    let both = "ds_load_b32 v4, v63\n s_load_b32 s8, s[0:1], 0\n WAIT";
    needs(Gfx1201, &format!("{both}\n v_mov_b32 v1, v4"), "s_wait_dscnt 0", "s_wait_kmcnt 0");
    needs(Gfx1201, &format!("{both}\n v_mov_b32 v1, s8"), "s_wait_kmcnt 0", "s_wait_dscnt 0");
    needs(
        Gfx1100,
        "s_sendmsg_rtn_b64 s[8:9], sendmsg(MSG_RTN_GET_REALTIME)\n WAIT\n v_mov_b32 v1, s8",
        "s_waitcnt lgkmcnt(0)",
        "",
    );
    needs(
        Gfx1100,
        "ds_load_b32 v5, v63\n WAIT\n v_dual_mov_b32 v1, v0 :: v_dual_mov_b32 v2, v5",
        "s_waitcnt lgkmcnt(0)",
        "",
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn dependencies_that_the_interlocks_miss_need_their_waits() {
    let transcendental = "v_rcp_f32 v2, 1.0\n WAIT\n v_mov_b32 v1, v2";
    needs(Gfx1100, transcendental, "s_waitcnt_depctr 0xfff", "s_nop 7");
    let half = "v_sqrt_f16 v2.l, 1.0\n v_fmac_f16 v2.h, v2.h, v0.l\n WAIT\n v_mov_b16 v1.l, v2.l";
    needs(Gfx1100, half, "s_waitcnt_depctr 0xfff", "");
    needs(Gfx1100, transcendental, &"v_nop\n".repeat(6), &"v_nop\n".repeat(5));
    assert!(lanes(Gfx1151, &transcendental.replace("WAIT", "")).is_ok());
    needs(Gfx1201, "v_cmpx_le_u32 0, v0\n WAIT\n v_permlane16_b32 v1, v0, 0, 0", "v_mov_b32 v2, v2", "s_nop 0");
    let product = |dst: u32, a: u32| format!("v_wmma_f32_16x16x16_f16 v[{dst}:{dst}+7], v[{a}:{a}+3], v[4:7], 0");
    needs(Gfx1201, &format!("{}\n WAIT\n {}", product(8, 4), product(16, 8)), "v_nop", "s_nop 0");
}

#[test]
#[ignore = "needs LLVM 22"]
fn groups_of_eight_lanes_transpose_what_they_load() {
    // Words 1000 and up have their number in the low half, and 0 in the high one. Each lane loads four of them.
    let halves = "v_lshlrev_b32 v2, 4, v0\n global_load_tr_b128 v[4:7], v2, s[0:1]\n s_wait_idle\n v_mov_b32 v1, v5";
    let half = |source: u32, lane: u32| if lane.is_multiple_of(2) { 1000 + 4 * source + lane % 8 / 2 } else { 0 };
    assert_lanes(Gfx1201, halves, |lane| half(lane / 8 * 8 + 2, lane) | half(lane / 8 * 8 + 3, lane) << 16);
    let bytes =
        "v_lshlrev_b32 v2, 3, v0\n global_load_tr_b64 v[4:5], v2, s[0:1]\n s_wait_idle\n v_bfe_u32 v1, v5, 8, 8";
    assert_lanes(Gfx1201, bytes, |lane| (1000 + 2 * (lane / 8 * 8 + 5) + lane % 8 / 4) >> (lane % 4 * 8) & 0xff);
}
