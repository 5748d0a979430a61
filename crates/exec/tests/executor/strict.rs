//! Each strict check trips on code that is wrong by the least amount, and passes it once it is mended.

use hiptracer_exec::Target::{Gfx90a, Gfx908, Gfx942};
use hiptracer_exec::{Cause, Dispatch, Error, RegisterFile, Target, Violation};
use hiptracer_isa::{Defect, Instruction, Operand, Slot};

use crate::device::{Device, LDS_APERTURE, words};
use crate::tools::assemble;

/// Leaves an offset in `v1`, a flat address in `v[2:3]`, a buffer in `s[8:11]`, zero in `s12`, and nothing pending.
const START: &str = "
    v_lshlrev_b32 v1, 4, v0\n v_mov_b32 v2, s0\n v_mov_b32 v3, s1\n s_mov_b64 s[8:9], s[0:1]\n s_mov_b32 s10, 1024
    s_mov_b32 s11, 0x20000\n s_mov_b32 s12, 0\n s_mov_b32 m0, 0\n s_nop 7";

fn run(device: &Device, text: &str) -> Option<(Violation, String)> {
    let dispatch: Dispatch = device.assembly(&format!("{START}\n {text}\n s_endpgm"), &device.buffer(&[0; 256]));
    match device.run(&Dispatch { lds_bytes: 1024, ..dispatch }) {
        Ok(_) => None,
        Err(Error::Fault(fault)) if let Cause::Strict(violation) = fault.cause => Some((violation, fault.to_string())),
        Err(error) => panic!("{text}: {error}"),
    }
}

fn violation(text: &str) -> Option<Violation> {
    run(&Device::new(), text).map(|(violation, _)| violation)
}

/// `text` has `WAIT` where the counts go.
#[track_caller]
fn needs_wait(text: &str, enough: &str, too_little: &str) {
    let waiting = |counts: &str| violation(&text.replace("WAIT", &format!("s_waitcnt {counts}")));
    assert_eq!(waiting(enough), None, "{text}");
    assert!(matches!(waiting(too_little), Some(Violation::MissingWait { .. })), "{text}");
}

#[test]
fn a_missing_wait_names_the_register_the_load_and_the_use() {
    let text: &str = "global_load_dwordx2 v[4:5], v1, s[0:1]\n s_nop 0\n v_add_u32 v6, v5, v5";
    let (violation, message) = run(&Device::new(), text).unwrap();
    let Violation::MissingWait { file: RegisterFile::Vector, index: 5, load } = violation else { panic!("{message}") };
    assert!(message.starts_with("use of v5 with no sufficient s_waitcnt for the load at pc"), "{message}");
    assert!(message.contains(&format!("(pc {:#x}", load + 12)) && message.contains("`v_add_u32_e32 v6"), "{message}");
}

#[test]
fn vector_memory_and_lds_complete_in_order() {
    let global: &str = "global_load_dword v4, v1, s[0:1]\n global_store_dword v1, v0, s[0:1]";
    needs_wait(&format!("{global}\n WAIT\n v_mov_b32 v6, v4"), "vmcnt(1)", "vmcnt(2) lgkmcnt(0)");
    needs_wait("buffer_load_dword a4, v1, s[8:11], 0 offen\n WAIT\n ds_write_b32 v1, a4", "vmcnt(0)", "vmcnt(1)");
    needs_wait("global_atomic_add v4, v1, v0, s[0:1] glc\n WAIT\n v_fmac_f32 v4, v0, v0", "vmcnt(0)", "vmcnt(1)");
    let lds: &str = "ds_bpermute_b32 v4, v1, v0\n ds_write_b32 v1, v0\n ds_read_b32 v5, v1";
    needs_wait(&format!("{lds}\n WAIT\n v_mov_b32 v6, v4"), "lgkmcnt(2)", "vmcnt(0) lgkmcnt(3)");
}

