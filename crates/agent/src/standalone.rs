//! Collecting on a thread of the program, when no command line does it.
//!
//! The processes of a tree share one spool. One of them collects, another takes over when it exits or dies, and the last
//! one out completes the capture.

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use hiptracer_collect::{Collector, Error, Progress, Recording, identity, new_spool, say};
use hiptracer_model::settings::{Settings, var};
use hiptracer_spool::{Lock, Seat, Spool};

use crate::guest::{self, lock};
use crate::lifetime::{Descriptor, close_in_child};

/// How often a process that is not the collector looks whether there still is one.
const STANDBY: Duration = Duration::from_millis(20);
/// How long an exit waits for the capture. After that it is left for the next command to recover.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Standalone {
    recording: Recording,
    settings: Settings,
    pid: u32,
    member: Mutex<Option<Lock>>,
    exiting: AtomicBool,
    done: AtomicBool,
}

impl Standalone {
    pub fn new(settings: &Settings) -> Result<&'static Standalone, Error> {
        let (pid, rank) = (std::process::id(), identity::rank());
        let mut output: PathBuf = identity::output_name(&settings.output, pid, rank);
        if std::env::var_os(var::SESSION).is_some() && output == settings.output {
            // The name is that of a command line which is out of reach, and no rank or pid sets it apart.
            output = identity::with_tag(&output, &format!("{}.{pid}", identity::host()));
        }
        let (recording, _door) = Recording::begin(new_spool(settings)?, &output, settings, None)?;
        let member =
            recording.spool.take(Seat::Member).map_err(|error| Error::Spool(recording.spool.path().into(), error))?;
        member.iter().for_each(|member| close_in_child(Descriptor::Member, member.descriptor()));
        let (exiting, done) = Default::default();
        Ok(Box::leak(Box::new(Standalone {
            recording,
            settings: settings.clone(),
            pid,
            member: member.into(),
            exiting,
            done,
        })))
    }

    pub fn spool(&self) -> &Spool {
        &self.recording.spool
    }

    pub fn start(&'static self) {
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
        if self.spool().is_taken(Seat::Member) {
            // The next one through the door must find the collector's seat free.
            drop(collector);
        } else if let Some(collector) = collector.map_or_else(try_to_collect, |own| Ok(Some(own)))? {
            collector.finish(&self.settings, Progress::new(true))?.report();
        }
        Ok(())
    }

    /// Waits for the collector's thread to hand over or complete the capture. A signal handler may call this.
    pub fn exit(&self, patience: Option<Duration>) {
        // A child of `vfork` sees its parent's memory.
        if std::process::id() != self.pid {
            return;
        }
        self.exiting.store(true, Release);
        let began: Instant = Instant::now();
        while !self.done.load(Acquire) && began.elapsed() < patience.unwrap_or(PATIENCE) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
