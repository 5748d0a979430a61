//! The third pass: GPU work is joined to its calls, and then written lane by lane, with its arrows.

use std::borrow::Cow;
use std::io;

use hiptracer_model::timeline::{Span, Work, WorkKind};
use hiptracer_model::{EventId, Pid, Tid};
use serde::{Deserialize, Serialize};

use super::tables::{Cell, Table};
use super::timeline::{Place, Placer};
use super::{Options, Outputs, call_index};
use crate::rocprof::{names, section};
use crate::sort::{Key, Sorter};

const ORIGIN: u64 = 0;
const WORK: u64 = 1;

/// A call that may have caused work.
#[derive(Serialize, Deserialize)]
pub struct Origin<'a> {
    pub id: EventId,
    pub tid: Tid,
    /// Where it is drawn, if it is shown.
    pub place: Option<Place>,
    /// The innermost range around it.
    pub range: Option<Cow<'a, str>>,
    pub is_wait: bool,
}

/// Work, with its row of the kernel table if that is how it is shown.
type Item<'a> = (Work<'a>, Option<Vec<Cell<'a>>>);

#[derive(Default)]
pub struct Device {
    waiting: Sorter,
}

fn section_and_lane(work: &Work, options: &Options) -> (u64, u64) {
    let device: u64 = work.device.map_or(0, |device| device.0.into());
    let section: u64 = match work.kind {
        WorkKind::Kernel(_) => section::GPU + device,
        WorkKind::Copy(_) => section::COPY,
        WorkKind::Barrier(_) => section::BARRIERS + device,
    };
    let lane: Option<u64> = if options.operations { work.stream.map(|it| it.0) } else { work.tid.map(|it| it.0) };
    (section, lane.unwrap_or(0))
}

impl Device {
    pub fn add(&mut self, work: &Work, row: Option<&[Cell]>) -> io::Result<()> {
        // With no pid, it sorts after the call of whichever process.
        let key: Key = [work.cause.map_or(0, |cause| cause.0), work.pid.map_or(u64::MAX, |pid| pid.0.into()), WORK];
        self.waiting.push_value(key, &(work, row))
    }

    /// Adds the origin of the work that has this cause. A later one for the same cause replaces it.
    pub fn add_origin(&mut self, cause: EventId, pid: Pid, origin: &Origin) -> io::Result<()> {
        self.waiting.push_value([cause.0, pid.0.into(), ORIGIN], origin)
    }

    pub fn write(&mut self, out: &mut Outputs) -> io::Result<()> {
        let (mut by_lane, mut last): (Sorter, Option<(Key, Origin<'static>)>) = Default::default();
        self.waiting.drain(&mut |key, value| {
            if key[2] == ORIGIN {
                last = Some((key, value.get()?));
                return Ok(());
            }
            let (mut work, row): Item = value.get()?;
            let is_own = |(call, _): &&(Key, Origin)| {
                work.cause == Some(EventId(call[0])) && (call[1] == key[1] || work.pid.is_none())
            };
            let (pid, origin) =
                last.as_ref().filter(is_own).map(|(call, origin)| (Pid(call[1] as u32), origin)).unzip();
            (work.pid, work.tid) = (work.pid.or(pid), work.tid.or(origin.map(|origin| origin.tid)));
            if matches!(work.kind, WorkKind::Barrier(_)) && work.cause.is_some() && !origin.is_some_and(|o| o.is_wait) {
                return Ok(());
            }
            let (section, lane): (u64, u64) = section_and_lane(&work, out.options);
            by_lane.push_value([section, lane, work.span.map_or(u64::MAX, |span| span.start)], &((work, row), origin))
        })?;
        let mut lanes = Placer::default();
        by_lane.drain(&mut |[section, lane, _], value| {
            let (item, origin): (Item, Option<Origin>) = value.get()?;
            let place: Option<Place> = item.0.span.map(|span| lanes.place(section, lane, span.start, span.duration()));
            write_work(&item, origin.as_ref(), [section, place.map_or(lane, |place| place.lane)], place, out)
        })
    }
}

fn write_work(
    (work, row): &Item,
    origin: Option<&Origin>,
    [section, lane]: [u64; 2],
    place: Option<Place>,
    out: &mut Outputs,
) -> io::Result<()> {
    let (Some(results), options) = (&mut out.results, out.options) else { return Ok(()) };
    let (table, name): (Table, &str) = match (work.kind, row.as_deref()) {
        (_, Some(&[_, Cell::Quoted(name), ..])) => (Table::Kernels, name),
        (WorkKind::Kernel(kernel), _) => (Table::Operations, options.kernel_name(kernel.name)),
        (WorkKind::Barrier(_), _) => (Table::Operations, names::BARRIER),
        (WorkKind::Copy(transfer), _) if options.operations => (Table::Copies, names::copy_name(transfer)),
        (WorkKind::Copy(_), _) => (Table::HsaCopies, names::ASYNC_COPY),
    };
    let is_barrier: bool = matches!(work.kind, WorkKind::Barrier(_));
    let range: &str = origin.and_then(|origin| origin.range.as_deref()).unwrap_or(name);
    let number: Option<u64> = origin.map(|origin| origin.id).or(work.cause).map(call_index);
    let ((start, end), time) = (work.span.map(|span| (span.start, span.end)).unzip(), work.span.map(Span::duration));
    let [pid, device] = [work.pid.map(|pid| pid.0), work.device.map(|device| device.0)].map(Cell::from);
    let [begin, end, tid, index, duration] = [start, end, work.tid.map(|tid| tid.0), number, time].map(Cell::from);
    let queue = work.queue.unwrap_or_default().0;
    let stream = work.stream.unwrap_or_default().0;
    let [queue, stream, section, lane] = [queue, stream, section, lane].map(Cell::Number);
    let text: Cell = if is_barrier { Cell::Quoted(name) } else { Cell::Text(name) };
    let [marker, data] = [range, ""].map(Cell::Text);
    let cells: &[Cell] = match row {
        Some(row) => row,
        None if table == Table::HsaCopies => &[begin, end, text, pid, tid, index, data, section, lane, duration],
        None => &[begin, end, device, queue, text, pid, tid, marker, stream, index, data, section, lane, duration],
    };
    if row.is_none() {
        // A barrier's time is spent waiting, and would swamp that of the kernels.
        results.row(table, cells, name, time.filter(|_| !is_barrier))?;
        let is_hsa: bool = table == Table::HsaCopies;
        out.raw.iter_mut().try_for_each(|raw| raw.operation(work, name, number.unwrap_or(0), is_hsa))?;
    }
    let Some(place) = place else { return Ok(()) };
    let is_renamed: bool = options.rename_by_range && matches!(work.kind, WorkKind::Kernel(_));
    results.slice(table, cells, if is_renamed { range } else { name }, place)?;
    origin.and_then(|origin| origin.place).map_or(Ok(()), |from| results.timeline.arrow(from, place))
}
