//! The events that every source yields and every consumer reads, their ids, and the settings of a run.

#![forbid(unsafe_code)]

#[macro_use]
mod named;

mod assembler;
pub mod baseline;
pub mod bytes;
pub mod change;
mod collectives;
mod counter_job;
pub mod counting;
mod dispatch_filter;
mod finding;
mod ids;
mod inventory;
pub mod leb128;
pub mod loading;
mod probing;
mod range_set;
pub mod ranks;
mod records;
pub mod settings;
pub mod stacks;
mod steps;
pub mod timeline;
mod wave;
mod wave_codec;

pub use assembler::{CopyAssembler, CopyUpdate, CopyWork};
pub use collectives::{Collective, Membership, Operation, UntracedCollective};
pub use counter_job::CounterJob;
pub use dispatch_filter::{DispatchFilter, Numbering};
pub use finding::{Finding, FindingKind};
pub use ids::*;
pub use inventory::{Inventory, PlacedStep};
pub use probing::*;
pub use range_set::RangeSet;
pub use records::*;
pub use steps::*;
pub use wave::*;
pub use wave_codec::*;
