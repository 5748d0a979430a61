//! Turns the rows of one run's files into events.

use std::io;

use hiptracer_model::timeline::{Call, Event, Kernel, Sink, Span, Work, WorkKind};
use hiptracer_model::{Device, DispatchId, Pid, ProblemKind, QueueId, Stream};
use hiptracer_store::import::IdSet;

use super::layout::{Columns, CsvFile, Kind, sides, word};
use super::owners::{Owner, Owners};
use crate::error::Result;
use crate::lifetimes::Lifetimes;
use crate::ordered::Numbering;
use crate::problems::{Tally, report};
use crate::rocprofv3::{SCRATCH, Sums, add_memory, add_value, api, copy, correlation};
use crate::symbols::{Symbols, counter};
use crate::table::Row;

/// Each process numbers its own dispatches, so those of each further one are raised by this.
const DISPATCH_STRIDE: u64 = 1 << 40;

/// Kernel traces that were joined into one file. Another run has begun where the header and a dispatch id have both
/// come again.
#[derive(Default)]
struct JoinedTraces {
    /// How many runs came before the one that is being read.
    earlier_runs: u32,
    /// How often the header had come again when that one began.
    repeats_of_header: u64,
    /// The ids that came again with no header before them.
    repeated_ids: Tally,
}

#[derive(Default)]
struct Reader {
    owners: Owners,
    processes: Numbering<Option<Pid>>,
    dispatches: IdSet<()>,
    /// The kernel trace of ROCm 6.2 has no dispatch ids, so there counters find their dispatch by its correlation id.
    joins_by_correlation: bool,
    joined: JoinedTraces,
    bad_times: Tally,
    /// The dispatch whose counters are being read. Early releases write a row for each instance of a counter.
    counted: DispatchId,
    sums: Sums<String>,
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
        reader.bad_times.report(sink)?;
        reader.joined.repeated_ids.report(sink)?;
    }
    reader.yield_counters(sink)?;
    reader.lifetimes.finish(sink)?;
    reader.owners.finish(sink)?;
    report(sink, ProblemKind::Unmeasured, reader.unsized_copies, "copies have no size in rocprofv3's CSV")?;
    report(sink, ProblemKind::Unmeasured, reader.untimed_kernels, "dispatches have no times in rocprofv3's CSV")?;
    report(sink, ProblemKind::Skipped, reader.pc_samples, "PC samples are not read")?;
    report(sink, ProblemKind::Skipped, reader.scratch[0].max(reader.scratch[1]), SCRATCH)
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
            span: times.and_then(|times| row.possible_times(times, &mut self.bad_times)),
            ..Work::default()
        };
        Ok((owner, work))
    }

    fn call(&mut self, row: Row, columns: &Columns, sink: &mut dyn Sink) -> Result<()> {
        let Owner { pid, tid, .. } = self.owners.of(row, columns)?;
        let Some(Span { start, end }) = row.possible_times(span(row, columns)?, &mut self.bad_times) else {
            return Ok(());
        };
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
        DispatchId(number.wrapping_add(self.processes.of(&pid).wrapping_mul(DISPATCH_STRIDE)))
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
                let doubt: &str = "as an earlier line has; if it holds several runs, give each its own file";
                self.joined.repeated_ids.add(ProblemKind::Unmeasured, || row.remark(columns.dispatch, doubt));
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
            if id != self.counted {
                self.yield_counters(sink)?;
                self.counted = id;
            }
            add_value(&mut self.sums, row.required_name(columns.counter)?.into(), row.real(columns.value)?);
        }
        Ok(())
    }

    fn yield_counters(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        self.sums.drain(..).try_for_each(|(name, value)| sink.event(&counter(self.counted, &name, value)))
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
        let (_, mut record @ Work { span: Some(_), .. }) = self.work(row, columns)? else { return Ok(()) };
        // Agent 0 is always a CPU.
        record.device = record.device.filter(|_| !["0", "Agent 0"].contains(&word(row, columns.agent)));
        let address: u64 = row.required(columns.address)?;
        let bytes: u64 = if operation.contains("FREE") { 0 } else { row.required(columns.bytes)? };
        Ok(add_memory(&mut self.lifetimes, operation, &record, address, bytes)?)
    }
}
