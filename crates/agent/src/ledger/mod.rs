//! What is known of the program's memory, which HIP's calls and the HSA runtime's hooks both keep up to date.

mod allocations;
mod managed;
mod watched;

pub use allocations::Allocations;
use managed::Managed;
pub use watched::{InitialContents, WatchedRanges};

#[derive(Default)]
pub struct Ledger {
    pub allocations: Allocations,
    pub managed: Managed,
    pub watched: WatchedRanges,
}
