//! Stores and reads collectives, the ranks of their communicators, and the ranges of graphs.

use hiptracer_model::ranks::{self, GraphRange, Member, Progress, RangeStack, Watched};
use hiptracer_model::timeline::{self, Event, Span};
use hiptracer_model::{
    Collective, Device, DispatchId, EventId, MarkerId, Membership, Operation, Pid, ProcessId, Stream,
    UntracedCollective,
};
use rusqlite::Row;

use crate::error::Result;
use crate::reader::{bits, optional_bits};
use crate::writer::Writer;

impl Writer {
    /// Adds a rank of a communicator, or replaces what was known of it.
    pub fn membership(&self, member: &Membership) -> Result<()> {
        Ok(self.tables.push(row!(raw_communicators;
            Communicator: &member.communicator.to_string(), Rank: member.rank, Process: member.process,
            Ranks: member.ranks, Device: member.device, Ready: member.is_ready,
        ))?)
    }

    /// Adds a collective, or replaces what was known of it.
    pub fn collective(&self, it: &Collective<impl Copy>, issued: u64) -> Result<()> {
        let communicator: Option<String> = it.communicator.map(|id| id.to_string());
        Ok(self.tables.push(row!(raw_collectives;
            Id: it.id, Event: it.event, Process: it.process, Device: it.device, Stream: it.stream,
            Issued: self.time(issued), Operation: it.operation.name(), Bytes: it.bytes,
            BusBytes: it.bytes.and_then(|bytes| it.operation.bus_bytes(bytes, it.ranks)),
            Communicator: communicator.as_ref(), Rank: it.rank, Ranks: it.ranks, Sequence: it.sequence, Peer: it.peer,
            Rc: it.status,
        ))?)
    }

    /// Notes how far a rank has got while its tracing is off.
    pub fn untraced_collective(&self, it: &UntracedCollective) -> Result<()> {
        let [sender, receiver]: [i64; 2] = pair_columns(it.pair);
        Ok(self.tables.push(row!(raw_untraced_collectives;
            Process: it.process, Communicator: &it.communicator.to_string(), Rank: it.rank, Sender: sender,
            Receiver: receiver, Sequence: it.sequence,
        ))?)
    }

    /// Notes that a dispatch carries out a collective, or a part of it.
    pub fn collective_kernel(&self, collective: EventId, dispatch: DispatchId) -> Result<()> {
        Ok(self.tables.push(row!(raw_collective_kernels; Collective: collective, Dispatch: dispatch))?)
    }

    /// Adds the ranges that were open when some kernels were captured into a graph.
    pub fn range_stack(&self, stack: &RangeStack) -> Result<()> {
        Ok(stack.ranges.iter().enumerate().try_for_each(|(depth, (marker, message))| {
            self.tables.push(row!(raw_graph_ranges;
                RangeStack: stack.id, Depth: depth, Process: stack.process, Marker: *marker,
                Message: &*timeline::text(message),
            ))
        })?)
    }

    /// Notes that a dispatch is of a kernel that was captured inside a stack of ranges.
    pub fn graph_kernel(&self, dispatch: DispatchId, stack: MarkerId) -> Result<()> {
        Ok(self.tables.push(row!(raw_graph_kernels; Dispatch: dispatch, RangeStack: stack))?)
    }

    /// Notes that a process, or else every process, was watched until this moment, in nanoseconds since 1970. The first
    /// note of a process stands.
    pub fn watched_until(&self, process: Option<ProcessId>, wall_ns: u64) -> Result<()> {
        let sql: &str = "INSERT OR IGNORE INTO raw_watched
            SELECT Id, max(?2 - OriginWallNs, 0) FROM raw_processes, Capture WHERE Id = coalesce(?1, Id)";
        Ok(self.tables.update(sql, (process.map(|id| id.0.cast_signed()), wall_ns.cast_signed())).map(drop)?)
    }
}

/// The Sender and the Receiver of `raw_untraced_collectives`, which are part of its key and so cannot be NULL.
pub(crate) fn pair_columns(pair: Option<[u32; 2]>) -> [i64; 2] {
    pair.map_or([-1; 2], |pair| pair.map(i64::from))
}

/// The queries of [`collective`], [`member`], [`progress`], [`graph_range`] and [`watched`].
pub(crate) const COLLECTIVES: &str = "SELECT EventId, Pid, Device, Stream, IssuedNs, Operation, Bytes, Communicator, Rank,
    Ranks, Sequence, Peer, Rc, DispatchId, LastDispatchId, StartNs, EndNs FROM Collectives ORDER BY DispatchId, IssuedNs";
