//! `results.json`. As rocprof writes it, it need not be valid, so that layout is read by its lines.
//!
//! The file has no correlation ids. An operation finds its call through the arrow that ends where it starts.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io;

use hiptracer_model::timeline::{Call, Work, text};
use hiptracer_model::{EventId, Pid, ProblemKind};
use memchr::memmem;
use serde_json::Value;

use super::join::Joiner;
use super::record::{Field, Number, Record, Rows};
use crate::chrome::event::Json;
use crate::error::Result;
use crate::input::Input;
use crate::json::{self, Ending};
use crate::lines::Lines;
use crate::rocprof::{names, section};
use crate::sort::Sorter;

const START: &[u8] = br#"{ "traceEvents":["#;
const COPY_LABEL: &[u8] = br#"{"args":{"name":"COPY"},"ph":"M","#;
const FIRST: u64 = 0;
const SECOND: u64 = 1;

/// Whether its first line is rocprof's or ours. A run that recorded nothing may leave only a label.
fn has_own_layout(input: &Input) -> bool {
    let line: &[u8] = input.head().trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    let first: &[u8] = line.strip_prefix(START).unwrap_or(line);
    first == b"{}" && first != line || first.starts_with(COPY_LABEL) && !first.contains(&b']') && first.ends_with(b"}")
}

pub fn recognises(input: &Input) -> bool {
    let has = |word: &str| memmem::find(input.head(), word.as_bytes()).is_some();
    let is_chrome: bool = input.head().trim_ascii_start().starts_with(b"{") && has("\"traceEvents\"");
    is_chrome && has("\"BeginNs\"") || has_own_layout(input) && has("\"sort_index\"")
}

/// A section and lane as one number, and a time in microseconds.
type Point = (u64, u64);
/// A call's id, its process and its end in microseconds.
type Caller = (Option<EventId>, Pid, u64);

#[derive(Default)]
struct Reader {
    record: Record,
    counters: Vec<(String, Option<f64>)>,
    /// The keys of the slice's `args` that tell which table it is from.
    telling: Vec<&'static str>,
    section: u64,
    point: Point,
    arrow_start: Option<(u64, Point)>,
    calls: u64,
    untimed: u64,
    /// Calls, then the arrows that start in them.
    starts: Sorter,
    /// Arrows with their calls, then the operations that they end at.
    ends: Sorter,
}

impl Reader {
    /// Begins an event, whose numbers `get` gives.
    fn begin(&mut self, phase: &str, get: impl Fn(&str) -> Option<u64>) -> io::Result<()> {
        let [section, lane, time]: [u64; 3] = ["pid", "tid", "ts"].map(|key| get(key).unwrap_or(0));
        // rocprof draws a barrier with the kernels, but ends its arrow in the barriers' section.
        let shown: u64 = section.checked_sub(section::BARRIERS).map_or(section, |device| device + section::GPU);
        (self.section, self.point) = (section, (shown << 48 ^ lane, time));
        self.record.clear();
        self.record[Number::Lane] = Some(lane);
        self.counters.clear();
        self.telling.clear();
        match (phase, self.arrow_start.take()) {
            ("s", _) => self.arrow_start = get("id").map(|id| (id, self.point)),
            ("t", Some((id, from))) if get("id") == Some(id) => {
                self.starts.push_value([from.0, from.1, SECOND], &self.point)?
            }
            _ => {}
        }
        Ok(())
    }

    fn argument(&mut self, key: &str, value: &str) {
        self.telling
            .extend(["KernelName", "args", "DurationNs", "dev-id", "stream-id"].into_iter().find(|k| *k == key));
        match Field::named(key) {
            Field::Counter => self.counters.push((key.into(), value.parse().ok())),
            field => self.record.set(field, value),
        }
    }

    fn end_slice(&mut self, joiner: &mut Joiner) -> io::Result<()> {
        let has = |key: &str| self.telling.contains(&key);
        let record = &mut self.record;
        record.is_old = if has("dev-id") { !has("stream-id") } else { record[Number::Pid] == Some(self.section) };
        if has("KernelName") {
            record.yield_as(Rows::Dispatches, joiner)?;
            self.counters.iter().try_for_each(|(name, value)| joiner.counter(name, *value))
        } else if has("args") && record[Number::Begin].is_some() {
            self.calls += 1;
            record[Number::Index] = Some(self.calls);
            let mut buffer = String::new();
            let call: Call = record.call(&mut buffer);
            if names::can_cause_work(&call) {
                let end: u64 = call.end.unwrap_or(call.start) / 1000;
                self.starts.push_value([self.point.0, self.point.1, FIRST], &(call.id, call.pid, end))?;
            }
            joiner.call(call)
        } else if has("DurationNs") && !has("args") {
            self.ends.push_value([self.point.0, self.point.1, SECOND], &record.operation())
        } else {
            self.untimed += u64::from(!record.yield_as(Rows::Markers, joiner)?);
            Ok(())
        }
    }

