//! Notes when dispatches were left out on request, so that a report does not take their time for an idle GPU.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hiptracer_model::Ticks;

/// When the first and the last dispatch were submitted that have been left out since one was traced. 0 means none.
#[derive(Default)]
pub struct LeftOut {
    first: AtomicU64,
    last: AtomicU64,
    /// The start that [`LeftOut::newly_begun`] last returned.
    announced: AtomicU64,
}

impl LeftOut {
    #[inline]
    pub fn add(&self, Ticks(moment): Ticks) {
        self.last.store(moment, Relaxed);
        if self.first.load(Relaxed) == 0 {
            self.first.store(moment, Relaxed);
        }
    }

    /// The start of the stretch that is under way, the first time that this is called during it.
    pub fn newly_begun(&self) -> Option<Ticks> {
        let first: u64 = self.first.load(Relaxed);
        (first != 0 && self.announced.swap(first, Relaxed) != first).then_some(Ticks(first))
    }

    /// Ends the stretch, and returns it if there was one.
    #[inline]
    pub fn take(&self) -> Option<[Ticks; 2]> {
        let first: u64 = if self.first.load(Relaxed) == 0 { 0 } else { self.first.swap(0, Relaxed) };
        (first != 0).then(|| [Ticks(first), Ticks(self.last.load(Relaxed).max(first))])
    }
}
