//! A [`Step`] as the columns of `raw_steps` from `Kind` on. Those that a kind does not use are 0.
//!
//! | Kind | Step | Detail | Address | Source | Width |
//! |---|---|---|---|---|---|
//! | 0 | allocate | kind of memory | address | flags | bytes |
//! | 1 | free | whether it waits | address | | |
//! | 2 | copy | direction | destination | source | bytes in a row |
//! | 3 | fill | bytes in the value | destination | value | bytes in a row |
//! | 4 to 18 | those of [`Order`], in order | flags | event or device | priority or event | |
//! | 19 | alias | | on the host | for GPUs | bytes |
//! | 20 | launch | 0 plain, 1 cooperative, 2 on several devices | dispatch | devices | |
//! | 21 | change, with its runs in `Height` | 0 CPU, 1 GPU, 2 doubtful, 3 the same and final, 4 GPU or thread, 5 unknown, 6 sample | address | checksum | bytes |
//! | 22 to 29 | those of [`Virtual`], in order, with offset or flags in `Height` | location | address | handle | bytes |
//! | 30 | coarse grain | | address | | |
//! | 31, 32 | watch and compare a range | | address | | bytes |
//! | 33 | prefetch | | address | | |
//! | 34 | stop | | | | bytes in the message |
//!
//! Kinds from 31 on, and details of a change from 4 on, came with format version 3.

use hiptracer_model::change::{Author, Change};
use hiptracer_model::{
    Allocation, Device, Direction, DispatchId, HipEvent, LaunchMode, MemoryKind, Order, PhysicalMemory, Place, Source,
    Step, Transfer, Virtual,
};

/// How many columns a step takes.
pub const COLUMNS: usize = 11;

pub fn encode(step: &Step) -> [u64; COLUMNS] {
    let long = |kind: u64, detail: u64, address: u64, source: u64, width: u64, height: u64| {
        [kind, detail, address, source, width, height, 0, 0, 0, 0, 0]
    };
    let short =
        |kind: u64, detail: u64, address: u64, source: u64, width: u64| long(kind, detail, address, source, width, 0);
    let place = |[kind, id]: [u32; 2]| u64::from(kind) | u64::from(id) << 32;
    match *step {
        Step::Allocate(Allocation { kind, address, bytes, flags }) => {
            short(0, kind as u64, address, flags.into(), bytes)
        }
        Step::Free { address, waits } => short(1, waits.into(), address, 0, 0),
        Step::Transfer(Transfer { direction, extent: [width, height, depth], dst, src }) => {
            let (kind, detail, src) = match src {
                Source::Memory(place) => (2, direction as u64, place),
                Source::Pattern { value, bytes } => (3, bytes.into(), Place::linear(value.into())),
            };
            let Place { address, row_pitch, slice_pitch } = dst;
            [
                kind,
                detail,
                address,
                src.address,
                width,
                height,
                depth,
                row_pitch,
                slice_pitch,
                src.row_pitch,
                src.slice_pitch,
            ]
        }
        Step::Order(order) => match order {
            Order::CreateStream { flags, priority } => short(4, flags.into(), 0, i64::from(priority) as u64, 0),
            Order::DestroyStream => short(5, 0, 0, 0, 0),
            Order::SyncStream => short(6, 0, 0, 0, 0),
            Order::SyncDevice => short(7, 0, 0, 0, 0),
            Order::CreateEvent(event, flags) => short(8, flags.into(), event.0, 0, 0),
            Order::DestroyEvent(event) => short(9, 0, event.0, 0, 0),
            Order::RecordEvent(event) => short(10, 0, event.0, 0, 0),
            Order::SyncEvent(event) => short(11, 0, event.0, 0, 0),
            Order::WaitEvent(event) => short(12, 0, event.0, 0, 0),
            Order::EnablePeer(device) => short(13, 0, device.0.into(), 0, 0),
            Order::LaunchEvents([start, stop]) => short(14, 0, start.0, stop.0, 0),
            Order::SetLimit(limit, bytes) => short(15, 0, limit.into(), bytes, 0),
            Order::Hold { for_gpu } => short(16, for_gpu.into(), 0, 0, 0),
            Order::Watch => short(17, 0, 0, 0, 0),
            Order::Compare => short(18, 0, 0, 0, 0),
            Order::CoarseGrain(address) => short(30, 0, address, 0, 0),
            Order::WatchRange { address, bytes } => short(31, 0, address, 0, bytes),
            Order::CompareRange { address, bytes } => short(32, 0, address, 0, bytes),
            Order::Prefetch(address) => short(33, 0, address, 0, 0),
            Order::Stop(bytes) => short(34, 0, 0, 0, bytes),
        },
        Step::Alias { host, device, bytes } => short(19, 0, host, device, bytes),
        Step::Launch(dispatch, mode) => match mode {
            LaunchMode::Plain => short(20, 0, dispatch.0, 0, 0),
            LaunchMode::Cooperative => short(20, 1, dispatch.0, 0, 0),
            LaunchMode::MultiDevice(count) => short(20, 2, dispatch.0, count.into(), 0),
        },
        Step::Change(Change { author, address, runs, bytes }) => match author {
            Author::Cpu => long(21, 0, address, 0, bytes, runs),
            Author::Gpu => long(21, 1, address, 0, bytes, runs),
            Author::GpuOrThread => long(21, 4, address, 0, bytes, runs),
            Author::Unknown => long(21, 5, address, 0, bytes, runs),
            Author::Sample => long(21, 6, address, 0, bytes, runs),
            Author::Doubtful { old, is_final } => long(21, 2 + u64::from(is_final), address, old, bytes, runs),
        },
        Step::Virtual(step) => match step {
            Virtual::Reserve { address, bytes } => short(22, 0, address, 0, bytes),
            Virtual::Unreserve { address, bytes } => short(23, 0, address, 0, bytes),
            Virtual::Create { memory, bytes, location } => short(24, place(location), 0, memory.0, bytes),
            Virtual::Retain(memory) => short(25, 0, 0, memory.0, 0),
            Virtual::Release(memory) => short(26, 0, 0, memory.0, 0),
            Virtual::Map { address, bytes, memory, offset } => long(27, 0, address, memory.0, bytes, offset),
            Virtual::Unmap { address, bytes } => short(28, 0, address, 0, bytes),
            Virtual::Access { address, bytes, location, flags } => {
                long(29, place(location), address, 0, bytes, flags.into())
            }
        },
    }
}

