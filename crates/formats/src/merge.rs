//! What changes in events when separate runs are read as one.

use hiptracer_model::timeline::{Attributes, Event, Subject, WorkKind};
use hiptracer_model::{DispatchId, Pid};
use rustc_hash::{FxHashMap, FxHashSet};

/// An event on a clock that started this much earlier.
pub fn shifted<'a>(mut event: Event<'a>, shift: u64) -> Event<'a> {
    let times: [Option<&mut u64>; 3] = match &mut event {
        Event::Call(call) => [Some(&mut call.start), call.end.as_mut(), None],
        Event::Marker(marker) => [Some(&mut marker.start), marker.end.as_mut(), None],
        Event::Allocation(memory) => [Some(&mut memory.start), memory.end.as_mut(), None],
        Event::Work(work) => {
            let (start, end) = work.span.as_mut().map(|span| (&mut span.start, &mut span.end)).unzip();
            [start, end, work.enqueued.as_mut()]
        }
        Event::Attributes(Attributes { subject: Subject::Range(_, span), .. }) => {
            [Some(&mut span.start), Some(&mut span.end), None]
        }
        Event::Collective(collective) => {
            let (start, end) = collective.span.as_mut().map(|span| (&mut span.start, &mut span.end)).unzip();
            [start, end, Some(&mut collective.issued)]
        }
        Event::GraphRange(range) => [Some(&mut range.launched), range.opened.as_mut(), None],
        Event::Watched(watched) => [Some(&mut watched.until), None, None],
        Event::LeftOut(left_out) => [Some(&mut left_out.span.start), Some(&mut left_out.span.end), None],
        Event::Epoch(epoch) => return Event::Epoch(epoch.saturating_sub(shift)),
        _ => return event,
    };
    times.into_iter().flatten().for_each(|time| *time = time.saturating_add(shift));
    event
}

/// Takes this pid, or else the first that is free of those that stand for it.
pub fn take_free(taken: &mut FxHashSet<Pid>, mut pid: Pid) -> Pid {
    while !taken.insert(pid) {
        pid.0 = pid.0.wrapping_add(Pid::STRIDE);
    }
    pid
}

/// Keeps the processes and dispatches of separate runs apart.
#[derive(Default)]
pub struct Names {
    taken: FxHashSet<Pid>,
    pids: FxHashMap<Pid, Pid>,
    /// The new id of this run's first process.
    first: Option<Pid>,
    dispatch_offset: u64,
    next_dispatch: u64,
}

impl Names {
    /// Begins another run.
    pub fn begin(&mut self) {
        self.pids.clear();
        self.first = None;
        self.dispatch_offset = self.next_dispatch;
    }

    fn pid(&mut self, pid: &mut Pid) {
        *pid = *self.pids.entry(*pid).or_insert_with(|| take_free(&mut self.taken, *pid));
        self.first.get_or_insert(*pid);
    }

    /// The process of work that names none: its run's first, or else a new one. It is never another run's.
    fn unnamed(&mut self) -> Pid {
        self.first.unwrap_or_else(|| {
            let mut pid = Pid::default();
            self.pid(&mut pid);
            pid
        })
    }

    /// The new ids of this run's processes so far.
    pub fn processes(&self) -> impl Iterator<Item = Pid> {
        self.pids.values().copied()
    }

    fn dispatch(&mut self, id: &mut DispatchId) {
        id.0 = id.0.wrapping_add(self.dispatch_offset);
        self.next_dispatch = self.next_dispatch.max(id.0.saturating_add(1));
    }

    pub fn rename<'a>(&mut self, mut event: Event<'a>) -> Event<'a> {
        match &mut event {
            Event::Process(process) => self.pid(&mut process.pid),
            Event::Gpu(gpu) => match &mut gpu.pid {
                Some(pid) => self.pid(pid),
                None => gpu.pid = self.first.filter(|_| self.pids.len() == 1),
            },
            Event::Call(call) => self.pid(&mut call.pid),
            Event::Marker(marker) => self.pid(&mut marker.pid),
            Event::Allocation(allocation) => self.pid(&mut allocation.pid),
            Event::Collective(collective) => {
                self.pid(&mut collective.pid);
                collective.dispatches.iter_mut().flatten().for_each(|id| self.dispatch(id));
            }
            Event::Member(member) => self.pid(&mut member.pid),
            Event::Progress(progress) => self.pid(&mut progress.pid),
            Event::GraphRange(range) => {
                self.pid(&mut range.pid);
                self.dispatch(&mut range.dispatch);
            }
            Event::Watched(watched) => self.pid(&mut watched.pid),
            Event::LeftOut(left_out) => self.pid(&mut left_out.pid),
            Event::Counter(counter) => self.dispatch(&mut counter.dispatch),
            Event::Work(work) => {
                work.pid.iter_mut().for_each(|pid| self.pid(pid));
                work.pid.get_or_insert_with(|| self.unnamed());
                if let WorkKind::Kernel(kernel) = &mut work.kind {
                    kernel.id.iter_mut().for_each(|id| self.dispatch(id));
                }
            }
            Event::Attributes(attributes) => {
                self.pid(&mut attributes.pid);
                if let Subject::Dispatch(id) = &mut attributes.subject {
                    self.dispatch(id);
                }
            }
            Event::Epoch(_) | Event::Problem(_) | Event::Frame(_) => {}
        }
        event
    }
}
