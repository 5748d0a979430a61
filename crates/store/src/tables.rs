//! The tables of a capture. Creating them, inserting rows and reading older files all follow this list.
//!
//! Users are promised only the tables with capitals and the views of `views.sql`. In the `raw_` tables, times count
//! nanoseconds from `Capture.OriginNs`, which makes them two bytes shorter.

use crate::batch::Batch;
use crate::batch::OnConflict::{self, Ignore, Replace, Update};

pub struct Table {
    pub name: &'static str,
    pub columns: &'static [Column],
    /// The format version that added it.
    pub since: u32,
    /// The columns of its primary key, unless that is a column of the type `ID`.
    pub key: Option<&'static str>,
    /// Whether its rows are too large to be stored within the index of `key`.
    pub has_large_rows: bool,
    pub on_conflict: OnConflict,
}

pub struct Column {
    pub name: &'static str,
    pub sql_type: &'static str,
    /// The format version that added it. It is NULL in older files, unless a migration fills it.
    pub since: u32,
}

const PLAIN: Table = Table { name: "", columns: &[], since: 1, key: None, has_large_rows: false, on_conflict: Ignore };

/// What is stored a second time may have ended meanwhile.
const ADD_TIMES: OnConflict = Update("Start = excluded.Start, Duration = excluded.Duration WHERE Duration IS NULL");

const ID: &str = "INTEGER PRIMARY KEY";
const INT: &str = "INT";
const REAL: &str = "REAL";
const TEXT: &str = "TEXT";
const BLOB: &str = "BLOB";
const HASH: &str = "BLOB UNIQUE";
const ANY: &str = "";

/// Declares each table as `name(Column TYPE [since VERSION], ...) { fields of Table };`.
macro_rules! tables {
    ($($table:ident($($column:ident $type:ident $(since $since:literal)?),+) $({ $($field:ident: $value:expr),+ })?;)+) => {
        pub const TABLES: &[Table] = &[$(Table {
            name: stringify!($table),
            columns: &[$(Column { name: stringify!($column), sql_type: $type, since: [$($since,)? 1][0] }),+],
            $($($field: $value,)+)?
            ..PLAIN
        }),+];

        /// The position of each table in `TABLES`, and of each column in its table.
        #[allow(non_camel_case_types, dead_code, reason = "these are SQL's names, and some are used only in SQL")]
        pub mod position {
            pub enum Table { $($table),+ }
            $(pub enum $table { $($column),+ })+
        }
    };
}

