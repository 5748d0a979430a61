//! Cuts a run down to a time, to marked ranges, or to some kernels, devices or processes.
//!
//! Events come in any order, so a cut first reads its source for what its choices depend on: once for the start and the
//! ranges, once for the calls if work goes by them, and once for the dispatches if there are counters.

mod survey;

use std::fmt::{self, Display, Formatter};
use std::io;
use std::time::Duration;

use hiptracer_model::settings::Filter;
use hiptracer_model::timeline::{Domain, Event, Kernel, Sink, Span, Subject, Work, WorkKind};
use hiptracer_model::{Device, Numbers, Pid, ProblemKind};
use hiptracer_store::import::IdSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::{Error, Result};
use crate::problems::report;
use survey::Survey;

const VERDICT_BYTES: usize = 16 << 20;

/// Yields all of a source's events.
pub(crate) type Pass<'a> = &'a dyn Fn(&mut dyn Sink) -> Result<()>;

/// What to keep of a run. An event must pass every filter that is set, and keeps its own times.
#[derive(Clone, Debug, Default)]
pub struct Cut {
    /// Leaves out what ended before this long after the first event began.
    pub from: Option<Duration>,
    /// Leaves out what began this long after that, or later.
    pub to: Option<Duration>,
    /// Keeps what a process began during its ranges with such a message, and the work that it launched then.
    pub marker: Filter,
    /// Leaves out other kernels, by mangled or demangled name.
    pub kernel: Filter,
    /// If there are any, leaves out the work and the memory of other devices.
    pub devices: Vec<Device>,
    /// If there are any, leaves out other processes.
    pub processes: Vec<Pid>,
    /// Leaves out the processes of other ranks.
    pub ranks: Option<Numbers>,
    /// Whether it is applied to a share of a job, which need not have each of the devices and processes.
    pub is_share: bool,
}

fn list(items: impl IntoIterator<Item: Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<String>>().join(separator)
}

impl Cut {
    /// Each filter that is set, as on the command line: the times, the marker, the kernel, the devices, the
    /// processes and the ranks.
    fn flags(&self) -> [Option<String>; 6] {
        let time = |flag: &str, time: Option<Duration>| time.map(|time| format!("--{flag} {time:?}").replace('µ', "u"));
        let pattern = |flag: &str, filter: &Filter| filter.keep.as_ref().map(|pattern| format!("--{flag} '{pattern}'"));
        let times: String = list([time("from", self.from), time("to", self.to)].iter().flatten(), " ");
        [
            (!times.is_empty()).then_some(times),
            pattern("marker", &self.marker),
            pattern("kernel", &self.kernel),
            (!self.devices.is_empty()).then(|| format!("--device {}", list(&self.devices, ","))),
            (!self.processes.is_empty()).then(|| format!("--process {}", list(&self.processes, ","))),
            self.ranks.as_ref().map(|ranks| format!("--rank {ranks}")),
        ]
    }

    /// Whether it can leave anything out.
    pub fn is_set(&self) -> bool {
        self.flags().iter().any(Option::is_some)
    }

    fn has_device(&self, device: Option<Device>) -> bool {
        self.devices.is_empty() || device.is_some_and(|device| self.devices.contains(&device))
    }
}

impl Display for Cut {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&list(self.flags().iter().flatten(), " "))
    }
}

/// Asks a filter once for each name.
#[derive(Default)]
struct Verdicts(FxHashMap<Box<str>, bool>, usize);

impl Verdicts {
    fn keeps(&mut self, filter: &Filter, name: &str) -> bool {
        self.0.get(name).copied().unwrap_or_else(|| {
            self.1 += name.len() + 64;
            if self.1 > VERDICT_BYTES {
                *self = Verdicts::default();
            }
            *self.0.entry(name.into()).or_insert(filter.keeps(&[name]))
        })
    }

    fn keeps_kernel(&mut self, filter: &Filter, kernel: &Kernel) -> bool {
        !filter.is_set() || [kernel.name].into_iter().chain(kernel.mangled).any(|name| self.keeps(filter, name))
    }
}

/// A cut, with what it has learnt of one source.
#[derive(Default)]
pub(crate) struct Plan {
    cut: Cut,
    /// When the first event began.
    pub origin: u64,
    survey: Survey,
    /// Its end is the first moment that is left out.
    window: Span,
    /// The calls that began outside the ranges and inside them.
    calls: [IdSet<Pid>; 2],
    /// The calls within the window.
    timely: IdSet<Pid>,
    dispatches: IdSet<()>,
}

/// One side of the window, for a process's calls or for its work on one GPU.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Edge {
    pid: Option<Pid>,
    device: Option<Option<Device>>,
    is_end: bool,
}

