//! The databases of rocmProfileData, schemas 2 and 3.

use std::borrow::Cow;
use std::rc::Rc;

use hiptracer_model::timeline::{
    Allocation, Barrier, Call, Domain, Event, Kernel, Marker, Sink, Span, Transfer, Work, WorkKind,
};
use hiptracer_model::{Device, Direction, DispatchId, EventId, MemoryKind, Pid, QueueId, Stream, Tid};
use hiptracer_store::import::IdSet;

use crate::database::{Cells, Database, Strings, has_tables, number};
use crate::error::Result;
use crate::index::Index;
use crate::input::Input;
use crate::lifetimes::Lifetimes;
use crate::source::{Format, Reader};
use crate::symbols::{Symbols, counter, work_items};

pub const FORMAT: Format =
    Format { name: "an rpd database", recognises: |input| has_tables(input, &[API, OP]), reader: Reader::File(read) };

const API: &str = "rocpd_api";
const OP: &str = "rocpd_op";
const DETAILS: &str =
    "LEFT JOIN rocpd_kernelapi k ON k.api_ptr_id = t.id LEFT JOIN rocpd_copyapi c ON c.api_ptr_id = t.id";

fn read(input: &Input, sink: &mut dyn Sink) -> Result<()> {
    let database = Database::open(input)?;
    check_version(&database)?;
    let strings = Strings::new(&database, "rocpd_string");
    let mut symbols = Symbols::default();
    calls(&database, &strings, &mut symbols, sink)?;
    operations(&database, &strings, &mut symbols, sink)?;
    if database.has("rocpd_counter") {
        database.scan("rocpd_counter", "op_id, name_id, value", "", &mut |row| {
            let dispatch = DispatchId(row.integer(1).unwrap_or_default());
            Ok(sink.event(&counter(dispatch, &strings.of(row, 2), row.real(3)))?)
        })?;
    }
    database.skip("rocpd_monitor", "rpd's samples of clocks, power and temperature", sink)?;
    database.skip("rocpd_stackframe", "rpd's stack frames", sink)?;
    database.finish(sink)
}

fn check_version(database: &Database) -> Result<()> {
    database.scan("rocpd_metadata", "tag, CAST(value AS TEXT)", "", &mut |row| {
        let version: Option<Cow<str>> = row.text(2).filter(|_| row.text(1).is_some_and(|tag| tag == "schema_version"));
        let Some(found) = version.filter(|found| found != "2" && found != "3") else { return Ok(()) };
        let cause: String = format!("it has rpd schema {found:.20}, and only 2 and 3 are read");
        Err(database.input.error(format!("{cause}; use a newer hiptracer")))
    })
}

/// A number from arguments such as `ptr=0x1000 | size=0x40`.
fn argument(args: &str, name: &str) -> Option<u64> {
    args.split('|')
        .filter_map(|pair| pair.split_once('='))
        .find(|pair| pair.0.trim() == name)
        .and_then(|pair| number(pair.1.trim()))
}

fn calls(database: &Database, strings: &Strings, symbols: &mut Symbols, sink: &mut dyn Sink) -> Result<()> {
    let texts = Strings::new(database, if database.has("rocpd_ustring") { "rocpd_ustring" } else { "rocpd_string" });
    let mut lifetimes = Lifetimes::default();
    let columns: &str = "pid, tid, start, end, apiName_id, args_id, coalesce(k.stream, c.stream), kernelName_id";
    database.scan(API, columns, DETAILS, &mut |row| {
        let Some(Span { start, end }) = row.span(3) else {
            database.lose(API);
            return Ok(());
        };
        let pid = Pid(row.small(1).unwrap_or_default());
        let tid = Tid(row.integer(2).unwrap_or_default());
        let id = Some(EventId(row.id()));
        let name = strings.of(row, 5);
        let args = texts.of(row, 6);
        let allocate = |kind: MemoryKind| {
            let address = argument(&args, "ptr")?;
            let bytes = argument(&args, "size")?;
            Some(Allocation { cause: id, pid, device: None, kind, address, bytes, start: end, end: None })
        };
        match &*name {
            "UserMarker" => {
                let marker = Marker { message: &args, pid, tid, start, end: Some(end), is_free: false };
                return Ok(sink.event(&Event::Marker(marker))?);
            }
            "hipMalloc" => allocate(MemoryKind::Device).map_or(Ok(()), |memory| lifetimes.allocate(memory))?,
            "hipFree" => argument(&args, "ptr").map_or(Ok(()), |address| lifetimes.free(pid, address, start))?,
            _ => {}
        }
        let domains = [("hip", Domain::Hip), ("__hip", Domain::Hip), ("hsa_", Domain::Hsa)];
        let domain = domains.into_iter().find(|(start, _)| name.starts_with(start));
        let launched = row.integer(8).map(|_| symbols.get(&strings.of(row, 8)));
        Ok(sink.event(&Event::Call(Call {
            id,
            domain: domain.map_or(Domain::Other, |found| found.1),
            name: &name,
            args: Some(&*args).filter(|args| !args.is_empty()),
            kernel: launched.as_ref().map(|symbol| &symbol.name[..]).filter(|name| !name.is_empty()),
            pid,
            tid,
            stream: row.integer(7).map(Stream),
            start,
            end: Some(end),
            ..Call::default()
        }))?)
    })?;
    Ok(lifetimes.finish(sink)?)
}

