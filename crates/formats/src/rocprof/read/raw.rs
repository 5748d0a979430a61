//! The raw text of roctracer and rocprofiler. Any file may hold any kind of line, among a program's own output.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;

use hiptracer_model::timeline::{Call, Domain, Event, Marker, text};
use hiptracer_model::{Pid, ProblemKind, Tid};
use rustc_hash::FxHashMap;

use super::join::{self, Joiner};
use super::line::{self, Parsed, Roctx};
use super::record::{Field, Number, Record, Rows};
use crate::error::Result;
use crate::input::Input;
use crate::lines::Lines;
use crate::problems::Tally;
use crate::rocprof::names;

pub fn recognises(input: &Input) -> bool {
    let mut lines = input.head().split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    lines.any(|line| matches!(line, [b'0'..=b'9' | b'd', ..]) && line::parse(&text(line)).is_some())
}

/// A range that has been opened: its thread, its start and its text.
type Open = (Tid, u64, String);

#[derive(Default)]
struct Reader {
    /// For calls without correlation numbers: how many HIP calls, and how many of HSA's copies, each process has made.
    counts: FxHashMap<Pid, (u64, u64)>,
    stacks: BTreeMap<(Pid, Tid), Vec<Open>>,
    ranges: BTreeMap<(Pid, u64), Open>,
    /// How many ranges each process has started. Older releases print 0 for a new range's id, which is that count.
    started: FxHashMap<Pid, u64>,
    unopened: u64,
    /// What tells whether a last line with no ending is whole.
    last_id: Option<Option<u64>>,
    last_pid: Option<Pid>,
    in_dispatch: bool,
}

fn range(joiner: &mut Joiner, pid: Pid, open: &Open, end: Option<u64>, is_free: bool) -> io::Result<()> {
    let (tid, start, message) = open;
    joiner.sink.event(&Event::Marker(Marker { message, pid, tid: *tid, start: *start, end, is_free }))
}

impl Reader {
    /// Whether a line that ends with the file has lost nothing, as far as the lines before it show.
    fn is_whole(&self, parsed: &Parsed, line: &str) -> bool {
        match (parsed, self.last_id) {
            (Parsed::Call(_, Some(id)), Some(Some(last))) => id.checked_ilog10() >= last.checked_ilog10(),
            (Parsed::Call(_, None), Some(None)) => line.ends_with(") = 0") || line.ends_with(") = void"),
            (Parsed::Call(..), _) => false,
            (Parsed::Operation(work), _) => work.pid.is_some() && work.pid == self.last_pid,
            (Parsed::Roctx(roctx), _) => names::unquoted(roctx.text) != roctx.text,
            (Parsed::Dispatch { times, .. }, _) => times.ends_with(')'),
        }
    }

    fn record(&mut self, parsed: Parsed, joiner: &mut Joiner) -> io::Result<()> {
        self.in_dispatch = matches!(parsed, Parsed::Dispatch { .. });
        match parsed {
            Parsed::Call(call, id) => {
                (self.last_id, self.last_pid) = (Some(id), Some(call.pid));
                let id: Option<u64> = id.or_else(|| self.implied_id(&call));
                joiner.call(Call { id: id.and_then(|id| join::call_id(call.domain, id)), ..call })
            }
            Parsed::Operation(work) => {
                self.last_pid = work.pid;
                joiner.operation(work)
            }
            Parsed::Roctx(roctx) => self.roctx(&roctx, joiner),
            Parsed::Dispatch { index, properties, name, times } => {
                let mut record = Record::default();
                (record[Number::Index], record.name) = (Some(index), name.into());
                for (key, value) in properties.split(')').filter_map(|property| property.split_once('(')) {
                    record.set(Field::named(key), value);
                }
                let times = times.trim_start_matches(", time(").split(',');
                for (number, time) in [Number::Enqueued, Number::Begin, Number::End].into_iter().zip(times) {
                    record.set(Field::Number(number), time);
                }
                record.yield_as(Rows::Dispatches, joiner).map(drop)
            }
        }
    }