pub fn decode(columns: [u64; COLUMNS]) -> Option<Step> {
    let [kind, detail, address, source, width, height, depth, row_pitch, slice_pitch, src_rows, src_slices] = columns;
    let transfer = |direction: Direction, src: Source| {
        let dst: Place = Place { address, row_pitch, slice_pitch };
        Step::Transfer(Transfer { direction, extent: [width, height, depth], dst, src })
    };
    let (event, memory, bytes) = (HipEvent(address), PhysicalMemory(source), width);
    let location: [u32; 2] = [detail as u32, (detail >> 32) as u32];
    Some(match kind {
        0 => {
            let kind: MemoryKind = *MemoryKind::ALL.get(detail as usize)?;
            Step::Allocate(Allocation { kind, address, bytes: width, flags: source as u32 })
        }
        1 => Step::Free { address, waits: detail != 0 },
        2 if detail < 4 => {
            let src: Place = Place { address: source, row_pitch: src_rows, slice_pitch: src_slices };
            transfer(Direction::ALL[detail as usize], Source::Memory(src))
        }
        3 if matches!(detail, 1 | 2 | 4) => {
            transfer(Direction::Fill, Source::Pattern { value: source as u32, bytes: detail as u8 })
        }
        4 => Step::Order(Order::CreateStream { flags: detail as u32, priority: source as i32 }),
        5 => Step::Order(Order::DestroyStream),
        6 => Step::Order(Order::SyncStream),
        7 => Step::Order(Order::SyncDevice),
        8 => Step::Order(Order::CreateEvent(event, detail as u32)),
        9 => Step::Order(Order::DestroyEvent(event)),
        10 => Step::Order(Order::RecordEvent(event)),
        11 => Step::Order(Order::SyncEvent(event)),
        12 => Step::Order(Order::WaitEvent(event)),
        13 => Step::Order(Order::EnablePeer(Device(address as u32))),
        14 => Step::Order(Order::LaunchEvents([event, HipEvent(source)])),
        15 => Step::Order(Order::SetLimit(address as u32, source)),
        16 => Step::Order(Order::Hold { for_gpu: detail != 0 }),
        17 => Step::Order(Order::Watch),
        18 => Step::Order(Order::Compare),
        19 => Step::Alias { host: address, device: source, bytes },
        20 => {
            let modes = [LaunchMode::Plain, LaunchMode::Cooperative, LaunchMode::MultiDevice(source as u32)];
            Step::Launch(DispatchId(address), *modes.get(detail as usize)?)
        }
        21 => {
            let author: Author = match detail {
                0 => Author::Cpu,
                1 => Author::Gpu,
                2 | 3 => Author::Doubtful { old: source, is_final: detail == 3 },
                4 => Author::GpuOrThread,
                5 => Author::Unknown,
                6 => Author::Sample,
                _ => return None,
            };
            Step::Change(Change { author, address, runs: height, bytes })
        }
        22 => Step::Virtual(Virtual::Reserve { address, bytes }),
        23 => Step::Virtual(Virtual::Unreserve { address, bytes }),
        24 => Step::Virtual(Virtual::Create { memory, bytes, location }),
        25 => Step::Virtual(Virtual::Retain(memory)),
        26 => Step::Virtual(Virtual::Release(memory)),
        27 => Step::Virtual(Virtual::Map { address, bytes, memory, offset: height }),
        28 => Step::Virtual(Virtual::Unmap { address, bytes }),
        29 => Step::Virtual(Virtual::Access { address, bytes, location, flags: height as u32 }),
        30 => Step::Order(Order::CoarseGrain(address)),
        31 => Step::Order(Order::WatchRange { address, bytes }),
        32 => Step::Order(Order::CompareRange { address, bytes }),
        33 => Step::Order(Order::Prefetch(address)),
        34 => Step::Order(Order::Stop(bytes)),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_comes_back_as_it_was() {
        for kind in 0..35 {
            let step: Step = decode([kind, 2, 0x2000, -3i64 as u64, 5, 6, 7, 8, 9, 10, 11]).unwrap();
            assert_eq!(encode(&step)[0], kind);
            assert_eq!(decode(encode(&step)), Some(step));
        }
        assert_eq!(decode([35; COLUMNS]), None);
    }
}
