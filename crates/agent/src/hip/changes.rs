//! Stores what each launch changed in device memory, by reading all of it before and after. It is slow, and asked for.

use std::ops::Range;
use std::sync::Mutex;

use hiptracer_model::change::{Author, differing_runs};
use hiptracer_model::{Order, ProblemKind};
use hiptracer_rocm::hip::{COPY_DEFAULT, STREAM_NON_BLOCKING, Status};

use super::api::Api;
use super::site::Site;
use crate::gpu;
use crate::guest::lock;
use crate::ledger::{Watched, WatchedRanges};

const PIECE_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Changes {
    /// Held while memory is read, and so must not be freed. It is the agent's own stream.
    reading: Mutex<Option<u64>>,
}

/// Fills `bytes` from device memory.
fn read(api: &Api, stream: &mut Option<u64>, address: u64, avoids_hip: bool, bytes: &mut [u8]) -> bool {
    if avoids_hip {
        return gpu::read(address, bytes);
    }
    // SAFETY: the stream is the agent's, the memory is live, and the slice outlives the wait.
    api.beside_captures(|| unsafe {
        let stream: u64 = *stream.get_or_insert_with(|| {
            let mut made: u64 = 0;
            let _ = (api.hip.stream_create_with_priority)(&mut made, STREAM_NON_BLOCKING, 0);
            made
        });
        let (host, size) = (bytes.as_mut_ptr() as u64, bytes.len() as u64);
        (api.hip.memcpy_async)(host, address, size, COPY_DEFAULT, stream) == Status::SUCCESS
            && (api.hip.stream_synchronize)(stream) == Status::SUCCESS
    })
}

impl Changes {
    /// Forgets the allocations that begin in a range.
    pub fn forget(&self, site: &Site, range: Range<u64>) {
        let _alone = lock(&self.reading);
        site.state.ledger.watched.forget(range);
    }

    /// A reset destroys streams.
    pub fn forget_stream(&self) {
        *lock(&self.reading) = None;
    }

    /// Gives `update` each watched range's address, what it held, and a way to read it, and keeps what that returns.
    fn visit(&self, site: &Site, mut update: impl FnMut(u64, &mut Watched, &mut dyn FnMut(usize, &mut [u8]) -> bool)) {
        let (Some(api), mut stream) = (site.state.api(), lock(&self.reading)) else { return };
        let ranges: &WatchedRanges = &site.state.ledger.watched;
        for address in ranges.addresses() {
            let Some(mut watched) = ranges.take(address) else { continue };
            // The agent's stream may share a queue with one that a host function holds.
            let avoids_hip: bool = watched.is_variable || site.state.shared.has_holds();
            update(address, &mut watched, &mut |offset, bytes| {
                let was_read: bool = read(api, &mut stream, address + offset as u64, avoids_hip, bytes);
                if !was_read {
                    site.problem(
                        ProblemKind::Unmeasured,
                        "device memory could not be read, so its changes are missing",
                    );
                }
                was_read
            });
            ranges.put_back(address, watched);
        }
    }

    /// Comes before a launch, with all earlier work done.
    pub fn begin(&self, site: &Site) {
        self.visit(site, |_, watched, read| {
            if watched.contents.is_none() {
                let mut contents: Vec<u8> = vec![0; watched.bytes];
                watched.contents = read(0, &mut contents).then_some(contents);
            }
        });
        site.order(Order::Watch);
    }

    /// Comes after it has finished. Of a variable that was loaded during the launch, all is stored.
    pub fn end(&self, site: &Site) {
        let mut piece: Vec<u8> = Vec::new();
        self.visit(site, |address, watched, read| {
            let is_new: bool = watched.contents.is_none();
            if is_new && !watched.is_variable {
                return;
            }
            let contents: &mut Vec<u8> = watched.contents.get_or_insert_with(|| vec![0; watched.bytes]);
            let mut runs: Vec<Range<usize>> = Vec::new();
            for (old, offset) in contents.chunks_mut(PIECE_BYTES).zip((0..).step_by(PIECE_BYTES)) {
                piece.resize(old.len(), 0);
                if read(offset, &mut piece) {
                    runs.extend(is_new.then(|| offset..offset + old.len()));
                    runs.extend(if is_new { Vec::new() } else { differing_runs(old, &piece, offset) });
                    old.copy_from_slice(&piece);
                }
            }
            if !runs.is_empty() {
                site.change(site.now(), Author::Gpu, address, contents, &runs);
            }
        });
        site.order(Order::Compare);
    }
}
