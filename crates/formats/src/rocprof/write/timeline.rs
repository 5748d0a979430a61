//! `results.json`, laid out line for line as rocprof lays it out, since scripts read it by its lines too.

use std::io::{self, Write};

use hiptracer_live::rtg::print::Put;
use hiptracer_model::timeline::Span;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::system;
use super::tables::Cell;
use crate::json::{PutJson, write_string};
use crate::lanes::{Lanes, MAX_DEPTH, Rules};
use crate::output::Output;
use crate::rocprof::{LANE_STRIDE, section};

/// Truncation can take a slice a microsecond past the one around it. A viewer puts the longer of two slices outside.
const RULES: Rules =
    Rules { first_depth: MAX_DEPTH, further_depth: MAX_DEPTH, max_lanes: 201, slack: 1, longer_first: false };

/// Where a slice is drawn. Times are in microseconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    pub section: u64,
    pub lane: u64,
    start: u64,
    duration: u64,
}

/// Places the slices of one section and lane at a time, which must come in the order of their starts.
#[derive(Default)]
pub struct Placer {
    track: (u64, u64),
    lanes: Lanes,
}

impl Placer {
    pub fn place(&mut self, section: u64, lane: u64, start_ns: u64, duration_ns: u64) -> Place {
        if self.track != (section, lane) {
            *self = Placer { track: (section, lane), lanes: Lanes::default() };
        }
        let start: u64 = start_ns / 1000;
        let (index, end) = self.lanes.place(Span { start, end: start + (duration_ns / 1000).max(1) }, RULES);
        Place { section, lane: lane.wrapping_add(index as u64 * LANE_STRIDE), start, duration: end - start }
    }
}

pub struct Timeline {
    out: Output,
    labelled: FxHashSet<u64>,
    arrows: u64,
}

/// For each column that a slice's `args` has, the text that leads up to its value.
pub fn keys(columns: &[String]) -> Vec<Option<Vec<u8>>> {
    let mut lead: &str = "\n    \"";
    let key = |name: &String| {
        let is_shown: bool = !name.starts_with("__") && !["Index", "roctx-range"].contains(&name.as_str());
        is_shown
            .then(|| Vec::from(std::mem::replace(&mut lead, ",\n    \"")).escaped(name.as_bytes()).put("\":").clone())
    };
    columns.iter().map(key).collect()
}

impl Timeline {
    pub fn new(mut out: Output) -> io::Result<Timeline> {
        // rocprof's first event is `{}`, which Perfetto counts as an error.
        out.write_all(br#"{ "traceEvents":["#)?;
        let mut timeline = Timeline { out, labelled: FxHashSet::default(), arrows: 0 };
        timeline.label(section::COPY)?;
        Ok(timeline)
    }

    fn label(&mut self, section: u64) -> io::Result<()> {
        if !self.labelled.insert(section) {
            return Ok(());
        }
        // The order in which rocprof lists them.
        let (name, order): (String, u64) = match section {
            section::MARKERS => ("Markers and Ranges".into(), 0),
            section::HIP => ("CPU HIP API".into(), 1),
            section::HSA => ("CPU HSA API".into(), 2),
            section::KFD => ("CPU KFD API".into(), 3),
            section::COPY => ("COPY".into(), 4),
            section::BARRIERS.. => {
                (format!("GPU Barriers{}", section - section::BARRIERS), 6 + 2 * (section - section::BARRIERS))
            }
            _ => (format!("GPU{}", section - section::GPU), 5 + 2 * (section - section::GPU)),
        };
        let rest: &str = r#""name":"process_name","sort_index""#;
        let comma: &str = if self.labelled.len() == 1 { "" } else { "," };
        writeln!(self.out, r#"{comma}{{"args":{{"name":"{name}"}},"ph":"M","pid":{section},{rest}:{order}}}"#)
    }

    /// Writes each text and the number after it.
    fn numbers<const N: usize>(&mut self, parts: [(&str, u64); N], end: &str) -> io::Result<()> {
        for (text, number) in parts {
            self.out.write_all(text.as_bytes())?;
            self.out.write_all(itoa::Buffer::new().format(number).as_bytes())?;
        }
        self.out.write_all(end.as_bytes())
    }

    pub fn slice(&mut self, place: Place, name: &str, keys: &[Option<Vec<u8>>], cells: &[Cell]) -> io::Result<()> {
        self.label(place.section)?;
        self.out.write_all(br#",{"ph":"X","name":"#)?;
        write_string(&mut self.out, name)?;
        let Place { section, lane, start, duration } = place;
        let parts = [(",\"pid\":", section), (",\"tid\":", lane), (",\"ts\":\"", start), ("\",\"dur\":\"", duration)];
        self.numbers(parts, "\",\n  \"args\":{")?;
        for (key, cell) in keys.iter().zip(cells) {
            let Some(key) = key else { continue };
            self.out.write_all(key)?;
            match *cell {
                Cell::Number(number) => self.numbers([("\"", number)], "\"")?,
                Cell::Text(text) | Cell::Quoted(text) => write_string(&mut self.out, text)?,
                _ => write!(self.out, "\"{cell}\"")?,
            }
        }
        self.out.write_all(b"\n  }\n}\n")
    }

    /// Draws an arrow from the middle of one slice to the start of another, unless it would point back in time.
    pub fn arrow(&mut self, from: Place, to: Place) -> io::Result<()> {
        if to.start < from.start {
            return Ok(());
        }
        let start: u64 = (from.start + from.duration / 2).min(to.start);
        let phases = [r#","ph":"s","cat":"DataFlow","id":"#, r#","ph":"t","cat":"DataFlow","id":"#];
        for (phase, (time, place)) in phases.into_iter().zip([(start, from), (to.start, to)]) {
            let parts =
                [(",{\"ts\":", time), (phase, self.arrows), (",\"pid\":", place.section), (",\"tid\":", place.lane)];
            self.numbers(parts, ",\"name\":\"dep\"}\n")?;
        }
        self.arrows += 1;
        Ok(())
    }

    pub fn finish(mut self, system: &str) -> io::Result<Output> {
        self.out.write_all(b"],\n\"otherData\": {")?;
        for (index, (key, value)) in system::flatten(system).iter().enumerate() {
            self.out.write_all(if index == 0 { b"\n    " } else { b",\n    " })?;
            write_string(&mut self.out, key)?;
            self.out.write_all(b": ")?;
            write_string(&mut self.out, value)?;
        }
        self.out.write_all(b"\n  }\n}\n")?;
        Ok(self.out)
    }
}
