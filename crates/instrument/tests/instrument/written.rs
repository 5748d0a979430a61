//! Kernels in assembly, for what compilers seldom produce.

use std::process::Command;

use hiptracer_codeobj::CodeObject;
use hiptracer_exec::{Cause, Error, Target};
use hiptracer_instrument::{Placement, Refusal, Rewriter, Tracer};
use hiptracer_model::ProbeTool;

use crate::device::Device;
use crate::harness::{self, Case, Probed};
use crate::nan_stores::NanStores;
use crate::tools;

/// How many scalar, vector and accumulator registers a kernel fills.
type Registers = [u32; 3];

pub const FEW: Registers = [24, 12, 0];

/// A loop whose accesses of each kind come between the setting and the use of SCC, VCC and M0, under changing masks.
/// `s[4:5]` is the input and `s[6:7]` the output; `v1` is the work-item's offset. The last registers serve as addresses.
pub const LOOP: &str = "
    s_mov_b64 s[8:9], s[4:5]
    s_movk_i32 s10, 200
    s_mov_b32 s11, 0x20000
    s_mov_b32 s12, 0
.Lagain:
    s_mov_b32 m0, s12
    v_cmp_lt_u32 vcc, s12, v0
    s_and_saveexec_b64 s[14:15], vcc
    s_bitcmp1_b32 s12, 0
    buffer_load_dword v2, v1, s[8:11], s12 offen offset:4
    s_addc_u32 s16, s16, m0
    s_mov_b64 s[18:19], s[SL-1:SL]
    s_mov_b64 s[SL-1:SL], s[4:5]
    v_mov_b32 v6, v[VL]
    v_mov_b32 v[VL], v1
    s_bitcmp1_b32 s12, 1
    global_load_dword v3, v[VL], s[SL-1:SL] offset:8
    s_load_dword s13, s[SL-1:SL], m0
    s_waitcnt vmcnt(1)
    ds_write2_b32 v[VL], v2, v0 offset0:1 offset1:70
    s_waitcnt vmcnt(0) lgkmcnt(0)
    s_addc_u32 s16, s16, s13
    s_mov_b64 s[SL-1:SL], s[18:19]
    v_mov_b32 v[VL], v6
    v_addc_co_u32 v7, vcc, v3, v7, vcc
    v_cmpx_gt_u32 vcc, 50, v0
    v_add_u32 v7, v2, v7
    s_mov_b64 exec, s[14:15]
    FILLER
    s_add_u32 s12, s12, 4
    s_cmpk_lt_u32 s12, 80
    s_cbranch_scc1 .Lagain
";

/// A code object whose kernel gives each register a value, runs `body`, and stores a sum of them all.
pub fn assemble(target: Target, [sgprs, vgprs, agprs]: Registers, body: &str) -> Vec<u8> {
    let each = |range: std::ops::Range<u32>, text: &str| -> String {
        range.map(|register| text.replace('#', &register.to_string()) + "\n").collect()
    };
    let fill: String = each(8..sgprs, "s_movk_i32 s#, #")
        + &each(2..vgprs, "v_add_u32 v#, #, v0")
        + &each(0..agprs, "v_accvgpr_write_b32 a#, v4");
    let sum: String = each(16..sgprs, "v_mad_u32_u24 v7, v7, 3, s#")
        + &each(8..vgprs, "v_xad_u32 v7, v7, v#, v7")
        + &each(0..agprs, "v_accvgpr_read_b32 v2, a#\nv_xad_u32 v7, v7, v2, v7");
    let (total, split): (u32, String) = match target {
        Target::Gfx908 => (vgprs.max(agprs), String::new()),
        _ => (vgprs + agprs, format!(".amdhsa_accum_offset {vgprs}")),
    };
    let text: String = format!(
        ".set SL, {sgprs} / 2 * 2 - 1\n.set VL, {vgprs} - 1\n.text\n.globl k\n.p2align 8\n.type k,@function\nk:
        s_load_dwordx4 s[4:7], s[0:1], 0\nv_lshlrev_b32 v1, 2, v0\n{fill}s_waitcnt lgkmcnt(0)
        {body}\n{sum}global_store_dword v1, v7, s[6:7]\ns_endpgm
        .rodata\n.p2align 6\n.amdhsa_kernel k\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n{split}
        .amdhsa_next_free_vgpr {total}\n.amdhsa_next_free_sgpr {sgprs}\n.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 1]
amdhsa.kernels:
- {{.name: k, .symbol: k.kd, .kernarg_segment_size: 16, .kernarg_segment_align: 8, .group_segment_fixed_size: 8192,
   .private_segment_fixed_size: 0, .wavefront_size: 64, .sgpr_count: {sgprs}, .vgpr_count: {total},
   .max_flat_workgroup_size: 1024}}
.end_amdgpu_metadata\n"
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.s"), text).unwrap();
    let run = |tool: &str, words: &str| {
        tools::output(Command::new(tools::llvm(tool)).current_dir(&folder).args(words.split(' ')))
    };
    run("llvm-mc", &format!("-triple=amdgcn-amd-amdhsa -mcpu={} -filetype=obj k.s -o k.o", harness::processor(target)));
    run("ld.lld", "-shared k.o -o -")
}