/// What an operation takes from the call that caused it.
#[derive(Default)]
struct Cause {
    pid: Option<Pid>,
    tid: Option<Tid>,
    stream: Option<Stream>,
    name: Rc<str>,
    bytes: Option<u64>,
    grid: Option<[u32; 3]>,
    workgroup: Option<[u32; 3]>,
}

/// From words such as `CopyHostToDevice` or `MEMORY_COPY_HOST_TO_DEVICE`.
fn direction(words: &str) -> Option<Direction> {
    let words: String = words.replace('_', "").to_ascii_lowercase();
    Direction::ALL.into_iter().find(|direction| words.contains(&direction.name().to_ascii_lowercase()))
}

fn operations(database: &Database, strings: &Strings, symbols: &mut Symbols, sink: &mut dyn Sink) -> Result<()> {
    let (mut causes, mut described): (Index, IdSet<()>) = Default::default();
    database.scan("rocpd_api_ops", "op_id, api_id", "", &mut |row| {
        Ok(row.integer(1).zip(row.integer(2)).map_or(Ok(()), |(op, call)| causes.add(op, call as i64))?)
    })?;
    let sql: String = format!(
        "SELECT pid, tid, coalesce(k.stream, c.stream), apiName_id, size, gridX, gridY, gridZ, workgroupX, workgroupY, workgroupZ
        FROM {API} t {DETAILS} WHERE t.rowid = ?"
    );
    let cause = |row: Cells| Cause {
        pid: row.small(0).map(Pid),
        tid: row.integer(1).map(Tid),
        stream: row.integer(2).map(Stream),
        name: strings.of(row, 3),
        bytes: row.integer(4),
        grid: row.triple(5),
        workgroup: row.triple(8),
    };
    database.scan(OP, "gpuId, queueId, sequenceId, start, end, description_id, opType_id", "", &mut |row| {
        let call: Option<u64> = causes.get::<i64>(row.id())?.map(|call| call as u64);
        let mut cause: Cause = call.and_then(|call| database.find(API, &sql, call, cause)).unwrap_or_default();
        // A call has one size or grid however many operations it causes, so only the first is given it.
        if !call.is_some_and(|call| described.insert((), call)) {
            (cause.bytes, cause.grid, cause.workgroup) = Default::default();
        }
        let description = strings.of(row, 6);
        let kind = strings.of(row, 7);
        let symbol = symbols.get(if description.is_empty() { &kind } else { &description });
        let kind: WorkKind = if ["Copy", "Memcpy", "Fill"].iter().any(|start| kind.starts_with(start)) {
            let direction: Option<Direction> = direction(&kind).or_else(|| direction(&description));
            WorkKind::Copy(Transfer { direction, bytes: cause.bytes, ..Transfer::default() })
        } else if ["Marker", "Barrier"].contains(&&*kind) {
            WorkKind::Barrier(Barrier::default())
        } else {
            // Through roctracer, rpd stores the call's own grid and no sequence; through rocprofiler-sdk, the packet's.
            let is_in_items: bool = row.integer(3).is_some_and(|sequence| sequence != 0)
                || ["hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel"].contains(&&*cause.name);
            let grid: Option<[u32; 3]> = if is_in_items { cause.grid } else { work_items(cause.grid, cause.workgroup) };
            WorkKind::Kernel(Kernel {
                id: Some(DispatchId(row.id())),
                grid,
                workgroup: cause.workgroup,
                ..symbol.kernel()
            })
        };
        let (Cause { pid, tid, stream, .. }, device, queue) =
            (cause, row.small(1).map(Device), row.integer(2).map(QueueId));
        let cause = call.map(EventId);
        let span = row.span(4);
        Ok(sink.event(&Event::Work(Work { cause, pid, tid, device, queue, stream, span, kind, ..Work::default() }))?)
    })
}
