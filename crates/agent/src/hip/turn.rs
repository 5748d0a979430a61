//! Lets one thread at a time run work whose writes are being watched.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::site::Site;
use crate::guest::lock;

/// The call that holds the turn may be waiting for another thread. So once a turn is this old, others go on without it.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The timeout when every kernel's changes are stored, which cannot be done without the turn.
const TIMEOUT_FOR_CHANGES: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Turns {
    /// The call whose turn it is, and since when.
    holder: Mutex<Option<(Site, Instant)>>,
    freed: Condvar,
}

/// One thread's turn, which ends when this is dropped.
pub struct Turn(&'static Turns);

impl Turns {
    pub fn take(&'static self, site: &Site) -> Option<Turn> {
        let timeout: Duration = if site.session.settings.changes { TIMEOUT_FOR_CHANGES } else { TIMEOUT };
        let mut holder = lock(&self.holder);
        while let Some((_, since)) = *holder {
            let left: Duration = timeout.checked_sub(since.elapsed())?;
            holder = self.freed.wait_timeout(holder, left).unwrap_or_else(PoisonError::into_inner).0;
        }
        *holder = Some((*site, Instant::now()));
        Some(Turn(self))
    }

    /// The call whose turn it is.
    pub fn holder(&self) -> Option<Site> {
        lock(&self.holder).map(|(site, _)| site)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *lock(&self.0.holder) = None;
        self.0.freed.notify_one();
    }
}
