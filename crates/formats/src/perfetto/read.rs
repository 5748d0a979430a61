//! Reads the track events of a Perfetto trace, packet by packet: rocprofv3's `.pftrace`, and our own.

use std::io::{self, BufReader, Read};
use std::rc::Rc;

use hiptracer_model::timeline::{self, Event, Process, Sink};
use hiptracer_model::{Pid, ProblemKind, Tid};
use rustc_hash::FxHashMap;

use super::proto::{annotation, buffer_stats, clock, clock_snapshot, defaults, event, interned, packet};
use super::proto::{process, thread, trace, trace_stats, track};
use super::wire::{Field, Fields, Malformed, next_packet};
use super::{BOOTTIME, EventType, INTERNED_FIELDS, REALTIME, STATE_CLEARED, Table};
use crate::error::Result;
use crate::input::Input;
use crate::json::Ending;
use crate::problems::report;
use crate::slices::{Argument, Interpreter, Slice, Stack};
use crate::source::{self, Format};

/// Perfetto's own format.
pub const FORMAT: Format =
    Format { name: "a Perfetto trace (.pftrace)", recognises, reader: source::Reader::File(read) };

/// How far a track's parents are followed. A damaged file may have them in a circle.
const MAX_ANCESTORS: usize = 16;

/// The format has no signature. Its first packets must be well formed, and one must name its sequence.
fn recognises(input: &Input) -> bool {
    let mut head: &[u8] = input.head();
    let mut bytes: Vec<u8> = Vec::new();
    let mut has_sequence: bool = false;
    for _ in 0..4 {
        if !matches!(next_packet(&mut head, &mut bytes), Ok(true)) {
            return has_sequence && head.is_empty();
        }
        for field in Fields(&bytes) {
            let Ok(field) = field else { return false };
            has_sequence |= field.id == packet::SEQUENCE_ID && field.number > 0;
        }
    }
    has_sequence
}

/// A clock whose timestamps are each the distance from the one before.
#[derive(Clone, Copy)]
struct IncrementalClock {
    id: u64,
    now: u64,
    unit_ns: u64,
}

/// What the packets of one writer share.
#[derive(Default)]
struct Sequence {
    interned: [FxHashMap<u64, Rc<str>>; 4],
    default_track: u64,
    default_clock: Option<u64>,
    clock: Option<IncrementalClock>,
}

#[derive(Default)]
struct Track {
    parent: Option<u64>,
    name: Rc<str>,
    pid: Option<Pid>,
    tid: Option<Tid>,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("its packets are compressed; use `traceconv decompress_packets` first")]
    Compressed,
    #[error(transparent)]
    Sink(#[from] io::Error),
}

type Parsed<T> = std::result::Result<T, Fault>;

fn text(field: Field) -> Rc<str> {
    timeline::text(field.bytes).into()
}

impl Sequence {
    fn lookup(&self, table: Table, id: u64) -> Rc<str> {
        self.interned[table as usize].get(&id).cloned().unwrap_or_default()
    }

    fn intern(&mut self, data: Field) -> Parsed<()> {
        for entry in data.fields() {
            let entry: Field = entry?;
            let Some(table) = INTERNED_FIELDS.iter().position(|&id| id == entry.id) else { continue };
            if let [Some(id), Some(name)] = entry.pick([interned::IID, interned::TEXT])? {
                self.interned[table].insert(id.number, text(name));
            }
        }
        Ok(())
    }

    fn annotation(&self, message: Field) -> Parsed<Option<(Rc<str>, Argument)>> {
        let mut name: Option<Rc<str>> = None;
        let mut value: Option<Argument> = None;
        for field in message.fields() {
            let field: Field = field?;
            match field.id {
                annotation::NAME_IID => name = Some(self.lookup(Table::AnnotationNames, field.number)),
                annotation::NAME => name = Some(text(field)),
                annotation::BOOL | annotation::UINT | annotation::POINTER => {
                    value = Some(Argument::Integer(field.number.into()));
                }
                annotation::INT => value = Some(Argument::Integer((field.number as i64).into())),
                annotation::DOUBLE => value = Some(Argument::Float(f64::from_bits(field.number))),
                annotation::STRING => value = Some(Argument::Text(text(field))),
                annotation::STRING_IID => {
                    value = Some(Argument::Text(self.lookup(Table::AnnotationStrings, field.number)));
                }
                _ => {}
            }
        }
        Ok(name.zip(value))
    }

    /// The time of a packet with this timestamp, on this clock or else the sequence's own.
    fn time(&mut self, timestamp: u64, clock_id: Option<u64>) -> u64 {
        match &mut self.clock {
            Some(clock) if clock_id.or(self.default_clock) == Some(clock.id) => {
                clock.now = clock.now.saturating_add(timestamp.saturating_mul(clock.unit_ns));
                clock.now
            }
            _ => timestamp,
        }
    }

