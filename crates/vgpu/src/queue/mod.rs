//! User-mode queues. Each has a thread that plays its part of the chip, one packet after another.

mod aql;
mod blit;
mod dispatch;
mod halt;
mod log;
mod observation;
mod pm4;
mod sdma;
mod signal;
mod source;
mod symbol;
mod wait;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use hiptracer_vgpu_config::LOG_VARIABLE;
use rustix::io::Errno;

use self::halt::{EXCEPTION, Halt};
use self::log::SharedFile;
use self::observation::Observations;
use self::wait::{Doorbell, Waker};
use crate::device::Device;
use crate::driver::Driver;
use crate::hardware::DOORBELL_BYTES;
use crate::memory::Port;
use crate::sys::{self, lock};

/// A queue's name within its process, and the index of its doorbell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueId(pub u32);

/// The part of the chip that serves a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    /// The command processor, which takes HSA's 64-byte packets.
    Aql,
    /// A copy engine.
    Sdma,
}

/// The device addresses of a queue's ring, and of what goes with it.
#[derive(Clone, Copy)]
pub struct Ring {
    pub base: u64,
    /// In bytes; a power of two.
    pub size: u64,
    pub read_pointer: u64,
    pub write_pointer: u64,
    /// Where an AQL queue's waves would be saved. Its header says where exceptions go.
    pub save_area: u64,
}

/// What the driver tells a queue's thread.
#[derive(Default)]
struct Control {
    destroyed: AtomicBool,
    suspended: AtomicBool,
}

struct Queue {
    control: Arc<Control>,
    /// Taken while the queue is being destroyed, during which its id stays in use.
    thread: Option<JoinHandle<()>>,
}

/// A process's queues, and what they share.
#[derive(Default)]
pub struct Queues {
    by_id: Mutex<Vec<Option<Queue>>>,
    /// Whether the runtime takes a queue's errors as exceptions, as all but the oldest do.
    pub exceptions_enabled: AtomicBool,
    /// The address of the runtime's list of code objects for debuggers, or 0.
    pub debug_list: AtomicU64,
    pub waker: Waker,
    /// The file that has a line for each dispatch.
    log: Option<SharedFile>,
    observations: Option<Observations>,
}

impl Queues {
    pub fn from_env() -> Queues {
        Queues { log: SharedFile::from_env(LOG_VARIABLE), observations: Observations::from_env(), ..Queues::default() }
    }

    pub fn add(driver: &'static Driver, device: &'static Device, engine: Engine, ring: Ring) -> Result<QueueId, Errno> {
        let mut queues = lock(&driver.queues.by_id);
        queues.resize_with(DOORBELL_BYTES as usize / 8, || None);
        let index = queues.iter().position(Option::is_none).ok_or(Errno::NOMEM)?;
        let id = QueueId(index as u32);
        let control = Arc::<Control>::default();
        let doorbell = Doorbell::new(&device.doorbells.view.words()[index]);
        let port = Port::new(device.space.clone());
        let processor =
            Processor { driver, device, id, engine, ring, doorbell, port, control: control.clone(), has_failed: false };
        driver.queues.waker.start().map_err(|_| Errno::NOMEM)?;
        let thread = sys::spawn(format!("vgpu-queue-{index}"), || processor.run()).map_err(|_| Errno::NOMEM)?;
        queues[index] = Some(Queue { control, thread: Some(thread) });
        Ok(id)
    }

    fn with<T>(&self, id: QueueId, action: impl FnOnce(&mut Queue) -> Option<T>) -> Result<T, Errno> {
        lock(&self.by_id).get_mut(id.0 as usize).and_then(Option::as_mut).and_then(action).ok_or(Errno::INVAL)
    }

    /// Abandons the queue's work. Once this returns, the queue touches no memory.
    pub fn destroy(&self, id: QueueId) -> Result<(), Errno> {
        let thread = self.with(id, |queue| {
            queue.control.destroyed.store(true, Ordering::Release);
            queue.thread.take()
        })?;
        self.waker.signal_changed();
        thread.thread().unpark();
        // The thread reports its own panics.
        let _ = thread.join();
        lock(&self.by_id)[id.0 as usize] = None;
        Ok(())
    }

    /// Stops the queue from starting further packets, or lets it go on.
    pub fn suspend(&self, id: QueueId, suspended: bool) -> Result<(), Errno> {
        self.with(id, |queue| Some(queue.control.clone()))?.suspended.store(suspended, Ordering::Release);
        self.waker.signal_changed();
        Ok(())
    }
}

/// The state of a queue's thread.
struct Processor {
    driver: &'static Driver,
    device: &'static Device,
    id: QueueId,
    engine: Engine,
    ring: Ring,
    doorbell: Doorbell,
    port: Port,
    control: Arc<Control>,
    /// Whether packets are now retired without being run.
    has_failed: bool,
}

impl Processor {
    fn run(mut self) {
        let outcome = catch_unwind(AssertUnwindSafe(|| match self.engine {
            Engine::Aql => self.run_aql(),
            Engine::Sdma => self.run_sdma(),
        }));
        // The ring itself is unusable, so the thread ends however the runtime takes the news.
        let _ = self.fail(match outcome {
            Ok(Err(halt)) => halt,
            Err(_) => Halt::Queue(EXCEPTION, "internal error; please report this bug".into()),
        });
    }

    /// Call before each packet. It waits while the queue is suspended.
    fn begin_packet(&mut self) -> Result<(), Halt> {
        self.port.refresh();
        self.wait_until(|queue| Ok(!queue.control.suspended.load(Ordering::Acquire)))
    }
}
