//! The copies of a run, as a capture has them in mid-run and at the end, and as a live output gets them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use hiptracer_collect::{Collector, Progress, Recording, new_spool};
use hiptracer_model::settings::{Settings, Tool};
use hiptracer_model::timeline::{self, Engine, Event};
use hiptracer_model::*;
use hiptracer_spool::{Writer, clock};
use hiptracer_store::Capture;

const THREAD: ThreadId = ThreadId(1);
const QUEUE: QueueId = QueueId(1);
const COPY_KERNEL: KernelId = KernelId(1);

/// A copy's cause, engine and bytes, and whether it has times.
type Outline = (Option<u64>, Engine, Option<u64>, bool);

/// Writes records as an agent does.
struct Agent<'a> {
    recording: &'a Recording,
    writer: Writer<'a>,
    process: ProcessId,
}

impl Agent<'_> {
    fn now(&self) -> Ticks {
        self.recording.spool.clock().now()
    }

    fn introduce(&mut self) {
        let process = Process { id: self.process, pid: 7, host: "host".into(), rank: None, command: "test".into() };
        self.writer.record(&Record::Process(process));
        self.writer.record(&Record::Thread(Thread { id: THREAD, process: self.process, tid: 8 }));
        self.writer.record(&Record::Queue(Queue { id: QUEUE, process: self.process, device: Device(0) }));
    }

    fn copy_kernel(&mut self) {
        let name: String = "__amd_rocclr_copyBuffer".into();
        let kernel = Kernel { id: COPY_KERNEL, code: None, name, resources: None, arguments: Vec::new() };
        self.writer.record(&Record::Kernel(kernel));
    }

    /// Submits a piece of the copy that `call` describes, or a copy by itself.
    fn submit(&mut self, id: WorkId, call: Option<u64>) {
        let direction = Direction::HostToDevice;
        let kind: WorkKind = match id {
            WorkId::Dma(id) => {
                WorkKind::Dma(Dma { id, process: self.process, device: Some(Device(0)), direction, bytes: 8 })
            }
            WorkId::Dispatch(id) => WorkKind::Dispatch(Dispatch {
                id,
                queue: QUEUE,
                kernel: COPY_KERNEL,
                grid: [1; 3],
                workgroup: [1; 3],
                lds: 0,
                scratch: 0,
                arguments: None,
                copies: call.is_none().then_some((direction, 16)),
            }),
            WorkId::Barrier(_) => unreachable!("a barrier copies nothing"),
        };
        let event: Option<EventId> = call.map(EventId);
        let work = Work { event, stream: None, enqueued: self.now(), described: call.is_some(), kind };
        self.writer.record(&Record::Submitted(work));
    }

    fn done(&mut self, work: WorkId) {
        let enqueued: Ticks = self.recording.spool.origin().ticks;
        self.writer.record(&Record::Done(Done { work, enqueued, start: clock::now_ns(), end: clock::now_ns() + 5 }));
    }

    /// Returns from a call that copied 100 bytes.
    fn call(&mut self, call: u64, start: Ticks) {
        let src = Source::Memory(Place::linear(0x1000));
        let transfer =
            Transfer { direction: Direction::HostToDevice, extent: [100, 1, 1], dst: Place::linear(0x2000), src };
        let step = Step::Transfer(transfer);
        let effect =
            Effect { event: EventId(call), start, end: self.now(), device: Device(0), stream: Stream(0), step };
        self.writer.record(&Record::Effect(effect));
    }
}

/// Runs a scenario, which is given an agent, the settings and the path of the unfinished capture.
fn run(scenario: impl FnOnce(&Recording, Agent, &Settings, &Path)) {
    let folder = tempfile::tempdir().unwrap();
    let settings = Settings { spool: Some(folder.path().into()), ..Settings::read(|_| None, Tool::Trace).unwrap() };
    let output: PathBuf = folder.path().join("t.db");
    let (recording, _) = Recording::begin(new_spool(&settings).unwrap(), &output, &settings, Some("test")).unwrap();
    let (process, _seat) = recording.spool.join().unwrap();
    let mut agent = Agent { recording: &recording, writer: Writer::new(&recording.spool, process, THREAD), process };
    agent.introduce();
    scenario(&recording, agent, &settings, &folder.path().join("t.db.partial/capture.db"));
}

/// Collects until one batch has been stored, after which the collector asks for no rest.
fn collect(collector: &mut Collector) {
    collector.follow(|rest| {
        std::thread::sleep(rest);
        !rest.is_zero()
    });
}

fn copy_of(event: &Event) -> Option<timeline::Work<'static>> {
    let Event::Work(work @ timeline::Work { kind: timeline::WorkKind::Copy(transfer), .. }) = *event else {
        return None;
    };
    let timeline::Work { pid, device, queue, stream, enqueued, span, .. } = work;
    let kind = timeline::WorkKind::Copy(transfer);
    Some(timeline::Work { pid, device, queue, stream, enqueued, span, kind, cause: work.cause, ..Default::default() })
}

fn copies(path: &Path) -> Vec<timeline::Work<'static>> {
    let mut copies: Vec<timeline::Work> = Vec::new();
    let mut keep = |event: &Event| {
        copies.extend(copy_of(event));
        Ok(())
    };
    Capture::open(path).unwrap().brief_events(&mut keep).unwrap();
    copies
}

fn outlines(path: &Path) -> Vec<Outline> {
    let outline = |work: timeline::Work| {
        let timeline::WorkKind::Copy(transfer) = work.kind else { unreachable!("only copies are kept") };
        (work.cause.map(|cause| cause.0), transfer.engine.unwrap(), transfer.bytes, work.span.is_some())
    };
    copies(path).into_iter().map(outline).collect()
}

