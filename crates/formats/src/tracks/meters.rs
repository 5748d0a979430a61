//! A track for each counter of each GPU, which has a kernel's value for as long as that runs.

use std::io;

use hiptracer_model::Device;
use hiptracer_model::timeline::Event;
use rustc_hash::FxHashMap;

use super::chronology::Slice;
use super::numbers::Numbers;
use super::viewer::{Lane, LaneKind, Level, Viewer};

/// Counters beyond this many tracks are only among their kernels' details.
const MAX_TRACKS: usize = 256;

#[derive(Default)]
pub struct Meters(FxHashMap<(u32, Option<Device>, String), Lane>);

impl Meters {
    /// Draws the counters of a slice that is on the lane `beside`.
    pub fn draw(
        &mut self,
        slice: &Slice,
        beside: &Lane,
        tids: &mut Numbers,
        viewer: &mut dyn Viewer,
    ) -> io::Result<()> {
        let (Event::Work(work), Some(end)) = (&slice.event, slice.end) else { return Ok(()) };
        for (name, value) in slice.counters {
            let key: (u32, Option<Device>, String) = (beside.pid, work.device, name.clone());
            if !self.0.contains_key(&key) && self.0.len() < MAX_TRACKS {
                let name: String = work.device.map_or(format!("GPU {name}"), |device| format!("GPU {device} {name}"));
                let lane = Lane { tid: tids.spare(), kind: LaneKind::Measure, name: Some(name), ..*beside };
                viewer.lane(&lane)?;
                self.0.insert(key.clone(), lane);
            }
            if let Some(lane) = self.0.get(&key) {
                viewer.level(lane, slice.start, Level::Real(*value))?;
                viewer.level(lane, end, Level::Real(0.0))?;
            }
        }
        Ok(())
    }
}
