//! The captures of the original HIPTracer.
//!
//! They have no times, processes, threads or devices. A call must have a start, so its number stands in for one, which
//! keeps the order; nothing has an end, so no duration is made up; and a problem says so.

use hiptracer_model::timeline::{Allocation, Call, Event, Kernel, Sink, Transfer, Work, WorkKind};
use hiptracer_model::{Direction, DispatchId, EventId, MemoryKind, Pid, ProblemKind, Stream};

use crate::database::{Cells, Database, has_tables};
use crate::error::Result;
use crate::input::Input;
use crate::lifetimes::Lifetimes;
use crate::problems::report;
use crate::source::{Format, Reader};
use crate::symbols::{Symbols, work_items};

pub const FORMAT: Format = Format { name: "a HIPTracer capture", recognises, reader: Reader::File(read) };

const NO_TIMES: &str = "HIPTracer stored no times: each call's start is only its number, and nothing has a duration";
const NO_NAMES: &str = "this HIPTracer stored no names of kernels, so each is named by its host address";

fn recognises(input: &Input) -> bool {
    has_tables(input, &["Events", "EventMalloc"])
}

/// HIPTracer cuts sizes and streams to a signed 32 bits.
fn unsigned(row: Cells, column: usize) -> Option<u64> {
    row.integer(column).map(|value| if (value as i64) < 0 { u64::from(value as u32) } else { value })
}

fn read(input: &Input, sink: &mut dyn Sink) -> Result<()> {
    let database = Database::open(input)?;
    let has_names: bool = !database.has_column("EventLaunch", "KernelPointer");
    let kernel: &str = if has_names { "KernelName" } else { "KernelPointer" };
    let columns: String = format!(
        "t.Name, t.Rc, t.Stream, m.Ptr, m.Size, f.Ptr, c.Dst, c.Src, c.Size, c.Kind,
        l.Id, l.{kernel}, NumX, NumY, NumZ, DimX, DimY, DimZ, SharedMem"
    );
    let joins: &str = "LEFT JOIN EventMalloc m ON m.Id = t.Id LEFT JOIN EventFree f ON f.Id = t.Id
        LEFT JOIN EventMemcpy c ON c.Id = t.Id LEFT JOIN EventLaunch l ON l.Id = t.Id";
    let (mut symbols, mut lifetimes, mut calls, mut launches): (Symbols, Lifetimes, u64, u64) = Default::default();
    database.scan("Events", &columns, joins, &mut |row| {
        let id = Some(EventId(row.id()));
        let start = row.id();
        let pid = Pid::default();
        let status = row.integer(2).map(|status| status as i64);
        let stream = unsigned(row, 3).map(Stream);
        let symbol = row.integer(11).map(|_| match has_names {
            true => symbols.get(&row.text(12).unwrap_or_default()),
            false => symbols.get(&format!("kernel at {:#x}", row.integer(12).unwrap_or_default())),
        });
        let pairs = [("ptr", 4), ("ptr", 6), ("dst", 7), ("src", 8)]
            .map(|(name, at)| Some(format!("{name}={:#x}", row.integer(at)?)));
        let sizes = [("size", 5), ("sizeBytes", 9), ("kind", 10), ("sharedMemBytes", 19)];
        let sizes = sizes.map(|(name, at)| Some(format!("{name}={}", unsigned(row, at)?)));
        let args: String = pairs.into_iter().chain(sizes).flatten().collect::<Vec<String>>().join(", ");
        let name = row.text(1).unwrap_or_default();
        let kernel = symbol.as_ref().map(|symbol| &symbol.name[..]);
        let args: Option<&str> = Some(&args[..]).filter(|args| !args.is_empty());
        sink.event(&Event::Call(Call { id, name: &name, args, status, kernel, stream, start, ..Call::default() }))?;
        calls += 1;
        if status != Some(0) {
            return Ok(());
        }
        let mut work = |kind: WorkKind| {
            sink.event(&Event::Work(Work { cause: id, pid: Some(pid), stream, kind, ..Work::default() }))
        };
        if let Some(symbol) = &symbol {
            let workgroup: Option<[u32; 3]> = row.triple(16);
            let id = Some(DispatchId(row.id()));
            let grid = work_items(row.triple(13), workgroup);
            work(WorkKind::Kernel(Kernel { id, grid, workgroup, ..symbol.kernel() }))?;
            launches += 1;
        } else if let Some(bytes) = unsigned(row, 9) {
            // The kind after these is `hipMemcpyDefault`.
            let direction: Option<Direction> =
                row.small(10).and_then(|kind| Direction::ALL[..4].get(kind as usize).copied());
            work(WorkKind::Copy(Transfer { direction, bytes: Some(bytes), ..Transfer::default() }))?;
        } else if let (Some(address), Some(bytes)) = (row.integer(4), unsigned(row, 5)) {
            let kind = MemoryKind::Device;
            lifetimes.allocate(Allocation { cause: id, pid, device: None, kind, address, bytes, start, end: None })?;
        } else if let Some(address) = row.integer(6) {
            lifetimes.free(pid, address, start)?;
        }
        Ok(())
    })?;
    lifetimes.finish(sink)?;
    report(sink, ProblemKind::Unmeasured, calls, NO_TIMES)?;
    report(sink, ProblemKind::Unmeasured, if has_names { 0 } else { launches }, NO_NAMES)?;
    database.finish(sink)
}
