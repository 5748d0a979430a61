//! Holds events, and then deals them out to stream files in which time never goes back.
//!
//! A channel is a family of files, `NAME_0`, `NAME_1` and so on. An event goes to the file whose last event is the
//! latest that is not after it, which takes the fewest files that any choice can. Events that tie and are written
//! together land in one file, in the order of their [`Moment`]s, so a reader that merges files keeps that order.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::packets::StreamFile;
use super::schema::Record;

const HELD_BYTES: usize = 4 << 20;

/// An event's time, and its place among those of the same time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    time: u64,
    rank: u64,
    order: u64,
}

impl Moment {
    /// When an interval begins: after what ends then, and before shorter ones. `order` ranks equal intervals, from the
    /// outside in.
    pub fn begin(start: u64, end: Option<u64>, order: u64) -> Moment {
        Moment { time: start, rank: (!end.map_or(u64::MAX, |end| end.max(start))).saturating_add(1), order }
    }

    /// When it ends. One of no length ends straight after it begins.
    pub fn end(start: u64, end: u64, order: u64) -> Moment {
        if end <= start {
            Moment::begin(start, Some(start), order)
        } else {
            Moment { time: end, rank: 0, order: !order }
        }
    }

    /// Events that share this keep the order that they came in.
    pub fn at(time: u64) -> Moment {
        Moment { time, rank: 0, order: 0 }
    }
}

/// A family of files.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChannelId(u32);

struct Channel {
    stem: String,
    class: usize,
    files: Vec<StreamFile>,
}

struct Held {
    moment: Moment,
    channel: ChannelId,
    id: u16,
    align: u8,
    body: Range<usize>,
}

/// The stream files of one trace, and the events that are not written yet.
#[derive(Default)]
pub struct Streams {
    folder: PathBuf,
    channels: Vec<Channel>,
    held: Vec<Held>,
    bodies: Vec<u8>,
    limit: usize,
}

impl Streams {
    /// Begins with no channels, in a folder that exists.
    pub fn new(folder: &Path) -> Streams {
        Streams { folder: folder.into(), limit: HELD_BYTES, ..Streams::default() }
    }

    /// Adds a channel of this stream class. Channels are written in the order that they were added.
    pub fn channel(&mut self, stem: String, class: usize) -> ChannelId {
        self.channels.push(Channel { stem, class, files: Vec::new() });
        ChannelId(self.channels.len() as u32 - 1)
    }

    /// Adds a channel whose first file has this very name, and exists from now on.
    pub fn file(&mut self, name: &str, class: usize) -> io::Result<ChannelId> {
        let mut file = StreamFile::new(self.folder.join(name), class);
        file.packet(0);
        file.write()?;
        let channel: ChannelId = self.channel(name.into(), class);
        self.channels[channel.0 as usize].files.push(file);
        Ok(channel)
    }

    /// Encodes an event, and keeps it until the next [`write`](Self::write).
    pub fn hold(&mut self, channel: ChannelId, moment: Moment, record: Record) {
        let start: usize = self.bodies.len();
        let align = record.encode(&mut self.bodies) as u8;
        self.held.push(Held { moment, channel, id: record.id as u16, align, body: start..self.bodies.len() });
    }

    fn held_bytes(&self) -> usize {
        self.bodies.len() + size_of_val(&self.held[..])
    }

    /// Whether it is time to write.
    pub fn is_full(&self) -> bool {
        self.held_bytes() > self.limit
    }

    /// Writes the events that come before this time, or else all.
    pub fn write(&mut self, before: Option<u64>) -> io::Result<()> {
        self.held.sort_by_key(|held| (held.channel, held.moment));
        let is_due = |held: &Held| before.is_none_or(|before| held.moment.time < before);
        for events in self.held.chunk_by(|a, b| a.channel == b.channel) {
            let Channel { stem, class, files } = &mut self.channels[events[0].channel.0 as usize];
            for &Held { moment, id, align, ref body, .. } in events.iter().take_while(|held| is_due(held)) {
                // The files' last times fall from each to the next.
                let index: usize = files.partition_point(|file| file.last > moment.time);
                if index == files.len() {
                    files.push(StreamFile::new(self.folder.join(format!("{stem}_{index}")), *class));
                }
                files[index].add(moment.time, id.into(), align.into(), &self.bodies[body.clone()])?;
            }
            // The later files have the beginnings, which must not be missing where the ends are present.
            files.iter_mut().rev().try_for_each(StreamFile::write)?;
        }
        self.held.retain(|held| !is_due(held));
        let mut kept: Vec<u8> = Vec::new();
        for held in &mut self.held {
            kept.extend_from_slice(&self.bodies[held.body.clone()]);
            held.body = kept.len() - held.body.len()..kept.len();
        }
        self.bodies.clone_from(&kept);
        self.limit = HELD_BYTES.max(2 * self.held_bytes());
        Ok(())
    }
}
