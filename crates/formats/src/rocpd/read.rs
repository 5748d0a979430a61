//! Reads rocpd.

use std::borrow::Cow;

use hiptracer_model::timeline::{Call, Event, Gpu, Kernel, Process, Sink, Span, Work, WorkKind};
use hiptracer_model::{Device, DispatchId, Pid, ProblemKind, QueueId, Stream, Tid};
use rustc_hash::FxHashMap;

use super::{DEFAULT_QUEUE, DEFAULT_STREAM, PROBLEM, SCHEMA};
use crate::database::{Cells, Database, Strings, Visit, quoted, tables};
use crate::error::Result;
use crate::index::Index;
use crate::input::Input;
use crate::lifetimes::Lifetimes;
use crate::merge::Names;
use crate::problems::report;
use crate::rocprofv3::{SCRATCH, Sums, add_argument, add_memory, add_value, api, copy, correlation};
use crate::sort::{LARGE_BYTES, Sorted, Sorter};
use crate::source::{Format, Reader};
use crate::symbols::{Symbol, counter};

/// rocprofv3's database.
pub const FORMAT: Format = Format { name: "rocprofv3's rocpd", recognises, reader: Reader::File(read) };

const NODES: &str = "rocpd_info_node";
/// The columns of [`Run::work`].
const WORK: &str = "t.pid, t.tid, t.start, t.end, e.stack_id, t.queue_id, t.stream_id";
/// The columns of [`Run::call`] from the fifth on.
const CALL: &str = "e.stack_id, e.parent_stack_id, e.category_id, t.event_id,
    CASE WHEN e.extdata != '{}' AND json_valid(e.extdata) THEN json_extract(e.extdata, '$.message') END";

fn recognises(input: &Input) -> bool {
    tables(input).iter().any(|table| table.starts_with(NODES))
}

fn read(input: &Input, sink: &mut dyn Sink) -> Result<()> {
    let mut names = Names::default();
    let database = Database::open(input)?;
    for suffix in database.tables.iter().filter_map(|table| table.strip_prefix(NODES)) {
        names.begin();
        let sink: &mut dyn Sink = &mut |event: &Event| sink.event(&names.rename(*event));
        let strings = Strings::new(&database, &format!("rocpd_string{suffix}"));
        let mut run = Run { database: &database, suffix, strings, rows: Rows::default() };
        run.metadata(sink)?;
        run.rows = run.setting(sink)?;
        [Run::calls, Run::kernels, Run::copies, Run::memory].into_iter().try_for_each(|part| part(&run, sink))?;
    }
    database.finish(sink)
}

/// What the rows of the small tables stand for, by their ids.
#[derive(Default)]
struct Rows {
    pids: FxHashMap<u64, Pid>,
    tids: FxHashMap<u64, Tid>,
    gpus: FxHashMap<u64, Device>,
    /// The queues and streams that stand for none.
    defaults: [Vec<u64>; 2],
}

/// The tables of one guid.
struct Run<'a> {
    database: &'a Database<'a>,
    suffix: &'a str,
    strings: Strings<'a>,
    rows: Rows,
}