    /// Takes readings of several clocks at one moment. Gives the wall time at which the trace's clock read zero.
    fn snapshot(&mut self, snapshot: Field) -> Parsed<Option<u64>> {
        let mut boot: Option<u64> = None;
        let mut wall: Option<u64> = None;
        let mut incremental: Option<IncrementalClock> = None;
        for reading in snapshot.fields() {
            let reading: Field = reading?;
            if reading.id != clock_snapshot::CLOCKS {
                continue;
            }
            let ids: [u32; 4] = [clock::ID, clock::TIMESTAMP, clock::IS_INCREMENTAL, clock::UNIT_NS];
            match reading.pick(ids)?.map(|field| field.map(|field| field.number)) {
                [Some(id), time, ..] if id == u64::from(BOOTTIME) => boot = time,
                [Some(id), time, ..] if id == u64::from(REALTIME) => wall = time,
                [Some(id), Some(time), Some(1), unit] => {
                    let unit_ns: u64 = unit.unwrap_or(1);
                    incremental = Some(IncrementalClock { id, now: time.saturating_mul(unit_ns), unit_ns });
                }
                _ => {}
            }
        }
        self.clock = incremental.map(|it| IncrementalClock { now: boot.unwrap_or(it.now), ..it }).or(self.clock);
        Ok(wall.zip(boot).and_then(|(wall, boot)| wall.checked_sub(boot)))
    }
}

struct Reader<'s> {
    interpreter: Interpreter<'s>,
    sequences: FxHashMap<u64, Sequence>,
    tracks: FxHashMap<u64, Track>,
    /// Whether an event has been yielded, after which an epoch comes too late.
    has_yielded: bool,
    lost_chunks: u64,
}

