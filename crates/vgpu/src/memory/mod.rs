//! Device memory: where its bytes live, which addresses each device can reach, and checked access to them.
//!
//! A device never uses the program's mapping of a buffer. It translates every address through its own
//! [`AddressSpace`] into the driver's private view, so memory can be hidden from either side independently.

mod allocations;
mod host;
mod port;
mod ranges;
mod space;
mod store;
mod svm;

pub use allocations::{Allocation, Allocations, Handle, Pages};
pub use host::{Protection, exclude_from_children, probe_ends};
pub use port::{MemoryFault, Port, Reason};
pub use space::{ADDRESS_LIMIT, AddressSpace, Mapping, page_range};
pub use store::{Buffer, Store, View};
pub use svm::{Attribute, SvmRanges};
