//! What the agent keeps for each thread.
//!
//! It has no Rust destructor, so it can be used at any time, even while the thread or the process exits. A pthread
//! key seals the thread's chunk instead.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use hiptracer_model::{self as model, EventId, MarkerId, Record, Stream, ThreadId, Ticks};
use hiptracer_spool::{Counter, Writer};

use crate::guest::quietly;
use crate::placement::Steering;
use crate::session::Session;

/// Ids drawn ahead are good for this many ticks (some 20 microseconds), which bounds how far out of order they are.
const BLOCK_LIFE: u64 = 50_000;
const MAX_BLOCK: u64 = 256;

/// The calls that a thread is inside.
#[derive(Clone, Copy)]
pub struct Context {
    /// The innermost that is recorded.
    pub parent: Option<EventId>,
    /// The outermost, which GPU work is put down to.
    pub cause: Option<EventId>,
    /// Inside a HIP call, its stream.
    pub stream: Option<Stream>,
    pub steering: Steering,
    /// Whether the agent itself is calling.
    pub muted: bool,
    /// Whether the outermost is a copy or a fill whose size and direction are known.
    pub described: bool,
}

/// Event ids that this thread has drawn.
#[derive(Clone, Copy)]
struct Block {
    first: u64,
    next: u64,
    end: u64,
    drawn: Ticks,
    /// Whether another thread drew between this block and the one before.
    contended: bool,
}

pub struct Thread {
    /// The session that the rest belongs to. A forked child has another.
    session: Cell<*const Session>,
    id: Cell<ThreadId>,
    writer: RefCell<Option<ManuallyDrop<Writer<'static>>>>,
    block: Cell<Block>,
    pub context: Cell<Context>,
    /// The open ranges, with `None` for one opened while tracing was off.
    pub ranges: RefCell<ManuallyDrop<Vec<Option<MarkerId>>>>,
}

const NO_BLOCK: Block = Block { first: 0, next: 0, end: 0, drawn: Ticks(0), contended: false };

thread_local! {
    static THREAD: Thread = const {
        Thread {
            session: Cell::new(std::ptr::null()),
            id: Cell::new(ThreadId(0)),
            writer: RefCell::new(None),
            block: Cell::new(NO_BLOCK),
            context: Cell::new(Context { parent: None, cause: None, stream: None, steering: Steering::Off, muted: false, described: false }),
            ranges: RefCell::new(ManuallyDrop::new(Vec::new())),
        }
    };
}

/// Runs `work` with this thread's state, which is first made part of the session if it is not yet.
#[inline]
pub fn with<T>(session: &'static Session, work: impl FnOnce(&Thread) -> T) -> T {
    THREAD.with(|thread| {
        if !std::ptr::eq(thread.session.get(), session) {
            quietly(|| thread.enrol(session));
        }
        work(thread)
    })
}

/// The calls that this thread is inside.
pub fn context() -> Context {
    THREAD.with(|thread| thread.context.get())
}

/// Runs as the thread exits. A later destructor that calls HIP takes a new chunk, which is sealed with its process.
unsafe extern "C" fn retire(_: *mut c_void) {
    THREAD.with(|thread| {
        if crate::session::current().is_some_and(|session| std::ptr::eq(thread.session.get(), session)) {
            thread.write(Writer::seal);
        }
        if let Ok(mut ranges) = thread.ranges.try_borrow_mut() {
            **ranges = Vec::new();
        }
    });
}

fn retire_at_exit() {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let mut created: libc::pthread_key_t = 0;
    // SAFETY: the destructor ignores the value, which only has to be non-null for it to run.
    unsafe {
        if let Some(key) =
            KEY.get_or_init(|| (libc::pthread_key_create(&mut created, Some(retire)) == 0).then_some(created))
        {
            libc::pthread_setspecific(*key, std::ptr::dangling());
        }
    }
}

impl Thread {
    #[cold]
    fn enrol(&self, session: &'static Session) {
        let id: ThreadId = ThreadId(session.spool.draw(Counter::Thread, 1));
        // After a fork, the old writer's chunk and the open ranges are still the parent's.
        self.writer.replace(Some(ManuallyDrop::new(Writer::new(session.spool, session.process, id))));
        self.ranges.borrow_mut().fill(None);
        self.session.set(session);
        self.id.set(id);
        self.block.set(NO_BLOCK);
        retire_at_exit();
        // SAFETY: it has no preconditions.
        let tid: u32 = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
        self.record(&Record::Thread(model::Thread { id, process: session.process, tid }));
    }

    pub fn id(&self) -> ThreadId {
        self.id.get()
    }

    /// Gives `work` the thread's writer, unless a signal handler has interrupted a write.
    #[inline]
    pub fn write<T>(&self, work: impl FnOnce(&mut Writer<'static>) -> T) -> Option<T> {
        self.writer.try_borrow_mut().ok()?.as_deref_mut().map(work)
    }

    pub fn record(&self, record: &Record) {
        self.write(|writer| writer.record(record));
    }

    /// Runs `work` in another context.
    #[inline]
    pub fn within<T>(&self, context: Context, work: impl FnOnce() -> T) -> T {
        struct Restore<'a>(&'a Cell<Context>, Context);
        impl Drop for Restore<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.set(self.1);
            }
        }
        let _restore: Restore = Restore(&self.context, self.context.replace(context));
        work()
    }

    /// Runs calls of the agent's own, which leave no trace.
    pub fn muted<T>(&self, work: impl FnOnce() -> T) -> T {
        self.within(Context { muted: true, steering: Steering::Reservations, ..self.context.get() }, work)
    }

    /// An id for a call that begins now.
    ///
    /// Ids come one at a time from a counter that all threads share, so they are dense and in order. Only while threads
    /// are calling so fast that they would fight over that counter does each draw a block at a time.
    #[inline]
    pub fn next_event(&self, session: &Session, now: Ticks) -> EventId {
        let mut block: Block = self.block.get();
        let age: u64 = now.0.wrapping_sub(block.drawn.0);
        if block.next == block.end || age > BLOCK_LIFE {
            let busy: bool = block.contended && age < 2 * BLOCK_LIFE;
            let count: u64 = if busy { (2 * (block.next - block.first)).min(MAX_BLOCK) } else { 1 };
            let first: u64 = session.spool.draw(Counter::Event, count);
            block = Block { first, next: first, end: first + count, drawn: now, contended: first != block.end };
        }
        self.block.set(Block { next: block.next + 1, ..block });
        EventId(block.next)
    }
}
