//! Writes a run as PyTorch's profiler would have, a file for each process, for TraceLens and Holistic Trace Analysis.
//!
//! A folder gets `rank-N.pt.trace.json` for each rank, and `process-N.pt.trace.json` for each process that has no rank.
//! The tests run neither tool. TraceLens of August 2026 and Holistic Trace Analysis 0.5.0 are known to read these
//! files.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use hiptracer_model::ranks::Collective;
use hiptracer_model::timeline::{Attributes, Domain, Event, Kernel, Problem, Sink, Span, Subject, Work, WorkKind};
use hiptracer_model::{Device, Pid, ProblemKind, Tid};
use hiptracer_store::import::IdSet;
use serde_json::{Value, json};

use super::file::{File, Summary};
use crate::output::Whole;
use crate::sort::{Key, Sorter};

/// PyTorch's own times stay below this, about 90 days. Up to it, a double of microseconds keeps the nanoseconds.
const EXACT_NS: u64 = 8_000_000_000_000_000;
const SECOND: u64 = 1_000_000_000;
const ENDING: &str = ".pt.trace.json";

/// The parts of a file, in PyTorch's order.
#[derive(Clone, Copy)]
enum Section {
    Ranges,
    Framework,
    Runtime,
    Copies,
    Kernels,
}

/// Whether [`Writer`] may give this name to a file of a folder.
pub fn is_file_name(name: &str) -> bool {
    name.ends_with(ENDING) && (name.starts_with("rank-") || name.starts_with("process-"))
}

/// A PyTorch trace, or a folder of them, which is written when the sink is finished.
#[derive(Default)]
pub struct Writer {
    path: PathBuf,
    events: Sorter,
    /// The processes, where `None` stands for work that names none.
    processes: BTreeMap<Option<Pid>, Summary>,
    /// The calls that caused work.
    causes: IdSet<Option<Pid>>,
    epoch: Option<u64>,
    span: Option<Span>,
    omitted: BTreeMap<&'static str, u64>,
    tell: Option<fn(&Problem)>,
    losses: Vec<(u64, String)>,
}

/// A range's attributes sort just before the range.
fn range_order(tid: Tid, end: u64) -> u64 {
    (tid.0.rotate_left(32) ^ end) << 1
}

impl Writer {
    /// Whether a path names one trace, and not a folder of them.
    pub fn is_one_file(path: &Path) -> bool {
        let name: &[u8] = path.as_os_str().as_encoded_bytes();
        let is_named_so: bool = name == b"-" || name.ends_with(b".json") || name.ends_with(b".gz");
        if path.exists() { !path.is_dir() } else { is_named_so }
    }

    /// Begins a trace. What the format cannot hold is given to `tell` at the end.
    pub fn new(path: &Path, tell: fn(&Problem)) -> Writer {
        Writer { path: path.into(), tell: Some(tell), ..Writer::default() }
    }

    fn push(&mut self, pid: Option<Pid>, section: Section, order: [u64; 2], event: &Event) -> io::Result<()> {
        if let Some(span) = event.span() {
            self.span = Some(self.span.unwrap_or(span).cover(span));
            self.processes.entry(pid).or_default().has_events = true;
        }
        let process: u64 = pid.map_or(0, |pid| u64::from(pid.0) + 1);
        self.events.push_value([process << 8 | section as u64, order[0], order[1]], event)
    }

    fn omit(&mut self, message: &'static str) -> io::Result<()> {
        *self.omitted.entry(message).or_default() += 1;
        Ok(())
    }

