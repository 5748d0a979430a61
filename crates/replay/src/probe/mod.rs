//! Looks at memory just before and after a launch, with the GPUs idle where they can be.

mod dump;
mod extract;
mod nan;
mod npy;

use hiptracer_model::ProcessId;
use hiptracer_store::{Capture, Launch, Operation};

use crate::contents::Contents;
use crate::footprint::Plan;
use crate::signature::Signature;
use crate::{Observer, Options, Result, Tally};

/// A replay that stands still at a launch.
pub struct Scene<'a> {
    pub capture: &'a Capture,
    pub process: ProcessId,
    pub contents: Contents<'a>,
    pub operation: &'a Operation,
    pub launch: &'a Launch,
    pub signature: &'a Signature,
    /// The operations so far that set up devices.
    pub settings: &'a [Operation],
    pub options: &'a Options,
    pub observer: &'a Observer,
}

impl Scene<'_> {
    /// A plan for a footprint of the launch.
    fn plan(&self) -> Plan {
        let allocation = |address: u64| Some(self.contents.memory.at(address)?.span());
        Plan::new(self.launch, self.signature.pointers(&self.launch.arguments, allocation))
    }
}

/// Looks at memory around the launches that it wants.
pub trait Probe {
    fn wants(&self, launch: &Launch) -> bool;
    /// The launch is next.
    fn before(&mut self, scene: &Scene) -> Result<()>;
    /// It has finished, as have any later launches that it was waiting for. Returns whether the replay can end here.
    fn after(&mut self, scene: &Scene, tally: &mut Tally) -> Result<bool>;
}

/// The probe that the options ask for, if any.
pub fn choose(options: &Options) -> Option<Box<dyn Probe>> {
    Some(match (&options.dump, options.find_nan, &options.extract) {
        (Some((dispatch, folder)), ..) => Box::new(dump::Dump::new(*dispatch, folder.into())),
        (_, Some(element), _) => Box::new(nan::FindNan::new(element, options.finds_infinities)),
        (.., Some((dispatch, path, scope))) => Box::new(extract::Extract::new(*dispatch, path.into(), *scope)),
        _ => return None,
    })
}
