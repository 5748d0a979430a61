//! Reads lines as events.
//!
//! A packet's host line and its GPU line may be far apart, or in the files of different threads, and nothing names the
//! call that enqueued it. So host lines are sorted among their threads' calls to find their causes, and then by id
//! among the GPU lines.

use std::collections::VecDeque;
use std::io;

use hiptracer_live::rtg::record::{Api, Packet, PacketKind, Record, Side};
use hiptracer_model::timeline::{Event, Marker, Sink, text};
use hiptracer_model::{EventId, Pid, ProblemKind};

use super::events::Events;
use super::parse;
use super::parsed::Parsed;
use super::scan;
use super::strace::{Step, Strace};
use crate::error::Result;
use crate::input::Input;
use crate::problems::{Tally, report};
use crate::sort::{Sorted, Sorter};
use crate::source::{self, Format};

/// rtg_tracer's lines of 2021 and 2025, and the hcc runtime's.
pub const FORMAT: Format =
    Format { name: "rtg_tracer or HCC_PROFILE text", recognises, reader: source::Reader::Set(|_, _| true, read) };

/// rtg_tracer's threads race for ids, so a few packets may share one.
const MAX_SHARING_AN_ID: usize = 256;

fn recognises(input: &Input) -> bool {
    // A process that made no traced call leaves an empty file.
    if input.head().is_empty() {
        return input.name().file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"rtg_trace"));
    }
    let mut lines = input.head().split(|byte| matches!(byte, b'\n' | b'\r'));
    input.head().first_chunk::<256>().is_none_or(|start| !start.contains(&0))
        && !input.is_database()
        && lines.any(|line| match parse::line(line) {
            Parsed::Record(_) | Parsed::Untimed { .. } => true,
            Parsed::Damaged(family) => line.starts_with(family.word().as_bytes()),
            Parsed::Text(_) => matches!(Strace::default().line(line), Some(Step::Returned(_))),
        })
}

fn read(inputs: &[Input], sink: &mut dyn Sink) -> Result<()> {
    let [by_thread, by_id]: [Sorter; 2] = Default::default();
    let mut reader = Reader { events: Events::new(sink), calls: 0, has_host_lines: false, by_thread, by_id };
    for input in inputs {
        // `profile:` lines name no process, but their file's name does.
        let pid: Option<Pid> = input.name().extension().and_then(|end| end.to_str()?.parse().ok()).map(Pid);
        let mut strace = Strace::default();
        let mut lost: [Tally; 3] = scan::lines(input, |line, parsed| match parsed {
            Parsed::Record(record) => reader.record(record, line.bytes, pid),
            _ if let Some(Step::Returned(call)) = strace.line(line.bytes) => reader.events.system_call(&call, pid),
            _ => Ok(()),
        })?;
        lost.iter_mut().try_for_each(|lines| lines.report(reader.events.sink))?;
    }
    if reader.has_host_lines {
        find_causes(reader.by_thread.sorted()?, &mut reader.by_id)?;
    }
    pair(reader.by_id.sorted()?, &mut reader.events)
}

struct Reader<'a> {
    events: Events<'a>,
    calls: u64,
    has_host_lines: bool,
    /// By process, thread and time: a HIP call's id and end, or 0 and a host line.
    by_thread: Sorter,
    /// By process, id and side: a packet's cause, or 0, and its line.
    by_id: Sorter,
}

fn join(number: u64, rest: &[u8]) -> Vec<u8> {
    [&number.to_le_bytes(), rest].concat()
}

fn split(record: &[u8]) -> (u64, &[u8]) {
    record.split_first_chunk().map_or((0, record), |(number, rest)| (u64::from_le_bytes(*number), rest))
}

/// The cause and the packet of a record that has a line.
fn packet_of(record: &[u8]) -> io::Result<(u64, Packet<'_>)> {
    let (cause, line): (u64, &[u8]) = split(record);
    match parse::line(line) {
        Parsed::Record(Record::Packet(packet)) => Ok((cause, packet)),
        _ => Err(io::Error::other("a temporary file has changed")),
    }
}