tables! {
    Capture(Run TEXT, Tool TEXT, HostData INT, OriginNs INT, OriginWallNs INT, Writer TEXT, Complete INT);
    EventTypes(EventType ID, Name TEXT, DetailTable TEXT);
    Counters(DispatchId INT, Name TEXT, Value REAL, Source TEXT, Note TEXT);
    AccessSites(DispatchId INT, Pc INT, Space TEXT, Kind TEXT, Executions INT, Lanes INT, Bytes INT, Lines64 INT);
    InstructionCounts(DispatchId INT, Pc INT, Executions INT, Lanes INT);
    Findings(Kind TEXT, DispatchId INT, Pc INT, File TEXT, Line INT, Count INT, Message TEXT, KernelName TEXT, Details TEXT)
        { since: 3 };

    // One row, with the `Note` of work that has no times, and of a copy that has no size.
    raw_notes(NoTimes TEXT, NoSize TEXT) { since: 3 };
    // The next id of each kind, for a later process that continues the capture.
    raw_sequences(Id ID, Next INT) { on_conflict: Replace };
    raw_processes(Id ID, Pid INT, Host TEXT, Rank INT, Command TEXT) { on_conflict: Replace };
    // The HIP runtime of each process. Major and Minor are its version.
    raw_runtimes(Process ID, Major INT, Minor INT, Library TEXT) { since: 3, on_conflict: Replace };
    raw_threads(Id ID, Process INT, Tid INT) { on_conflict: Replace };
    raw_gpus(Process INT, Device INT, Name TEXT, Target TEXT, ComputeUnits INT since 3)
        { key: Some("Process, Device"), on_conflict: Replace };
    // Number is the queue that users see. An import has a row for each thread that fed it, and for work with no queue.
    raw_queues(Id ID, Process INT, Device INT, Number INT, Submitter INT) { on_conflict: Replace };

    // What many calls share is one shape. Format is their argument text, with up to three places for A, B and C.
    // Launched is the kernel that the calls name, or 0 for none. If it is NULL, their dispatches tell.
    raw_shapes(Id ID, Name TEXT, Domain TEXT, EventType INT, Rc INT, Stream INT, Format TEXT, Launched INT, Stack INT since 3);
    // Parent is Id less the id of the enclosing call.
    raw_calls(Id ID, Shape INT, Thread INT, Parent INT, Start INT, Duration INT, A ANY, B ANY, C ANY);
    // The frames of each call stack that shapes name, and what many of those share.
    raw_stacks(Stack INT, Depth INT, Frame INT) { since: 3, key: Some("Stack, Depth") };
    raw_frames(Id ID, Kind TEXT, Function TEXT, File TEXT, Line INT, Library TEXT, Offset INT) { since: 3 };

    // The one step of a call. `steps.rs` says what the columns from Kind on hold for each kind.
    raw_steps(
        Event ID, Thread INT, Start INT, Duration INT, Device INT, Stream INT, Kind INT, Detail INT, Address INT,
        Source INT, Width INT, Height INT, Depth INT, RowPitch INT, SlicePitch INT, SourceRowPitch INT, SourceSlicePitch INT
    );
    // Steps of a call that has several, or of no call. Id is drawn like that of an event.
    raw_inner_steps(
        Call INT, Id ID, Thread INT, Start INT, Duration INT, Device INT, Stream INT, Kind INT, Detail INT, Address INT,
        Source INT, Width INT, Height INT, Depth INT, RowPitch INT, SlicePitch INT, SourceRowPitch INT, SourceSlicePitch INT
    ) { since: 2 };

    raw_code(Id ID, Process INT, Device INT, Target TEXT, Address INT, Span INT, Bytes INT) { on_conflict: Replace };
    raw_kernels(Id ID, Code INT, Mangled TEXT, Name TEXT, Runtime INT, Vgprs INT, Agprs INT, Sgprs INT, Lds INT, IsCopy INT)
        { on_conflict: Replace };
    raw_arguments(Kernel INT, Ind INT, Offset INT, Size INT, ValueKind TEXT, AddressSpace TEXT, Access TEXT)
        { key: Some("Kernel, Ind"), on_conflict: Replace };

    raw_dispatches(
        Id ID, Event INT, Stream INT, Enqueued INT, Start INT, Duration INT, Queue INT, Kernel INT,
        GridX INT, GridY INT, GridZ INT, WorkgroupX INT, WorkgroupY INT, WorkgroupZ INT, Lds INT, Scratch INT,
        Arguments BLOB, CopyDirection INT, CopyBytes INT, Signal INT
    ) { on_conflict: ADD_TIMES };
    // A to E are the signals that it waits for.
    raw_barriers(
        Id ID, Event INT, Stream INT, Enqueued INT, Start INT, Duration INT, Queue INT, Kind INT, Signal INT,
        A INT, B INT, C INT, D INT, E INT
    ) { on_conflict: ADD_TIMES };
    raw_dmas(
        Id ID, Event INT, Stream INT, Enqueued INT, Start INT, Duration INT, Process INT, Device INT, Direction INT, Bytes INT
    ) { on_conflict: ADD_TIMES };
    // Pageable says whether the host's side was pageable, and Content is a number that uploads of equal bytes share.
    // Where they are NULL, the copy's step may tell.
    raw_copies(
        Id ID, Event INT, Stream INT, Enqueued INT, Start INT, Duration INT, Process INT, Device INT, Direction INT,
        Bytes INT, Engine TEXT, Queue INT, Submitter INT, Signal INT, Pageable INT since 3, Content INT since 3
    ) { on_conflict: Replace };
    // Allocations that have no steps.
    raw_allocations(Event INT, Kind INT, Address INT, Bytes INT, Process INT, Device INT, Start INT, Freed INT);

    // Bytes is set only where the message is not UTF-8, and Message then has \xNN in its place. Free is 1 for a range
    // that any thread may close.
    raw_markers(Id ID, Thread INT, Start INT, Duration INT, Message TEXT, Bytes BLOB, Free INT) { on_conflict: ADD_TIMES };
    // What another tool's file says beyond our columns, as a JSON object. It is about a dispatch if Dispatch is set,
    // about the range with this Thread, Start and Duration if those are set, and else about the process.
    raw_attributes(Process INT, Dispatch INT, Thread INT, Start INT, Duration INT, Json TEXT) { since: 3 };
    raw_problems(Process INT, Kind TEXT, Message TEXT, Count INT)
        { key: Some("Process, Kind, Message"), on_conflict: Update("Count = max(Count, excluded.Count)") };

    // Each rank of a communicator. Ready is 0 until the communicator is known to be set up.
    raw_communicators(Communicator TEXT, Rank INT, Process INT, Ranks INT, Device INT, Ready INT)
        { since: 3, key: Some("Communicator, Rank, Process"), on_conflict: Replace };
    // One rank's part in a collective. Id is drawn like that of an event. Rc is NULL until RCCL has returned.
    raw_collectives(
        Id ID, Event INT, Process INT, Device INT, Stream INT, Issued INT, Operation TEXT, Bytes INT, BusBytes INT,
        Communicator TEXT, Rank INT, Ranks INT, Sequence INT, Peer INT, Rc INT
    ) { since: 3, on_conflict: Replace };
    // The dispatches that carry out each collective. The collectives of a group share theirs.
    raw_collective_kernels(Collective INT, Dispatch INT) { since: 3, key: Some("Collective, Dispatch") };
    // The ranges that were open when some kernels were captured into a graph, and the dispatches of those kernels. Marker
    // is NULL for a range that was not traced. An import finds the marker by Opened, which is its start.
    raw_graph_ranges(RangeStack INT, Depth INT, Process INT, Marker INT, Opened INT, Message TEXT)
        { since: 3, key: Some("RangeStack, Depth") };
    raw_graph_kernels(Dispatch ID, RangeStack INT) { since: 3 };
    // Until when each process's events would have been seen.
    raw_watched(Process ID, Until INT) { since: 3 };
    // When a process submitted kernels that were left out on request. Id rises with time: it is the next dispatch's.
    raw_left_out(Id ID, Process INT, Start INT, Duration INT) { since: 3 };
    // When each process last began to leave kernels out. `raw_left_out` has such a stretch only once it has ended.
    raw_leaving_out(Process ID, Start INT) { since: 3, on_conflict: Replace };
    // The last collective that each rank issued while its tracing was off, and its last transfer from Sender to Receiver.
    // Those two are -1 for collectives.
    raw_untraced_collectives(Process INT, Communicator TEXT, Rank INT, Sender INT, Receiver INT, Sequence INT) {
        since: 3,
        key: Some("Process, Communicator, Rank, Sender, Receiver"),
        on_conflict: Update("Sequence = max(Sequence, excluded.Sequence)")
    };

    // Stored bytes, in parts of 256 KiB. OwnerKind is 0 for a step and 1 for a code object.
    raw_parts(OwnerKind INT, Owner INT, Part INT, Block INT) { key: Some("OwnerKind, Owner, Part"), on_conflict: Replace };
    // Hash is the first half of the BLAKE3 hash of the plain bytes. Codec is 0 for plain, and else zstd after the filter
    // that `filter.rs` gives that number. Version 1 has only 0 and 1.
    raw_blocks(Id ID, Hash HASH, Size INT, Codec INT, Bytes BLOB);

    // What probes found, in numbered parts. Kind 0 begins a dispatch, with its Tool and the Count of its waves. 1 is a
    // block of its trace, as the model's `wave_codec.rs` encodes it, compressed with zstd. 2 stands for rows of
    // AccessSites, InstructionCounts or Findings. 3 ends it, with the Count of its calls of code that has no probes. 4 has the
    // address of a fault.
    raw_probed(Dispatch INT, Part INT, Kind INT, Tool TEXT, Count INT, Bytes BLOB)
        { since: 2, key: Some("Dispatch, Part"), has_large_rows: true };
    // For a replay with probes: the dispatch that each repeats, and the allocations of that capture, on its clock.
    raw_replayed_dispatches(Id ID, Source INT, EnqueuedNs INT) { since: 2 };
    raw_replayed_allocations(Process INT, EventId INT, Kind TEXT, Address INT, Bytes INT, StartNs INT, EndNs INT) { since: 2 };
    // The dispatches that one pass of counters chose, until the passes are joined into Counters. Kind is 0 if the
    // dispatch has not ended, 1 if Detail has a 64-bit count for each register, 2 if it has why there are none, and 3 if
    // other kernels ran at the same time.
    raw_samples(Dispatch ID, ComputeUnits INT, Simds INT, Engines INT, Xccs INT, WaveSize INT, Kind INT, Detail BLOB)
        { since: 2, on_conflict: Update("Kind = excluded.Kind, Detail = excluded.Detail WHERE Kind = 0") };
}

impl Table {
    /// A text for each column, with commas between.
    pub fn list(&self, text: impl Fn(&Column) -> String) -> String {
        self.columns.iter().map(text).collect::<Vec<String>>().join(", ")
    }

    /// Takes rows that have all of its columns.
    pub fn batch(&self) -> Batch {
        Batch::new(format!("{}({})", self.name, self.list(|column| column.name.into())), self.on_conflict)
    }

    /// What follows `CREATE TABLE`.
    pub fn definition(&self) -> String {
        let columns: String = self.list(|column| format!("{} {}", column.name, column.sql_type));
        let storage: &str = if self.has_large_rows { "" } else { " WITHOUT ROWID" };
        match self.key {
            Some(key) => format!("{}({columns}, PRIMARY KEY({key})){storage}", self.name),
            None => format!("{}({columns})", self.name),
        }
    }
}