    fn link(&mut self, joiner: &mut Joiner) -> io::Result<()> {
        let mut last: Option<(u64, Caller)> = None;
        self.starts.drain(&mut |[lane, time, rank], value| match last {
            _ if rank == FIRST => value.get().map(|call| last = Some((lane, call))),
            Some((call_lane, (Some(id), pid, end))) if call_lane == lane && time <= end => {
                let to: Point = value.get()?;
                self.ends.push_value([to.0, to.1, FIRST], &(id, pid))
            }
            _ => Ok(()),
        })?;
        let (mut point, mut arrows): (Point, VecDeque<(EventId, Pid)>) = Default::default();
        self.ends.drain(&mut |[lane, time, rank], value| {
            if std::mem::replace(&mut point, (lane, time)) != point {
                arrows.clear();
            }
            if rank == FIRST {
                return value.get().map(|arrow| arrows.push_back(arrow));
            }
            let work: Work = value.get()?;
            let arrow: Option<(EventId, Pid)> = arrows.pop_front();
            joiner.operation(Work { cause: arrow.map(|a| a.0), pid: arrow.map(|a| a.1).or(work.pid), ..work })
        })
    }

    fn read_lines(&mut self, input: &Input, joiner: &mut Joiner) -> Result<Ending> {
        let mut lines: Lines = input.lines()?;
        let mut in_slice: bool = false;
        while let Some(line) = lines.next_line()? {
            let line: Cow<str> = text(line.bytes);
            match line.trim() {
                line if line.starts_with(']') => return Ok(Ending::Whole),
                line if line.starts_with(",{") => {
                    let phase: &str = line.split_once("\"ph\":\"").and_then(|(_, rest)| rest.get(..1)).unwrap_or("");
                    in_slice = phase == "X";
                    self.begin(phase, |key| last_number(line, key).filter(|_| in_slice || line.ends_with('}')))?;
                }
                "}" if std::mem::take(&mut in_slice) => self.end_slice(joiner)?,
                line => {
                    if let Some((key, value)) = line.strip_prefix('"').and_then(|line| line.split_once("\":"))
                        && value.starts_with('"')
                    {
                        // A string that is not valid JSON was written with no escapes at all.
                        self.argument(key, &Json(value.strip_suffix(',').unwrap_or(value)).text());
                    }
                }
            }
        }
        Ok(Ending::Cut)
    }

    /// Reads a file that another program has laid out anew, and which is thus valid.
    fn read_document(&mut self, input: &Input, joiner: &mut Joiner) -> Result<Ending> {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        json::each_value(input, &["/traceEvents/*"], None, &mut |_, bytes| {
            let invalid = |error| input.error(format!("an event is not valid JSON ({error}); use rocprof's own file"));
            let event: Value = serde_json::from_slice(bytes).map_err(invalid)?;
            self.begin(event["ph"].as_str().unwrap_or(""), |key| plain(&event[key]).parse().ok())?;
            if let Some(args) = event["args"].as_object().filter(|_| event["ph"] == "X") {
                args.iter().for_each(|(key, value)| self.argument(key, &plain(value)));
                self.end_slice(joiner)?;
            }
            Ok(())
        })
    }
}

/// The number, in quotes or not, after the last `"key":` of a line. A name, which may hold anything, comes before it.
fn last_number(line: &str, key: &str) -> Option<u64> {
    let is_key = |(at, _): &(usize, &str)| line[..*at].strip_suffix(key).is_some_and(|before| before.ends_with('"'));
    let digits: &str = line[line.rmatch_indices("\":").find(is_key)?.0 + 2..].trim_start_matches('"');
    digits[..digits.find(|letter: char| !letter.is_ascii_digit())?].parse().ok()
}

pub fn read(input: &Input, joiner: &mut Joiner) -> Result<()> {
    let mut reader = Reader::default();
    let read = if has_own_layout(input) { Reader::read_lines } else { Reader::read_document };
    read(&mut reader, input, joiner)?.report(input, joiner.sink)?;
    input.report(joiner.sink, ProblemKind::Lost, reader.untimed, "has slices with no BeginNs, which are left out")?;
    Ok(reader.link(joiner)?)
}