#[test]
fn scalar_loads_and_flat_loads_from_lds_complete_in_any_order() {
    let scalar: &str = "s_load_dword s14, s[0:1], 0\n s_load_dword s15, s[0:1], 4";
    needs_wait(&format!("{scalar}\n WAIT\n s_mov_b32 s16, s14"), "lgkmcnt(0)", "lgkmcnt(1)");
    needs_wait(&format!("ds_read_b32 v4, v1\n {scalar}\n WAIT\n v_mov_b32 v6, v4"), "lgkmcnt(0)", "lgkmcnt(1)");
    needs_wait("s_memtime vcc\n WAIT\n s_cbranch_vccz 0", "lgkmcnt(0)", "vmcnt(0)");
    let flat: &str = "flat_load_dword v4, v[2:3]\n flat_load_dword v5, v[2:3]\n WAIT\n v_mov_b32 v6, v4";
    needs_wait(flat, "vmcnt(1)", "vmcnt(2) lgkmcnt(0)");
    let flat: &str = &format!("v_mov_b32 v2, 0\n v_mov_b32 v3, {}\n {flat}", LDS_APERTURE >> 32);
    needs_wait(flat, "vmcnt(0) lgkmcnt(0)", "vmcnt(0) lgkmcnt(1)");
    needs_wait(flat, "vmcnt(0)\n s_waitcnt lgkmcnt(0)", "vmcnt(1) lgkmcnt(0)");
}

#[test]
fn a_load_may_land_on_a_later_value_unless_that_comes_the_same_way() {
    let load: &str = "global_load_dword v4, v1, s[0:1]";
    needs_wait(&format!("{load}\n WAIT\n v_mov_b32 v4, 0"), "vmcnt(0)", "vmcnt(1)");
    needs_wait(&format!("{load}\n WAIT\n ds_read_b32 v4, v1"), "vmcnt(0)", "vmcnt(1)");
    needs_wait("s_load_dword s14, s[0:1], 0\n WAIT\n s_load_dword s14, s[0:1], 4", "lgkmcnt(0)", "lgkmcnt(1)");
    assert_eq!(violation(&format!("{load}\n {load}")), None);
}

#[test]
fn a_full_counter_holds_the_wave_back() {
    let later = |count| format!("ds_read_b32 v4, v1\n {} v_mov_b32 v6, v4", "ds_write_b32 v1, v0\n".repeat(count));
    assert!(violation(&later(14)).is_some() && violation(&later(15)).is_none());
}

#[test]
fn loads_are_followed_around_loops_but_not_into_the_next_wave() {
    let text: &str = "again: v_mov_b32 v6, v4\n global_load_dword v4, v1, s[0:1]\n WAIT
        s_add_u32 s12, s12, 1\n s_cmp_lt_u32 s12, 2\n s_cbranch_scc1 again";
    needs_wait(text, "vmcnt(0)", "vmcnt(1)");
    let device = Device::new();
    let text: &str = "v_mov_b32_dpp v4, v5 row_shl:1\n global_load_dword v4, v0, s[0:1]\n v_mov_b32 v5, 0\n s_endpgm";
    let dispatch: Dispatch = device.assembly(text, &device.buffer(&[0; 64]));
    assert_eq!(device.run(&Dispatch { grid: [256, 1, 1], ..dispatch }).unwrap().waves, 4);
}

/// Each of `pairs` is two instructions, and the wait states that they need on each of `targets`.
fn check_pairs<const N: usize>(targets: [Target; N], pairs: &[(&str, &str, [u8; N])]) {
    for (column, target) in targets.into_iter().enumerate() {
        let device = Device::with(target, |_| {});
        for (first, second, states) in pairs {
            let spaced = |count: u8| run(&device, &format!("{first}\n {}{second}", "s_nop 0\n".repeat(count.into())));
            let needed: u8 = states[column];
            assert_eq!(spaced(needed), None, "{target}: {first}; {second}");
            if let Some(found) = needed.checked_sub(1) {
                let tripped = spaced(found).map(|(violation, _)| violation);
                let exactly =
                    matches!(tripped, Some(Violation::MissingWaitStates(h)) if (h.needed, h.found) == (needed, found));
                assert!(exactly, "{target}: {first}; {second}: {tripped:?}");
            }
        }
    }
}

