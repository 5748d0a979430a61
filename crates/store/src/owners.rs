//! What the rows of each table belong to. This decides which rows a flight recorder forgets, and which go with a window
//! that is cut out of a capture.

use crate::tables::{TABLES, Table};

const OF_THREAD: &str = "(SELECT t.Process FROM raw_threads t WHERE t.Id = Thread)";
const OF_QUEUE: &str = "(SELECT q.Process FROM raw_queues q WHERE q.Id = Queue)";
const END: &str = "(Start + Duration)";
/// A collective ends with its last kernel.
const END_OF_COLLECTIVE: &str = "(
    SELECT iif(Rc NOT NULL AND count(*) = count(d.Duration), ifnull(max(d.Start + d.Duration), Issued), NULL)
    FROM raw_collective_kernels JOIN raw_dispatches d ON d.Id = Dispatch WHERE Collective = raw_collectives.Id)";

/// Rows whose keys rise with time. The fields are expressions of a row.
#[derive(Clone, Copy)]
pub struct Timed {
    pub key: &'static str,
    pub process: &'static str,
    /// When the host began it.
    pub begin: &'static str,
    /// When it ended, or NULL.
    pub end: &'static str,
}

#[derive(Clone, Copy)]
pub enum Owner {
    /// The capture as a whole, or else stored bytes, which have rules of their own.
    Capture,
    /// The process in this column.
    Process(&'static str),
    Time(Timed),
    /// The row of the table that is named second, whose `Id` is in the column that is named first.
    Row(&'static str, &'static str),
    /// All the rows of the table `user` whose `column` has this row's `key`.
    Users {
        key: &'static str,
        user: &'static str,
        column: &'static str,
    },
}

fn owner(table: &str) -> Option<Owner> {
    let call = |key: &'static str| Owner::Time(Timed { key, process: OF_THREAD, begin: "Start", end: END });
    let work = |process: &'static str| Owner::Time(Timed { key: "Id", process, begin: "Enqueued", end: END });
    Some(match table {
        "Capture" | "EventTypes" | "raw_notes" | "raw_sequences" | "raw_parts" | "raw_blocks" => Owner::Capture,
        "raw_processes" => Owner::Process("Id"),
        "raw_runtimes" | "raw_threads" | "raw_gpus" | "raw_queues" | "raw_code" | "raw_problems" => {
            Owner::Process("Process")
        }
        "raw_allocations" | "raw_attributes" | "raw_replayed_allocations" => Owner::Process("Process"),
        "raw_calls" | "raw_inner_steps" | "raw_markers" => call("Id"),
        "raw_steps" => call("Event"),
        "raw_dispatches" | "raw_barriers" => work(OF_QUEUE),
        "raw_dmas" | "raw_copies" => work("Process"),
        "raw_left_out" => Owner::Time(Timed { key: "Id", process: "Process", begin: "Start", end: END }),
        "raw_collectives" => {
            Owner::Time(Timed { key: "Id", process: "Process", begin: "Issued", end: END_OF_COLLECTIVE })
        }
        "raw_communicators" | "raw_graph_ranges" | "raw_watched" => Owner::Process("Process"),
        "raw_leaving_out" | "raw_untraced_collectives" => Owner::Process("Process"),
        "raw_collective_kernels" => Owner::Row("Collective", "raw_collectives"),
        "Findings" | "Counters" | "AccessSites" | "InstructionCounts" => Owner::Row("DispatchId", "raw_dispatches"),
        "raw_probed" | "raw_samples" | "raw_graph_kernels" => Owner::Row("Dispatch", "raw_dispatches"),
        "raw_replayed_dispatches" => Owner::Row("Id", "raw_dispatches"),
        "raw_arguments" => Owner::Row("Kernel", "raw_kernels"),
        "raw_shapes" => Owner::Users { key: "Id", user: "raw_calls", column: "Shape" },
        "raw_stacks" => Owner::Users { key: "Stack", user: "raw_shapes", column: "Stack" },
        "raw_frames" => Owner::Users { key: "Id", user: "raw_stacks", column: "Frame" },
        "raw_kernels" => Owner::Users { key: "Id", user: "raw_dispatches", column: "Kernel" },
        _ => return None,
    })
}

/// Each table, with what its rows belong to.
pub fn all() -> impl Iterator<Item = (&'static Table, Owner)> {
    TABLES.iter().map(|table| (table, of(table.name)))
}

pub fn of(table: &str) -> Owner {
    owner(table).unwrap_or(Owner::Capture)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_table_has_an_owner() {
        let missing: Vec<_> = super::TABLES.iter().map(|it| it.name).filter(|it| super::owner(it).is_none()).collect();
        assert_eq!(missing, [""; 0]);
    }
}
