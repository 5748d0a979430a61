//! What must stop a dispatch, and how that is reported.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use hiptracer_exec::{Access, Cause, Dispatch, Error, Executor, Fault, Host, Message, RegisterFile, Stats, Target};

use crate::device::{Buffer, Device, Random, words};
use crate::tools::assemble;

fn fault_of(device: &Device, dispatch: &Dispatch) -> Fault {
    match device.run(dispatch) {
        Err(Error::Fault(fault)) => *fault,
        other => panic!("expected a fault, not {other:?}"),
    }
}

/// Runs `text` with 256 bytes of data, 512 of LDS and 16 of scratch. Returns the cause and the data's address.
fn cause_of(text: &str) -> (Cause, u64) {
    let device = Device::new();
    let data = device.buffer(&[0; 64]);
    let mut dispatch = Dispatch { lds_bytes: 512, ..device.assembly(&format!("{text}\n s_endpgm"), &data) };
    device.give_scratch(&mut dispatch, 16, 1);
    (fault_of(&device, &dispatch).cause, data.address)
}

#[test]
fn an_unknown_instruction_is_reported_with_its_offset_and_bytes() {
    let device = Device::new();
    let dispatch = device.assembly("s_nop 0\n .long 0xbe80ff01\n s_endpgm", &device.buffer(&[0]));
    let fault = fault_of(&device, &dispatch);
    assert_eq!((fault.cause, fault.offset, fault.pc), (Cause::UnknownInstruction, 4, dispatch.descriptor + 260));
    let text = format!(
        "unknown instruction at offset 0x4 (pc {:#x}, bytes 01 ff 80 be) in wave 0 of workgroup (0, 0, 0)",
        fault.pc
    );
    assert_eq!(fault.to_string(), text);
}

#[test]
fn an_unknown_instruction_that_is_never_reached_is_harmless() {
    let device = Device::new();
    let dispatch = device.assembly("s_cbranch_execnz end\n .long 0xbe80ff01\n end: s_endpgm", &device.buffer(&[0]));
    assert_eq!(device.run(&dispatch).unwrap().instructions, 2);
}

#[test]
fn a_fault_names_the_workgroup_the_wave_and_the_instruction() {
    let device = Device::new();
    let text = "s_cmp_eq_u32 s5, 2\n s_cbranch_scc0 end\n v_cmp_eq_u32 vcc, 64, v0\n s_cbranch_vccz end
    s_trap 2\n end: s_endpgm";
    let dispatch =
        Dispatch { grid: [128, 4, 1], workgroup: [128, 1, 1], ..device.assembly(text, &device.buffer(&[0])) };
    let fault = fault_of(&device, &dispatch);
    assert_eq!((fault.cause, fault.workgroup, fault.wave), (Cause::Trap { id: 2 }, [0, 2, 0], 1));
    assert_eq!(fault.disassembly.as_deref(), Some("s_trap 2"));
}

#[test]
fn one_byte_past_a_region_faults() {
    let (cause, data) = cause_of("v_lshlrev_b32 v1, 2, v0\n global_load_dword v2, v1, s[0:1] offset:1");
    assert_eq!(cause, Cause::Unmapped { address: data + 256, access: Access::Read });
    let (cause, data) = cause_of("v_lshlrev_b32 v1, 2, v0\n global_store_byte v1, v1, s[0:1] offset:-1");
    assert_eq!(cause, Cause::Unmapped { address: data - 1, access: Access::Write });
    let (cause, data) = cause_of("s_load_dwordx2 s[8:9], s[0:1], 252");
    assert_eq!(cause, Cause::Unmapped { address: data + 256, access: Access::Read });
}

#[test]
fn running_into_unmapped_memory_faults() {
    let cause = cause_of("s_mov_b64 s[8:9], 64\n s_setpc_b64 s[8:9]").0;
    assert_eq!(cause, Cause::Unmapped { address: 64, access: Access::Execute });
}

#[test]
fn a_store_to_read_only_memory_faults_and_changes_nothing() {
    let device = Device::new();
    let data = device.map(0x1000, &[7; 64], false);
    let dispatch = device.assembly("v_lshlrev_b32 v1, 2, v0\n global_store_dword v1, v0, s[0:1]\n s_endpgm", &data);
    assert_eq!(fault_of(&device, &dispatch).cause, Cause::ReadOnly { address: 0x1000 });
    assert_eq!(data.read(), [7; 64]);
}

