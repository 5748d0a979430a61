//! Kernels in assembly, for what compilers seldom produce.

use hiptracer_codeobj::CodeObject;
use hiptracer_exec::{Cause, Error, Target};
use hiptracer_instrument::{Placement, Refusal, Rewriter, Tracer};
use hiptracer_isa::{Family, Feature, Isa};
use hiptracer_model::ProbeTool;
use hiptracer_testkit as kit;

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

fn family(isa: Isa) -> Family {
    isa.target.instruction_set.unwrap().family()
}

/// The processors of RDNA that LLVM can judge, in both sizes of wave.
fn rdna() -> impl Iterator<Item = Isa> {
    tools::judged_isas().into_iter().filter(|&isa| family(isa) != Family::Gfx9)
}

/// Turns gfx9's assembly into that of `isa`. The assembler knows most of the older names itself.
fn translate(isa: Isa, text: &str) -> String {
    const RDNA: [(&str, &str); 6] = [
        ("v_add_u32", "v_add_nc_u32"),
        ("v_addc_co_u32", "v_add_co_ci_u32"),
        ("v_cmpx_gt_u32 vcc,", "v_cmpx_gt_u32"),
        ("s_cmpk_lt", "s_cmp_lt"),
        ("0x20000", "0x31004000"),
        ("global_load_dword v3", "s_clause 1\nglobal_load_dword v3, v1, s[4:5]\nglobal_load_dword v3"),
    ];
    const GFX12: [(&str, &str); 2] =
        [("s_waitcnt vmcnt(1)", "s_wait_loadcnt 2"), ("s_barrier", "s_barrier_signal -1\ns_barrier_wait -1")];
    const WAVE32: [(&str, &str); 4] = [
        ("vcc", "vcc_lo"),
        ("s_and_saveexec_b64 s[14:15]", "s_and_saveexec_b32 s14"),
        ("s_mov_b64 exec, s[14:15]", "s_mov_b32 exec_lo, s14"),
        ("s_mov_b64 exec, exec", "s_mov_b32 exec_lo, exec_lo"),
    ];
    let replace = |text: String, (old, new): &(&str, &str)| text.replace(old, new);
    let rules = RDNA.iter().filter(|_| family(isa) != Family::Gfx9);
    let rules = rules.chain(GFX12.iter().filter(|_| family(isa) == Family::Gfx12));
    let text: String = rules.chain(WAVE32.iter().filter(|_| isa.wave32)).fold(text.into(), replace);
    if family(isa) == Family::Gfx9 {
        return text;
    }
    // These are the waits that a compiler would add for the registers that vector instructions read, and no others.
    let needs_wait = |line: &str| ["s12", "s14", "s[14:15]", "vcc"].iter().any(|register| line.contains(register));
    let wait = |line: &str| if needs_wait(line) { "s_waitcnt_depctr 0xf1fc\n" } else { "" };
    let text: String = text.lines().flat_map(|line| [wait(line), line, "\n"]).collect();
    text.replace("s_endpgm", "s_nop 0\ns_sendmsg sendmsg(MSG_DEALLOC_VGPRS)\ns_endpgm")
}

/// A code object whose kernel gives each register a value, runs `body`, and stores a sum of them all.
pub fn assemble(isa: impl Into<Isa>, [sgprs, vgprs, agprs]: Registers, body: &str) -> Vec<u8> {
    let isa: Isa = isa.into();
    let lanes: u32 = isa.lanes();
    let agprs: u32 = if family(isa) == Family::Gfx9 { agprs } else { 0 };
    let each = |range: std::ops::Range<u32>, text: &str| -> String {
        range.map(|register| text.replace('#', &register.to_string()) + "\n").collect()
    };
    let fill: String = each(8..sgprs, "s_movk_i32 s#, #")
        + &each(2..vgprs, "v_add_u32 v#, #, v0")
        + &each(0..agprs, "v_accvgpr_write_b32 a#, v4");
    let sum: String = each(16..sgprs, "v_mad_u32_u24 v7, v7, 3, s#")
        + &each(8..vgprs, "v_xad_u32 v7, v7, v#, v7")
        + &each(0..agprs, "v_accvgpr_read_b32 v2, a#\nv_xad_u32 v7, v7, v2, v7");
    let (total, split): (u32, String) = match isa.target {
        _ if family(isa) != Family::Gfx9 => (vgprs, format!(".amdhsa_wavefront_size32 {}", u8::from(isa.wave32))),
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
   .private_segment_fixed_size: 0, .wavefront_size: {lanes}, .sgpr_count: {sgprs}, .vgpr_count: {total},
   .max_flat_workgroup_size: 1024}}
