//! Chrome's trace event format: JSON, with an event on each line, and microseconds to three places.

pub(crate) mod event;
mod read;

use std::io::{self, Write};
use std::path::Path;

use hiptracer_live::without_nul;
use hiptracer_model::timeline::{Sink, Span};

use crate::json::write_string;
use crate::output::Output;
use crate::tracks::{Detail, Lane, LaneKind, Slice, Timeline, Viewer};
pub use read::FORMAT;

/// Readers hold microseconds in doubles, which keep the nanoseconds of times up to this: 26 days.
const EXACT_NS: u64 = 1 << 51;
const SECOND: u64 = 1_000_000_000;

struct Writer {
    output: Output,
    line: Vec<u8>,
    /// What is taken from every time.
    base: u64,
    is_empty: bool,
}

/// Begins a trace file, which is written when the sink is finished.
pub fn create(name: &Path) -> io::Result<impl Sink + use<>> {
    Ok(Timeline::new(Writer { output: Output::create(name)?, line: Vec::new(), base: 0, is_empty: true }))
}

impl Writer {
    #[inline]
    fn raw(&mut self, text: &str) -> &mut Writer {
        self.line.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    fn number(&mut self, number: impl itoa::Integer) -> &mut Writer {
        self.raw(itoa::Buffer::new().format(number))
    }

    fn text(&mut self, text: &str) -> &mut Writer {
        write_string(&mut self.line, &without_nul(text)).expect("a vector takes any bytes");
        self
    }

    fn microseconds(&mut self, ns: u64) -> &mut Writer {
        let digit = |unit: u64| b'0' + (ns / unit % 10) as u8;
        self.number(ns / 1000).line.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
        self
    }

    fn open(&mut self, phase: &str, pid: u32) -> &mut Writer {
        let separator: &str = if std::mem::take(&mut self.is_empty) { "\n" } else { ",\n" };
        self.raw(separator).raw(r#"{"ph":""#).raw(phase).raw(r#"","pid":"#).number(pid)
    }

    fn timed(&mut self, phase: &str, lane: &Lane, time: u64) -> &mut Writer {
        let time: u64 = time - self.base;
        self.open(phase, lane.pid).raw(r#","tid":"#).number(lane.tid).raw(r#","ts":"#).microseconds(time)
    }

    /// Begins the one argument of a metadata event.
    fn about(&mut self, pid: u32, tid: u32, name: &str, key: &str) -> &mut Writer {
        self.open("M", pid).raw(r#","tid":"#).number(tid).raw(r#","name":"#).text(name);
        self.raw(r#","args":{"#).text(key).raw(":")
    }

    fn flow(&mut self, phase: &str, lane: &Lane, time: u64, id: u64) -> &mut Writer {
        self.timed(phase, lane, time).raw(r#","cat":"flow","name":"launch","id":"#).number(id)
    }

    /// Writes a counter's event up to its value.
    fn counter(&mut self, lane: &Lane, time: u64, unit: &str) -> &mut Writer {
        let time: u64 = time - self.base;
        self.open("C", lane.pid).raw(r#","tid":"#).number(lane.pid).raw(r#","ts":"#).microseconds(time);
        self.raw(r#","name":"#).text(lane.name.as_deref().unwrap_or_default());
        self.raw(r#","args":{"#).text(unit).raw(":")
    }

    fn put(&mut self) -> io::Result<()> {
        self.output.write_all(&self.line).map(|()| self.line.clear())
    }
}

impl Viewer for Writer {
    fn start(&mut self, span: Span, _: Option<u64>) -> io::Result<()> {
        let base: u64 = if span.end < EXACT_NS { 0 } else { span.start / SECOND * SECOND };
        self.base = base;
        self.raw(r#"{"displayTimeUnit":"ns","baseTimeNanoseconds":"#).number(base).raw(r#","traceEvents":["#).put()
    }

    fn process(&mut self, pid: u32, name: Option<&str>, labels: &[String]) -> io::Result<()> {
        if let Some(name) = name {
            self.about(pid, pid, "process_name", "name").text(name).raw("}}");
        }
        if !labels.is_empty() {
            self.about(pid, pid, "process_labels", "labels").text(&labels.join(",")).raw("}}");
        }
        self.put()
    }

    fn lane(&mut self, lane: &Lane) -> io::Result<()> {
        if let LaneKind::Thread | LaneKind::Slices = lane.kind {
            if let Some(name) = &lane.name {
                self.about(lane.pid, lane.tid, "thread_name", "name").text(name).raw("}}");
            }
            self.about(lane.pid, lane.tid, "thread_sort_index", "sort_index").number(lane.rank).raw("}}");
        }
        self.put()
    }

    fn begin(&mut self, lane: &Lane, slice: &Slice) -> io::Result<()> {
        match slice.end {
            _ if slice.is_instant() => self.timed("i", lane, slice.start).raw(r#","s":"t""#),
            Some(end) => self.timed("X", lane, slice.start).raw(r#","dur":"#).microseconds(end - slice.start),
            None => self.timed("B", lane, slice.start),
        };
        let ((category, name), mut separator) = (slice.title(), "");
        self.raw(r#","cat":""#).raw(category).raw(r#"","name":"#).text(name).raw(r#","args":{"#);
        slice.details(&mut |name, detail| {
            self.raw(std::mem::replace(&mut separator, ",")).text(name).raw(":");
            match detail {
                Detail::Unsigned(number) => self.number(number),
                Detail::Signed(number) => self.number(number),
                Detail::Sides([x, y, z]) => self.raw("\"").number(x).raw("x").number(y).raw("x").number(z).raw("\""),
                Detail::Text(text) | Detail::Name(text) => self.text(text),
                Detail::Float(number) => return write!(self.line, "{number:?}"),
                Detail::Hex(number) => return write!(self.line, "\"{number:#x}\""),
            };
            Ok(())
        })?;
        self.raw("}}");
        for &flow in slice.flows {
            self.flow("s", lane, slice.start, flow).raw("}");
        }
        if let Some(flow) = slice.cause.and_then(|cause| cause.flow) {
            self.flow("f", lane, slice.start, flow).raw(r#","bp":"e"}"#);
        }
        self.put()
    }

    fn end(&mut self, _: &Lane, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn level(&mut self, lane: &Lane, time: u64, value: i64) -> io::Result<()> {
        let unit: &str = if lane.kind == LaneKind::Bytes { "bytes" } else { "packets" };
        self.counter(lane, time, unit).number(value).raw("}}").put()
    }

    fn measure(&mut self, lane: &Lane, time: u64, value: f64) -> io::Result<()> {
        self.counter(lane, time, "value").raw(&format!("{value:?}")).raw("}}").put()
    }

    fn finish(&mut self) -> io::Result<()> {
        self.raw("\n]}\n").put()?;
        self.output.commit()
    }
}