#[test]
fn a_misaligned_atomic_faults() {
    let (cause, data) = cause_of("v_mov_b32 v1, 4\n global_atomic_add_x2 v1, v[2:3], s[0:1]");
    assert_eq!(cause, Cause::Misaligned { address: data + 4 });
}

#[test]
fn registers_beyond_the_descriptors_counts_fault() {
    let beyond = |file, index, allocated| Cause::RegisterOutOfRange { file, index, allocated };
    assert_eq!(cause_of("v_mov_b32 v63, 0\n v_mov_b32 v64, 0").0, beyond(RegisterFile::Vector, 64, 64));
    assert_eq!(cause_of("ds_read_b128 a[62:65], v0").0, beyond(RegisterFile::Accumulator, 65, 64));
    assert_eq!(cause_of("s_mov_b32 s31, s32").0, beyond(RegisterFile::Scalar, 32, 32));
    assert_eq!(cause_of("s_set_gpr_idx_on 60, gpr_idx(DST)\n v_mov_b32 v9, 0").0, beyond(RegisterFile::Vector, 69, 64));
    assert_eq!(cause_of("s_mov_b32 m0, 30\n s_movrels_b32 s0, s9").0, beyond(RegisterFile::Scalar, 39, 32));
}

#[test]
fn scratch_has_bounds() {
    let scratch = "s_mov_b64 flat_scratch, s[2:3]\n v_mov_b32 v1, 12\n scratch_load_dwordx2 v[2:3], v1, off";
    assert_eq!(cause_of(scratch).0, Cause::ScratchOutOfRange { offset: 12, allocated: 16 });
}

#[test]
fn what_is_not_implemented_says_so_instead_of_giving_a_wrong_result() {
    assert_eq!(cause_of("v_cubeid_f32 v1, v0, v0, v0").0, Cause::Unsupported("instruction"));
    // `ds_add_u32 v1, v0 gds`, which a newer LLVM does not assemble for gfx90a.
    assert_eq!(cause_of(".long 0xd8010000, 1").0, Cause::Unsupported("GDS access"));
}

#[test]
fn impossible_dispatches_are_refused() {
    let device = Device::new();
    let good = device.assembly("s_endpgm", &device.buffer(&[0]));
    let refusal = |dispatch| device.run(&dispatch).unwrap_err().to_string();
    assert!(refusal(Dispatch { workgroup: [64, 0, 1], ..good.clone() }).contains("1 to 1024 work-items"));
    assert!(refusal(Dispatch { workgroup: [32, 33, 1], ..good.clone() }).contains("1 to 1024 work-items"));
    assert!(refusal(Dispatch { lds_bytes: 65537, ..good.clone() }).contains("65537 bytes of LDS"));
    assert!(refusal(Dispatch { private_bytes: 4, ..good.clone() }).contains("needs 1024 bytes of scratch"));
    assert!(refusal(Dispatch { grid: [u32::MAX; 3], ..good.clone() }).contains("too many workgroups"));
    assert_eq!(device.run(&Dispatch { descriptor: 8, ..good }), Err(Error::UnmappedDescriptor { address: 8 }));
}

/// Runs `text` in one workgroup of `items`, after `change` to the words of its descriptor.
fn with_descriptor(target: Target, text: &str, items: u32, change: fn(&mut [u32])) -> Result<Stats, String> {
    let device = Device::with(target, |_| {});
    let code: Vec<u32> = words(&assemble(target, &format!("{text}\n s_endpgm")));
    let (dispatch, image): (Dispatch, Buffer) = device.machine_code(&code, &device.buffer(&[0]));
    let mut changed: Vec<u32> = image.read();
    change(&mut changed);
    image.write(&changed);
    let mut dispatch = Dispatch { grid: [items, 1, 1], workgroup: [items, 1, 1], ..dispatch };
    device.give_scratch(&mut dispatch, 16, 1);
    device.run(&dispatch).map_err(|error| error.to_string())
}

