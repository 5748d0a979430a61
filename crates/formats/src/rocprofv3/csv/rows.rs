//! Turns the rows of one run's files into events.

use std::io;

use hiptracer_model::timeline::{Call, Counter, Event, Kernel, Sink, Span, Work, WorkKind};
use hiptracer_model::{Device, DispatchId, Pid, ProblemKind, QueueId, Stream};
use hiptracer_store::import::IdSet;
use rustc_hash::FxHashMap;

use super::layout::{Columns, CsvFile, Kind, sides, word};
use super::owners::{Owner, Owners};
use crate::database::report;
use crate::error::Result;
use crate::lifetimes::Lifetimes;
use crate::rocprofv3::{Memory, SCRATCH, api, copy, correlation};
use crate::symbols::Symbols;
use crate::table::{BadTimes, Row};

/// Each process numbers its own dispatches, so those of each further one are raised by this.
const DISPATCH_STRIDE: u64 = 1 << 40;

/// The counters of the dispatch whose rows are being read. Early releases write a row for each instance of a counter.
#[derive(Default)]
struct Sums {
    dispatch: DispatchId,
    places: FxHashMap<String, usize>,
    values: Vec<(String, Option<f64>)>,
}

impl Sums {
    fn add(&mut self, dispatch: DispatchId, name: &str, value: Option<f64>, sink: &mut dyn Sink) -> io::Result<()> {
        if dispatch != self.dispatch {
            self.flush(sink)?;
            self.dispatch = dispatch;
        }
        match self.places.get(name).map(|&place| &mut self.values[place].1) {
            Some(sum) => *sum = sum.zip(value).map(|(sum, value)| sum + value),
            None => {
                self.places.insert(name.into(), self.values.len());
                self.values.push((name.into(), value));
            }
        }
        Ok(())
    }

    fn flush(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        self.places.clear();
        self.values.drain(..).try_for_each(|(name, value)| {
            sink.event(&Event::Counter(Counter { dispatch: self.dispatch, name: &name, value, ..Counter::default() }))
        })
    }
}

/// Kernel traces that were joined into one file. Another run has begun where the header and a dispatch id have both
/// come again.
#[derive(Default)]
struct JoinedTraces {
    /// How many runs came before the one that is being read.
    earlier_runs: u32,
    /// How often the header had come again when that one began.
    repeats_of_header: u64,
    /// How many ids came again with no header before them, and the first such cell.
    repeated_ids: Option<(u64, String)>,
}

#[derive(Default)]
struct Reader {
    owners: Owners,
    /// What is added to the dispatch ids of each process.
    first_dispatches: FxHashMap<Option<Pid>, u64>,
    dispatches: IdSet<()>,
    /// The kernel trace of ROCm 6.2 has no dispatch ids, so there counters find their dispatch by its correlation id.
    joins_by_correlation: bool,
    joined: JoinedTraces,
    bad_times: BadTimes,
    sums: Sums,
    symbols: Symbols,
    lifetimes: Lifetimes,
    unsized_copies: u64,
    untimed_kernels: u64,
    /// The records of scratch memory in its own file, and those that `rocpd convert` repeats among the allocations.
    scratch: [u64; 2],
    pc_samples: u64,
}

