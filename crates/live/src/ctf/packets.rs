//! One stream file, which is a run of whole packets at every moment.
//!
//! Readers refuse a trace in which a packet is cut short. Linux lengthens a file page by page, so a write that is
//! killed, or is watched by a reader, is cut at a page's end. Hence no packet crosses one. An event that is longer than
//! a page first gets its room as empty packets.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// The first bytes of every packet.
pub const MAGIC: [u8; 4] = 0xC1FC_1FC1u32.to_le_bytes();
const PAGE: usize = 4096;
const PACKET_HEADER: usize = 52;
const EVENT_HEADER: usize = 16;

pub struct StreamFile {
    path: PathBuf,
    class: u64,
    /// The time of its last event.
    pub last: u64,
    written: usize,
    buffer: Vec<u8>,
    /// Where in the buffer the open packet begins, and when.
    open: Option<(usize, u64)>,
}

impl StreamFile {
    /// One that does not exist until it is written.
    pub fn new(path: PathBuf, class: usize) -> StreamFile {
        StreamFile { path, class: class as u64, last: 0, written: 0, buffer: Vec::new(), open: None }
    }

    fn header(&self, size: usize, content: usize, first: u64) -> [u8; PACKET_HEADER] {
        let words: [u64; 6] = [self.class, size as u64 * 8, content as u64 * 8, first, self.last, 0];
        let mut header: [u8; PACKET_HEADER] = [0; PACKET_HEADER];
        header[..4].copy_from_slice(&MAGIC);
        header[4..].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        header
    }

    /// The open packet's place in the buffer.
    pub fn packet(&mut self, time: u64) -> usize {
        if self.open.is_none() {
            (self.open, self.last) = (Some((self.buffer.len(), time)), time);
            self.buffer.extend_from_slice(&[0; PACKET_HEADER]);
        }
        self.open.map_or(0, |open| open.0)
    }

    fn room(&self) -> usize {
        (self.written + self.buffer.len()).wrapping_neg() % PAGE
    }

    fn close(&mut self, fill_page: bool) {
        let Some((start, first)) = self.open.take() else { return };
        let content: usize = self.buffer.len() - start;
        if fill_page || self.room() < PACKET_HEADER {
            self.buffer.resize(self.buffer.len() + self.room(), 0);
        }
        let header: [u8; PACKET_HEADER] = self.header(self.buffer.len() - start, content, first);
        self.buffer[start..][..PACKET_HEADER].copy_from_slice(&header);
    }

    /// Adds an event that is no earlier than the last.
    pub fn add(&mut self, time: u64, id: u64, align: usize, body: &[u8]) -> io::Result<()> {
        let mut start: usize = self.packet(time);
        let is_new_page: bool =
            (self.written + start).is_multiple_of(PAGE) && self.buffer.len() - start == PACKET_HEADER;
        if EVENT_HEADER + align - 1 + body.len() > self.room() && !is_new_page {
            self.close(true);
            start = self.packet(time);
        }
        self.last = time;
        self.buffer.extend_from_slice([id, time].map(u64::to_le_bytes).as_flattened());
        self.buffer.resize(self.buffer.len() + (start.wrapping_sub(self.buffer.len()) & (align - 1)), 0);
        self.buffer.extend_from_slice(body);
        if self.buffer.len() - start > PAGE { self.write_long(start) } else { Ok(()) }
    }

    /// Writes the buffer, whose last packet begins at `start` and is longer than a page.
    fn write_long(&mut self, start: usize) -> io::Result<()> {
        self.close(true);
        let packet: Vec<u8> = self.buffer.split_off(start);
        let at = (self.written + start) as u64;
        for _ in 0..packet.len() / PAGE {
            self.packet(self.last);
            self.close(true);
        }
        let empty: [u8; PACKET_HEADER] = self.header(packet.len(), PACKET_HEADER, self.last);
        self.append(|file| {
            file.write_all_at(&empty, at)?;
            file.write_all_at(&packet[PACKET_HEADER..], at + PACKET_HEADER as u64)?;
            file.write_all_at(&packet[..PACKET_HEADER], at)
        })
    }

    /// Makes its events readable.
    pub fn write(&mut self) -> io::Result<()> {
        self.close(false);
        if self.buffer.is_empty() { Ok(()) } else { self.append(|_| Ok(())) }
    }

    /// The file is not kept open, since a run may have more streams than a process may have descriptors.
    fn append(&mut self, then: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        let bytes: Vec<u8> = std::mem::take(&mut self.buffer);
        let at = self.written as u64;
        let written = File::options().write(true).create(at == 0).truncate(false).open(&self.path).and_then(|file| {
            file.write_all_at(&bytes, at).and_then(|()| then(&file)).inspect_err(|_| drop(file.set_len(at)))
        });
        written.map(|()| self.written += bytes.len()).map_err(|error| crate::write_error(&self.path, error))
    }
}
