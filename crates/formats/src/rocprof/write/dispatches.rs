//! The first pass: kernels in the order of their ids, with their counters, into the kernel table.

use std::io::{self, Write};

use hiptracer_codeobj::Target;
use hiptracer_live::ctf::activity;
use hiptracer_model::counting::CounterSource;
use hiptracer_model::timeline::{Call, Counter, Domain, Gpu, Kernel, Span, Work, WorkKind};
use hiptracer_model::{EventId, Numbering, Pid, QueueId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::device::Device;
use super::host::Host;
use super::tables::{Cell, KERNEL_COLUMNS, Table};
use super::{MADE_UP_ID, Options, Outputs, Written};
use crate::ordered::OrderedMap;
use crate::output::Output;
use crate::rocprof::names;
use crate::sort::Sorter;
use crate::table::write_text;

const MAX_COUNTERS: usize = 20_000;
const LDS_BLOCK: u64 = 512;
const COUNTER: u64 = 0;
const KERNEL: u64 = 1;

#[derive(Default)]
pub struct Dispatches {
    waiting: Sorter,
    /// Each counter's name, and whether it is a metric or ever other than a whole number.
    counters: OrderedMap<String, bool>,
    /// The GPUs that run only waves of 64. On others each kernel chooses, and sources do not say.
    wave64: FxHashSet<hiptracer_model::Device>,
}

fn write_row(out: &mut Output, cells: &[Cell], quotes_all: bool) -> io::Result<()> {
    for (index, cell) in cells.iter().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-[]:".contains(&byte));
        match *cell {
            Cell::Text(text) if !quotes_all && is_plain(text) && !text.starts_with('-') => {
                out.write_all(text.as_bytes())?
            }
            Cell::Text(text) | Cell::Quoted(text) => write_text(out, text)?,
            Cell::Hex(_) if quotes_all => write!(out, "\"{cell}\"")?,
            _ => write!(out, "{cell}")?,
        }
    }
    out.write_all(b"\n")
}

impl Dispatches {
    pub fn add(&mut self, work: &Work) -> io::Result<()> {
        match work.kind {
            WorkKind::Kernel(Kernel { id: Some(id), .. }) => self.waiting.push_value([0, id.0, KERNEL], work),
            _ => self.waiting.push_value([1, work.span.map_or(u64::MAX, |span| span.start), KERNEL], work),
        }
    }

    pub fn add_counter(&mut self, counter: &Counter) -> io::Result<()> {
        let known: Option<usize> = self.counters.get_index_of(counter.name);
        let index: usize = known.unwrap_or_else(|| self.counters.insert_full(counter.name.into(), false).0);
        if index == MAX_COUNTERS {
            let message: String = format!("there are over {MAX_COUNTERS} counters; export fewer files at once");
            return Err(io::Error::other(message));
        }
        self.counters[index] |=
            counter.source == CounterSource::Derived || counter.value.is_some_and(|value| value as u64 as f64 != value);
        self.waiting.push_value([0, counter.dispatch.0, COUNTER], &(index, counter.value))
    }

    pub fn add_gpu(&mut self, gpu: &Gpu) {
        self.wave64.extend(gpu.target.and_then(Target::from_name).filter(|it| it.wave_size == 64).map(|_| gpu.device));
    }

    /// The columns of the kernel table.
    pub fn columns(&self, options: &Options) -> Vec<String> {
        let has_times: bool = options.timestamps || options.statistics;
        let times: &[&str] = &["DispatchNs", "BeginNs", "EndNs", "CompleteNs", "DurationNs"];
        let times: &[&str] = &times[..4 * usize::from(has_times) + usize::from(options.statistics)];
        // SQLite takes names that differ only in case for the same.
        let mut taken: FxHashSet<String> =
            KERNEL_COLUMNS.split(' ').chain(times.iter().copied()).map(str::to_lowercase).collect();
        let distinct = |name: &String| {
            let mut name: String = super::raw::one_line(name);
            while !taken.insert(name.to_lowercase()) {
                name.push('_');
            }
            name
        };
        let fixed = KERNEL_COLUMNS.split(' ').map(String::from);
        fixed.chain(self.counters.keys().map(distinct)).chain(times.iter().map(|&name| name.into())).collect()
    }