    fn work(&mut self, work: &Work, event: &Event) -> io::Result<()> {
        let (section, order): (Section, u64) = match (work.kind, work.span) {
            (WorkKind::Kernel(Kernel { is_copy: true, .. }), _) => return Ok(()),
            (WorkKind::Barrier(_), _) => return self.omit("barriers have no place in a PyTorch trace"),
            (_, None) => return self.omit("kernels and copies with no times are left out"),
            (WorkKind::Kernel(kernel), Some(span)) => (Section::Kernels, kernel.id.map_or(span.start, |id| id.0)),
            (WorkKind::Copy(_), Some(span)) => (Section::Copies, span.start),
        };
        work.cause.into_iter().for_each(|call| _ = self.causes.insert(work.pid, call.0));
        self.push(work.pid, section, [order, 1], event)
    }

    /// The processes that get a file, with its path. Work that names no process goes with the only one, if there is one.
    fn plan(&mut self) -> io::Result<Vec<(Option<Pid>, PathBuf, Summary)>> {
        let common: BTreeMap<Device, Value> = self.processes.get(&None).map(|it| it.gpus.clone()).unwrap_or_default();
        let mut processes: BTreeMap<Option<Pid>, Summary> = std::mem::take(&mut self.processes);
        processes.retain(|_, summary| summary.has_events);
        match processes.len() {
            0 => _ = processes.insert(None, Summary::default()),
            2 => _ = processes.remove(&None),
            _ => {}
        }
        let is_one_file: bool = Self::is_one_file(&self.path);
        if is_one_file && processes.len() > 1 {
            return Err(io::Error::other(format!(
                "a PyTorch trace holds one process, and there are {}; name a folder with -o, or choose one with \
                 --rank or --process",
                processes.len()
            )));
        } else if !is_one_file {
            let failure = |error| io::Error::other(format!("cannot make {}: {error}", self.path.display()));
            std::fs::create_dir_all(&self.path).map_err(failure)?;
        }
        let mut sharers: BTreeMap<Option<u32>, u32> = BTreeMap::new();
        let place = |(pid, mut summary): (Option<Pid>, Summary)| {
            summary.gpus = common.clone().into_iter().chain(summary.gpus).collect();
            let number: u32 = *sharers.entry(summary.rank).and_modify(|count| *count += 1).or_insert(1);
            let name: String = match summary.rank {
                Some(rank) if number == 1 => format!("rank-{rank}{ENDING}"),
                Some(rank) => format!("rank-{rank}.{number}{ENDING}"),
                None => format!("process-{number}{ENDING}"),
            };
            (pid, if is_one_file { self.path.clone() } else { self.path.join(name) }, summary)
        };
        Ok(processes.into_iter().map(place).collect())
    }

    /// How many traces of the folder are not written anew. They stay, since ranks may be exported one by one.
    fn left_over(&self, plan: &[(Option<Pid>, PathBuf, Summary)]) -> u64 {
        let entries = std::fs::read_dir(&self.path).into_iter().flatten().flatten();
        let traces = entries.filter(|entry| is_file_name(&entry.file_name().to_string_lossy()));
        traces.filter(|entry| plan.iter().all(|planned| planned.1 != entry.path())).count() as u64
    }
}

