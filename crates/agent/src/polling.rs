//! Waits for something that gives no notice when it happens.

use std::time::{Duration, Instant};

/// Short waits only yield the core, since a sleep takes at least this long.
const YIELDING: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

/// Polls until `is_done` holds, and returns whether it did within `patience`. Each sleep is an eighth of the wait so
/// far, which bounds the added delay in proportion.
pub fn wait_until(patience: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !is_done() {
        match began.elapsed() {
            waited if waited >= patience => return false,
            waited if waited < YIELDING => std::thread::yield_now(),
            waited => std::thread::sleep((waited / 8).min(LONGEST_SLEEP)),
        }
    }
    true
}
