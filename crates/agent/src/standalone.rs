//! Collecting on a thread of the program, when no command line does it.
//!
//! The processes of a tree share one spool. One of them collects, another takes over when it exits or dies, and the last
//! one out completes the capture.

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use hiptracer_collect::{Collector, Error, Progress, Recording, identity, new_spool, say};
use hiptracer_model::settings::{Settings, var};
use hiptracer_spool::{Lock, Seat, Spool};

use crate::descriptors::{Descriptor, close_in_child};
use crate::guest::{self, lock};
use crate::polling::wait_until;
use crate::rtg::Rtg;
use crate::text_output::TextOutput;

/// How often a process that is not the collector looks whether there still is one.
const STANDBY: Duration = Duration::from_millis(20);
/// How long an exit waits for the capture. After that it is left for the next command to recover.
const TIMEOUT: Duration = Duration::from_secs(600);

pub struct Standalone {
    output_kind: Output,
    pid: u32,
    exiting: AtomicBool,
    done: AtomicBool,
}

/// What the collector makes of the spool.
enum Output {
    Capture(Box<TreeMember>),
    /// rtg_tracer's text, for which each process has a spool of its own.
    Text(Box<TextOutput>),
}

/// This process's part in the recording of its tree.
struct TreeMember {
    recording: Recording,
    settings: Settings,
    member: Mutex<Option<Lock>>,
}

impl Output {
    fn capture(settings: &Settings) -> Result<Output, Error> {
        let pid = std::process::id();
        let rank = identity::rank();
        let mut output: PathBuf = identity::output_name(&settings.output, pid, rank);
        if std::env::var_os(var::SESSION).is_some() && output == settings.output {
            // The name is that of a command line which is out of reach, and no rank or pid sets it apart.
            output = identity::with_tag(&output, &format!("{}.{pid}", identity::host()));
        }
        let (recording, _door) = Recording::begin(new_spool(settings)?, &output, settings, None)?;
        let member =
            recording.spool.take(Seat::Member).map_err(|error| Error::Spool(recording.spool.path().into(), error))?;
        member.iter().for_each(|member| close_in_child(Descriptor::Member, member.descriptor()));
        Ok(Output::Capture(Box::new(TreeMember { recording, settings: settings.clone(), member: member.into() })))
    }
}

impl Standalone {
    pub fn new(settings: &Settings, rtg: Option<&Rtg>) -> Result<&'static Standalone, Box<dyn std::error::Error>> {
        let output_kind: Output = match rtg {
            Some(rtg) => Output::Text(Box::new(TextOutput::new(settings, &rtg.format)?)),
            None => Output::capture(settings)?,
        };
        let (exiting, done) = Default::default();
        Ok(Box::leak(Box::new(Standalone { output_kind, pid: std::process::id(), exiting, done })))
    }

    pub fn spool(&self) -> &Spool {
        match &self.output_kind {
            Output::Capture(shared) => &shared.recording.spool,
            Output::Text(text) => text.spool,
        }
    }

    pub fn start(&'static self) {
        self.text().inspect(|text| text.unlink());
        let work = || {
            if let Some(Err(error)) = guest::quietly(|| self.collect()) {
                say(format_args!("{error}"));
            }
            self.done.store(true, Release);
        };
        if let Err(error) = guest::spawn("hiptracer", work) {
            say(format_args!("cannot start the collector's thread: {error}"));
            self.done.store(true, Release);
        }
    }

    fn collect(&self) -> Result<(), Error> {
        let rest = |time: Duration| {
            std::thread::sleep(time);
            !self.exiting.load(Acquire)
        };
        match &self.output_kind {
            Output::Capture(shared) => shared.collect(rest)?,
            Output::Text(text) => {
                // GPU work may end while the program makes no call.
                while rest(STANDBY) {
                    text.catch_up();
                }
                text.finish();
            }
        }
        Ok(())
    }

    /// The text, if that is what this process makes of its spool.
    #[inline]
    pub fn text(&self) -> Option<&TextOutput> {
        match &self.output_kind {
            Output::Capture(_) => None,
            Output::Text(text) => Some(text),
        }
    }

    /// Waits for the collector's thread to hand over or complete the capture. A signal handler may call this.
    pub fn exit(&self, timeout: Option<Duration>) {
        // A child of `vfork` sees its parent's memory.
        if std::process::id() != self.pid {
            return;
        }
        self.exiting.store(true, Release);
        wait_until(timeout.unwrap_or(TIMEOUT), || self.done.load(Acquire));
    }
}

impl TreeMember {
    fn collect(&self, rest: impl Fn(Duration) -> bool) -> Result<(), Error> {
        let try_to_collect = || Collector::new(&self.recording, self.settings.debug);
        let mut collector: Option<Collector> = try_to_collect()?;
        while collector.is_none() && rest(STANDBY) {
            collector = try_to_collect()?;
        }
        if let Some(collector) = &mut collector {
            close_in_child(Descriptor::Collector, collector.descriptor());
            collector.follow(rest);
            close_in_child(Descriptor::Collector, -1);
        }
        let _door: Lock = self.recording.door()?;
        close_in_child(Descriptor::Member, -1);
        lock(&self.member).take();
        if self.recording.spool.is_taken(Seat::Member) {
            // The next one through the door must find the collector's seat free.
            drop(collector);
        } else if let Some(collector) = collector.map_or_else(try_to_collect, |own| Ok(Some(own)))? {
            collector.finish(&self.settings, Progress::new(true))?.report();
        }
        Ok(())
    }
}
