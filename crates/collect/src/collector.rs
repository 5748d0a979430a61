//! Follows a spool while the program runs, and completes the capture afterwards.

use std::fs;
use std::io;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hiptracer_model::settings::Settings;
use hiptracer_model::{Problem, ProblemKind, ProcessId};
use hiptracer_spool::clock::{self, Reading};
use hiptracer_spool::{Batch, Reader, Seat, Spool};
use hiptracer_store::{Retention, Summary, Writer};

use crate::error::{Error, Result};
use crate::guard::{CAPTURE, Guard};
use crate::identity::with_tag;
use crate::ingest::Ingest;
use crate::live::{Live, LiveSink};
use crate::progress::{Progress, say};
use crate::recording::{Partial, Recording};
use crate::serving::Switching;

/// One transaction takes at most this many full chunks, which bounds the collector's memory.
pub(crate) const BATCH_CHUNKS: usize = 16;
/// How long to rest when no batch is due.
const REST: Duration = Duration::from_millis(5);
/// Entries that make no whole batch wait this long at most.
const LATENCY: Duration = Duration::from_millis(100);
/// How often to look for processes that have ended.
const CHORES: Duration = Duration::from_secs(1);

type StoreResult<T> = hiptracer_store::Result<T>;

/// The one reader of a recording's spool.
pub struct Collector<'a> {
    pub(crate) recording: &'a Recording,
    pub(crate) reader: Reader<'a>,
    /// After a failure to write, the failure.
    pub(crate) ingest: StoreResult<Ingest>,
    live: Option<Live>,
    pub(crate) switching: Option<Switching>,
}

/// How a recording ended.
#[derive(Debug)]
pub struct Outcome {
    /// Where the capture is, unless it was empty and an older one had the name.
    pub path: Option<PathBuf>,
    /// What it holds.
    pub summary: Summary,
}

impl Outcome {
    /// Says where the capture is, and what it lacks.
    pub fn report(&self) {
        let Summary { events, dispatches, copies, problems, .. } = &self.summary;
        if let Some(path) = &self.path {
            let counts =
                [(events, "call", "calls"), (dispatches, "dispatch", "dispatches"), (copies, "copy", "copies")];
            let counts = counts.map(|(&count, one, many)| format!("{count} {}", if count == 1 { one } else { many }));
            say(format_args!("{}: {}", path.display(), counts.join(", ")));
        }
        problems.iter().for_each(|problem| say(format_args!("{problem}")));
    }
}

