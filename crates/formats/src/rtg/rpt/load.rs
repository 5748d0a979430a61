//! Sorts records by their starts, each with the text that comes before it.

use std::io::{self, Write};

use hiptracer_live::rtg::lower::{Lower, Style};
use hiptracer_live::rtg::print::Put;
use hiptracer_live::rtg::record::{Operation, Profile, ProfileKind, Record};
use hiptracer_model::timeline::{Event, Sink, Span, text};
use memchr::memchr_iter;

use super::Options;
use crate::error::Result;
use crate::ordered::Numbering;
use crate::rtg::parsed::{Family, Parsed};
use crate::rtg::profile::KINDS;
use crate::rtg::read::FORMAT;
use crate::rtg::traces::{Tell, Traces};
use crate::sort::{Key, LARGE_BYTES, Sorted, Sorter};

const WAITING_TEXT_BYTES: usize = 8 << 20;
/// An entry's first byte is a place in `KINDS`, or this with a bit for each end of the region that its text matches.
const TEXT: u8 = 4;

/// A kernel, a copy or a barrier.
#[derive(Clone, Copy)]
pub struct Row {
    pub kind: ProfileKind,
    /// Its place among the names.
    pub name: usize,
    pub span: Span,
    pub id: Operation,
    /// No other row has the same.
    pub line: u64,
}

pub enum Entry<'a> {
    Row(Row),
    Text { number: u64, matches: [bool; 2], line: &'a [u8] },
}

impl Entry<'_> {
    #[inline]
    pub fn decode([start, line, end]: Key, bytes: &[u8]) -> Entry<'_> {
        let word = |at: usize| bytes[at..].first_chunk().map_or(0, |word| u32::from_le_bytes(*word));
        let long: u64 = u64::from(word(1)) | u64::from(word(5)) << 32;
        match KINDS.get(usize::from(bytes[0])) {
            Some(&kind) => {
                let id = Operation { sequence: long, device: word(9), queue: word(13) };
                Entry::Row(Row { kind, name: word(17) as usize, span: Span { start, end }, id, line })
            }
            None => Entry::Text { number: long, matches: [1, 2].map(|bit| bytes[0] & bit != 0), line: &bytes[9..] },
        }
    }
}

pub struct Loaded {
    pub entries: Sorted,
    pub names: Vec<String>,
    /// The row that starts last.
    pub last: Option<Row>,
}

struct Loader<'a> {
    options: &'a Options,
    entries: Sorter,
    /// The text since the last record, which is sorted with the next.
    waiting: Option<Sorter>,
    names: Numbering<Vec<u8>>,
    scratch: Vec<u8>,
    lines: u64,
    last: Option<Row>,
}

pub fn load(traces: &Traces, options: &Options, out: &mut dyn Write, tell: Tell) -> Result<Loaded> {
    let entries = Sorter::new(LARGE_BYTES);
    let (waiting, names, scratch, lines, last) = Default::default();
    let mut loader = Loader { options, entries, waiting, names, scratch, lines, last };
    let mut has_packets: bool = false;
    traces.lines(tell, |line, parsed| {
        loader.lines += 1;
        if options.echo && line.bytes.starts_with(Family::Hcc.word().as_bytes()) {
            out.write_all(&[b"raw: ", line.bytes, b"\n\n"].concat())?;
        }
        match parsed {
            Parsed::Record(Record::Profile(profile)) if loader.counts(profile) => return loader.profile(profile),
            Parsed::Record(Record::Packet(_)) => has_packets = true,
            _ => {}
        }
        loader.text(None, line.bytes)
    })?;

    // Lines other than `profile:` go the way of any format. Their problems have been told.
    let uses_packets: bool = has_packets && loader.last.is_none();
    if uses_packets {
        (loader.waiting, loader.lines) = (None, 0);
    }
    let mut lower = Lower::new(Style::HCC);
    let mut take = |event: &Event| match event {
        Event::Marker(marker) => loader.text(Some(marker.start), Vec::new().text(marker.message.as_bytes())),
        event => lower.event(event, |record| {
            loader.lines += 1;
            match record {
                Record::Profile(profile) if loader.counts(profile) => loader.profile(profile),
                _ => Ok(()),
            }
        }),
    };
    if uses_packets {
        FORMAT.read(&traces.texts, &mut take as &mut dyn Sink)?;
    }
    traces.events(tell, take)?;
    lower.left_out().iter().for_each(tell);

    loader.sort_text(u64::MAX, u64::MAX)?;
    let names: Vec<String> = loader.names.0.iter().map(|name| text(Vec::new().text(name)).into()).collect();
    Ok(Loaded { entries: loader.entries.sorted()?, names, last: loader.last })
}

impl Loader<'_> {
    #[inline]
    fn counts(&self, profile: &Profile) -> bool {
        !(self.options.ignore_barriers && profile.kind == ProfileKind::Barrier)
    }

    /// Keeps a text if it will be listed or marks the region. Without a time it goes before the next record.
    fn text(&mut self, time: Option<u64>, line: &[u8]) -> io::Result<()> {
        // A marker is on no line.
        let number: u64 = if time.is_some() { 0 } else { self.lines };
        let matches =
            self.options.region.each_ref().map(|end| end.as_ref().is_some_and(|end| end.matches(number, line)));
        if matches == [false; 2] && (!self.options.text_trace || self.options.hide_text) {
            return Ok(());
        }
        self.scratch.clear();
        self.scratch.put([TEXT | u8::from(matches[0]) | u8::from(matches[1]) << 1]).put(number.to_le_bytes()).put(line);
        match time {
            Some(time) => self.entries.push([time, 0, 0], &self.scratch),
            None => self.waiting.get_or_insert_with(|| Sorter::new(WAITING_TEXT_BYTES)).push([0; 3], &self.scratch),
        }
    }

    #[inline]
    fn sort_text(&mut self, start: u64, line: u64) -> io::Result<()> {
        if self.waiting.is_some() {
            let mut waiting: Sorted = self.waiting.take().unwrap_or_default().sorted()?;
            while let Some((_, entry)) = waiting.next_record()? {
                self.entries.push([start, line, 0], entry)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn profile(&mut self, profile: &Profile) -> io::Result<()> {
        let mut span: Span = profile.span;
        let id: Operation = profile.id.unwrap_or_default();
        let line: u64 = self.lines;
        // One of hcc's barriers, `depcnt=1,acq=none,rel=sys`, would hide the work that it waits for.
        if profile.kind == ProfileKind::Barrier && memchr_iter(b',', profile.name).count() == 2 {
            span.start = span.end;
        }
        let name: &[u8] = match profile.bytes {
            Some(bytes) => {
                self.scratch.clear();
                self.scratch.put(profile.name).put("_").number(bytes).put("_bytes")
            }
            None => profile.name,
        };
        let name = self.names.of(name) as u32;
        if self.last.is_none_or(|last| span.start >= last.span.start) {
            self.last = Some(Row { kind: profile.kind, name: name as usize, span, id, line });
        }
        self.sort_text(span.start, line)?;
        let mut entry: [u8; 21] = [profile.kind as u8; 21];
        let words: [u32; 5] = [id.sequence as u32, (id.sequence >> 32) as u32, id.device, id.queue, name];
        entry[1..].copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
        self.entries.push([span.start, line, span.end], &entry)
    }
}
