//! `--gui_trace`: the region as Chrome's JSON, with a row for each queue, in whole microseconds.
//!
//! The pid is 0, since Perfetto takes tid 0 for the tid that equals the pid.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use hiptracer_live::rtg::print::Put;
use hiptracer_model::timeline::Span;

use super::load::Row;
use crate::json::PutJson;
use crate::lanes::{Lanes, Rules};
use crate::output::Output;
use crate::rtg::timeline::START;

/// A record that crosses another of its queue is on a row whose tid is higher by a multiple of this.
const LANE_STRIDE: u64 = 1_000_000;

pub struct Gui {
    output: Output,
    event: Vec<u8>,
    /// Each queue's rows, and the last of them that is used.
    queues: BTreeMap<u64, (Lanes, u64)>,
}

impl Gui {
    pub fn create(path: &Path) -> io::Result<Gui> {
        let mut output = Output::create(path)?;
        output.write_all(START.as_bytes())?;
        Ok(Gui { output, event: Vec::new(), queues: BTreeMap::new() })
    }

    pub fn add(&mut self, row: &Row, name: &str) -> io::Result<()> {
        let start = row.span.start / 1000;
        let duration = row.span.duration() / 1000;
        let id = row.id;
        let (lanes, last) = self.queues.entry(id.queue.into()).or_default();
        let lane = lanes.place(Span { start, end: start + duration }, Rules::ANY_ORDER).0 as u64;
        *last = lane.max(*last);
        let json: &mut Vec<u8> = &mut self.event;
        json.clear();
        let tid: u64 = u64::from(id.queue) + lane * LANE_STRIDE;
        json.put("{ \"pid\":0, \"tid\":").number(tid).put(", \"ts\":").number(start);
        json.put(", \"dur\":").number(duration).put(", \"ph\":\"X\", \"name\":\"").escaped(name.as_bytes());
        json.put("\", \"args\":{\"dev.queue.op\":\"").number(id.device).put(".").number(id.queue).put(".");
        json.number(id.sequence).put("\", \"stop\":").number(row.span.end / 1000).put(" } },\n");
        self.output.write_all(json)
    }

    pub fn finish(mut self) -> io::Result<()> {
        let mut name = |what: &str, tid: u64, name: &str, end: &str| {
            let arguments: String = format!("\"args\": {{ \"name\" : \"{name}\" }}");
            writeln!(
                self.output,
                "{{ \"name\": \"{what}\", \"ph\": \"M\", \"pid\": 0, \"tid\":{tid}, {arguments} }}{end}"
            )
        };
        for (queue, (_, last)) in &self.queues {
            name("thread_name", *queue, &format!("stream:{queue}"), ",")?;
            for lane in 1..=*last {
                name("thread_name", queue + lane * LANE_STRIDE, &format!("stream:{queue} overlap {lane}"), ",")?;
            }
        }
        name("process_name", 0, "rpt", "\n],\n\"meta_name\":\"rpt\"\n}")?;
        self.output.commit()
    }
}