fn finish(collector: Collector, settings: &Settings) -> PathBuf {
    collector.finish(settings, Progress::new(false)).unwrap().path.unwrap()
}

fn dma(id: u64) -> WorkId {
    WorkId::Dma(DmaId(id))
}

fn dispatch(id: u64) -> WorkId {
    WorkId::Dispatch(DispatchId(id))
}

#[test]
fn a_running_capture_a_finished_one_and_a_live_output_agree() {
    run(|recording, mut agent, settings, partial| {
        let live: Arc<Mutex<Vec<timeline::Work>>> = Arc::default();
        let mut collector = Collector::new(recording, false).unwrap().unwrap();
        let seen = live.clone();
        collector.feed(Box::new(move |event: &Event| {
            // A capture that is read briefly gives no streams.
            seen.lock().unwrap().extend(copy_of(event).map(|work| timeline::Work { stream: None, ..work }));
            Ok(())
        }));
        agent.call(1, agent.now());
        let start: Ticks = agent.now();
        // The record of this piece's kernel comes in a later batch.
        agent.submit(dispatch(1), Some(2));
        agent.submit(dma(1), Some(2));
        agent.done(dispatch(1));
        agent.call(2, start);
        agent.submit(dma(2), None);
        agent.done(dma(2));
        collect(&mut collector);
        let alone: Outline = (None, Engine::Dma, Some(8), true);
        let by_cpu: Outline = (Some(1), Engine::Host, Some(100), true);
        assert_eq!(outlines(partial), [by_cpu, (Some(2), Engine::Dma, Some(100), false), alone]);

        agent.copy_kernel();
        agent.done(dma(1));
        collect(&mut collector);
        let so_far: Vec<timeline::Work> = copies(partial);
        assert_eq!(outlines(partial), [by_cpu, (Some(2), Engine::Dma, Some(100), true), alone]);

        // One never ends, and the call of another never returns.
        agent.submit(dispatch(2), None);
        agent.submit(dma(3), Some(3));
        agent.done(dma(3));
        let path: PathBuf = finish(collector, settings);
        assert_eq!(copies(&path)[..3], so_far);
        assert_eq!(
            outlines(&path)[3..],
            [(None, Engine::Kernel, Some(16), false), (Some(3), Engine::Dma, Some(8), true)]
        );
        let mut live: Vec<timeline::Work> = live.lock().unwrap().clone();
        live.sort_by_key(|work| work.enqueued);
        assert_eq!(live, copies(&path));
    });
}

#[test]
fn a_collector_that_takes_over_completes_the_copies_that_were_open() {
    run(|recording, mut agent, settings, partial| {
        let mut first = Collector::new(recording, false).unwrap().unwrap();
        agent.copy_kernel();
        let start: Ticks = agent.now();
        agent.submit(dma(1), Some(1));
        agent.call(1, start);
        agent.submit(dma(2), None);
        let start: Ticks = agent.now();
        agent.submit(dispatch(1), Some(2));
        collect(&mut first);
        drop(first);

        let mut second = Collector::new(recording, false).unwrap().unwrap();
        // A collector that is killed just after a commit leaves that batch to be read again.
        agent.submit(dma(2), None);
        agent.submit(dispatch(2), Some(2));
        agent.call(2, start);
        [dma(1), dma(2), dispatch(1), dispatch(2)].into_iter().for_each(|work| agent.done(work));
        collect(&mut second);
        let expected: [Outline; 3] = [
            (Some(1), Engine::Dma, Some(100), true),
            (None, Engine::Dma, Some(8), true),
            (Some(2), Engine::Kernel, Some(100), true),
        ];
        assert_eq!(outlines(partial), expected);
        let so_far: Vec<timeline::Work> = copies(partial);
        assert_eq!(copies(&finish(second, settings)), so_far);
    });
}

#[test]
fn a_piece_that_comes_after_its_call_joins_it_however_late() {
    for calls_between in [0, 10_000] {
        run(|recording, mut agent, settings, partial| {
            let mut collector = Collector::new(recording, false).unwrap().unwrap();
            (1..=1 + calls_between).for_each(|call| agent.call(call, agent.now()));
            collect(&mut collector);
            assert_eq!(outlines(partial)[0], (Some(1), Engine::Host, Some(100), true));
            agent.submit(dma(1), Some(1));
            agent.done(dma(1));
            let found: Vec<Outline> = outlines(&finish(collector, settings));
            assert_eq!((found.len() as u64, found[0]), (1 + calls_between, (Some(1), Engine::Dma, Some(100), true)));
        });
    }
}

#[test]
fn a_running_capture_counts_what_it_lacks_as_a_finished_one_does() {
    run(|recording, mut agent, settings, partial| {
        let counts = |path: &Path| {
            let problems: Vec<Problem> = Capture::open(path).unwrap().problems().unwrap();
            problems.into_iter().map(|problem| (problem.kind, problem.count)).collect::<Vec<(ProblemKind, u64)>>()
        };
        let mut collector = Collector::new(recording, false).unwrap().unwrap();
        (1..=3).for_each(|id| agent.submit(dma(id), None));
        recording.spool.skip_dispatch();
        collect(&mut collector);
        assert_eq!(counts(partial), [(ProblemKind::Skipped, 1), (ProblemKind::Unmeasured, 3)]);

        // The sums follow, even if the commit that stores this is too early for them and nothing comes after it.
        agent.done(dma(1));
        let expected = [(ProblemKind::Skipped, 1), (ProblemKind::Unmeasured, 2)];
        let began = std::time::Instant::now();
        collector.follow(|rest| {
            std::thread::sleep(rest);
            counts(partial) != expected && began.elapsed().as_secs() < 60
        });
        assert_eq!(counts(partial), expected);
        assert_eq!(counts(&finish(collector, settings)), expected);
    });
}