#[test]
fn ordinary_instructions_need_their_wait_states() {
    let set_mode = "s_setreg_b32 hwreg(HW_REG_MODE, 0, 2), s12";
    let narrow = "v_cmpx_eq_u32 s[14:15], v0, v0";
    let compare = "v_cmp_eq_u32 vcc, v0, v0";
    let write = "v_mov_b32 v4, 0";
    let dpp = "v_mov_b32_dpp v5, v4 row_shl:1";
    let pairs = [
        (set_mode, "s_getreg_b32 s14, hwreg(HW_REG_MODE)", [2, 2, 2]),
        (set_mode, set_mode, [2, 2, 2]),
        (set_mode, "s_getreg_b32 s14, hwreg(HW_REG_HW_ID)", [0, 0, 0]),
        ("v_readfirstlane_b32 s12, v0", "buffer_load_dword v4, v1, s[8:11], s12 offen", [5, 5, 5]),
        ("v_readfirstlane_b32 s12, v0", "v_readlane_b32 s14, v0, s12", [4, 4, 4]),
        (compare, "v_div_fmas_f32 v4, v0, v0, v0", [4, 4, 4]),
        ("global_store_dwordx3 v1, v[4:6], s[0:1]", write, [1, 1, 2]),
        ("global_store_dwordx2 v1, v[4:5], s[0:1]", write, [0, 0, 0]),
        ("buffer_store_dwordx4 v[4:7], v1, s[8:11], 0 offen", write, [1, 1, 2]),
        ("buffer_store_dwordx4 v[4:7], v1, s[8:11], s12 offen", write, [0, 0, 0]),
        ("s_mov_b32 m0, 0", "s_sendmsg sendmsg(MSG_INTERRUPT)", [1, 1, 1]),
        ("s_mov_b32 m0, 0", "s_movrels_b32 s14, s12", [1, 1, 1]),
        ("s_mov_b32 m0, 0", "buffer_load_dword v1, s[8:11], 0 offen lds", [1, 1, 1]),
        (write, dpp, [2, 2, 2]),
        (narrow, dpp, [5, 5, 5]),
        (compare, "v_cndmask_b32 v4, v0, v0, vcc", [0, 0, 0]),
        ("v_cmp_eq_u32 s[14:15], v0, v0", "v_cndmask_b32 v4, v0, 0, s[14:15]", [0, 0, 0]),
        (compare, "v_mov_b32 v4, vcc_lo", [0, 0, 2]),
        (compare, "v_addc_co_u32 v4, vcc, v0, v0, vcc", [0, 0, 0]),
        (narrow, "v_readfirstlane_b32 s12, v0", [0, 0, 4]),
        (write, "v_readfirstlane_b32 s12, v4", [0, 0, 1]),
        ("v_mov_b32_sdwa v4, v0 dst_sel:WORD_1", "v_mov_b32 v5, v4", [0, 0, 1]),
        ("v_rcp_f32 v4, v0", "v_mov_b32 v5, v4", [0, 0, 1]),
        ("v_rcp_f32 v4, v0", "v_sqrt_f32 v5, v4", [0, 0, 0]),
        ("v_dot4_i32_i8 v4, v0, v0, v4", "v_mov_b32 v5, v4", [0, 3, 3]),
        ("v_dot4_i32_i8 v4, v0, v0, v4", "v_dot4_i32_i8 v5, v4, v0, v0", [0, 3, 3]),
        ("v_dot4_i32_i8 v4, v0, v0, v4", "v_dot4_i32_i8 v4, v0, v0, v4", [0, 0, 0]),
        ("v_accvgpr_write_b32 a0, v0", "v_accvgpr_read_b32 v4, a0", [3, 0, 0]),
        (write, "v_accvgpr_write_b32 a0, v4", [2, 0, 0]),
        ("v_accvgpr_read_b32 v4, a0", "ds_write_b32 v1, v4", [2, 0, 0]),
    ];
    check_pairs([Gfx908, Gfx90a, Gfx942], &pairs);
}

