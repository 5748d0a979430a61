//! What a replay's tally comes to.

use crate::tally::Tally;

/// The outcome of a replay. If several apply, the first in this list is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// A result differs from the recording.
    Diverged,
    /// The program has no results but samples of device memory, and one of those differs.
    SamplesDiverged,
    /// The stored data is not what was recorded.
    Altered,
    /// A new build of a kernel could not be compared with its original.
    Uncompared,
    /// The results are equal up to a call that cannot be replayed.
    Stopped,
    /// The results are equal, but a sample of device memory differs.
    SamplesDiffer,
    /// The results are equal, but a kernel wrote nothing where either it or the CPU wrote in the recording.
    Unproven,
    /// The replay ran to its end, and there was no result to check.
    Finished,
    /// At least one result was checked, and all were equal.
    Verified,
}

impl Verdict {
    /// The word that follows `REPLAY` on the last line.
    pub fn word(self) -> &'static str {
        match self {
            Verdict::Diverged | Verdict::SamplesDiverged => "DIVERGED",
            Verdict::Altered | Verdict::Uncompared => "FAILED",
            Verdict::Stopped => "STOPPED",
            Verdict::SamplesDiffer | Verdict::Unproven => "UNSURE",
            Verdict::Finished => "FINISHED",
            Verdict::Verified => "VERIFIED",
        }
    }

    /// Whether `hiptracer replay` ends with status 0.
    pub fn is_success(self) -> bool {
        matches!(self, Verdict::Verified | Verdict::Finished)
    }
}

impl Tally {
    /// What the replay comes to.
    pub fn verdict(&self) -> Verdict {
        match () {
            _ if self.diverged > 0 => Verdict::Diverged,
            _ if self.checked == 0 && self.samples_differing > 0 => Verdict::SamplesDiverged,
            _ if self.altered > 0 => Verdict::Altered,
            _ if self.uncompared > 0 => Verdict::Uncompared,
            _ if self.stop.is_some() => Verdict::Stopped,
            _ if self.samples_differing > 0 => Verdict::SamplesDiffer,
            _ if self.unproven > 0 => Verdict::Unproven,
            _ if self.checked == 0 => Verdict::Finished,
            _ => Verdict::Verified,
        }
    }
}