impl Reader<'_> {
    /// A track may be described again with fewer fields, so each description adds to the last.
    fn describe(&mut self, descriptor: Field) -> Parsed<()> {
        let [uuid, name, static_name, parent, process, thread] = descriptor.pick([
            track::UUID,
            track::NAME,
            track::STATIC_NAME,
            track::PARENT_UUID,
            track::PROCESS,
            track::THREAD,
        ])?;
        let track: &mut Track = self.tracks.entry(uuid.map_or(0, |uuid| uuid.number)).or_default();
        track.parent = parent.map(|parent| parent.number).or(track.parent);
        if let Some(name) = name.or(static_name) {
            track.name = text(name);
        }
        if let Some(thread) = thread {
            let [pid, tid, name] = thread.pick([thread::PID, thread::TID, thread::NAME])?;
            track.pid = pid.map(|pid| Pid(pid.number as u32));
            track.tid = tid.map(|tid| Tid(tid.number));
            track.name = name.map_or(track.name.clone(), text);
        }
        let Some(process) = process else { return Ok(()) };
        let [pid, name] = process.pick([process::PID, process::NAME])?;
        let pid = Pid(pid.map_or(0, |pid| pid.number as u32));
        track.pid = Some(pid);
        self.has_yielded = true;
        name.map_or(Ok(()), |name| self.interpreter.process_name(pid, &text(name)))?;
        let all = |id: u32| process.fields().flatten().filter(|it| it.id == id).map(text).collect::<Vec<Rc<str>>>();
        if let words @ [_, ..] = &all(process::COMMAND_LINE)[..] {
            let command: Option<&str> = Some(&words.join(" "));
            self.interpreter.sink.event(&Event::Process(Process { pid, command, ..Process::default() }))?;
        }
        Ok(self.interpreter.process_labels(pid, &all(process::LABELS).join(","))?)
    }

    fn track_event(&mut self, sequence: &Sequence, message: Field, time: u64) -> Parsed<()> {
        let mut kind: u64 = 0;
        let mut uuid: u64 = sequence.default_track;
        let mut category: Option<Rc<str>> = None;
        let mut name: Option<Rc<str>> = None;
        let mut arguments: Vec<(Rc<str>, Argument)> = Vec::new();
        for field in message.fields() {
            let field: Field = field?;
            match field.id {
                event::TYPE => kind = field.number,
                event::TRACK_UUID => uuid = field.number,
                event::CATEGORY_IIDS => category = Some(sequence.lookup(Table::Categories, field.number)),
                event::CATEGORIES => category = Some(text(field)),
                event::NAME_IID => name = Some(sequence.lookup(Table::EventNames, field.number)),
                event::NAME => name = Some(text(field)),
                event::ANNOTATIONS => arguments.extend(sequence.annotation(field)?),
                _ => {}
            }
        }
        self.has_yielded = true;
        if kind == EventType::End as u64 {
            self.interpreter.end(&Stack::Track(uuid), time, arguments)?;
            return Ok(());
        }
        let is_instant: bool = kind == EventType::Instant as u64;
        if !is_instant && kind != EventType::Begin as u64 {
            self.interpreter.skip_sample();
            return Ok(());
        }
        let lineage = || {
            std::iter::successors(self.tracks.get(&uuid), |track| self.tracks.get(&track.parent?)).take(MAX_ANCESTORS)
        };
        let slice = Slice {
            category: category.unwrap_or_default(),
            name: name.unwrap_or_default(),
            pid: lineage().find_map(|track| track.pid).unwrap_or_default(),
            tid: lineage().find_map(|track| track.tid).unwrap_or(Tid(uuid)),
            track: lineage().next().map(|track| track.name.clone()).unwrap_or_default(),
            start: time,
            end: is_instant.then_some(time),
            is_instant,
            is_free: false,
            arguments,
        };
        match is_instant {
            true => self.interpreter.slice(&slice)?,
            false => self.interpreter.begin(Stack::Track(uuid), slice),
        }
        Ok(())
    }

    fn statistics(&mut self, statistics: Field) -> Parsed<()> {
        for buffer in statistics.fields().flatten().filter(|field| field.id == trace_stats::BUFFER_STATS) {
            let counts = buffer.pick([buffer_stats::CHUNKS_OVERWRITTEN, buffer_stats::CHUNKS_DISCARDED])?;
            self.lost_chunks = counts.iter().flatten().fold(self.lost_chunks, |sum, it| sum.saturating_add(it.number));
        }
        Ok(())
    }

    fn packet(&mut self, bytes: &[u8]) -> Parsed<()> {
        let [id, flags, timestamp, clock_id, interned, settings, snapshot, descriptor, event, statistics, compressed] =
            Field { id: trace::PACKET, number: 0, bytes }.pick([
                packet::SEQUENCE_ID,
                packet::SEQUENCE_FLAGS,
                packet::TIMESTAMP,
                packet::TIMESTAMP_CLOCK_ID,
                packet::INTERNED_DATA,
                packet::DEFAULTS,
                packet::CLOCK_SNAPSHOT,
                packet::TRACK_DESCRIPTOR,
                packet::TRACK_EVENT,
                packet::TRACE_STATS,
                packet::COMPRESSED_PACKETS,
            ])?;
        if compressed.is_some() {
            return Err(Fault::Compressed);
        }
        let [id, flags, timestamp, clock_id] = [id, flags, timestamp, clock_id].map(|it| it.map(|it| it.number));
        let is_cleared: bool = flags.unwrap_or(0) & u64::from(STATE_CLEARED) != 0;
        let known: Option<Sequence> = self.sequences.remove(&id.unwrap_or(0));
        let mut sequence: Sequence = known.filter(|_| !is_cleared).unwrap_or_default();
        interned.map_or(Ok(()), |data| sequence.intern(data))?;
        if let Some(settings) = settings {
            let [clock_id, for_events] = settings.pick([defaults::TIMESTAMP_CLOCK_ID, defaults::TRACK_EVENT])?;
            let [track] = for_events.map_or(Ok([None]), |it| it.pick([event::TRACK_UUID]))?;
            sequence.default_clock = clock_id.map(|it| it.number);
            sequence.default_track = track.map_or(0, |it| it.number);
        }
        if let Some(epoch) = snapshot.map(|it| sequence.snapshot(it)).transpose()?.flatten()
            && !std::mem::replace(&mut self.has_yielded, true)
        {
            self.interpreter.sink.event(&Event::Epoch(epoch))?;
        }
        let time: u64 = sequence.time(timestamp.unwrap_or(0), clock_id);
        descriptor.map_or(Ok(()), |descriptor| self.describe(descriptor))?;
        event.map_or(Ok(()), |event| self.track_event(&sequence, event, time))?;
        statistics.map_or(Ok(()), |statistics| self.statistics(statistics))?;
        self.sequences.insert(id.unwrap_or(0), sequence);
        Ok(())
    }
}

fn read(input: &Input, sink: &mut dyn Sink) -> Result<()> {
    let mut reader = Reader {
        interpreter: Interpreter::new(sink),
        sequences: FxHashMap::default(),
        tracks: FxHashMap::default(),
        has_yielded: false,
        lost_chunks: 0,
    };
    let mut file: BufReader<Box<dyn Read>> = BufReader::with_capacity(256 << 10, input.bytes()?);
    let mut bytes: Vec<u8> = Vec::new();
    let mut ordinal: u64 = 0;
    let ending: Ending = loop {
        ordinal += 1;
        let damaged = |cause: &dyn std::fmt::Display| {
            input.error(format!("packet {ordinal} is damaged: {cause}; copy the file again, as binary"))
        };
        match next_packet(&mut file, &mut bytes) {
            Ok(true) => {}
            Ok(false) => break Ending::Whole,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break Ending::Cut,
            Err(error) => return Err(damaged(&error)),
        }
        reader.packet(&bytes).map_err(|fault| match fault {
            Fault::Malformed(cause) => damaged(&cause),
            Fault::Compressed => input.error(fault),
            Fault::Sink(error) => error.into(),
        })?;
    };
    let Reader { interpreter, lost_chunks, .. } = reader;
    interpreter.finish(input)?;
    let message: String = format!(
        "chunks of events did not fit the buffer when {input} was written; raise rocprofv3's --perfetto-buffer-size"
    );
    report(sink, ProblemKind::Lost, lost_chunks, &message)?;
    ending.report(input, sink)
}