#[test]
fn matrix_products_need_their_wait_states() {
    let small: &str = "v_mfma_f32_4x4x1f32 a[0:3], v4, v5, a[0:3]";
    let halves: &str = "v_mfma_f32_16x16x16f16 a[0:3], v[4:5], v[6:7], a[8:11]";
    let large: &str = "v_mfma_f32_32x32x2f32 a[0:15], v4, v5, a[0:15]";
    let read = "v_accvgpr_read_b32 v4, a2";
    let write = "v_accvgpr_write_b32 a2, 0";
    let pairs = [
        ("v_mov_b32 v4, 0", small, [2, 2, 2]),
        ("v_cmpx_eq_u32 vcc, v0, v0", small, [4, 4, 4]),
        ("v_mov_b32 v4, 0\n v_mfma_f32_4x4x1f32 a[4:7], v6, v5, a[4:7]", small, [0, 0, 0]),
        (write, small, [1, 2, 2]),
        (write, "v_mfma_f32_4x4x1f32 a[4:7], a2, v5, a[4:7]", [3, 2, 2]),
        (small, read, [4, 5, 4]),
        (halves, read, [10, 11, 7]),
        (large, read, [18, 19, 18]),
        (halves, write, [7, 11, 7]),
        (halves, "v_accvgpr_write_b32 a8, 0", [5, 7, 3]),
        (small, small, [0, 0, 2]),
        (large, large, [0, 0, 0]),
        (large, small, [2, 16, 16]),
        (halves, "v_mfma_f32_16x16x16f16 a[4:7], v[4:5], v[6:7], a[2:5]", [2, 8, 5]),
        (halves, "v_mfma_f32_4x4x1f32 a[4:7], a2, v5, a[4:7]", [4, 11, 7]),
    ];
    check_pairs([Gfx908, Gfx90a, Gfx942], &pairs);

    let small: &str = "v_mfma_f64_4x4x4f64 a[2:3], v[4:5], v[6:7], a[2:3]";
    let large: &str = "v_mfma_f64_16x16x4f64 a[0:7], v[4:5], v[6:7], a[0:7]";
    let pairs = [
        (small, small, [4, 4]),
        (large, large, [0, 0]),
        (large, small, [9, 9]),
        (small, read, [6, 6]),
        (large, write, [11, 11]),
        (small, "ds_write_b32 v1, a2", [9, 9]),
        (large, "ds_write_b32 v1, a2", [11, 11]),
        (large, "global_store_dword v1, a2, s[0:1]", [18, 18]),
        (small, "v_fma_f64 v[8:9], v[4:5], v[4:5], v[4:5]", [2, 2]),
    ];
    check_pairs([Gfx90a, Gfx942], &pairs);
}

#[test]
fn wait_states_are_counted_along_the_path_taken() {
    // The second workgroup skips the padding, in a block that has already passed once.
    let text: &str = "s_cmp_eq_u32 s4, 1\n v_mov_b32 v4, 0\n s_cbranch_scc1 join\n s_nop 0\n s_branch join
        join: v_mov_b32_dpp v5, v4 row_shl:1\n s_endpgm";
    let device = Device::new();
    let dispatch: Dispatch = device.assembly(text, &device.buffer(&[0]));
    device.run(&dispatch).unwrap();
    let message: String = device.run(&Dispatch { grid: [128, 1, 1], ..dispatch }).unwrap_err().to_string();
    let rule: &str = "(a VALU write of a VGPR, then a DPP read of it) at offset 0x14";
    assert!(message.starts_with("only 1 of 2 wait states") && message.contains(rule), "{message}");
    assert!(message.ends_with("workgroup (1, 0, 0)"), "{message}");
}