pub(crate) const MEMBERS: &str = "SELECT Pid, Device, Communicator, Rank, Ranks, Ready FROM Communicators";
pub(crate) const PROGRESS: &str = "SELECT Pid, Communicator, u.Rank, nullif(Sender, -1), nullif(Receiver, -1), Sequence
    FROM raw_untraced_collectives u JOIN raw_processes p ON p.Id = Process";
pub(crate) const GRAPH_RANGES: &str = "
    SELECT Pid, k.Dispatch, r.Message, Depth, m.Start + OriginNs, coalesce(c.Start, Enqueued, d.Start, 0) + OriginNs, d.Duration
    FROM Capture CROSS JOIN raw_graph_kernels k CROSS JOIN raw_dispatches d ON d.Id = k.Dispatch
        CROSS JOIN raw_graph_ranges r USING (RangeStack) LEFT JOIN raw_calls c ON c.Id = d.Event
        LEFT JOIN raw_markers m ON m.Id = Marker LEFT JOIN raw_processes p ON p.Id = r.Process
    ORDER BY k.Dispatch, Depth";
pub(crate) const WATCHED: &str =
    "SELECT Pid, Until + OriginNs FROM Capture, raw_watched JOIN raw_processes p ON p.Id = Process";

fn text<'a>(row: &'a Row, column: usize) -> rusqlite::Result<Option<&'a str>> {
    Ok(row.get_ref(column)?.as_str_or_null()?)
}

pub(crate) fn pid(row: &Row, column: usize) -> rusqlite::Result<Pid> {
    Ok(Pid(row.get::<_, Option<u32>>(column)?.unwrap_or(0)))
}

pub(crate) fn collective<'a>(row: &'a Row) -> rusqlite::Result<Event<'a>> {
    let number = |column: usize| optional_bits(row, column);
    Ok(Event::Collective(ranks::Collective {
        call: number(0)?.map(EventId),
        pid: pid(row, 1)?,
        device: row.get::<_, Option<u32>>(2)?.map(Device),
        stream: number(3)?.map(Stream),
        issued: bits(row, 4)?,
        operation: text(row, 5)?.and_then(Operation::named).unwrap_or(Operation::Other),
        bytes: number(6)?,
        communicator: text(row, 7)?,
        rank: row.get(8)?,
        ranks: row.get(9)?,
        sequence: number(10)?,
        peer: row.get(11)?,
        status: row.get(12)?,
        dispatches: number(13)?.zip(number(14)?).map(|(first, last)| [first, last].map(DispatchId)),
        span: number(15)?.zip(number(16)?).map(|(start, end)| Span { start, end }),
    }))
}

pub(crate) fn member<'a>(row: &'a Row) -> rusqlite::Result<Event<'a>> {
    Ok(Event::Member(Member {
        pid: pid(row, 0)?,
        device: row.get::<_, Option<u32>>(1)?.map(Device),
        communicator: text(row, 2)?.unwrap_or_default(),
        rank: row.get(3)?,
        ranks: row.get(4)?,
        is_ready: row.get(5)?,
    }))
}

pub(crate) fn progress<'a>(row: &'a Row) -> rusqlite::Result<Event<'a>> {
    Ok(Event::Progress(Progress {
        pid: pid(row, 0)?,
        communicator: text(row, 1)?.unwrap_or_default(),
        rank: row.get(2)?,
        pair: row.get::<_, Option<u32>>(3)?.zip(row.get(4)?).map(<[u32; 2]>::from),
        sequence: bits(row, 5)?,
    }))
}

pub(crate) fn graph_range<'a>(row: &'a Row) -> rusqlite::Result<Event<'a>> {
    Ok(Event::GraphRange(GraphRange {
        pid: pid(row, 0)?,
        dispatch: DispatchId(bits(row, 1)?),
        message: text(row, 2)?.unwrap_or_default(),
        depth: row.get(3)?,
        opened: optional_bits(row, 4)?,
        launched: bits(row, 5)?,
        ns: optional_bits(row, 6)?,
    }))
}

pub(crate) fn watched<'a>(row: &'a Row) -> rusqlite::Result<Event<'a>> {
    Ok(Event::Watched(Watched { pid: pid(row, 0)?, until: bits(row, 1)? }))
}