#[test]
fn descriptors_that_a_chip_cannot_launch_are_refused() {
    let refusal = |change| with_descriptor(Target::Gfx90a, "", 64, change).unwrap_err();
    assert!(refusal(|words| words[4] += 4).contains("not aligned to 256 bytes"));
    assert!(refusal(|words| words[13] += 13 << 1).contains("17 user SGPRs exceed 16"));
    assert!(refusal(|words| words[11] = 32).contains("start at 132, beyond the 128 VGPRs"));
    for (target, most) in [(Target::Gfx908, 64), (Target::Gfx90a, 128), (Target::Gfx942, 128)] {
        assert!(with_descriptor(target, "", 1024, |_| {}).is_ok());
        assert!(with_descriptor(target, "", 768, |words| words[12] += 1).is_ok());
        let message: String = with_descriptor(target, "", 769, |words| words[12] += 1).unwrap_err();
        assert!(message.contains(&format!("13 waves has room for {most} VGPRs")), "{message}");
    }
}

#[test]
fn gfx942_has_a_scratch_base_only_if_the_descriptor_asks_for_one() {
    let store: &str = "scratch_store_dword off, v0, off";
    assert!(with_descriptor(Target::Gfx942, store, 64, |_| {}).is_ok());
    let message: String = with_descriptor(Target::Gfx942, store, 64, |words| words[13] &= !1).unwrap_err();
    assert!(message.contains("a base that is not the wave's"), "{message}");
}

/// Cancels a dispatch after its first turn, since a random instruction may loop or wait for ever.
#[derive(Default)]
struct Impatient(AtomicBool);

impl Host for Impatient {
    fn message(&self, _: Message) {}

    fn clock(&self) -> u64 {
        0
    }

    fn cancelled(&self) -> bool {
        self.0.swap(true, SeqCst)
    }
}

#[test]
fn random_instructions_and_descriptors_never_panic() {
    // The fixed bits of each format, and the mask of the bits that vary.
    const FORMATS: [(u32, u32); 11] = [
        (0x0000_0000, 0x7fff_ffff),
        (0x7c00_0000, 0x03ff_ffff),
        (0x8000_0000, 0x3fff_ffff),
        (0xbe80_0000, 0x007f_3fff),
        (0xc000_0000, 0x03ff_ffff),
        (0xd000_0000, 0x03ff_ffff),
        (0xd000_0000, 0x03ff_ff1f),
        (0xd380_0000, 0x007f_ff1f),
        (0xd800_0000, 0x03fe_00ff),
        (0xdc00_0000, 0x03ff_c0ff),
        (0xe000_0000, 0x03fe_f0ff),
    ];
    const ENDPGM: u32 = 0xbf81_0000;
    let mut random = Random(7);
    let [device, strict] = [false, true].map(|strict| Device::with(Target::Gfx90a, |config| config.strict = strict));
    let data = device.buffer(&[0; 1024]);
    let (mut dispatch, image) = device.machine_code(&[ENDPGM; 4], &data);
    dispatch.lds_bytes = 65536;
    device.give_scratch(&mut dispatch, 64, 1);
    let mut original = image.read();
    // Every register is allocated.
    (original[11], original[12]) = (63, original[12] | 0x3ff);
    let mut finished = 0;
    for round in 0..100_000 {
        let mut words = original.clone();
        let (fixed, free) = FORMATS[random.below(FORMATS.len() as u64) as usize];
        words[64] = fixed | random.next() as u32 & free;
        // Half of the second words name vector registers as the sources of VOP3.
        words[65] = (random.next() & random.next()) as u32 | if round % 2 == 0 { 0x0402_0100 } else { 0 };
        if round % 16 == 0 {
            words[11 + random.below(4) as usize] = random.next() as u32;
        }
        image.write(&words);
        // Strict checks turn many away before they run, so they get only a share.
        let executor: &Executor = if round % 3 == 0 { &strict.executor } else { &device.executor };
        executor.invalidate_code(0..u64::MAX);
        finished += u32::from(executor.run(&dispatch, &device, &Impatient::default()).is_ok());
    }
    assert!(finished > 10_000, "only {finished} ran to the end, so the test reaches little");
}
