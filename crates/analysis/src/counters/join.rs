//! Joins the samples of several runs into the `Counters` of the first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use hiptracer_counters::{
    Block, Event, EventIndex, Quantity, Request, Slot, Tally, Value, WrapLimit, why_virtual_gpu_lacks,
};
use hiptracer_model::counting::{CounterSource, Reading, Sample};
use hiptracer_model::timeline::Counter;
use hiptracer_model::{DispatchFilter, DispatchId, Gpu, Numbering, Numbers, Problem, ProblemKind, ProcessId};
use hiptracer_store::{Capture, Result, Submitted, Writer};
use hiptracer_vgpu_config::{NULL_PRODUCT_NAME, PRODUCT_NAME};
use rustc_hash::FxHashMap;

use super::matching::{Matches, PassRun};
use super::probes;

const SHARED: &str = "other kernels ran at the same time, since one had waited too long for its turn; if the kernels \
    are only slow, raise HIPTRACER_PMC_PATIENCE";
const AT_ZERO: &str = "the chip's counters stayed at 0; on RDNA, write profile_standard to its \
    power_dpm_force_performance_level, and check that no other profiler runs";
/// Events that cannot be 0 for a dispatch, on any target: SQ_WAVES and GRBM_COUNT.
const CANARIES: [(Block, u32); 2] = [(Block::Sq, 4), (Block::Grbm, 0)];
/// How many counters or kernels the messages name.
const NAMED: usize = 4;

/// What is collected of one kind of GPU.
pub struct Plan {
    /// The kind of GPU, such as `gfx90a`.
    pub target: String,
    /// The values that are wanted.
    pub request: Request,
    /// The registers of each pass.
    pub passes: Vec<Vec<Slot>>,
    /// For each event, why the virtual GPU's value is not believed.
    lacks: Vec<Option<Rc<str>>>,
    /// For each event, what instrumentation can give in its place.
    quantities: Vec<Option<Quantity>>,
    /// For each event, what keeps its counter from wrapping, if it is narrow enough to.
    wrap_limits: Vec<Option<WrapLimit>>,
    rests: bool,
}

impl Plan {
    /// With `believes_all`, a virtual GPU is taken to have every counter.
    pub fn new(target: String, request: Request, believes_all: bool) -> Plan {
        let lack = |it: &Event| why_virtual_gpu_lacks(&target, it.block, it.id).filter(|_| !believes_all).map(Rc::from);
        // Probes cannot tell which instance of a block did the work.
        let quantity = |it: &Event| Quantity::of(&target, it.block, it.id).filter(|_| it.block.instances(&target) == 1);
        let (lacks, quantities) = request.events().iter().map(|event| (lack(event), quantity(event))).unzip();
        let wrap_limits = request.events().iter().map(|event| WrapLimit::of(&target, event)).collect();
        Plan { passes: request.passes(), lacks, quantities, wrap_limits, target, request, rests: false }
    }

    /// Says whether such a GPU is at a power level that keeps most counters at 0. No 0 is believed then.
    pub fn resting(self, rests: bool) -> Plan {
        Plan { rests, ..self }
    }
}

/// An event's value from the chip, and whether it is missing because the chip or its library would not or could not count it.
type EventValue = (Value, bool);

/// The runs of one collection of counters.
pub struct Join<'a> {
    plans: &'a [Plan],
    believes_all: bool,
    path: PathBuf,
    first: Capture,
    gpus: Vec<Gpu>,
    run: PassRun,
    later: Vec<(Capture, Matches)>,
    tallies: Option<FxHashMap<DispatchId, Tally>>,
}