/// `files` are in the order of their kinds. `named` is the pid in their names.
pub fn read(files: &[CsvFile], named: Option<Pid>, sink: &mut dyn Sink) -> Result<()> {
    let mut reader = Reader { owners: Owners::new(named), ..Reader::default() };
    let has = |kind: Kind| files.iter().any(|file| file.kind == kind);
    for file in files.iter().filter(|_| has(Kind::Counters) && has(Kind::Kernels)) {
        match file.kind {
            Kind::Kernels => reader.joins_by_correlation = !file.open()?.1.dispatch.exists(),
            Kind::Counters if !has(Kind::Calls) => {
                file.survey(|row, columns| reader.owners.of(row, columns).map(drop))?
            }
            _ => {}
        }
    }
    for file in files.iter().filter(|file| file.kind != Kind::Summary) {
        let (mut table, columns) = file.open()?;
        while let Some(row) = table.next_row()? {
            reader.row(file.kind, row, &columns, sink)?;
        }
        table.finish(sink)?;
        std::mem::take(&mut reader.bad_times).finish(file.input, sink)?;
        if let Some((count, cell)) = reader.joined.repeated_ids.take() {
            let doubt: &str = "as an earlier line has; if it holds several runs, give each its own file";
            report(sink, ProblemKind::Unmeasured, count, &format!("{}: {cell}, {doubt}", file.input.name().display()))?;
        }
    }
    reader.sums.flush(sink)?;
    reader.lifetimes.finish(sink)?;
    reader.owners.finish(sink)?;
    report(sink, ProblemKind::Unmeasured, reader.unsized_copies, "copies have no size in rocprofv3's CSV")?;
    report(sink, ProblemKind::Unmeasured, reader.untimed_kernels, "dispatches have no times in rocprofv3's CSV")?;
    report(sink, ProblemKind::Skipped, reader.pc_samples, "PC samples are not read")?;
    Ok(report(sink, ProblemKind::Skipped, reader.scratch[0].max(reader.scratch[1]), SCRATCH)?)
}

fn span(row: Row, columns: &Columns) -> Result<Span> {
    Ok(Span { start: row.required(columns.start)?, end: row.required(columns.end)? })
}

impl Reader {
    fn row(&mut self, kind: Kind, row: Row, columns: &Columns, sink: &mut dyn Sink) -> Result<()> {
        match kind {
            Kind::Agents => return self.owners.add_agent(row, columns),
            Kind::Scratch => self.scratch[0] += 1,
            Kind::PcSamples => self.pc_samples += 1,
            Kind::Summary => {}
            // A spreadsheet's row of totals would otherwise pass for a record.
            _ if columns.domain.exists()
                && !word(row, columns.domain).contains('_')
                && word(row, columns.function).is_empty() =>
            {
                return Err(row.error(columns.domain, "it is not a kind of record; delete the row"));
            }
            Kind::Calls => self.call(row, columns, sink)?,
            Kind::Kernels | Kind::Counters => self.dispatch(kind, row, columns, sink)?,
            Kind::Copies => self.copy(row, columns, sink)?,
            Kind::Memory => self.memory(row, columns)?,
        }
        Ok(())
    }

    /// Work with all that any kind of row says of it.
    fn work(&mut self, row: Row, columns: &Columns) -> Result<(Owner, Work<'static>)> {
        let owner: Owner = self.owners.of(row, columns)?;
        let times: Option<Span> = columns.start.exists().then(|| span(row, columns)).transpose()?;
        let work = Work {
            cause: correlation(row.integer(columns.correlation)?),
            pid: owner.pid,
            tid: owner.tid,
            queue: row.integer(columns.queue)?.map(QueueId),
            stream: row.integer(columns.stream)?.map(Stream),
            device: self.owners.device(owner, row, columns.agent)?,
            span: times.and_then(|times| self.bad_times.check(row, times)),
            ..Work::default()
        };
        Ok((owner, work))
    }

    fn call(&mut self, row: Row, columns: &Columns, sink: &mut dyn Sink) -> Result<()> {
        let Owner { pid, tid, .. } = self.owners.of(row, columns)?;
        let Some(Span { start, end }) = self.bad_times.check(row, span(row, columns)?) else { return Ok(()) };
        let function: &str = row.text(columns.function).unwrap_or_default();
        let call = Call {
            id: correlation(row.integer(columns.correlation)?),
            name: function.trim(),
            pid: pid.unwrap_or_default(),
            tid: tid.unwrap_or_default(),
            start,
            end: Some(end),
            ..Call::default()
        };
        Ok(sink.event(&api(word(row, columns.domain), call, Some(function)))?)
    }

    /// The id of a process's dispatch of this number.
    fn dispatch_id(&mut self, pid: Option<Pid>, number: u64) -> DispatchId {
        let next: u64 = (self.first_dispatches.len() as u64).wrapping_mul(DISPATCH_STRIDE);
        DispatchId(number.wrapping_add(*self.first_dispatches.entry(pid).or_insert(next)))
    }