#[test]
fn vcc_and_the_scratch_base_take_the_last_scalar_registers() {
    let reserved = |index, reserved| Some(Violation::ReservedSgpr { index, reserved, allocated: 32 });
    assert_eq!(violation("s_mov_b32 s31, 0"), None);
    assert_eq!(violation("s_mov_b32 s29, 0\n s_mov_b64 vcc, 0"), None);
    assert_eq!(violation("s_mov_b32 s30, 0\n s_mov_b64 vcc, 0"), reserved(30, 2));
    assert_eq!(violation("s_mov_b32 flat_scratch_hi, 0\n s_mov_b32 s26, 0"), reserved(26, 6));
}

#[test]
fn operands_must_be_aligned_and_fit_the_constant_bus() {
    // The assembler refuses these, so each is made from a good instruction.
    let changed = |target: Target, text: &str, slot: Slot, operand: Operand| {
        let mut instruction = Instruction::decode(target, &assemble(target, text)).unwrap();
        instruction.set_operand(slot, operand).unwrap();
        let text: String = words(&instruction.encode()).iter().map(|word| format!(".long {word}\n")).collect();
        assert_eq!(run(&Device::with(target, |config| config.strict = false), &text), None);
        run(&Device::with(target, |_| {}), &text).map(|(violation, _)| violation)
    };
    let odd = Some(Violation::Operands(Defect::Misaligned { first: 5, alignment: 2 }));
    let shift: &str = "v_lshlrev_b64 v[4:5], s12, v[2:3]";
    assert_eq!(
        [Gfx908, Gfx90a, Gfx942].map(|target| changed(target, shift, Slot::Dst, Operand::Vector(5))),
        [None, odd, odd]
    );
    assert_eq!(changed(Gfx908, "s_mov_b64 s[4:5], 0", Slot::Dst, Operand::Scalar(5)), odd);
    let sum: &str = "v_add3_u32 v4, s12, v0, v0";
    assert_eq!(changed(Gfx90a, sum, Slot::Src2, Operand::Scalar(12)), None);
    assert_eq!(changed(Gfx90a, sum, Slot::Src2, Operand::Scalar(10)), Some(Violation::Operands(Defect::ConstantBus)));
}

#[test]
fn lds_has_bounds() {
    let beyond = Some(Violation::LdsOutOfRange { offset: 1024, allocated: 1024 });
    assert_eq!(violation("ds_write_b64 v1, v[2:3] offset:8"), None);
    assert_eq!(violation("ds_write_b64 v1, v[2:3] offset:16"), beyond);
    assert_eq!(violation("v_mov_b32 v4, 0xf00000\n ds_read_b32 v5, v4"), None);
    assert!(violation("v_mov_b32 v4, 0xf00000\n ds_write_b32 v4, v5").is_some());
    let flat: String =
        format!("v_mov_b32 v2, 1024\n v_mov_b32 v3, {}\n flat_load_ubyte v1, v[2:3]", LDS_APERTURE >> 32);
    assert_eq!(violation(&flat), beyond);
}

#[test]
fn a_lenient_device_runs_on_and_gives_zero_beyond_lds() {
    let device = Device::with(Gfx90a, |config| config.strict = false);
    let data = device.buffer(&[9; 64]);
    let text: &str = "v_lshlrev_b32 v1, 4, v0\n v_add_u32 v2, 1, v0\n ds_write_b32 v1, v2\n ds_read_b32 v3, v1
        v_mov_b32_dpp v4, v3 quad_perm:[0,1,2,3]\n v_lshlrev_b32 v1, 2, v0\n global_store_dword v1, v4, s[0:1]\n s_endpgm";
    device.run(&Dispatch { lds_bytes: 512, ..device.assembly(text, &data) }).unwrap();
    assert_eq!(data.read(), (1..=32).chain([0; 32]).collect::<Vec<u32>>());
}