/// From its start to its end, where a range or an allocation with no end lasts for ever.
fn life(event: &Event) -> Option<Span> {
    match event {
        Event::Marker(marker) => Some(Span { start: marker.start, end: marker.end.unwrap_or(u64::MAX) }),
        Event::Allocation(memory) => Some(Span { start: memory.start, end: memory.end.unwrap_or(u64::MAX) }),
        Event::Work(work) => work.span.or(work.enqueued.map(moment)),
        event => event.span(),
    }
}

/// The process, which may be unknown, of an event that has one.
fn owner(event: &Event) -> Option<Option<Pid>> {
    match event {
        Event::Process(process) => Some(Some(process.pid)),
        Event::Call(call) => Some(Some(call.pid)),
        Event::Marker(marker) => Some(Some(marker.pid)),
        Event::Allocation(memory) => Some(Some(memory.pid)),
        Event::Work(work) => Some(work.pid),
        Event::Collective(collective) => Some(Some(collective.pid)),
        Event::Member(member) => Some(Some(member.pid)),
        Event::Progress(progress) => Some(Some(progress.pid)),
        Event::GraphRange(range) => Some(Some(range.pid)),
        Event::Watched(watched) => Some(Some(watched.pid)),
        Event::LeftOut(left_out) => Some(Some(left_out.pid)),
        Event::Gpu(gpu) => gpu.pid.map(Some),
        Event::Attributes(attributes) => Some(Some(attributes.pid)),
        Event::Epoch(_) | Event::Counter(_) | Event::Problem(_) | Event::Frame(_) => None,
    }
}

fn moment(time: u64) -> Span {
    Span { start: time, end: time }
}

impl Plan {
    pub fn new(cut: Cut, pass: Pass) -> Result<Plan> {
        let survey = Survey::of(&cut, pass)?;
        survey.check(&cut)?;
        let start: u64 = survey.whole.unwrap_or_default().start;
        let at = |time: Duration| start.saturating_add(time.as_nanos().try_into().unwrap_or(u64::MAX));
        let window = Span { start: cut.from.map_or(0, at), end: cut.to.map_or(u64::MAX, at) };
        let mut plan = Plan { cut, origin: start, survey, window, ..Plan::default() };
        if plan.cut.marker.is_set() || plan.survey.has_untimed_work && plan.has_window() {
            pass(&mut |event: &Event| {
                if let (Event::Call(call), Some(span)) = (event, life(event))
                    && let Some(id) = call.id
                {
                    plan.calls[usize::from(plan.is_marked(Some(call.pid), moment(call.start)))].insert(call.pid, id.0);
                    _ = plan.is_timely(span) && plan.timely.insert(call.pid, id.0);
                }
                Ok(())
            })?;
        }
        if plan.survey.refers_to_dispatches {
            let mut kernels = Verdicts::default();
            pass(&mut |event: &Event| {
                if let Event::Work(Work { kind: WorkKind::Kernel(Kernel { id: Some(id), .. }), .. }) = event {
                    _ = plan.keeps(event, &mut kernels) && plan.dispatches.insert((), id.0);
                }
                Ok(())
            })?;
        }
        Ok(plan)
    }

    pub fn kept_times(&self, pid: Pid) -> (Span, Option<Vec<Span>>) {
        (self.window, self.cut.marker.is_set().then(|| self.survey.ranges.get(&pid).cloned().unwrap_or_default()))
    }

    fn has_process(&self, pid: Option<Pid>) -> bool {
        (self.cut.processes.is_empty() || pid.is_some_and(|pid| self.cut.processes.contains(&pid)))
            && (self.cut.ranks.is_none() || pid.is_some_and(|pid| self.survey.ranked.contains(&pid)))
    }

    fn has_window(&self) -> bool {
        self.cut.from.is_some() || self.cut.to.is_some()
    }

    fn is_timely(&self, span: Span) -> bool {
        span.start < self.window.end && span.end.max(span.start) >= self.window.start
    }

    fn is_marked(&self, pid: Option<Pid>, span: Span) -> bool {
        !self.cut.marker.is_set() || self.survey.touches_range(pid, span)
    }

    fn keeps_work(&self, work: &Work, life: Option<Span>) -> bool {
        let is_in =
            |calls: &IdSet<Pid>| work.cause.is_some_and(|call| calls.contains(work.pid.unwrap_or_default(), call.0));
        // Without its call, the best sign of when work was launched is when it was handed over, and then when it began.
        let launch: Option<Span> = work.enqueued.or(life.map(|life| life.start)).map(moment);
        let is_marked =
            || is_in(&self.calls[1]) || !is_in(&self.calls[0]) && launch.is_some_and(|at| self.is_marked(work.pid, at));
        self.cut.has_device(work.device)
            && life.map_or_else(|| !self.has_window() || is_in(&self.timely), |life| self.is_timely(life))
            && (!self.cut.marker.is_set() || is_marked())
    }