    /// The process of a row of the kernel trace, which is a new one for each further run that the file holds.
    fn process_of_kernel(&mut self, pid: Option<Pid>, row: Row, columns: &Columns) -> Result<Option<Pid>> {
        let raised = |runs: u32| match runs {
            0 => pid,
            _ => Some(Pid(pid.unwrap_or_default().0.wrapping_add(runs.wrapping_mul(Pid::STRIDE)))),
        };
        let current: Option<Pid> = raised(self.joined.earlier_runs);
        let id: Option<DispatchId> = row.integer(columns.dispatch)?.map(|number| self.dispatch_id(current, number));
        if id.is_some_and(|id| self.dispatches.contains((), id.0)) {
            if row.repeats_of_header() > self.joined.repeats_of_header {
                self.joined.repeats_of_header = row.repeats_of_header();
                self.joined.earlier_runs += 1;
            } else {
                self.joined.repeated_ids.get_or_insert_with(|| (0, row.describe(columns.dispatch))).0 += 1;
            }
        }
        Ok(raised(self.joined.earlier_runs))
    }

    fn dispatch(&mut self, kind: Kind, row: Row, columns: &Columns, sink: &mut dyn Sink) -> Result<()> {
        let (_, mut work) = self.work(row, columns)?;
        if kind == Kind::Kernels {
            work.pid = self.process_of_kernel(work.pid, row, columns)?;
        }
        let number: Option<u64> =
            row.integer(if self.joins_by_correlation { columns.correlation } else { columns.dispatch })?;
        let id: Option<DispatchId> = number.map(|number| self.dispatch_id(work.pid, number));
        let is_new: bool = id.is_none_or(|id| self.dispatches.insert((), id.0));
        if is_new || kind == Kind::Kernels {
            let symbol = self.symbols.get(word(row, columns.kernel));
            let kernel = Kernel {
                id: id.filter(|_| is_new),
                grid: sides(row, columns.grid)?,
                workgroup: sides(row, columns.workgroup)?,
                vgprs: row.small(columns.vgprs)?,
                agprs: row.small(columns.agprs)?,
                sgprs: row.small(columns.sgprs)?,
                lds: row.small(columns.lds)?,
                scratch: row.small(columns.scratch)?,
                ..symbol.kernel()
            };
            self.untimed_kernels += u64::from(!columns.start.exists());
            sink.event(&Event::Work(Work { kind: WorkKind::Kernel(kernel), ..work }))?;
        }
        if kind == Kind::Counters {
            let id: DispatchId =
                id.ok_or_else(|| row.error(columns.dispatch, "fill in a number, or delete the row"))?;
            self.sums.add(id, row.required_name(columns.counter)?, row.real(columns.value)?, sink)?;
        }
        Ok(())
    }

    fn copy(&mut self, row: Row, columns: &Columns, sink: &mut dyn Sink) -> Result<()> {
        let (owner, work) = self.work(row, columns)?;
        let direction: &str = word(row, columns.operation);
        let device: Option<Device> = match direction {
            _ if direction.ends_with("TO_DEVICE") => work.device,
            _ if direction.ends_with("HOST_TO_HOST") => None,
            _ => self.owners.device(owner, row, columns.source)?,
        };
        self.unsized_copies += 1;
        Ok(sink.event(&Event::Work(Work { device, kind: copy(direction, None), ..work }))?)
    }

    fn memory(&mut self, row: Row, columns: &Columns) -> Result<()> {
        let operation: &str = word(row, columns.operation);
        if operation.starts_with("SCRATCH") {
            self.scratch[1] += 1;
            return Ok(());
        }
        let (_, Work { cause, pid, device, span, .. }) = self.work(row, columns)?;
        let Some(Span { start, end }) = span else { return Ok(()) };
        let memory = Memory {
            operation,
            cause,
            pid: pid.unwrap_or_default(),
            // Agent 0 is always a CPU.
            device: device.filter(|_| !["0", "Agent 0"].contains(&word(row, columns.agent))),
            address: row.required(columns.address)?,
            bytes: if operation.contains("FREE") { 0 } else { row.required(columns.bytes)? },
            start,
            end,
        };
        Ok(memory.add_to(&mut self.lifetimes)?)
    }
}