impl<'a> Join<'a> {
    /// Begins with the capture of the first pass. `believes_all` is as for the plans.
    pub fn new(path: &Path, plans: &'a [Plan], believes_all: bool) -> Result<Join<'a>> {
        let first = Capture::open(path)?;
        let gpus: Vec<Gpu> = first.gpus()?;
        let run = PassRun::read(&first)?;
        Ok(Join { plans, believes_all, path: path.into(), first, gpus, run, later: Vec::new(), tallies: None })
    }

    /// How many dispatches the first pass saw.
    pub fn dispatches(&self) -> usize {
        self.run.dispatches.len()
    }

    /// The dispatches that the first pass chose to count.
    pub fn chosen(&self) -> impl Iterator<Item = &Submitted> {
        self.run.dispatches.iter().filter(|it| it.is_chosen)
    }

    fn plan(&self, dispatch: &Submitted) -> Option<(&Gpu, &'a Plan)> {
        let gpu: &Gpu =
            self.gpus.iter().find(|gpu| (gpu.process, gpu.device) == (dispatch.process, dispatch.device))?;
        Some((gpu, self.plans.iter().find(|plan| gpu.target.split(':').next() == Some(&plan.target))?))
    }

    /// How many passes the chosen dispatches need in all. GPUs whose counters cannot be used need no more.
    pub fn passes(&self) -> Result<usize> {
        let mut most: usize = 1;
        for dispatch in self.chosen() {
            let passes: usize = self.plan(dispatch).map_or(0, |(_, plan)| plan.passes.len());
            let is_refused = |sample: Sample| matches!(sample.reading, Reading::Refused(_));
            if passes > most && !self.first.sample(dispatch.id)?.is_some_and(is_refused) {
                most = passes;
            }
        }
        Ok(most)
    }

    /// Adds the capture of the next pass.
    pub fn add_pass(&mut self, path: &Path) -> Result<()> {
        let capture = Capture::open(path)?;
        let matches: Matches = self.run.match_with(&PassRun::read(&capture)?);
        self.later.push((capture, matches));
        Ok(())
    }

    /// Each event's value for a dispatch, whose sample in the first pass is `first`.
    fn read(&self, dispatch: &Submitted, first: &Sample, gpu: &Gpu, plan: &Plan) -> Result<Vec<EventValue>> {
        let is_null: bool = gpu.name == NULL_PRODUCT_NAME;
        let is_virtual: bool = is_null || gpu.name == PRODUCT_NAME;
        let source: CounterSource = if is_virtual { CounterSource::Virtual } else { CounterSource::Hardware };
        let missing = |reason: &str, is_refused: bool| (Value::missing(reason, source), is_refused);
        if is_null && !self.believes_all {
            return Ok(vec![missing("the null GPU runs no kernels", false); plan.lacks.len()]);
        }
        let mut got: Vec<EventValue> = vec![missing("the run ended before its pass", false); plan.lacks.len()];
        for (pass, slots) in plan.passes.iter().enumerate() {
            let (reading, duration): (Option<Reading>, Option<Duration>) =
                if pass == 0 || matches!(first.reading, Reading::Refused(_)) {
                    (Some(first.reading.clone()), dispatch.duration)
                } else {
                    let Some((capture, matches)) = self.later.get(pass - 1) else { continue };
                    match matches.counterparts.get(&dispatch.id) {
                        Some(&(id, duration)) => (capture.sample(id)?.map(|sample| sample.reading), duration),
                        None => (None, None),
                    }
                };
            let counts: std::result::Result<Vec<Option<u64>>, EventValue> = match reading {
                Some(Reading::Counts(counts)) => Ok(counts),
                Some(Reading::Refused(reason)) => Err(missing(&reason, true)),
                Some(Reading::Shared) => Err(missing(SHARED, false)),
                Some(Reading::Awaited) => Err(missing("the dispatch was not seen to finish", false)),
                None => Err(missing(&format!("the dispatch differed between passes 1 and {}", pass + 1), false)),
            };
            let count = |at: usize| counts.as_ref().map(|counts| counts.get(at).copied().flatten());
            let is_dead = |&(block, id): &(Block, u32)| {
                let at = slots.iter().position(|slot| (slot.selector.block, slot.selector.event) == (block as u32, id));
                !dispatch.grid.contains(&0) && at.is_some_and(|at| count(at) == Ok(Some(0)))
            };
            let is_dead: bool = CANARIES.iter().any(is_dead);
            for (at, EventIndex(event)) in slots.iter().enumerate().filter_map(|(at, slot)| Some((at, slot.event?))) {
                let wrap_limit: Option<WrapLimit> = plan.wrap_limits[event];
                let reached: Option<WrapLimit> = wrap_limit
                    .filter(|limit| (!is_virtual || self.believes_all) && limit.is_reached(dispatch.grid, duration));
                got[event] = match (count(at), &plan.lacks[event]) {
                    (_, Some(reason)) if is_virtual => (Value::missing(reason.clone(), source), false),
                    (Err(failure), _) => failure.clone(),
                    (Ok(None), _) => missing("aqlprofile knows no such event on this GPU", true),
                    // The virtual GPU's time is no measure of its work, and its counters stop when they are full.
                    (Ok(Some(count)), _)
                        if is_virtual && !self.believes_all && wrap_limit.is_some() && count >= u32::MAX.into() =>
                    {
                        missing("its 32-bit counter may have filled; count a smaller dispatch", true)
                    }
                    (Ok(Some(0)), _) if is_dead || plan.rests => missing(AT_ZERO, true),
                    (Ok(Some(_)), _) if let Some(limit) = reached => missing(&limit.reason(), true),
                    (Ok(Some(count)), _) => (Value::known(count as f64, source), false),
                };
            }
        }
        Ok(got)
    }

    /// The launches for which instrumentation could give what the chip did not, if there are any. They are numbered
    /// among the program's own kernels in each process.
    pub fn wanting_probes(&self) -> Result<Option<Numbers>> {
        let (mut launched, mut wanted): (FxHashMap<ProcessId, u64>, Vec<u64>) = Default::default();
        for dispatch in self.run.dispatches.iter().filter(|it| !it.is_runtime) {
            let launch: u64 = *launched.entry(dispatch.process).and_modify(|count| *count += 1).or_default();
            let Some((gpu, plan)) = self.plan(dispatch).filter(|_| dispatch.is_chosen) else { continue };
            let Some(first) = self.first.sample(dispatch.id)? else { continue };
            let got: Vec<EventValue> = self.read(dispatch, &first, gpu, plan)?;
            let would_help: bool = got.iter().zip(&plan.quantities).any(|(got, quantity)| got.1 && quantity.is_some());
            wanted.extend((would_help && hiptracer_isa::Target::decodable(&gpu.target).is_some()).then_some(launch));
        }
        wanted.sort();
        wanted.dedup();
        Ok((!wanted.is_empty()).then(|| wanted.into_iter().collect()))
    }

    /// Adds the capture of a run with `instrcount`.
    pub fn add_probes(&mut self, path: &Path) -> Result<()> {
        let capture = Capture::open(path)?;
        let matches = self.run.match_with(&PassRun::read(&capture)?);
        let tallies = probes::tallies(&capture)?;
        let tally = |dispatch: &Submitted| {
            let mut tally: Tally = *tallies.get(&matches.counterparts.get(&dispatch.id)?.0)?;
            tally.add_grid(dispatch.grid, dispatch.workgroup);
            Some((dispatch.id, tally))
        };
        self.tallies = Some(self.chosen().filter_map(tally).collect());
        Ok(())
    }

    /// Puts what probes counted in place of what the chip refused, and gives the reason for that.
    fn substitute(&self, dispatch: &Submitted, plan: &Plan, got: Vec<EventValue>) -> (Vec<Value>, Option<Rc<str>>) {
        let mut why: Option<Rc<str>> = None;
        let value = |((value, is_refused), quantity): (EventValue, &Option<Quantity>)| {
            let (Err(reason), true, Some(quantity), Some(tallies)) =
                (&value.number, is_refused, quantity, &self.tallies)
            else {
                return value;
            };
            let Some(tally) = tallies.get(&dispatch.id) else {
                let reason = format!("{reason}, and the same dispatch did not run with probes");
                return Value::missing(reason, value.source);
            };
            why = Some(reason.clone());
            Value::known(tally.get(*quantity) as f64, CounterSource::Instrumented)
        };
        (got.into_iter().zip(&plan.quantities).map(value).collect(), why)
    }

    /// Writes the counters into the first capture, with these problems and its own, and gives all of those.
    /// `filter` is the one that chose the dispatches.
    pub fn finish(self, filter: &DispatchFilter, mut problems: Vec<Problem>) -> Result<Vec<Problem>> {
        // From here on the first capture is read only through the writer, which has the newest pages.
        let writer = Writer::resume(&self.path)?;
        let mut gaps: BTreeMap<Rc<str>, (u64, Vec<&str>)> = BTreeMap::new();
        let mut numberings: FxHashMap<ProcessId, Numbering> = FxHashMap::default();
        for dispatch in &self.run.dispatches {
            let device = Some(dispatch.device);
            let iteration: u64 =
                numberings.entry(dispatch.process).or_default().next_iteration(device, &dispatch.kernel);
            if !dispatch.is_chosen {
                continue;
            }
            let (Some(first), Some((gpu, plan))) = (writer.take_sample(dispatch.id)?, self.plan(dispatch)) else {
                gaps.entry("its kind of GPU was not seen before the program started".into()).or_default().0 += 1;
                continue;
            };
            let (events, why) = self.substitute(dispatch, plan, self.read(dispatch, &first, gpu, plan)?);
            let mut reasons: Vec<Rc<str>> = Vec::new();
            for (column, value) in plan.request.columns().iter().zip(plan.request.evaluate(&events, Some(&first.chip)))
            {
                if !filter.wants_counter(&column.name, device, &dispatch.kernel, iteration) {
                    continue;
                }
                let note: Option<String> = match (&value.number, value.source) {
                    (Err(reason), _) => Some(reason.to_string()),
                    (_, source) if column.is_derived => Some(format!("from {} counters", source.name())),
                    (_, CounterSource::Instrumented) => why.as_deref().map(String::from),
                    _ => None,
                };
                let source: CounterSource = if column.is_derived { CounterSource::Derived } else { value.source };
                let number: Option<f64> = value.number.clone().ok();
                let note: Option<&str> = note.as_deref();
                writer.counter(&Counter { dispatch: dispatch.id, name: &column.name, value: number, source, note })?;
                if let Err(reason) = value.number {
                    let (count, names) = gaps.entry(reason.clone()).or_default();
                    names.extend((names.len() <= NAMED && !names.contains(&&*column.name)).then_some(&*column.name));
                    *count += u64::from(!reasons.contains(&reason));
                    reasons.push(reason);
                }
            }
        }
        let mut add =
            |count: u64, message: String| problems.push(Problem { kind: ProblemKind::Unmeasured, count, message });
        for (reason, (count, mut names)) in gaps {
            names.iter_mut().skip(NAMED).for_each(|name| *name = "others");
            let names: String = if names.is_empty() { "counters".into() } else { names.join(", ") };
            add(count, format!("dispatches have no value for {names}: {reason}"));
        }
        for ((_, matches), pass) in self.later.iter().zip(2..) {
            for (kernel, &count) in matches.unmatched.iter().take(NAMED) {
                let differing = format!("dispatches of {kernel:.200} differ between passes 1 and {pass}");
                add(count, format!("{differing}, and are not joined"));
            }
        }
        problems.iter().try_for_each(|problem| writer.problem(ProcessId(0), problem))?;
        writer.finish().map(|_| problems)
    }
}
