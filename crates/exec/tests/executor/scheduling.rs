//! Grids, threads, waves that wait for one another or for the host, and the cache of decoded code.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use hiptracer_exec::{Dispatch, Error, Message, Target};

use crate::device::{Device, words};
use crate::tools;

#[test]
fn every_work_item_of_a_ragged_grid_runs_once_with_its_own_ids() {
    let ([width, height, depth], workgroup) = ([37, 11, 5], [16, 3, 4]);
    let device = Device::new();
    let counts = device.buffer(&vec![0; (width * height * depth) as usize]);
    let text = "
        v_bfe_u32 v1, v0, 0, 10\n v_mad_u32_u24 v1, s4, 16, v1
        v_bfe_u32 v2, v0, 10, 10\n v_mad_u32_u24 v2, s5, 3, v2
        v_bfe_u32 v3, v0, 20, 10\n v_mad_u32_u24 v3, s6, 4, v3
        v_mad_u32_u24 v2, v3, 11, v2\n v_mad_u32_u24 v1, v2, 37, v1\n v_lshlrev_b32 v1, 2, v1
        v_mov_b32 v2, 1\n global_atomic_add v1, v2, s[0:1]\n s_endpgm";
    let stats =
        device.run(&Dispatch { grid: [width, height, depth], workgroup, ..device.assembly(text, &counts) }).unwrap();
    assert!(counts.read().iter().all(|&count| count == 1));
    // A workgroup at an edge packs its work-items into as few waves as hold them.
    let sizes = |total: u32, step: u32| (0..total).step_by(step as usize).map(move |start| step.min(total - start));
    let waves = sizes(width, 16)
        .flat_map(|x| sizes(height, 3).flat_map(move |y| sizes(depth, 4).map(move |z| (x * y * z).div_ceil(64))));
    let waves = u64::from(waves.sum::<u32>());
    assert_eq!((stats.workgroups, stats.waves, stats.instructions), (3 * 4 * 2, waves, 12 * waves));
}

#[test]
fn an_empty_grid_runs_nothing() {
    let device = Device::new();
    let dispatch = Dispatch { grid: [0, 1, 1], ..device.assembly("s_trap 2", &device.buffer(&[0])) };
    assert_eq!(device.run(&dispatch).unwrap().waves, 0);
}

#[test]
fn threads_and_concurrent_dispatches_lose_no_atomic_and_share_no_scratch() {
    let device = Device::with(Target::Gfx90a, |config| config.threads = 4);
    let total = device.buffer(&[0]);
    // Each wave keeps its workgroup's id in scratch across a sleep and a barrier, and then adds it to the total.
    let text = "
        s_add_u32 flat_scratch_lo, s2, s7\n s_addc_u32 flat_scratch_hi, s3, 0
        v_mov_b32 v1, 0\n v_mov_b32 v2, s4\n scratch_store_dword v1, v2, off offset:8\n s_sleep 1\n s_barrier
        scratch_load_dword v3, v1, off offset:8\n s_waitcnt vmcnt(0)\n global_atomic_add v1, v3, s[0:1]\n s_endpgm";
    let dispatch = Dispatch { grid: [128 * 4000, 1, 1], workgroup: [128, 1, 1], ..device.assembly(text, &total) };
    thread::scope(|scope| {
        for slots in [1, 7] {
            let device = &device;
            let mut dispatch = dispatch.clone();
            device.give_scratch(&mut dispatch, 12, slots);
            scope.spawn(move || assert_eq!(device.run(&dispatch).unwrap().workgroups, 4000));
        }
    });
    assert_eq!(total.read(), [2 * 128 * (0..4000).sum::<u32>()]);
}

#[test]
fn a_workgroup_may_wait_for_a_later_one_with_or_without_sleeping() {
    for (pause, threads) in [("s_sleep 1", 1), ("s_sleep 1", 2), ("s_nop 0", 1)] {
        let device = Device::with(Target::Gfx90a, |config| config.threads = threads);
        let turn = device.buffer(&[3]);
        // The workgroups go in reverse order, each handing the turn to the one before it.
        let text = format!(
            "wait: {pause}\n s_load_dword s8, s[0:1], 0 glc\n s_waitcnt lgkmcnt(0)\n s_cmp_eq_u32 s8, s4
            s_cbranch_scc0 wait
            s_sub_u32 s8, s8, 1\n s_store_dword s8, s[0:1], 0\n s_dcache_wb\n s_endpgm"
        );
        device.run(&Dispatch { grid: [4 * 64, 1, 1], ..device.assembly(&text, &turn) }).unwrap();
        assert_eq!(turn.read(), [u32::MAX]);
    }
}

