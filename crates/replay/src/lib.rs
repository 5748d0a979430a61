//! Repeats what a recorded process did, as an ordinary HIP program, and checks every result that the GPU gave back.
//!
//! Memory and code are put at their recorded addresses, so nothing has to guess which bytes are pointers. That needs
//! the agent's library to be preloaded, and the variables of [`ENVIRONMENT`].

mod error;
mod memory;
mod modules;
mod player;
mod runtime;
mod transfer;

use hiptracer_model::ProblemKind;
use hiptracer_model::settings::Tool;
use hiptracer_store::Capture;

pub use error::{Error, Result};
pub use player::{Observer, Tally, replay};
pub use transfer::Divergence;

/// Makes the runtime map each buffer by itself, aligned to no more than a block, so that it can be placed.
pub const ENVIRONMENT: [(&str, &str); 3] =
    [("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1"), ("HSA_MAX_VA_ALIGN", "9"), ("HSA_SVM_GUARD_PAGES", "1")];

/// Says why a capture cannot be replayed, if it cannot.
pub fn check(capture: &Capture) -> Result<()> {
    if capture.header().tool != Tool::Capture.name() {
        return Err(Error::OnlyTimeline);
    }
    if !capture.header().host_data {
        return Err(Error::NoHostData);
    }
    let mut fatal = capture.problems()?;
    fatal.retain(|problem| matches!(problem.kind, ProblemKind::Unreplayable | ProblemKind::Lost));
    if !fatal.is_empty() {
        return Err(Error::Incomplete(fatal));
    }
    if capture.processes()?.is_empty() { Err(Error::Empty) } else { Ok(()) }
}
