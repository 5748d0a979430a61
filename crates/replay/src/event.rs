//! What a replay tells its caller as it goes. Events are plain data, so that they can be sent to another process.

use std::sync::Arc;
use std::time::Duration;

use hiptracer_model::EventId;
use serde::{Deserialize, Serialize};

use crate::{Divergence, Error, Tally};

/// Something that a replay did or found. `event` and `name` are the id and the function of a recorded call.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Event {
    /// The replay of a process begins.
    Started,
    /// This dispatch is about to run alone, or with `None` it has. A fault, which ends the process, would be its own.
    Running(Option<String>),
    /// A kernel with this mangled name took this long on the GPU's clock.
    KernelTimed { kernel: String, time: Duration, recorded: Option<Duration> },
    /// With [`Options::times`](crate::Options::times), a call took this long: in its kernel, or else in HIP.
    Timed { event: EventId, name: String, time: Duration },
    /// A result, which is something that the program read, differs from the recording.
    Diverged { event: EventId, name: String, divergence: Box<Divergence> },
    /// A sample of device memory, which the program may never have read, differs from the recording.
    SampleDiffers { event: EventId, divergence: Box<Divergence> },
    /// A line that describes the dispatch of [`Options::dump`](crate::Options::dump).
    Dumped(String),
    /// A warning, or the reason why the replay fails.
    Message(String),
    /// The replay of a process has ended with these totals.
    Done(Box<Tally>),
}

/// The caller of a replay. The threads that watch for a stuck GPU use it too.
#[derive(Clone)]
pub struct Observer {
    /// Gets each event.
    pub on_event: Arc<dyn Fn(Event) + Send + Sync>,
    /// Ends the process with a status and without its exit handlers, in which the runtime would wait for a stuck GPU.
    pub exit: fn(i32) -> !,
}

impl Observer {
    pub(crate) fn tell(&self, event: Event) {
        (self.on_event)(event)
    }

    pub(crate) fn give_up(&self, error: Error) -> ! {
        self.tell(Event::Message(error.to_string()));
        (self.exit)(1)
    }
}