impl Sink for Writer {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        match event {
            Event::Epoch(epoch) => _ = self.epoch.get_or_insert(*epoch),
            Event::Process(process) => {
                let summary: &mut Summary = self.processes.entry(Some(process.pid)).or_default();
                summary.rank = process.rank.or(summary.rank);
                summary.host = process.host.map(String::from).or(summary.host.take());
                summary.command = process.command.map(String::from).or(summary.command.take());
            }
            Event::Gpu(gpu) => {
                let name: &str = gpu.name.unwrap_or_default();
                let described =
                    json!({"id": gpu.device.0, "name": name, "numSms": gpu.compute_units, "target": gpu.target});
                self.processes.entry(gpu.pid).or_default().gpus.insert(gpu.device, described);
            }
            Event::Call(call) => {
                if call.end.is_none() {
                    self.omit("calls that never returned are written as ending when they began")?;
                }
                let is_framework: bool = matches!(call.domain, Domain::Other | Domain::Python | Domain::Rccl);
                let section: Section = if is_framework { Section::Framework } else { Section::Runtime };
                self.push(Some(call.pid), section, [call.start, !call.end.unwrap_or(0)], event)?;
            }
            Event::Marker(marker) => {
                if marker.end.is_none() {
                    self.omit("ranges that were never closed are written as ending when they began")?;
                }
                let order: u64 = range_order(marker.tid, marker.end.unwrap_or(0)) | 1;
                self.push(Some(marker.pid), Section::Ranges, [marker.start, order], event)?;
            }
            Event::Work(work) => self.work(work, event)?,
            Event::Attributes(attributes) => {
                let pid: Option<Pid> = Some(attributes.pid);
                match attributes.subject {
                    Subject::Process => self.processes.entry(pid).or_default().attributes = attributes.json.into(),
                    Subject::Dispatch(id) => self.push(pid, Section::Kernels, [id.0, 0], event)?,
                    Subject::Range(tid, span) => {
                        self.push(pid, Section::Ranges, [span.start, range_order(tid, span.end)], event)?;
                    }
                }
            }
            Event::Frame(_) => {}
            Event::Allocation(_) => {
                self.omit("allocations have no place in a PyTorch trace, apart from their calls")?
            }
            // Those that came from PyTorch have no status, and their kernels have its own arguments still.
            Event::Collective(it @ Collective { dispatches: Some([id, _]), status: Some(_), .. }) => {
                let json: &str = &super::collectives::arguments(it);
                self.event(&Event::Attributes(Attributes { pid: it.pid, subject: Subject::Dispatch(*id), json }))?;
            }
            Event::Collective(_)
            | Event::Member(_)
            | Event::Progress(_)
            | Event::GraphRange(_)
            | Event::Watched(_)
            | Event::LeftOut(_) => {}
            Event::Counter(_) => self.omit("counters have no place in a PyTorch trace")?,
            Event::Problem(Problem { kind: ProblemKind::Lost, count, message }) => {
                self.losses.push((*count, message.to_string()));
            }
            Event::Problem(_) => {}
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        let span: Span = self.span.unwrap_or_default();
        let offset: u64 = if self.epoch.is_some() && span.end >= EXACT_NS { span.start / SECOND * SECOND } else { 0 };
        let base: Option<u64> = self.epoch.map(|epoch| epoch.saturating_add(offset));
        let mut plan: Vec<(Option<Pid>, PathBuf, Summary)> = self.plan()?;
        // A loss names no process, so the first file has them all.
        plan[0].2.losses = std::mem::take(&mut self.losses);
        let left_over: u64 = self.left_over(&plan);
        let is_alone: bool = plan.len() == 1;
        let mut waiting = plan.into_iter().peekable();
        let begin =
            |(pid, path, summary): (Option<Pid>, PathBuf, Summary)| File::create(&path, pid, summary, base, offset);
        let mut file: File = begin(waiting.next().expect("a plan has at least one file"))?;
        let mut whole: Vec<Whole> = Vec::new();
        self.events.drain(&mut |[group, ..]: Key, value| {
            let pid: Option<Pid> = (group >> 8).checked_sub(1).map(|pid| Pid(pid as u32));
            if let Some(next) = waiting.next_if(|next| next.0 == pid) {
                whole.push(std::mem::replace(&mut file, begin(next)?).finish()?);
            }
            let has_work = |call: u64| self.causes.contains(pid, call) || is_alone && self.causes.contains(None, call);
            file.event(&value.get()?, &has_work)
        })?;
        whole.push(file.finish()?);
        whole.into_iter().try_for_each(Whole::commit)?;
        if left_over > 0 {
            self.omitted
                .insert("traces of an earlier export are still in the folder, and readers count them", left_over);
        }
        for (&message, &count) in &self.omitted {
            self.tell.inspect(|tell| tell(&Problem { kind: ProblemKind::Skipped, count, message }));
        }
        Ok(())
    }
}
