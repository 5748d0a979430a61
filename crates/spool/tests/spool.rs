//! Writers and a reader on one spool.

use std::collections::HashMap;

use hiptracer_model::{DataOwner, EventId, PART_BYTES, ThreadId, Ticks};
use hiptracer_rocm::calls::CallId;
use hiptracer_spool::{CallHead, Entry, Reader, Spool, Writer};

const CAP: usize = 2 << 20;

fn append(writer: &mut Writer, id: u64) {
    let call = CallId::of(b"hipSetDevice").unwrap();
    let head = CallHead { call, id: EventId(id), parent: None, start: Ticks(1), end: Ticks(2), status: 0 };
    writer.call(&head, 1, |values| {
        values[0] = id * 3;
        (1, 0)
    });
}

#[test]
fn writers_wait_at_the_cap_and_nothing_is_lost() {
    const CALLS: u64 = 200_000;
    let folder = tempfile::tempdir().unwrap();
    let spool = Spool::create(folder.path(), CAP).unwrap();
    let mut reader = Reader::new(&spool).unwrap().unwrap();
    assert!(Reader::new(&spool).unwrap().is_none());
    let (process, _alive) = spool.join().unwrap();
    let mut next: HashMap<ThreadId, u64> = HashMap::new();
    std::thread::scope(|scope| {
        for thread in 1..=3 {
            let spool: &Spool = &spool;
            scope.spawn(move || {
                let mut writer = Writer::new(spool, process, ThreadId(thread));
                (0..CALLS).for_each(|id| append(&mut writer, id));
            });
        }
        while next.values().sum::<u64>() + spool.dropped() < 3 * CALLS {
            let batch = reader.batch(2);
            for (thread, entry) in reader.entries(&batch) {
                let Entry::Call(call) = entry else { panic!("{entry:?}") };
                let expected: &mut u64 = next.entry(thread).or_default();
                assert_eq!((call.head.id.0, call.values), (*expected, &[*expected * 3][..]));
                *expected += 1;
            }
            reader.commit(batch);
        }
    });
    assert_eq!(spool.dropped(), 0);
    assert!(std::fs::metadata(spool.path()).unwrap().len() <= CAP as u64);
}

#[test]
fn without_a_collector_entries_are_dropped_and_counted() {
    let folder = tempfile::tempdir().unwrap();
    let spool = Spool::create(folder.path(), CAP).unwrap();
    let (process, _alive) = spool.join().unwrap();
    let mut writer = Writer::new(&spool, process, ThreadId(1));
    (0..100_000).for_each(|id| append(&mut writer, id));
    let reader = Reader::new(&spool).unwrap().unwrap();
    assert!(spool.dropped() > 0);
    assert_eq!(reader.count(&reader.batch(usize::MAX)) + spool.dropped(), 100_000);
}

#[test]
fn rows_are_joined_and_cut_into_parts() {
    let folder = tempfile::tempdir().unwrap();
    let spool = Spool::create(folder.path(), CAP).unwrap();
    let (process, _alive) = spool.join().unwrap();
    let mut writer = Writer::new(&spool, process, ThreadId(1));
    let memory: Vec<u8> = (0..1_000_000u32).map(|index| (index % 251) as u8).collect();
    let rows = (0..10_000).map(|row| (memory.as_ptr() as u64 + row * 100, 61));
    writer.data(DataOwner::Copy(EventId(7)), rows).unwrap();
    assert!(writer.data(DataOwner::Copy(EventId(8)), [(4096, 100)].into_iter()).is_err());

    let reader = Reader::new(&spool).unwrap().unwrap();
    let batch = reader.batch(usize::MAX);
    let mut joined: Vec<u8> = Vec::new();
    for (_, entry) in reader.entries(&batch) {
        let Entry::Data { owner, part, bytes } = entry else { panic!("{entry:?}") };
        assert_eq!((owner, part as usize * PART_BYTES), (DataOwner::Copy(EventId(7)), joined.len()));
        joined.extend_from_slice(bytes);
    }
    assert!(joined == memory.chunks(100).flat_map(|row| &row[..61]).copied().collect::<Vec<u8>>());
}

#[test]
fn a_dead_writer_leaves_its_open_call() {
    let folder = tempfile::tempdir().unwrap();
    let spool = Spool::create(folder.path(), CAP).unwrap();
    let mut reader = Reader::new(&spool).unwrap().unwrap();
    let (process, alive) = spool.join().unwrap();
    let mut writer = Writer::new(&spool, process, ThreadId(1));
    append(&mut writer, 0);
    writer.open_call(CallId::of(b"hipDeviceSynchronize").unwrap(), EventId(1), Ticks(5));
    std::mem::forget(writer);
    assert!(reader.reap(false).is_empty());
    drop(alive);
    assert_eq!(reader.reap(false)[0].call.call().name, "hipDeviceSynchronize");
    assert_eq!(reader.batch(usize::MAX).full_chunks(), 1);
}
