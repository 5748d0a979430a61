//! The page's timeline. The analysis limits the number of slices, and this the number of GPUs.

use anyhow::Result;
use hiptracer_analysis::run::{DeviceTime, RunSummary, Slice, Track};
use serde::Serialize;

use super::embedded;
use crate::plain::Plain;

const MOST_GPUS: usize = 4096;

#[derive(Serialize)]
struct Gpu {
    label: String,
    tracks: Vec<(Track, Vec<[u64; 6]>)>,
}

/// For each slice: the time since the last one's end, its length, its idle time, its count, one more than the place of
/// its longest piece or else 0, and its length beyond that piece's. For a slice of one piece, most are one digit.
fn numbers<'a>(slices: impl Iterator<Item = &'a Slice>) -> Vec<[u64; 6]> {
    let mut end: u64 = 0;
    let encode = |slice: &Slice| {
        let length: u64 = slice.end_ns.saturating_sub(slice.start_ns);
        let gap: u64 = slice.start_ns.saturating_sub(std::mem::replace(&mut end, slice.end_ns));
        let place: u64 = slice.longest.map_or(0, |place| u64::from(place) + 1);
        [gap, length, length.saturating_sub(slice.busy_ns), slice.count, place, length.saturating_sub(slice.longest_ns)]
    };
    slices.map(encode).collect()
}

fn gpu(device: &DeviceTime) -> Gpu {
    let track = |track: Track| (track, numbers(device.slices.iter().filter(|slice| slice.track == track)));
    let tracks = [Track::Kernels, Track::Collectives, Track::Copies].map(track).into_iter();
    Gpu { label: Plain(&device.label).to_string(), tracks: tracks.filter(|track| !track.1.is_empty()).collect() }
}

/// The first GPUs that fit in `bytes`.
pub fn json(run: &RunSummary, mut bytes: usize) -> Result<String> {
    let mut gpus: Vec<String> = Vec::new();
    for device in run.devices.iter().take(MOST_GPUS) {
        let text: String = embedded(&gpu(device))?;
        let Some(left) = bytes.checked_sub(text.len() + 1) else { break };
        bytes = left;
        gpus.push(text);
    }
    Ok(format!(r#"{{"total":{},"gpus":[{}]}}"#, run.devices.len(), gpus.join(",")))
}