    /// Older releases number HIP's calls from 1, and HSA's copies from 0, without printing the numbers.
    fn implied_id(&mut self, call: &Call) -> Option<u64> {
        let (hip, copies): &mut (u64, u64) = self.counts.entry(call.pid).or_default();
        match call.domain {
            Domain::Hip => Some(std::mem::replace(hip, *hip + 1) + 1),
            _ => names::is_async_copy(call).then(|| std::mem::replace(copies, *copies + 1)),
        }
    }

    fn roctx(&mut self, roctx: &Roctx, joiner: &mut Joiner) -> io::Result<()> {
        let &Roctx { time, pid, tid, function, range: id, text } = roctx;
        // A text with a line break in it has only its opening quote here.
        let open = || -> Open { (tid, time, text[1..].strip_suffix('"').unwrap_or(&text[1..]).into()) };
        let closed: Option<Open> = match function {
            0 => Some(open()),
            1 => {
                self.stacks.entry((pid, tid)).or_default().push(open());
                return Ok(());
            }
            2 => self.stacks.get_mut(&(pid, tid)).and_then(Vec::pop),
            3 => {
                let count: u64 = *self.started.entry(pid).and_modify(|count| *count += 1).or_insert(1);
                let replaced: Option<Open> = self.ranges.insert((pid, if id == 0 { count } else { id }), open());
                return replaced.map_or(Ok(()), |old| range(joiner, pid, &old, None, true));
            }
            _ => self.ranges.remove(&(pid, id)),
        };
        self.unopened += u64::from(closed.is_none());
        closed.map_or(Ok(()), |open| range(joiner, pid, &open, Some(time), function == 4))
    }

    fn file(&mut self, input: &Input, joiner: &mut Joiner) -> Result<()> {
        let mut lines: Lines = input.lines()?;
        let mut damaged = Tally::default();
        (self.in_dispatch, self.last_id) = (false, None);
        while let Some(line) = lines.next_line()? {
            let content: Cow<str> = text(line.bytes.trim_ascii());
            let counter: Option<(&str, f64)> = self.in_dispatch.then(|| line::counter(&content)).flatten();
            match (line::parse(&content), counter) {
                (Some(parsed), _) if line.is_ended || self.is_whole(&parsed, &content) => {
                    self.record(parsed, joiner)?
                }
                (None, Some((name, value))) => joiner.counter(name, Some(value))?,
                _ if !line.is_ended && (self.in_dispatch || matches!(line.bytes, [b'0'..=b'9' | b'd', ..])) => {
                    let what: String = format!("is cut short: line {} has no ending, and is left out", line.number);
                    input.report(joiner.sink, ProblemKind::Lost, 1, what)?;
                }
                _ if line::is_meant_as_record(&content) => {
                    damaged.add(ProblemKind::Lost, || format!("{input} has damaged records, from line {}", line.number))
                }
                _ => {}
            }
        }
        damaged.report(joiner.sink)?;
        let unopened: u64 = std::mem::take(&mut self.unopened);
        input.report(joiner.sink, ProblemKind::Lost, unopened, "ends ranges that it does not begin")?;
        let stacks = std::mem::take(&mut self.stacks);
        let ranges = std::mem::take(&mut self.ranges);
        let pushed = stacks.iter().flat_map(|((pid, _), stack)| stack.iter().map(|open| (*pid, open, false)));
        let mut unclosed: u64 = 0;
        for (pid, open, is_free) in pushed.chain(ranges.iter().map(|((pid, _), open)| (*pid, open, true))) {
            range(joiner, pid, open, None, is_free)?;
            unclosed += 1;
        }
        input.report(joiner.sink, ProblemKind::Unmeasured, unclosed, "has ranges that were not closed")
    }
}

/// Reads the files of one run.
pub fn read(inputs: &[&Input], joiner: &mut Joiner) -> Result<()> {
    let mut reader = Reader::default();
    inputs.iter().try_for_each(|input| reader.file(input, joiner))
}