#[test]
fn a_grid_barrier_holds_every_workgroup_in_each_round() {
    let device = Device::new();
    let data = device.buffer(&[0; 2]);
    device.run(&device.assembly("s_mov_b32 m0, 0\n v_mov_b32 v2, 9\n ds_gws_init v2 gds\n s_endpgm", &data)).unwrap();
    // Each of ten workgroups counts itself in, and after the barrier adds up the count that it sees.
    let round = "
        global_atomic_add v1, v3, s[0:1]\n ds_gws_barrier v2 gds\n global_load_dword v4, v1, s[0:1] glc
        s_waitcnt vmcnt(0)
        global_atomic_add v1, v4, s[0:1] offset:4\n ds_gws_barrier v2 gds\n";
    let text =
        format!("s_mov_b32 m0, 0\n v_mov_b32 v1, 0\n v_mov_b32 v2, 9\n v_mov_b32 v3, 1\n {round}{round} s_endpgm");
    device.run(&Dispatch { grid: [10, 1, 1], workgroup: [1, 1, 1], ..device.assembly(&text, &data) }).unwrap();
    assert_eq!(data.read(), [20, 10 * 10 + 10 * 20]);
}

#[test]
fn a_grid_that_exactly_fills_the_device_is_resident_however_threads_share_it() {
    let device = Device::with(Target::Gfx90a, |config| (config.threads, config.resident_waves) = (3, 384));
    // Each workgroup counts itself in, and waits until all have.
    let text = "
        v_mov_b32 v1, 0\n v_mov_b32 v2, 1\n global_atomic_add v1, v2, s[0:1]
        wait: s_sleep 1\n s_load_dword s8, s[0:1], 0 glc\n s_waitcnt lgkmcnt(0)\n s_cmpk_eq_u32 s8, 384
        s_cbranch_scc0 wait\n s_endpgm";
    let count = device.buffer(&[0]);
    let dispatch = Dispatch { grid: [384, 1, 1], workgroup: [1, 1, 1], ..device.assembly(text, &count) };
    for _ in 0..20 {
        count.write(&[0]);
        assert_eq!(device.run(&dispatch).unwrap().workgroups, 384);
    }
}

#[test]
fn a_wave_can_interrupt_the_host_and_wait_for_its_answer() {
    let device = Device::new();
    let data = device.buffer(&[0; 2]);
    let text = "
        s_mov_b32 m0, 42\n v_mov_b32 v1, 0\n s_sendmsg sendmsg(MSG_INTERRUPT)
        wait: s_sleep 1\n global_load_dword v2, v1, s[0:1] glc\n s_waitcnt vmcnt(0)\n v_cmp_eq_u32 vcc, 0, v2
        s_cbranch_vccnz wait
        global_store_dword v1, v2, s[0:1] offset:4\n s_endpgm";
    let dispatch = device.assembly(text, &data);
    thread::scope(|scope| {
        let kernel = scope.spawn(|| device.run(&dispatch).unwrap());
        while device.messages.lock().unwrap().is_empty() && !kernel.is_finished() {
            thread::yield_now();
        }
        data.write(&[5]);
    });
    assert_eq!(*device.messages.lock().unwrap(), [Message { immediate: 1, m0: 42 }]);
    assert_eq!(data.read(), [5, 5]);
}

#[test]
fn an_endless_loop_can_be_cancelled() {
    let device = Device::new();
    let dispatch = device.assembly("s_sendmsg sendmsg(MSG_INTERRUPT)\n again: s_branch again", &device.buffer(&[0]));
    thread::scope(|scope| {
        let kernel = scope.spawn(|| device.run(&dispatch));
        while device.messages.lock().unwrap().is_empty() && !kernel.is_finished() {
            thread::yield_now();
        }
        device.cancelled.store(true, SeqCst);
        assert_eq!(kernel.join().unwrap(), Err(Error::Cancelled));
    });
}

#[test]
fn a_barrier_does_not_wait_for_waves_that_have_ended() {
    let device = Device::new();
    let text = "v_cmp_eq_u32 vcc, 64, v0\n s_cbranch_vccnz end\n s_barrier\n s_barrier\n end: s_endpgm";
    let dispatch =
        Dispatch { grid: [192, 1, 1], workgroup: [192, 1, 1], ..device.assembly(text, &device.buffer(&[0])) };
    assert_eq!(device.run(&dispatch).unwrap().instructions, 5 + 3 + 5);
}

#[test]
fn rewritten_code_runs_once_its_range_is_invalidated() {
    let device = Device::new();
    let data = device.buffer(&[0]);
    let storing = |value| {
        words(&tools::assemble(
            Target::Gfx90a,
            &format!("s_mov_b32 s8, {value}\n s_store_dword s8, s[0:1], 0\n s_endpgm"),
        ))
    };
    let (dispatch, image) = device.machine_code(&storing(1), &data);
    let run = || device.run(&dispatch).map(|_| data.read()[0]).unwrap();
    assert_eq!(run(), 1);
    image.words[64].store(storing(2)[0], SeqCst);
    device.executor.invalidate_code(data.address..data.address + 4);
    assert_eq!(run(), 1);
    device.executor.invalidate_code(image.address + 256..image.address + 260);
    assert_eq!(run(), 2);
}