pub fn with_case<T>(target: Target, file: &[u8], sizes: [[u32; 3]; 2], work: impl FnOnce(Case<'_>) -> T) -> T {
    let device = Device::with(target, |_| {});
    let input: Vec<u32> = (1..2048).collect();
    work(Case::new(&device, file, &device.load(file)[0], sizes, &input))
}

pub fn one_group(items: u32) -> [[u32; 3]; 2] {
    [[items, 1, 1]; 2]
}

pub fn plain_loop(target: Target, registers: Registers) -> Vec<u8> {
    assemble(target, registers, &LOOP.replace("FILLER", ""))
}

#[test]
fn registers_are_borrowed_where_none_are_free() {
    let cases: [(Registers, u32); 6] = [
        (FEW, 100),
        ([102, 12, 0], 100),
        ([96, 12, 0], 64),
        ([24, 256, 256], 100),
        ([102, 256, 0], 100),
        ([24, 64, 64], 1024),
    ];
    for (target, (registers, items)) in
        Target::DESCRIBED.into_iter().flat_map(|target| cases.map(|case| (target, case)))
    {
        let all: Vec<Probed> = with_case(target, &plain_loop(target, registers), one_group(items), |case| case.check());
        harness::disassemble(all.iter().map(|probed| &probed.rewritten.object[..]));
    }
}

#[test]
fn scratch_serves_a_kernel_that_uses_every_register() {
    let cases = [
        (Target::Gfx908, 101),
        (Target::Gfx90a, 94),
        (Target::Gfx90a, 101),
        (Target::Gfx942, 101),
        (Target::Gfx942, 102),
    ];
    for (target, sgprs) in cases {
        let file: Vec<u8> = plain_loop(target, [sgprs, 256, 256]);
        let all: Vec<Probed> = with_case(target, &file, one_group(100), |case| case.check());
        assert!(all.iter().all(|probed| probed.rewritten.spill.is_some()));
        harness::disassemble(all.iter().map(|probed| &probed.rewritten.object[..]));
    }
}

#[test]
fn a_kernel_that_cannot_be_rewritten_is_refused_with_the_reason() {
    let refusal = |file: Vec<u8>| {
        with_case(Target::Gfx90a, &file, one_group(64), |case| case.with_tool(ProbeTool::Memtrace).err().unwrap())
    };
    assert_eq!(refusal(plain_loop(Target::Gfx90a, [102, 256, 256])), Refusal::NoRegisters { workgroup_size: 64 });
    assert!(matches!(refusal(assemble(Target::Gfx90a, FEW, ".long -1")), Refusal::UnknownInstruction { .. }));
    let formatted: Refusal = refusal(assemble(Target::Gfx90a, FEW, "buffer_load_format_x v2, off, s[8:11], 0"));
    assert!(formatted.to_string().starts_with("it has buffer_load_format_x at 0x"), "{formatted}");
}

#[test]
fn a_kernel_with_waves_of_32_lanes_is_refused() {
    let mut file: Vec<u8> = assemble(Target::Gfx90a, FEW, "");
    let (_, descriptor) = CodeObject::parse(&file).unwrap().descriptor("k").unwrap();
    let start: usize = file.windows(64).position(|bytes| bytes == descriptor.as_bytes()).unwrap();
    // Bit 10 of `kernel_code_properties`.
    file[start + 57] |= 4;
    let placement = Placement { base: None, workgroup_size: 64 };
    let tracer = Tracer::new(ProbeTool::Instrcount, 1, Box::new(|_| None));
    let refusal = tracer.rewrite(&Rewriter::new(file.into()).unwrap(), "k", placement).err();
    assert!(matches!(refusal, Some(Refusal::Unsupported { what: "waves of 32 lanes", .. })), "{refusal:?}");
}

#[test]
fn branches_that_probes_push_out_of_reach_still_arrive() {
    let filler: &str = "s_cmp_eq_u32 s12, 8\ns_cbranch_scc0 .Lover
        .rept 4000\nds_write_b32 v1, v0\ns_mov_b64 exec, exec\n.endr\n.Lover:";
    let file: Vec<u8> = assemble(Target::Gfx90a, FEW, &LOOP.replace("FILLER", filler));
    let all: Vec<Probed> = with_case(Target::Gfx90a, &file, one_group(64), |case| case.check());
    assert!(all[0].rewritten.object.len() > 2 * (128 << 10));
}

#[test]
fn a_trace_may_be_far_larger_than_the_pool() {
    let file: Vec<u8> = assemble(Target::Gfx90a, FEW, &LOOP.replace("FILLER", "s_barrier"));
    with_case(Target::Gfx90a, &file, [[256 * 8, 1, 1], [256, 1, 1]], |case| case.with(8, u32::MAX).check());
}

#[test]
fn waves_are_told_apart_in_ragged_grids() {
    for target in [Target::Gfx908, Target::Gfx942] {
        with_case(target, &plain_loop(target, FEW), [[23, 11, 7], [10, 6, 5]], |case| case.check());
    }
}

#[test]
fn counters_are_emptied_before_they_overflow() {
    for (target, registers) in [(Target::Gfx942, FEW), (Target::Gfx908, [102, 12, 0])] {
        with_case(target, &plain_loop(target, registers), one_group(100), |case| {
            let seldom: u64 = case.with_tool(ProbeTool::Instrcount).unwrap().stats.instructions;
            assert!(case.with(256, 3).check()[2].stats.instructions > seldom);
        });
    }
}

#[test]
fn probes_stay_within_their_budgets() {
    for target in Target::DESCRIBED {
        let body: String = LOOP.replace("FILLER", "s_cbranch_execz .Lover\nv_nop\n.Lover:").replace("80", "800");
        with_case(target, &assemble(target, FEW, &body), one_group(64), |case| {
            let (seen, plain) = case.observe();
            let added = |tool: ProbeTool| case.with_tool(tool).unwrap().stats.instructions - plain.instructions;
            // Each of 200 passes has three blocks and four accesses, one of which is paired.
            assert!(seen.paths.values().flatten().count() > 200 * 25);
            assert!(added(ProbeTool::Instrcount) <= 8 * 3 * 200, "{target}: {}", added(ProbeTool::Instrcount));
            assert!(added(ProbeTool::Memtrace) <= 40 * 4 * 200, "{target}: {}", added(ProbeTool::Memtrace));
        });
    }
}

#[test]
fn the_example_stops_only_a_kernel_that_stores_a_nan() {
    for (target, registers) in [(Target::Gfx942, FEW), (Target::Gfx90a, [102, 256, 0])] {
        let run = |bits: &str| {
            let body: String = format!(
                "v_mov_b32 v2, {bits}\nv_cmp_eq_u32 vcc, 9, v0\ns_nop 1\nv_cndmask_b32 v2, 0, v2, vcc
                 global_store_dword v1, v2, s[6:7] offset:256\ns_endpgm\n"
            );
            // The way over the body keeps every register in use.
            let file: Vec<u8> = assemble(target, registers, &format!("s_cbranch_execz .Lover\n{body}.Lover:"));
            with_case(target, &file, one_group(64), |case| case.with_probe(&mut NanStores).map(|_| case.output.read()))
        };
        assert_eq!(run("0x7f800000").unwrap()[64 + 9], 0x7f80_0000);
        assert!(matches!(run("0x7fc00000"), Err(Error::Fault(fault)) if fault.cause == Cause::Trap { id: 2 }));
    }
}
