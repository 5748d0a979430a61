//! Tells apart the HIP streams that share a handle: the streams of `hipStreamPerThread`, and a new stream that gets the
//! address of one that was destroyed. See [`Stream::numbered`].

use std::sync::RwLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16};

use hiptracer_model::Stream;
use hiptracer_rocm::hip::STREAM_PER_THREAD;
use rustc_hash::FxHashMap;

use super::thread::Thread;
use crate::guest::{read_lock, write_lock};

#[derive(Default)]
pub struct Streams {
    /// For each handle, how many streams have had it before the present one.
    earlier: RwLock<FxHashMap<Stream, u16>>,
    is_any_reused: AtomicBool,
    /// How many threads have used `hipStreamPerThread`.
    threads: AtomicU16,
}

impl Streams {
    /// Notes that a new stream has this handle.
    pub fn created(&self, handle: Stream) {
        let mut earlier = write_lock(&self.earlier);
        let count: u16 = *earlier.entry(handle).and_modify(|count| *count = count.wrapping_add(1)).or_default();
        self.is_any_reused.fetch_or(count > 0, Relaxed);
    }

    /// The stream that a handle stands for, now and in this thread.
    #[inline]
    pub fn identify(&self, thread: &Thread, handle: Stream) -> Stream {
        match handle.0 {
            STREAM_PER_THREAD => self.of_thread(thread),
            0 => handle,
            _ if self.is_any_reused.load(Relaxed) => self.look_up(handle),
            _ => handle,
        }
    }

    fn of_thread(&self, thread: &Thread) -> Stream {
        let next = || Stream(STREAM_PER_THREAD).numbered(self.threads.fetch_add(1, Relaxed));
        let stream: Stream = thread.own_stream.get().unwrap_or_else(next);
        thread.own_stream.set(Some(stream));
        stream
    }

    fn look_up(&self, handle: Stream) -> Stream {
        read_lock(&self.earlier).get(&handle).map_or(handle, |&count| handle.numbered(count))
    }
}
