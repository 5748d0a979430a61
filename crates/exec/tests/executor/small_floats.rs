//! Floats of under 16 bits, and the rest of what gfx942 and gfx950 add, with results worked out from AMD's manuals.

use std::array::from_fn;

use hiptracer_exec::Target::{Gfx942, Gfx950, Gfx1201};
use hiptracer_exec::{Dispatch, Target};

use crate::device::Device;

/// Runs `text` on a buffer whose word `i` is `1000 + i`, and checks each lane's `v1`, which starts as `0x11223344`.
#[track_caller]
fn assert_lanes(target: Target, text: &str, expected: impl Fn(u32) -> u32) {
    let device = Device::with(target, |_| {});
    let data = device.buffer(&from_fn::<_, 320, _>(|index| 1000 + index as u32));
    let text = format!(
        "v_mov_b32 v1, 0x11223344\n v_lshlrev_b32 v63, 2, v0\n s_nop 4\n {}\n s_waitcnt 0
        global_store_dword v63, v1, s[0:1] offset:1024\n s_endpgm",
        text.replace(';', "\n s_nop 1\n")
    );
    device.run(&Dispatch { lds_bytes: 4096, ..device.assembly(&text, &data) }).unwrap();
    let lanes = device.isa.lanes();
    assert_eq!(data.read()[256..][..lanes as usize], (0..lanes).map(expected).collect::<Vec<_>>(), "{text}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn each_processor_has_its_own_kind_of_8_bit_float() {
    let pair = "v_cvt_pk_fp8_f32 v1, 1.0, -2.0 op_sel:[0,0,1]";
    assert_lanes(Gfx942, pair, |_| 0xc840_3344);
    assert_lanes(Gfx950, pair, |_| 0xc038_3344);
    assert_lanes(Gfx1201, pair, |_| 0xc038_3344);
    assert_lanes(Gfx942, "v_cvt_f32_bf8 v1, v1", |_| 2.0_f32.to_bits());
    // 0x33 is 1.375 times two to the -1.
    assert_lanes(Gfx950, "v_cvt_f32_fp8_sdwa v1, v1 src0_sel:BYTE_1", |_| 0.6875_f32.to_bits());
    assert_lanes(Gfx1201, "v_cvt_f32_fp8_e64 v1, v1 byte_sel:1", |_| 0.6875_f32.to_bits());
    assert_lanes(Gfx950, "v_cvt_pk_f32_fp8 v[2:3], v1; v_mov_b32 v1, v3", |_| 0.6875_f32.to_bits());
    // The value lies a quarter of the way from 0x38 to 0x39.
    let random = "v_mov_b32 v2, 0x3f840000; v_lshlrev_b32 v3, 26, v0; v_cvt_sr_fp8_f32 v1, v2, v3 op_sel:[0,0,1,0]";
    assert_lanes(Gfx950, random, |lane| if lane < 48 { 0x1122_3844 } else { 0x1122_3944 });
}

#[test]
#[ignore = "needs LLVM 22"]
fn scales_divide_on_the_way_down_and_multiply_on_the_way_up() {
    assert_lanes(Gfx950, "v_cvt_scalef32_pk_fp4_f32 v1, 4.0, -1.0, 2.0 op_sel:[0,0,0,1]", |_| 0x1194_3344);
    assert_lanes(Gfx950, "v_cvt_scalef32_pk_f16_fp4 v1, v1, 4.0 op_sel:[1,0,0]", |_| 0x4600_4600);
    let fill: String = (0..16)
        .map(|index| format!("v_cvt_f32_i32 v{}, {}\n v_mov_b32 v{}, -1.0\n", 8 + index, index % 8, 24 + index))
        .collect();
    let there_and_back = "v_cvt_scalef32_2xpk16_fp6_f32 v[2:7], v[8:23], v[24:39], 1.0; v_cvt_scalef32_pk32_f32_fp6 v[8:39], v[2:7], 2.0";
    assert_lanes(Gfx950, &format!("{fill}; {there_and_back}; v_mul_f32 v1, v18, v39"), |_| (-20.0_f32).to_bits());
}

#[test]
#[ignore = "needs LLVM 22"]
fn gfx950_has_truth_tables_and_swaps_of_lanes() {
    assert_lanes(Gfx950, "v_bitop3_b32 v1, v1, v0, v63 bitop3:0x6c", |lane| 0x1122_3344 & (4 * lane) ^ lane);
    assert_lanes(Gfx950, "v_permlane16_swap_b32 v1, v0", |lane| if lane & 16 != 0 { lane - 16 } else { 0x1122_3344 });
    assert_lanes(Gfx950, "v_permlane32_swap_b32 v0, v1", |lane| if lane < 32 { lane + 32 } else { 0x1122_3344 });
}

#[test]
#[ignore = "needs LLVM 22"]
fn loads_go_straight_into_lds_and_come_out_transposed() {
    let load = |op: &str| format!("s_mov_b32 m0, 64; {op} v63, s[0:1] offset:16\n s_waitcnt 0");
    assert_lanes(Gfx942, &format!("{}; ds_read_b32 v1, v63 offset:80", load("global_load_lds_dword")), |lane| {
        1004 + lane
    });
    let wide = load("global_load_lds_dwordx4");
    assert_lanes(Gfx950, &format!("{wide}; ds_read_b32 v1, v63 offset:80"), |lane| 1004 + lane / 4 + lane % 4);
    // Each half in LDS holds its own number. Sixteen lanes read four rows of sixteen.
    let numbered = "v_mov_b32 v4, 0x40004; v_mul_lo_u32 v2, v0, v4; v_add_u32 v3, 0x30002, v2; v_add_u32 v2, 0x10000, v2
        v_lshlrev_b32 v4, 3, v0; ds_write_b64 v4, v[2:3]; ds_read_b64_tr_b16 v[2:3], v4\n s_waitcnt 0\n v_mov_b32 v1, v3";
    assert_lanes(Gfx950, numbered, |lane| (lane / 16 * 64 + lane % 16 + 32) * 0x10001 + (16 << 16));
}
