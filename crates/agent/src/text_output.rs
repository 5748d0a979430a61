//! Writes rtg_tracer's text from a spool that this process has to itself.
//!
//! Each call writes the waiting lines before it returns to the program, so a crash or a kill loses none of them. A
//! thread would end with the program, and a helper process would end with the program's container.

use std::sync::Mutex;

use hiptracer_collect::{LiveSink, Relay, new_spool};
use hiptracer_model::settings::Settings;
use hiptracer_spool::Spool;

use crate::descriptors::{Descriptor, close_in_child};
use crate::guest::{lock, quietly, without_signals};
use crate::rtg::TextFormat;

pub struct TextOutput {
    pub spool: &'static Spool,
    /// Empty once the text has ended.
    relay: Mutex<Option<Relay<'static>>>,
}

impl TextOutput {
    pub fn new(settings: &Settings, format: &TextFormat) -> Result<TextOutput, Box<dyn std::error::Error>> {
        let sink: LiveSink = format.begin(settings.force)?;
        let spool: &'static Spool = Box::leak(Box::new(new_spool(settings)?.0));
        let relay = Relay::new(spool, sink, format.demangles)?;
        close_in_child(Descriptor::Collector, relay.descriptor());
        Ok(TextOutput { spool, relay: Some(relay).into() })
    }

    /// Removes the spool's name, once this process has joined it. Nothing would recover the spool of a killed process.
    pub fn unlink(&self) {
        let _ = std::fs::remove_file(self.spool.path());
    }

    /// Writes the lines that the spool holds.
    pub fn catch_up(&self) {
        self.update(Relay::catch_up);
    }

    /// Writes the last lines, and says what the text lacks.
    pub fn finish(&self) {
        self.update(|relay| {
            relay.finish();
            None
        });
    }

    fn update(&self, work: impl FnOnce(Relay<'static>) -> Option<Relay<'static>>) {
        let locked = || {
            let mut relay = lock(&self.relay);
            *relay = relay.take().and_then(work);
            if relay.is_none() {
                close_in_child(Descriptor::Collector, -1);
            }
        };
        // A signal handler that called `exit` would wait for a thread that needs the lock.
        without_signals(|| quietly(locked));
    }
}