impl Reader<'_> {
    fn record(&mut self, record: &Record, line: &[u8], pid: Option<Pid>) -> io::Result<()> {
        match record {
            Record::Call(call) => {
                self.calls += 1;
                if call.api == Api::Hip {
                    let key = [call.thread.pid.0.into(), call.thread.tid.0, call.span.start];
                    self.by_thread.push(key, [self.calls, call.span.end].map(u64::to_le_bytes).as_flattened())?;
                }
                self.events.call(call, EventId(self.calls))
            }
            Record::Range(range) => self.events.sink.event(&Event::Marker(Marker {
                message: &text(range.message),
                pid: range.thread.pid,
                tid: range.thread.tid,
                start: range.start,
                end: Some(range.start.saturating_add(range.duration.unwrap_or(0))),
                is_free: false,
            })),
            Record::Packet(packet) => {
                let pid: u64 = packet.thread.pid.0.into();
                self.events.device(packet);
                match (packet.kind, packet.side) {
                    (PacketKind::Copy(_), _) => self.events.packet(packet, None),
                    (_, Side::Gpu(_)) => self.by_id.push([pid, packet.id, 1], &join(0, line)),
                    (_, Side::Host { tick, .. }) => {
                        self.has_host_lines = true;
                        // One later, to follow a call that starts at the same time.
                        self.by_thread.push([pid, packet.thread.tid.0, tick.saturating_add(1)], &join(0, line))
                    }
                }
            }
            Record::Profile(profile) => self.events.profile(profile, pid),
        }
    }
}

/// Gives each host line the HIP call that its thread was in.
fn find_causes(mut by_thread: Sorted, by_id: &mut Sorter) -> io::Result<()> {
    let (mut thread, mut call, mut end): ([u64; 2], u64, u64) = Default::default();
    while let Some(([pid, tid, time], record)) = by_thread.next_record()? {
        match split(record) {
            (0, line) => {
                let cause: u64 = if thread == [pid, tid] && time - 1 <= end { call } else { 0 };
                by_id.push([pid, packet_of(record)?.1.id, 0], &join(cause, line))?;
            }
            (id, rest) if thread != [pid, tid] || split(rest).0 > end => {
                (thread, call, end) = ([pid, tid], id, split(rest).0)
            }
            _ => {}
        }
    }
    Ok(())
}

/// Yields each packet once, with what both of its lines say.
fn pair(mut by_id: Sorted, events: &mut Events) -> Result<()> {
    // The host lines of the current id, each with its queue.
    let mut waiting: VecDeque<(u64, Vec<u8>)> = VecDeque::new();
    let mut id: Option<[u64; 2]> = None;
    let mut unfinished: u64 = 0;
    loop {
        let next = by_id.next_record()?;
        let last: Option<[u64; 2]> = std::mem::replace(&mut id, next.map(|([pid, id, _], _)| [pid, id]));
        let kept: usize = if id == last { MAX_SHARING_AN_ID } else { 0 };
        for (_, record) in waiting.drain(..waiting.len().saturating_sub(kept)) {
            packet_of(&record).and_then(|host| events.packet(&host.1, Some(host)))?;
            unfinished += 1;
        }
        let Some((_, record)) = next else { break };
        let packet: Packet = packet_of(record)?.1;
        if let Side::Host { .. } = packet.side {
            waiting.push_back((packet.queue, record.into()));
            continue;
        }
        let host = waiting.iter().position(|host| host.0 == packet.queue).and_then(|at| waiting.remove(at));
        events.packet(&packet, host.as_ref().map(|host| packet_of(&host.1)).transpose()?)?;
    }
    report(events.sink, ProblemKind::Unmeasured, unfinished, "packets were enqueued, but no line says when they ran")
}
