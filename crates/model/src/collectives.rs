//! Operations between the ranks of a job, as the agent records them.

use serde::{Deserialize, Serialize};

use crate::ids::{CommunicatorId, Device, EventId, ProcessId, Stream};

named! {
    /// What a collective does.
    #[allow(missing_docs, reason = "these are RCCL's own names")]
    Operation {
        AllReduce "AllReduce",
        AllGather "AllGather",
        ReduceScatter "ReduceScatter",
        Broadcast "Broadcast",
        Reduce "Reduce",
        Gather "Gather",
        Scatter "Scatter",
        AllToAll "AllToAll",
        /// An all-to-all with a size of its own for each pair of ranks.
        AllToAllV "AllToAllv",
        Send "Send",
        Recv "Recv",
        /// An operation of PyTorch's that is none of these, such as a batch of sends and receives.
        Other "Other",
    }
}

impl Operation {
    /// Whether it is between two ranks, and not among all of a communicator.
    pub fn is_point_to_point(self) -> bool {
        matches!(self, Operation::Send | Operation::Recv)
    }

    /// Whether its larger buffer has a part for each rank, so that RCCL's count is that of one part.
    pub fn has_part_per_rank(self) -> bool {
        use Operation::{AllGather, AllToAll, Gather, ReduceScatter, Scatter};
        matches!(self, AllGather | ReduceScatter | Gather | Scatter | AllToAll)
    }

    /// How many of an operation's bytes cross each link, as rccl-tests counts them for its bus bandwidth.
    pub fn bus_bytes(self, bytes: u64, ranks: u32) -> Option<u64> {
        let to_others: u128 = u128::from(bytes) * u128::from(ranks.checked_sub(1)?);
        let total: u128 = match self {
            Operation::Other => return None,
            Operation::AllReduce => 2 * to_others / u128::from(ranks),
            Operation::Broadcast | Operation::Reduce | Operation::Send | Operation::Recv => bytes.into(),
            _ => to_others / u128::from(ranks),
        };
        total.try_into().ok()
    }
}

/// One rank's place in a communicator.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    /// The process that has the rank.
    pub process: ProcessId,
    /// The same in every process of the communicator.
    pub communicator: CommunicatorId,
    /// Its rank within the communicator.
    pub rank: u32,
    /// How many ranks the communicator has.
    pub ranks: u32,
    /// The rank's GPU, once RCCL has told.
    pub device: Option<Device>,
    /// Whether the communicator is known to be set up, which takes all of its ranks.
    pub is_ready: bool,
}

/// A collective, a send or a receive that a rank issued while its tracing was off. It shows that the rank has joined.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct UntracedCollective {
    /// The process that has the rank.
    pub process: ProcessId,
    /// The same in every process of the communicator.
    pub communicator: CommunicatorId,
    /// Its rank within the communicator.
    pub rank: u32,
    /// The sender and the receiver, unless it is a collective.
    pub pair: Option<[u32; 2]>,
    /// Its number among the communicator's collectives, or among the transfers of that pair.
    pub sequence: u64,
}

/// One rank's part in a collective, a send or a receive.
///
/// It is recorded before RCCL sees it, since RCCL may wait for the other ranks for ever, and again with its status.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Collective<T> {
    /// The id of its call. Each collective of a graph's launch draws an id of its own.
    pub id: EventId,
    /// RCCL's call, or the launch of the graph into which that call was captured.
    pub event: EventId,
    /// The process that made the call.
    pub process: ProcessId,
    /// The communicator's GPU.
    pub device: Device,
    /// The stream that the call was given.
    pub stream: Stream,
    /// When the call began.
    pub issued: T,
    /// What it does.
    pub operation: Operation,
    /// The size of the larger of its two buffers, unless its type of element is unknown.
    pub bytes: Option<u64>,
    /// The communicator, if its creation was seen.
    pub communicator: Option<CommunicatorId>,
    /// The caller's rank within the communicator.
    pub rank: u32,
    /// How many ranks the communicator has.
    pub ranks: u32,
    /// Its number among the communicator's collectives, from 1. Sends and receives are numbered apart, for each peer
    /// and direction. A call that RCCL refused has none.
    pub sequence: Option<u64>,
    /// The root, or the other rank of a send or a receive.
    pub peer: Option<u32>,
    /// What RCCL returned for it, or for its group. `None` until then.
    pub status: Option<i32>,
}

#[cfg(test)]
mod tests {
    use super::Operation::*;

    #[test]
    fn bus_bytes_follow_rccl_tests() {
        let of_eight = [AllReduce, AllGather, ReduceScatter, AllToAll, Broadcast, Send].map(|it| it.bus_bytes(800, 8));
        assert_eq!(of_eight, [1400, 700, 700, 700, 800, 800].map(Some));
        assert_eq!(
            [AllReduce.bus_bytes(8, 1), AllReduce.bus_bytes(8, 0), Other.bus_bytes(8, 2)],
            [Some(0), None, None]
        );
    }
}
