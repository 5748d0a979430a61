//! Looks at memory just before and after a launch, with the GPUs idle where they can be.

mod dump;
mod extract;
mod nan;
mod npy;

use hiptracer_model::ProcessId;
use hiptracer_store::{Capture, Launch, Operation};

use crate::contents::Contents;
use crate::error::Result;
use crate::footprint::Plan;
use crate::signature::{Pointer, Signature};
pub use dump::Dump;
pub use extract::Extract;
pub use nan::FindNan;

/// A replay that stands still at a launch.
pub struct Scene<'a> {
    pub(crate) capture: &'a Capture,
    pub(crate) process: ProcessId,
    pub(crate) contents: Contents<'a>,
    pub(crate) operation: &'a Operation,
    pub(crate) launch: &'a Launch,
    pub(crate) signature: &'a Signature,
    /// The operations so far that set up devices.
    pub(crate) settings: &'a [Operation],
}

impl Scene<'_> {
    /// The launch's pointers to live memory.
    fn pointers(&self) -> Vec<Pointer> {
        self.signature.pointers(&self.launch.arguments, |address| Some(self.contents.memory.at(address)?.span()))
    }

    /// A plan for a footprint of the launch.
    fn plan(&self) -> Plan {
        Plan::new(self.launch, self.pointers())
    }
}

/// Something that looks.
pub trait Probe {
    /// Whether it wants to see this launch.
    fn wants(&self, launch: &Launch) -> bool;
    /// The launch is next.
    fn before(&mut self, scene: &Scene) -> Result<()>;
    /// It has finished, as have any later launches that it was waiting for. Returns whether the replay can end here.
    fn after(&mut self, scene: &Scene) -> Result<bool>;
}