    fn keeps(&self, event: &Event, kernels: &mut Verdicts) -> bool {
        let begins = |pid: Pid, life: Span| self.is_timely(life) && self.is_marked(Some(pid), moment(life.start));
        match (event, life(event)) {
            _ if owner(event).is_some_and(|pid| !self.has_process(pid)) => false,
            (Event::Call(call), Some(life)) => begins(call.pid, life),
            (Event::Marker(marker), Some(life)) => begins(marker.pid, life),
            (Event::Allocation(memory), Some(life)) => {
                self.cut.has_device(memory.device) && self.is_timely(life) && self.is_marked(Some(memory.pid), life)
            }
            (Event::Work(work @ Work { kind: WorkKind::Kernel(kernel), .. }), life) => {
                self.keeps_work(work, life) && kernels.keeps_kernel(&self.cut.kernel, kernel)
            }
            (Event::Work(work), life) => self.keeps_work(work, life),
            (Event::Counter(counter), _) => self.dispatches.contains((), counter.dispatch.0),
            (Event::Attributes(attributes), _) => match attributes.subject {
                Subject::Process => true,
                Subject::Dispatch(id) => self.dispatches.contains((), id.0),
                Subject::Range(_, span) => begins(attributes.pid, span),
            },
            (Event::Collective(collective), _) => match collective.dispatches {
                Some([first, _]) => self.dispatches.contains((), first.0),
                None => self.cut.has_device(collective.device) && begins(collective.pid, moment(collective.issued)),
            },
            (Event::Member(member), _) => self.cut.has_device(member.device),
            (Event::GraphRange(range), _) => self.dispatches.contains((), range.dispatch.0),
            // What a cut leaves out is not seen.
            (Event::Watched(_), _) => !self.has_window() && !self.cut.marker.is_set(),
            (Event::Gpu(gpu), _) => self.cut.has_device(Some(gpu.device)),
            _ => true,
        }
    }

    /// Whether an event that is left out bears on the time that is kept. One event from beyond an edge of the window
    /// is enough to show that a process or a GPU was in use there; `edges` has those that have been shown.
    fn is_beside(&self, event: &Event, edges: &mut FxHashSet<Edge>) -> bool {
        let (pid, device): (Option<Pid>, Option<Option<Device>>) = match event {
            Event::Work(Work { kind: WorkKind::Barrier(_), .. }) => return false,
            Event::Work(Work { kind: WorkKind::Kernel(Kernel { is_copy: true, .. }), .. }) => return false,
            Event::Work(work) if self.cut.has_device(work.device) => (work.pid, Some(work.device)),
            Event::Call(call) if matches!(call.domain, Domain::Hip | Domain::Hsa | Domain::Kfd) => {
                (Some(call.pid), None)
            }
            _ => return false,
        };
        event.span().filter(|_| self.has_process(pid)).is_some_and(|span| match self.is_timely(span) {
            true => device.is_some(),
            false => edges.insert(Edge { pid, device, is_end: span.start >= self.window.end }),
        })
    }

    /// Yields what is kept, and a problem that counts the rest. Fails if the filters together match nothing.
    pub fn apply(&self, pass: Pass, sink: &mut dyn Sink, mut beside: Option<&mut dyn FnMut(&Event)>) -> Result<()> {
        let mut edges: FxHashSet<Edge> = FxHashSet::default();
        let (mut kernels, mut left_out, mut has_match): (Verdicts, u64, bool) = Default::default();
        pass(&mut |event: &Event| -> io::Result<()> {
            if !self.keeps(event, &mut kernels) {
                if let Some(beside) = &mut beside
                    && self.is_beside(event, &mut edges)
                {
                    beside(event);
                }
                let describes: bool = matches!(
                    event,
                    Event::Collective(_)
                        | Event::Member(_)
                        | Event::Progress(_)
                        | Event::GraphRange(_)
                        | Event::Watched(_)
                        | Event::LeftOut(_)
                );
                left_out +=
                    u64::from(!describes && !matches!(event, Event::Gpu(_) | Event::Process(_) | Event::Attributes(_)));
                return Ok(());
            }
            has_match |= match event {
                Event::Work(work) => !self.cut.kernel.is_set() || matches!(work.kind, WorkKind::Kernel(_)),
                Event::Call(_) | Event::Marker(_) => !self.cut.kernel.is_set() && self.cut.devices.is_empty(),
                _ => false,
            };
            sink.event(event)
        })?;
        // A window that lies within a gap has no events, and is all idle.
        let is_in_gap = |edge: &Edge| edges.contains(&Edge { is_end: !edge.is_end, ..*edge });
        if !has_match && (self.cut.marker.is_set() || !edges.iter().any(is_in_gap)) {
            return Err(Error::Unmatched(format!("{} matches nothing", self.cut)));
        }
        report(sink, ProblemKind::Skipped, left_out, &format!("events were left out by {}", self.cut))
    }
}
