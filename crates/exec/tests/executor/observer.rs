//! What an observer is told, against addresses worked out by hand.

use std::collections::BTreeMap;
use std::sync::Mutex;

use hiptracer_exec::AccessKind::{self, *};
use hiptracer_exec::Space::{self, *};
use hiptracer_exec::{Dispatch, MemoryAccess, Observer, Target, WaveId};

use crate::device::{Buffer, Device};

type Seen = (Space, AccessKind, u32, u64, Vec<u64>);

/// For each wave: its instructions with their masks, and its accesses.
#[derive(Default)]
struct Recorder {
    paths: Mutex<BTreeMap<WaveId, Vec<(u64, u64)>>>,
    accesses: Mutex<Vec<Seen>>,
}

impl Observer for Recorder {
    fn instruction(&self, wave: WaveId, pc: u64, exec: u64) {
        self.paths.lock().unwrap().entry(wave).or_default().push((pc, exec));
    }

    fn access(&self, wave: WaveId, access: &MemoryAccess) {
        assert_eq!(self.paths.lock().unwrap()[&wave].last().unwrap().0, access.pc);
        let seen: Seen = (access.space, access.kind, access.bytes, access.lanes, access.addresses().collect());
        self.accesses.lock().unwrap().push(seen);
    }
}

/// Runs a dispatch plainly before and after, since the two ways share an executor's decoded code.
fn observe(device: &Device, dispatch: &Dispatch) -> Recorder {
    let plain = device.run(dispatch).unwrap();
    let recorder = Recorder::default();
    assert_eq!(device.executor.run_observed(dispatch, device, device, &recorder).unwrap(), plain);
    assert_eq!(device.run(dispatch).unwrap(), plain);
    assert_eq!(recorder.paths.lock().unwrap().values().map(Vec::len).sum::<usize>() as u64, plain.instructions);
    recorder
}

#[test]
fn each_wave_tells_its_path() {
    let device = Device::new();
    let text: &str = "s_mov_b32 s8, 0
        again: s_nop 0
        s_lshr_b64 exec, exec, 1
        s_add_u32 s8, s8, 1
        s_cmp_le_u32 s8, s5
        s_cbranch_scc1 again
        s_endpgm";
    let dispatch = Dispatch { grid: [72, 2, 1], workgroup: [72, 1, 1], ..device.assembly(text, &device.buffer(&[0])) };
    let paths = observe(&device, &dispatch).paths.into_inner().unwrap();
    assert_eq!(paths.len(), 4);
    for (y, index, all) in [(0, 0, u64::MAX), (0, 1, 0xff), (1, 0, u64::MAX), (1, 1, 0xff)] {
        let round = |exec: u64| [(4, exec), (8, exec), (12, exec >> 1), (16, exec >> 1), (20, exec >> 1)];
        let rounds = (0..=y).flat_map(|number| round(all >> number));
        let expected = [(0, all)].into_iter().chain(rounds).chain([(24, all >> (y + 1))]);
        let expected: Vec<(u64, u64)> = expected.map(|(at, exec)| (dispatch.descriptor + 256 + at, exec)).collect();
        assert_eq!(paths[&WaveId { workgroup: [0, y, 0], index }], expected);
    }
}

#[test]
fn each_kind_of_addressing_is_resolved() {
    let device = Device::with(Target::Gfx90a, |config| config.strict = false);
    let data: Buffer = device.buffer(&[0; 256]);
    let text: &str = "s_add_u32 flat_scratch_lo, s2, s7
        s_addc_u32 flat_scratch_hi, s3, 0
        s_mov_b64 exec, 13
        v_lshlrev_b32 v1, 3, v0
        s_load_dwordx4 s[8:11], s[0:1], 16
        global_store_dwordx2 v1, v[2:3], s[0:1] offset:8
        ds_read2_b32 v[2:3], v1 offset0:1 offset1:5
        ds_add_u32 v1, v0 offset:64
        scratch_store_short v1, v0, off offset:2
        s_mov_b64 s[12:13], s[0:1]
        s_mov_b32 s14, 1024
        s_mov_b32 s15, 0x20000
        buffer_load_ubyte v2, v1, s[12:15], 32 offen offset:1
        s_mov_b32 s12, flat_scratch_lo
        s_or_b32 s13, flat_scratch_hi, 0x80000000
        s_mov_b32 s15, 0xea4fac
        s_mov_b32 s16, 16 * 64
        buffer_load_dword v2, off, s[12:15], s16 offset:4
        v_add_u32 v4, s0, v1
        v_mov_b32 v5, s1
        s_mov_b32 s16, 0x10000
        s_mov_b32 s17, 0x20000
        v_writelane_b32 v4, 40, 2
        v_writelane_b32 v5, s16, 2
        v_writelane_b32 v4, 8, 3
        v_writelane_b32 v5, s17, 3
        flat_load_dword v2, v[4:5] offset:4
        s_mov_b64 exec, 0
        ds_read_b32 v2, v1
        s_endpgm";
    let mut dispatch = Dispatch { lds_bytes: 512, ..device.assembly(text, &data) };
    device.give_scratch(&mut dispatch, 32, 1);
    let from = |start: u64| vec![start, start + 16, start + 24];
    let expected: [Seen; 11] = [
        (Scalar, Load, 16, 1, vec![data.address + 16]),
        (Global, Store, 8, 13, from(data.address + 8)),
        (Lds, Load, 4, 13, from(4)),
        (Lds, Load, 4, 13, from(20)),
        (Lds, Atomic, 4, 13, from(64)),
        (Scratch, Store, 2, 13, from(2)),
        (Global, Load, 1, 13, from(data.address + 33)),
        (Scratch, Load, 4, 13, vec![20; 3]),
        (Global, Load, 4, 1, vec![data.address + 4]),
        (Lds, Load, 4, 4, vec![44]),
        (Scratch, Load, 4, 8, vec![12]),
    ];
    assert_eq!(observe(&device, &dispatch).accesses.into_inner().unwrap(), expected);
}
