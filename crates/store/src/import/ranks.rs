//! Stores the events of [`hiptracer_model::ranks`].

use hiptracer_model::ranks::{Collective, GraphRange, Member, Progress, Watched};
use rusqlite::Result;

use super::Importer;
use crate::collectives::pair_columns;

impl Importer {
    pub(super) fn collective(&mut self, it: &Collective) -> Result<()> {
        let call: Option<u64> = self.cause(it.pid, it.call);
        let process: u64 = self.process(it.pid)?;
        let issued: u64 = self.time(it.issued);
        let bus_bytes: Option<u64> =
            it.bytes.zip(it.ranks).and_then(|(bytes, ranks)| it.operation.bus_bytes(bytes, ranks));
        self.collectives += 1;
        self.tables.push(row!(raw_collectives;
            Id: self.collectives, Event: call, Process: process, Device: it.device, Stream: it.stream, Issued: issued,
            Operation: it.operation.name(), Bytes: it.bytes, BusBytes: bus_bytes, Communicator: it.communicator,
            Rank: it.rank, Ranks: it.ranks, Sequence: it.sequence, Peer: it.peer, Rc: it.status,
        ))?;
        it.dispatches.into_iter().flatten().try_for_each(|dispatch| {
            let dispatch: u64 = self.dispatch_ids.refer(0, dispatch.0);
            self.tables.push(row!(raw_collective_kernels; Collective: self.collectives, Dispatch: dispatch))
        })
    }

    pub(super) fn member(&mut self, it: &Member) -> Result<()> {
        let process: u64 = self.process(it.pid)?;
        self.tables.push(row!(raw_communicators;
            Communicator: it.communicator, Rank: it.rank, Process: process, Ranks: it.ranks, Device: it.device,
            Ready: it.is_ready,
        ))
    }

    pub(super) fn progress(&mut self, it: &Progress) -> Result<()> {
        let process: u64 = self.process(it.pid)?;
        let [sender, receiver]: [i64; 2] = pair_columns(it.pair);
        self.tables.push(row!(raw_untraced_collectives;
            Process: process, Communicator: it.communicator, Rank: it.rank, Sender: sender, Receiver: receiver,
            Sequence: it.sequence,
        ))
    }

    /// Each dispatch gets a stack of its own, with the dispatch's id.
    pub(super) fn graph_range(&mut self, it: &GraphRange) -> Result<()> {
        let process: u64 = self.process(it.pid)?;
        let dispatch: u64 = self.dispatch_ids.refer(0, it.dispatch.0);
        let opened: Option<u64> = it.opened.map(|time| self.time(time));
        self.tables.push(row!(raw_graph_kernels; Dispatch: dispatch, RangeStack: dispatch))?;
        self.tables.push(row!(raw_graph_ranges;
            RangeStack: dispatch, Depth: it.depth, Process: process, Opened: opened, Message: it.message,
        ))
    }

    pub(super) fn watched(&mut self, it: &Watched) -> Result<()> {
        let process: u64 = self.process(it.pid)?;
        let until: u64 = self.time(it.until);
        self.tables.push(row!(raw_watched; Process: process, Until: until))
    }

    /// A timeline's markers have no ids, so a graph's ranges are joined to theirs by process, start and text.
    pub(super) fn join_graph_ranges(&self) -> Result<()> {
        let sql: &str = "UPDATE raw_graph_ranges AS r SET Marker = m.Id FROM (
                SELECT m.Id, Process, Start, Message FROM raw_markers m JOIN raw_threads t ON t.Id = Thread
                WHERE Start IN (SELECT Opened FROM raw_graph_ranges) LIMIT -1) m
            WHERE m.Process = r.Process AND m.Start = r.Opened AND m.Message = r.Message";
        self.tables.update(sql, []).map(drop)
    }
}