    /// The cells of [`KERNEL_COLUMNS`].
    fn properties<'a>(
        &self,
        work: &Work,
        kernel: &Kernel,
        name: &'a str,
        [index, in_queue]: [u64; 2],
    ) -> [Cell<'a>; 17] {
        let items = |sides: Option<[u32; 3]>| sides.is_some().then(|| activity::size(sides));
        [
            Cell::Number(index),
            Cell::Quoted(name),
            work.device.map(|device| device.0).into(),
            work.queue.map(|queue| queue.0).into(),
            Cell::Number(in_queue),
            work.pid.map(|pid| pid.0).into(),
            work.tid.map(|tid| tid.0).into(),
            items(kernel.grid).into(),
            items(kernel.workgroup).into(),
            kernel.lds.map(|bytes| u64::from(bytes).next_multiple_of(LDS_BLOCK)).into(),
            kernel.scratch.into(),
            kernel.vgprs.into(),
            kernel.agprs.into(),
            kernel.sgprs.into(),
            work.device.filter(|device| self.wave64.contains(device)).map(|_| 64u32).into(),
            Cell::Hex(work.signal.unwrap_or(0)),
            Cell::Missing,
        ]
    }

    /// Writes the table, and hands the kernels on.
    pub fn write(
        &mut self,
        mut csv: Option<&mut Output>,
        host: &mut Host,
        device: &mut Device,
        out: &mut Outputs,
    ) -> io::Result<Written> {
        let options: &Options = out.options;
        let columns: Vec<String> = self.columns(out.options);
        if let Some(csv) = &mut csv {
            write_row(csv, &columns.iter().map(|name| Cell::Text(name)).collect::<Vec<Cell>>(), options.statistics)?;
        }
        let mut written = Written::default();
        let mut values: Vec<Cell> = vec![Cell::Missing; self.counters.len()];
        let mut queues: FxHashMap<(Option<Pid>, Option<QueueId>), u64> = FxHashMap::default();
        let (mut owner, mut is_counted, mut numbering): ([u64; 2], bool, Numbering) = Default::default();
        std::mem::take(&mut self.waiting).drain(&mut |[group, id, rank], value| {
            if std::mem::replace(&mut owner, [group, id]) != owner {
                values.fill(Cell::Missing);
                is_counted = false;
            }
            if rank == COUNTER {
                let (index, value): (usize, Option<f64>) = value.get()?;
                let cell =
                    |value: f64| if self.counters[index] { Cell::Real(value) } else { Cell::Number(value as u64) };
                (values[index], is_counted) = (value.map_or(Cell::Missing, cell), true);
                return Ok(());
            }
            let mut work: Work = value.get()?;
            let WorkKind::Kernel(kernel) = work.kind else { return Ok(()) };
            if kernel.is_copy && options.operations {
                return Ok(());
            }
            let in_queue: u64 = *queues.entry((work.pid, work.queue)).and_modify(|count| *count += 1).or_default();
            let index: u64 = written.dispatches;
            written.dispatches += 1;
            let is_kept: bool = if options.counted_only {
                is_counted
            } else {
                options.filter.keeps(&mut numbering, work.device, &kernel)
            };
            if !is_kept {
                return Ok(());
            }
            written.kept += 1;
            if options.operations {
                device.add(&work, None)?;
            }
            if !options.kernel_table {
                return Ok(());
            }
            let descriptor: Option<String> = options.descriptor_names.then(|| names::descriptor(kernel.name));
            let name: &str = options.kernel_name(descriptor.as_deref().unwrap_or(kernel.name));
            let (start, end) = work.span.map(|span| (span.start, span.end)).unzip();
            let times: [Cell; 5] = [work.enqueued, start, end, end, work.span.map(Span::duration)].map(Cell::from);
            let mut cells: Vec<Cell> =
                [&self.properties(&work, &kernel, name, [index, in_queue])[..], &values, &times].concat();
            cells.truncate(columns.len());
            csv.iter_mut().try_for_each(|csv| write_row(csv, &cells, options.statistics))?;
            if let Some(results) = &mut out.results {
                results.row(Table::Kernels, &cells, name, work.span.map(Span::duration))?;
            }
            if options.operations {
                return Ok(());
            }
            out.raw.iter_mut().try_for_each(|raw| raw.dispatch(&work, &columns, &cells))?;
            if let Some(start) = work.enqueued.filter(|_| options.has(Domain::Hsa)) {
                work.cause = Some(EventId(MADE_UP_ID + index));
                let pid = work.pid.unwrap_or_default();
                let tid = work.tid.unwrap_or_default();
                let call = Call { domain: Domain::Hsa, name: names::DISPATCH_CALL, pid, tid, ..Call::default() };
                host.add_call(&Call { id: work.cause, start, end: Some(start), ..call }, options)?;
            }
            device.add(&work, Some(&cells))
        })?;
        Ok(written)
    }
}