.end_amdgpu_metadata\n"
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.s"), translate(isa, &text)).unwrap();
    let run = |tool: &str, words: &str| tools::output(kit::llvm(tool).current_dir(&folder).args(words.split(' ')));
    let machine: String = format!("-mcpu={} {}", kit::processor(isa.target), kit::wave_option(isa.wave32));
    run("llvm-mc", &format!("-triple=amdgcn-amd-amdhsa {machine} -filetype=obj k.s -o k.o"));
    run("ld.lld", "-shared k.o -o -")
}

pub fn with_case<T>(isa: impl Into<Isa>, file: &[u8], sizes: [[u32; 3]; 2], work: impl FnOnce(Case<'_>) -> T) -> T {
    let device = Device::with(isa, |_| {});
    let input: Vec<u32> = (1..2048).collect();
    work(Case::new(&device, file, &device.load(file)[0], sizes, &input))
}

pub fn one_group(items: u32) -> [[u32; 3]; 2] {
    [[items, 1, 1]; 2]
}

pub fn plain_loop(isa: impl Into<Isa>, registers: Registers) -> Vec<u8> {
    assemble(isa, registers, &LOOP.replace("FILLER", ""))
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
        tools::judged_isas().into_iter().flat_map(|target| cases.map(|case| (target, case)))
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
    let cases = cases.into_iter().map(|(target, sgprs)| (Isa::from(target), sgprs));
    for (target, sgprs) in cases.chain(rdna().flat_map(|isa| [(isa, 102), (isa, 106)])) {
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
fn waves_of_32_lanes_are_refused_where_the_processor_has_none() {
    let mut file: Vec<u8> = assemble(Target::Gfx90a, FEW, "");
    let (_, descriptor) = CodeObject::parse(&file).unwrap().descriptor("k").unwrap();
    let start: usize = file.windows(64).position(|bytes| bytes == descriptor.as_bytes()).unwrap();
    // Bit 10 of `kernel_code_properties`.
    file[start + 57] |= 4;
    let placement = Placement { base: None, workgroup_size: 64 };
    let tracer = Tracer::new(ProbeTool::Instrcount, 1, Box::new(|_| None));
    let refusal = tracer.rewrite(&Rewriter::new(file.into()).unwrap(), "k", placement).err();
    assert!(
        matches!(refusal, Some(Refusal::Unsupported { what, .. }) if what.starts_with("waves of 32 lanes")),
        "{refusal:?}"
    );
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
    for target in tools::judged_isas() {
        with_case(target, &plain_loop(target, FEW), [[23, 11, 7], [10, 6, 5]], |case| case.check());
    }
}

#[test]
fn counters_are_emptied_before_they_overflow() {
    let older = [(Target::Gfx942.into(), FEW), (Target::Gfx908.into(), [102, 12, 0])];
    for (target, registers) in rdna().flat_map(|isa| [(isa, FEW), (isa, [106, 12, 0])]).chain(older) {
        with_case(target, &plain_loop(target, registers), one_group(100), |case| {
            let seldom: u64 = case.with_tool(ProbeTool::Instrcount).unwrap().stats.instructions;
            assert!(case.with(256, 3).check()[2].stats.instructions > seldom);
        });
    }
}

#[test]
fn probes_stay_within_their_budgets() {
    for target in tools::judged_isas() {
        let body: String = LOOP.replace("FILLER", "s_cbranch_execz .Lover\nv_nop\n.Lover:").replace("80", "800");
        with_case(target, &assemble(target, FEW, &body), one_group(target.lanes()), |case| {
            let (seen, plain) = case.observe();
            let added = |tool: ProbeTool| case.with_tool(tool).unwrap().stats.instructions - plain.instructions;
            // Each of 200 passes has three blocks and four accesses, one of which is paired.
            assert!(seen.paths.values().flatten().count() > 200 * 25);
            // gfx12 needs waits between scalar instructions that the others do not.
            let for_a_block: u64 = if family(target) == Family::Gfx12 { 11 } else { 8 };
            assert!(
                added(ProbeTool::Instrcount) <= for_a_block * 3 * 200,
                "{target:?}: {}",
                added(ProbeTool::Instrcount)
            );
            assert!(added(ProbeTool::Memtrace) <= 40 * 4 * 200, "{target:?}: {}", added(ProbeTool::Memtrace));
        });
    }
}

#[test]
fn the_example_stops_only_a_kernel_that_stores_a_nan() {
    let older = [(Target::Gfx942.into(), FEW), (Target::Gfx90a.into(), [102, 256, 0])];
    for (target, registers) in rdna().map(|isa| (isa, [106, 256, 0])).chain(older) {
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

/// Checks a body on each of these processors that LLVM can judge.
fn check_on(isas: impl IntoIterator<Item = Isa>, body: &str) {
    for isa in isas.into_iter().filter(|isa| tools::judged_isas().contains(isa)) {
        let all: Vec<Probed> = with_case(isa, &assemble(isa, FEW, body), one_group(64), |case| case.check());
        let lines: Vec<String> = harness::disassemble(all.iter().map(|probed| &probed.rewritten.object[..]));
        assert!(!lines.iter().any(|line| line.starts_with("s_clause") || line.contains("DEALLOC")), "{isa:?}");
    }
}

#[test]
fn loads_into_lds_and_transposed_loads_are_traced() {
    let read: &str = "s_waitcnt vmcnt(0)\nds_read_b32 v8, v1 offset:512\ns_waitcnt lgkmcnt(0)";
    let narrow: String = format!(
        "s_movk_i32 m0, 512\ns_nop 0\nglobal_load_lds_dword v1, s[4:5] offset:8
        global_load_lds_ushort v1, s[4:5] offset:1024\n{read}"
    );
    check_on([Target::Gfx942, Target::Gfx950].map(Isa::from), &narrow);
    let wide: String = format!(
        "s_movk_i32 m0, 512\nv_lshlrev_b32 v2, 4, v0\nglobal_load_lds_dwordx4 v2, s[4:5]
        global_load_lds_dwordx3 v2, s[4:5] offset:1024\n{read}
        ds_read_b64_tr_b16 v[10:11], v2 offset:512\ns_waitcnt lgkmcnt(0)"
    );
    check_on([Target::Gfx950.into()], &wide);
}

#[test]
fn scalar_loads_of_less_than_a_dword_keep_their_addresses() {
    let body: &str =
        "s_load_u8 s16, s[4:5], 5\ns_load_i16 s17, s[4:5], 10\ns_load_b96 s[20:22], s[4:5], 4\ns_wait_kmcnt 0";
    check_on(rdna().filter(|&isa| family(isa) == Family::Gfx12), body);
}

#[test]
fn registers_that_only_a_second_operation_or_an_index_reaches_are_left_alone() {
    // Waves of 32 are given 16 registers, of which the rest of the kernel names the first 12.
    let dual: &str = "v_dual_mov_b32 v3, v0 :: v_dual_mov_b32 v12, v1\nds_write_b32 v1, v0
        v_dual_mov_b32 v2, v1 :: v_dual_add_nc_u32 v7, v12, v7";
    let indexed: &str = "s_mov_b32 m0, 4\nv_movreld_b32 v8, v1\nds_write_b32 v1, v0\nv_movrels_b32 v7, v8";
    for body in [dual, indexed] {
        check_on(rdna().filter(|isa| isa.wave32), body);
    }
}

#[test]
fn what_probes_cannot_follow_on_gfx12_is_refused_with_the_reason() {
    for isa in rdna().filter(|isa| isa.target.has(Feature::ArchitectedSgprs)) {
        let file: Vec<u8> = assemble(isa, FEW, "s_setreg_imm32_b32 hwreg(26, 0, 2), 2");
        let refusal = with_case(isa, &file, one_group(64), |case| case.with_tool(ProbeTool::Instrcount).err());
        assert!(matches!(refusal, Some(Refusal::Unsupported { what: "a change of the scheduling mode", .. })));

        let mut file: Vec<u8> = assemble(isa, FEW, "");
        let (_, descriptor) = CodeObject::parse(&file).unwrap().descriptor("k").unwrap();
        let start: usize = file.windows(64).position(|bytes| bytes == descriptor.as_bytes()).unwrap();
        // Bit 8 of `COMPUTE_PGM_RSRC2` asks for the workgroup's Y index.
        file[start + 53] |= 1;
        let refusal =
            |grid| with_case(isa, &file, [grid, [64, 1, 1]], |case| case.with_tool(ProbeTool::Memtrace).err());
        assert_eq!([refusal([64, 2, 1]), refusal([64, 2, 2])], [None, Some(Refusal::DeepGrid)]);
    }
}