impl<'a> Collector<'a> {
    /// Becomes the collector, unless another process is. With `debug`, each call is printed.
    pub fn new(recording: &'a Recording, debug: bool) -> Result<Option<Collector<'a>>> {
        let reader =
            Reader::new(&recording.spool).map_err(|error| Error::Spool(recording.spool.path().into(), error))?;
        Ok(reader.map(|reader| {
            let store: StoreResult<Writer> = Writer::resume(&recording.partial.database());
            let mut ingest: StoreResult<Ingest> = store.map(|store| Ingest::new(store, reader.timebase(), debug));
            ingest.iter_mut().for_each(|ingest| ingest.retention = recording.spool.keep_last().map(Retention::new));
            Collector { recording, reader, ingest, live: None, switching: None }
        }))
    }

    /// Also gives a sink each event as it ends. The sink is finished with the capture.
    pub fn feed(&mut self, sink: LiveSink) {
        match Live::new(sink, self.reader.timebase()) {
            Ok(live) => self.live = Some(live),
            Err(error) => say_cut(&error),
        }
    }

    /// Runs a step of the live output, which ends at its first failure.
    fn output(&mut self, step: impl FnOnce(&mut Live, &Reader) -> io::Result<()>) {
        if let Some(Err(error)) = self.live.as_mut().map(|live| step(live, &self.reader)) {
            say_cut(&error);
            self.live = None;
        }
    }

    /// The descriptor that a forked child must close.
    pub fn descriptor(&self) -> RawFd {
        self.reader.descriptor()
    }

    /// Collects until `rest`, which may sleep for up to the time that it is given, says to stop.
    pub fn follow(&mut self, mut rest: impl FnMut(Duration) -> bool) {
        let mut stored = Instant::now();
        let mut chores = Instant::now();
        let mut forgot = Instant::now();
        // A large batch costs much less for each event, but the program must not run out of chunks meanwhile.
        let least_chunks: usize = (self.recording.spool.cap_chunks() / 8).clamp(1, BATCH_CHUNKS);
        loop {
            self.serve(false);
            if self.retention().is_some_and(|retention| forgot.elapsed() > retention.interval()) {
                self.forget();
                forgot = Instant::now();
            }
            if chores.elapsed() > CHORES {
                self.note_ended_processes(chores.elapsed());
                self.recording.partial.touch();
                self.reap(false);
                self.serve(true);
                chores = Instant::now();
            }
            let batch: Batch = self.reader.batch(BATCH_CHUNKS);
            let due: bool = batch.full_chunks() >= least_chunks || !batch.is_empty() && stored.elapsed() > LATENCY;
            let busy: bool = due && self.ingest.is_ok();
            if busy {
                self.store(batch);
                stored = Instant::now();
            } else if self.ingest.as_ref().is_ok_and(|ingest| ingest.store.are_sums_due()) {
                self.attempt(|ingest, _| ingest.commit());
            }
            if !rest(if busy { Duration::ZERO } else { REST }) {
                return;
            }
        }
    }

    /// Runs a step of storing. The first failure closes the spool, so that the program runs on without waiting.
    fn attempt(&mut self, step: impl FnOnce(&mut Ingest, &Reader) -> StoreResult<()>) -> bool {
        if let Ok(ingest) = &mut self.ingest
            && let Err(error) = step(ingest, &self.reader)
        {
            self.ingest = Err(error);
        }
        if self.ingest.is_err() {
            self.recording.spool.close();
        }
        self.ingest.is_ok()
    }

    fn retention(&self) -> Option<&Retention> {
        self.ingest.as_ref().ok()?.retention.as_ref()
    }

    /// Forgets old events, if this is a flight recorder.
    pub(crate) fn forget(&mut self) {
        let spool: &Spool = &self.recording.spool;
        if self.retention().is_some() {
            self.attempt(|ingest, _| ingest.forget(|process| spool.is_taken(Seat::Writer(process))));
        }
    }

    /// Notes that the processes which have ended were last known to be alive this long ago.
    fn note_ended_processes(&mut self, since: Duration) {
        let spool: &Spool = &self.recording.spool;
        let moment: u64 = clock::wall_ns().saturating_sub(since.as_nanos() as u64);
        self.attempt(|ingest, _| {
            let mut ended = ingest.processes.extract_if(.., |process| !spool.is_taken(Seat::Writer(*process)));
            ended.try_for_each(|process| ingest.store.watched_until(Some(process), moment))
        });
    }

    fn reap(&mut self, all: bool) {
        let open = self.reader.reap(all);
        self.output(|live, _| open.iter().try_for_each(|call| live.open_call(call)));
        self.attempt(|ingest, _| open.into_iter().try_for_each(|call| ingest.open_call(call)));
    }

    pub(crate) fn store(&mut self, batch: Batch) {
        let spool: &Spool = &self.recording.spool;
        let sequences = spool.counters();
        // Taken after the batch, so that every time in it lies between two readings.
        let reading: Option<Reading> = self.reader.read_clocks();
        self.output(|live, reader| {
            reading.into_iter().for_each(|reading| live.timebase.extend(reading));
            reader.entries(&batch).try_for_each(|(thread, entry)| live.entry(thread, &entry))?;
            live.flush()
        });
        let stored: bool = self.attempt(|ingest, reader| {
            reading.into_iter().for_each(|reading| ingest.timebase.extend(reading));
            reader.entries(&batch).try_for_each(|(thread, entry)| ingest.entry(thread, entry))?;
            left_out(spool).try_for_each(|problem| ingest.store.problem(ProcessId(0), &problem))?;
            ingest.store.set_sequences(&sequences)?;
            ingest.commit()
        });
        if stored {
            self.reader.commit(batch);
        }
    }

    /// Notes a problem that belongs to no process.
    pub fn problem(&mut self, kind: ProblemKind, count: u64, message: &str) {
        self.attempt(|ingest, _| ingest.problem(kind, count, message));
    }

    /// Closes the spool, stores what is left in it, and gives the capture its name.
    pub fn finish(mut self, settings: &Settings, mut progress: Progress) -> Result<Outcome> {
        self.recording.partial.touch();
        self.drain(&mut progress);
        if let Some(pattern) = &settings.selection.kernels.keep
            && self.ingest.as_ref().is_ok_and(|ingest| ingest.store.dispatches().is_ok_and(|count| count == 0))
        {
            let message: String = format!("no dispatch matched the kernel filter {:?}", pattern.as_str());
            self.problem(ProblemKind::Skipped, 1, &message);
        }
        if let Some(pattern) = &settings.selection.marker
            && self.ingest.as_ref().is_ok_and(|ingest| ingest.store.markers().is_ok_and(|count| count == 0))
        {
            self.problem(ProblemKind::Skipped, 1, &format!("no range matched the marker {:?}", pattern.as_str()));
        }
        // The program itself may have written a file of that name meanwhile.
        let keep_older: bool = Guard::new(settings.force).check(&self.recording.partial.output, CAPTURE).is_err();
        let live: Option<Live> = self.live.take();
        let outcome: Result<Outcome> = self.conclude(keep_older);
        let problems: &[Problem] = outcome.as_ref().map_or(&[], |outcome| &outcome.summary.problems);
        live.and_then(|live| live.finish(problems).err()).iter().for_each(say_cut);
        progress.end(outcome.as_ref().is_ok_and(|outcome| outcome.path.is_some()));
        outcome
    }

    fn drain(&mut self, progress: &mut Progress) {
        self.recording.spool.close();
        self.reap(true);
        progress.begin(self.reader.count(&self.reader.batch(usize::MAX)));
        // A process that outlives the program goes on filling its open chunks, so only full ones are waited for.
        let mut more: bool = true;
        while more && self.ingest.is_ok() {
            let batch: Batch = self.reader.batch(BATCH_CHUNKS);
            let count: u64 = self.reader.count(&batch);
            more = batch.full_chunks() > 0;
            self.store(batch);
            progress.advance(count);
            // The spool may hold far more than is kept.
            self.forget();
        }
    }

    fn conclude(self, keep_older: bool) -> Result<Outcome> {
        let outcome: Result<Outcome> =
            conclude(&self.recording.partial, self.ingest.map(|ingest| ingest.store), keep_older);
        let _ = fs::remove_file(self.recording.spool.path());
        outcome
    }
}

/// The problems that the spool counts: events that never reached it.
pub(crate) fn left_out(spool: &Spool) -> impl Iterator<Item = Problem> {
    let counts: [(ProblemKind, u64, &str); 2] = [
        (ProblemKind::Lost, spool.dropped(), "events were dropped, since the spool had no room for them"),
        (
            ProblemKind::Skipped,
            spool.skipped_dispatches(),
            "dispatches were left out by a filter, a time window or a pause",
        ),
    ];
    let problems = counts.into_iter().map(|(kind, count, message)| Problem { kind, count, message: message.into() });
    problems.filter(|problem| problem.count > 0)
}

pub(crate) fn say_cut(error: &io::Error) {
    say(format_args!("the live output ends early: {error}"));
}

/// Finishes a capture and names it. An older capture gives way only to one that is complete and not empty.
fn conclude(partial: &Partial, store: StoreResult<Writer>, keep_older: bool) -> Result<Outcome> {
    let output: &Path = &partial.output;
    let note_end =
        |store: Writer| partial.last_seen().map_or(Ok(()), |moment| store.watched_until(None, moment)).map(|()| store);
    match store.and_then(note_end).and_then(Writer::finish) {
        Ok(summary) if summary.processes == 0 && output.exists() => {
            partial.discard();
            say(format_args!("nothing was recorded, so {} is left as it was", output.display()));
            Ok(Outcome { path: None, summary })
        }
        Ok(summary) => {
            if keep_older && output.exists() {
                let older: PathBuf = with_tag(output, "older");
                fs::rename(output, &older).map_err(|error| Error::Output(older.clone(), error))?;
                say(format_args!("the file that had its name is now {}", older.display()));
            }
            partial.publish(output)?;
            Ok(Outcome { path: Some(output.into()), summary })
        }
        Err(error) => {
            let message = format!("the capture ends early: {error}");
            let name = with_tag(output, "incomplete");
            let _ = reopen_with_loss(partial, message).and_then(Writer::finish);
            match partial.publish(&name) {
                Ok(()) => say(format_args!("events were lost; those stored until then are in {}", name.display())),
                Err(_) => partial.discard(),
            }
            Err(Error::Store(output.into(), error))
        }
    }
}

/// Reopens a capture to note one last problem.
fn reopen_with_loss(partial: &Partial, message: String) -> StoreResult<Writer> {
    let store = Writer::resume(&partial.database())?;
    store.problem(ProcessId(0), &Problem { kind: ProblemKind::Lost, count: 1, message })?;
    Ok(store)
}

/// Completes the capture at `output` from what a killed run left, if one did, and says so.
pub fn recover(output: &Path) -> Result<Option<Outcome>> {
    let Ok(output) = crate::check_output(output) else { return Ok(None) };
    let partial = Partial::of(output.clone());
    let Some(owner) = partial.owner() else { return Ok(None) };
    if owner.is_alive() {
        return Err(Error::Busy(output));
    }
    say(format_args!("recovering {} from a run that was killed", output.display()));
    let outcome: Outcome = match owner.open_spool() {
        Some(spool) => {
            let recording = Recording { spool, partial };
            let mut collector = Collector::new(&recording, false)?.ok_or(Error::Busy(output))?;
            let message: &str = "the run was killed, and the capture recovered from its spool";
            collector.problem(ProblemKind::Interrupted, 1, message);
            collector.drain(&mut Progress::silent());
            collector.conclude(true)?
        }
        None => {
            let message: String = "the run was killed and its spool is gone, so its last events are missing".into();
            conclude(&partial, reopen_with_loss(&partial, message), true)?
        }
    };
    outcome.report();
    Ok(Some(outcome))
}