impl Run<'_> {
    fn table(&self, name: &str) -> String {
        format!("rocpd_{name}{}", self.suffix)
    }

    /// Visits a table, with those of the others that `columns` names: `e` for its event, `k` track and `n` node.
    fn scan(&self, name: &str, columns: &str, each: Visit) -> Result<()> {
        let others = [("e", "event", "event_id"), ("k", "track", "track_id"), ("n", "info_node", "nid")];
        let used = others.into_iter().filter(|(alias, ..)| columns.contains(&format!(" {alias}.")));
        let join =
            |(alias, table, id)| format!(" LEFT JOIN {} {alias} ON {alias}.rowid = t.{id}", quoted(&self.table(table)));
        self.database.scan(&self.table(name), columns, &used.map(join).collect::<String>(), each)
    }

    fn metadata(&self, sink: &mut dyn Sink) -> Result<()> {
        self.scan("metadata", "tag, value", &mut |row| {
            let tag = row.text(1).unwrap_or_default();
            let value = row.text(2).unwrap_or_default();
            if tag == "schema_version" && value.split('.').next() != Some(SCHEMA) {
                let remedy: &str = "run rocprofv3 with `-f csv` or `-f json`, or use a newer hiptracer";
                let cause: String = format!("it has rocpd schema {value:.20}, and only {SCHEMA} is read");
                return Err(self.database.input.error(format!("{cause}; {remedy}")));
            }
            if tag == PROBLEM
                && let [kind, count, message] = value.splitn(3, ' ').collect::<Vec<&str>>()[..]
                && let Some(kind) = ProblemKind::named(kind)
            {
                report(sink, kind, count.parse().unwrap_or(1), message)?;
            }
            Ok(())
        })
    }

    fn setting(&self, sink: &mut dyn Sink) -> Result<Rows> {
        let mut rows = Rows::default();
        self.scan("info_process", "t.pid, n.hostname, t.command", &mut |row| {
            let pid = Pid(row.small(1).unwrap_or_default());
            let host = row.text(2);
            let command = row.text(3);
            rows.pids.insert(row.id(), pid);
            let process = Process { pid, host: host.as_deref(), rank: None, command: command.as_deref() };
            Ok(sink.event(&Event::Process(process))?)
        })?;
        self.scan("info_thread", "tid", &mut |row| {
            rows.tids.insert(row.id(), Tid(row.integer(1).unwrap_or_default()));
            Ok(())
        })?;
        let columns: &str = "CASE type WHEN 'GPU' THEN type_index END, pid, product_name, name,
            CASE WHEN json_valid(extdata) THEN json_extract(extdata, '$.cu_count') END";
        self.scan("info_agent", columns, &mut |row| {
            let Some(device) = row.small(1).map(Device) else { return Ok(()) };
            rows.gpus.insert(row.id(), device);
            let pid = row.integer(2).and_then(|id| rows.pids.get(&id).copied());
            let [name, target]: [Option<Cow<str>>; 2] = [3, 4].map(|column| row.text(column));
            let gpu =
                Gpu { pid, device, name: name.as_deref(), target: target.as_deref(), compute_units: row.small(5) };
            Ok(sink.event(&Event::Gpu(gpu))?)
        })?;
        let defaults = [("info_queue", DEFAULT_QUEUE), ("info_stream", DEFAULT_STREAM)];
        for (ids, (table, name)) in rows.defaults.iter_mut().zip(defaults) {
            self.scan(table, "name", &mut |row| {
                ids.extend(row.text(1).is_some_and(|text| text == name).then(|| row.id()));
                Ok(())
            })?;
        }
        Ok(rows)
    }

    /// Reads the first two columns. rocprofv3 gives a row the id that it stands for, so a lost row hardly matters.
    fn thread(&self, row: Cells) -> (Option<Pid>, Option<Tid>) {
        let pid = row.integer(1).map(|id| self.rows.pids.get(&id).copied().unwrap_or(Pid(id as u32)));
        (pid, row.integer(2).map(|id| self.rows.tids.get(&id).copied().unwrap_or(Tid(id))))
    }

    fn device(&self, row: Cells, column: usize) -> Option<Device> {
        self.rows.gpus.get(&row.integer(column)?).copied()
    }

    /// No index leads from an event to its arguments.
    fn arguments(&self) -> Result<Index> {
        let (mut index, mut event, mut text): (Index, Option<u64>, String) = Default::default();
        self.scan("arg", "event_id, name, value", &mut |row| {
            if event != row.integer(1) {
                event.map_or(Ok(()), |event| index.add(event, &text))?;
                event = row.integer(1);
                text.clear();
            }
            add_argument(&mut text, &row.text(2).unwrap_or_default(), &row.text(3).unwrap_or_default());
            Ok(())
        })?;
        event.map_or(Ok(()), |event| index.add(event, &text))?;
        Ok(index)
    }

    fn call(&self, table: &str, row: Cells, arguments: &Index, sink: &mut dyn Sink) -> Result<()> {
        let Some(Span { start, end }) = row.span(3) else {
            self.database.lose(&self.table(table));
            return Ok(());
        };
        let ((pid, tid), name, category) = (self.thread(row), self.strings.of(row, 10), self.strings.of(row, 7));
        let args: Option<String> = row.integer(8).map_or(Ok(None), |event| arguments.get(event))?;
        let call = Call {
            id: correlation(row.integer(5)),
            parent: correlation(row.integer(6)),
            name: &name,
            args: args.as_deref(),
            pid: pid.unwrap_or_default(),
            tid: tid.unwrap_or_default(),
            start,
            end: Some(end),
            ..Call::default()
        };
        Ok(sink.event(&api(&category, call, row.text(9).as_deref()))?)
    }

    fn calls(&self, sink: &mut dyn Sink) -> Result<()> {
        let arguments: Index = self.arguments()?;
        let mut others: u64 = 0;
        let regions: String = format!("t.pid, t.tid, t.start, t.end, {CALL}, t.name_id");
        self.scan("region", &regions, &mut |row| self.call("region", row, &arguments, sink))?;
        // A marker or a call that took no time is a sample.
        self.scan("sample", &format!(" k.pid, k.tid, t.timestamp, t.timestamp, {CALL}, k.name_id"), &mut |row| {
            let is_call: bool = self.strings.of(row, 7).contains("_API");
            others += u64::from(!is_call);
            if is_call { self.call("sample", row, &arguments, sink) } else { Ok(()) }
        })?;
        report(sink, ProblemKind::Skipped, others, "samples that are neither calls nor markers are not read")
    }

    fn work<'r>(&self, row: Cells, device: Option<Device>, kind: WorkKind<'r>) -> Work<'r> {
        let ((pid, tid), [queues, streams]) = (self.thread(row), &self.rows.defaults);
        let queue: Option<QueueId> = row.integer(6).filter(|id| !queues.contains(id)).map(QueueId);
        let stream: Option<Stream> = row.integer(7).map(|id| Stream(if streams.contains(&id) { 0 } else { id }));
        let cause = correlation(row.integer(5));
        let span = row.span(3);
        let tid = tid.filter(|tid| tid.0 != 0);
        Work { cause, pid, tid, device, queue, stream, span, kind, ..Work::default() }
    }

    fn kernels(&self, sink: &mut dyn Sink) -> Result<()> {
        let mut symbols: FxHashMap<Option<u64>, Symbol> = FxHashMap::default();
        let columns: &str = "kernel_name, display_name, arch_vgpr_count, accum_vgpr_count, sgpr_count";
        let table: String = self.table("info_kernel_symbol");
        let mut values = Sorter::new(LARGE_BYTES);
        let sql: String = format!("SELECT {columns} FROM {} WHERE rowid = ?", quoted(&table));
        let symbol = |id: Option<u64>| {
            let read = |row: Cells| Symbol {
                registers: [2, 3, 4].map(|column| row.small(column)),
                ..Symbol::new(&row.text(0).unwrap_or_default(), row.text(1).as_deref())
            };
            id.and_then(|id| self.database.find(&table, &sql, id, read)).unwrap_or_else(|| {
                self.database.lose(&table);
                Symbol::new("?", None)
            })
        };
        // Sorted by event, each dispatch comes just before its counters' values.
        let mut has_values: bool = false;
        self.scan("pmc_event", "event_id, pmc_id, value", &mut |row| {
            has_values = true;
            let key = [row.integer(1).unwrap_or(u64::MAX), 1, row.integer(2).unwrap_or_default()];
            Ok(values.push(key, row.real(3).map(f64::to_le_bytes).as_slice().as_flattened())?)
        })?;
        let columns: String = format!(
            "{WORK}, agent_id, kernel_id, dispatch_id, grid_size_x, grid_size_y, grid_size_z,
            workgroup_size_x, workgroup_size_y, workgroup_size_z, group_segment_size, private_segment_size, event_id"
        );
        self.scan("kernel_dispatch", &columns, &mut |row| {
            let kernel = Kernel {
                id: row.integer(10).map(DispatchId),
                grid: row.triple(11),
                workgroup: row.triple(14),
                lds: row.small(17),
                scratch: row.small(18),
                ..symbols.entry(row.integer(9)).or_insert_with_key(|&id| symbol(id)).kernel()
            };
            if let (true, Some(event), Some(id)) = (has_values, row.integer(19), kernel.id) {
                values.push([event, 0, id.0], &[])?;
            }
            Ok(sink.event(&Event::Work(self.work(row, self.device(row, 8), WorkKind::Kernel(kernel))))?)
        })?;
        self.counters(values.sorted()?, sink)
    }

    fn counters(&self, mut values: Sorted, sink: &mut dyn Sink) -> Result<()> {
        let mut names: FxHashMap<u64, String> = FxHashMap::default();
        self.scan("info_pmc", "name", &mut |row| {
            names.extend(row.text(1).map(|name| (row.id(), name.into())));
            Ok(())
        })?;
        let mut event = None;
        let mut dispatch = DispatchId(0);
        let mut sums = Sums::default();
        let mut others = 0;
        loop {
            let record = values.next_record()?;
            if let Some(([of, 1, counter], value)) = record {
                match event == Some(of) {
                    true => add_value(&mut sums, counter, value.try_into().ok().map(f64::from_le_bytes)),
                    false => others += 1,
                }
                continue;
            }
            for (id, value) in sums.drain(..) {
                sink.event(&counter(dispatch, names.get(&id).map_or("?", String::as_str), value))?;
            }
            let Some(([of, _, id], _)) = record else { break };
            (event, dispatch) = (Some(of), DispatchId(id));
        }
        report(sink, ProblemKind::Skipped, others, "values of counters that belong to no dispatch are not read")
    }

    fn copies(&self, sink: &mut dyn Sink) -> Result<()> {
        self.scan("memory_copy", &format!("{WORK}, dst_agent_id, src_agent_id, name_id, size"), &mut |row| {
            let device: Option<Device> = self.device(row, 8).or(self.device(row, 9));
            Ok(sink.event(&Event::Work(self.work(row, device, copy(&self.strings.of(row, 10), row.integer(11)))))?)
        })
    }

    fn memory(&self, sink: &mut dyn Sink) -> Result<()> {
        let (mut lifetimes, mut scratch): (Lifetimes, u64) = Default::default();
        self.scan("memory_allocate", &format!("{WORK}, agent_id, address, size, type, level"), &mut |row| {
            let [kind, level]: [Cow<str>; 2] = [11, 12].map(|column| row.text(column).unwrap_or_default());
            match (row.span(3), row.integer(9), row.integer(10)) {
                _ if level == "SCRATCH" => scratch += 1,
                (Some(_), address, Some(bytes)) => {
                    let operation: &str = if level == "VIRTUAL" && kind != "FREE" { "VMEM" } else { &kind };
                    let record: Work = self.work(row, self.device(row, 8), WorkKind::default());
                    add_memory(&mut lifetimes, operation, &record, address.unwrap_or_default(), bytes)?;
                }
                _ => self.database.lose(&self.table("memory_allocate")),
            }
            Ok(())
        })?;
        lifetimes.finish(sink)?;
        report(sink, ProblemKind::Skipped, scratch, SCRATCH)
    }
}
