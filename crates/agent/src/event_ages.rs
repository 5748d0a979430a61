//! Keeps the HSA runtime's event thread from spinning.
//!
//! That thread waits in the driver for a list of events, and passes the age at which it last saw each. In ROCm 7.2, when
//! two queues put their one event in the list twice, it forgets the ages of the events after those. The driver then
//! returns at once for any of them that was ever set, and the thread takes a whole core for the rest of the run. An intercept
//! queue adds just such an event. So the ages that the driver gave in a thread's last wait are put back into its next.
//!
//! The spinning hides a race. The runtime stores to a signal with no fence before it looks for waiters, so the thread can
//! miss a store just after it has run a handler. It then forgets all ages on purpose, and that wait is left to return at
//! once. A wait whose ages were put back gets a timeout, for a store that is later still.

use std::cell::Cell;
use std::ffi::{c_int, c_ulong, c_void};

/// `AMDKFD_IOC_WAIT_EVENTS`.
pub const WAIT_EVENTS: c_ulong = 0xc018_4b0c;
/// Only the event thread waits with this timeout.
const EVENT_THREADS_TIMEOUT: u32 = 0xffff_fffe;
/// The age of an event that has never been set.
const FIRST_AGE: u64 = 1;
const RESTORED_TIMEOUT_MS: u32 = 50;
const MOST_EVENTS: usize = 64;

/// `kfd_ioctl_wait_events_args`.
#[repr(C)]
struct Wait {
    events: *mut Event,
    count: u32,
    waits_for_all: u32,
    timeout: u32,
    result: u32,
}

/// `kfd_event_data`, as it is for a signal's event.
#[repr(C)]
#[derive(Default)]
struct Event {
    age: u64,
    other_kinds: [u64; 4],
    id: u32,
    padding: u32,
}

thread_local! {
    /// The id and the age of each event after the thread's last wait. The rest have the age 0.
    static LAST: Cell<[(u32, u64); MOST_EVENTS]> = const { Cell::new([(0, 0); MOST_EVENTS]) };
}

/// Puts back the forgotten ages, if the wait is for the same events as the last, and returns whether there were any. The
/// first event's age is forgotten only on purpose.
fn restore(events: &mut [Event]) -> bool {
    let last: [(u32, u64); MOST_EVENTS] = LAST.get();
    let is_same: bool = events.iter().zip(&last).all(|(event, &(id, age))| event.id == id && age != 0);
    if !is_same || events[0].age == FIRST_AGE {
        return false;
    }
    let mut is_changed: bool = false;
    for (event, (_, age)) in events.iter_mut().zip(last).filter(|(event, _)| event.age == FIRST_AGE) {
        event.age = age;
        is_changed |= age != FIRST_AGE;
    }
    is_changed
}

fn remember(events: &[Event]) {
    LAST.set(std::array::from_fn(|index| events.get(index).map_or((0, 0), |event| (event.id, event.age))));
}

/// Makes a wait through `forward`.
///
/// # Safety
/// `argument` must be that of a [`WAIT_EVENTS`] request.
pub unsafe fn wait(argument: *mut c_void, forward: impl FnOnce() -> c_int) -> c_int {
    let request: *mut Wait = argument.cast();
    // SAFETY: by the contract.
    let list = unsafe { request.as_ref() }
        .filter(|wait| wait.timeout == EVENT_THREADS_TIMEOUT && (2..=MOST_EVENTS).contains(&(wait.count as usize)))
        .map(|wait| std::ptr::slice_from_raw_parts_mut(wait.events, wait.count as usize));
    let Some(events) = list else { return forward() };
    // SAFETY: the request has that many events. Only this thread and the driver use it and them.
    unsafe {
        if restore(&mut *events) {
            (*request).timeout = RESTORED_TIMEOUT_MS;
        }
    }
    let result: c_int = forward();
    // SAFETY: likewise.
    remember(if result == 0 { unsafe { &*events } } else { &[] });
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Waits for events with these ids and ages. The driver has them all at age 5, and this returns the ages that it got.
    fn ages_given(list: &[(u32, u64)], timeout: u32) -> Vec<u64> {
        let mut events: Vec<Event> = list.iter().map(|&(id, age)| Event { id, age, ..Event::default() }).collect();
        let first = events.as_mut_ptr();
        let mut request = Wait { events: first, count: list.len() as u32, waits_for_all: 0, timeout, result: 0 };
        let mut given = Vec::new();
        // SAFETY: the request is whole, and the closure stands for the driver.
        unsafe {
            wait((&raw mut request).cast(), || {
                given.extend((0..list.len()).map(|index| std::mem::replace(&mut (*first.add(index)).age, 5)));
                0
            })
        };
        let is_changed = given.iter().zip(list).any(|(given, (_, passed))| given != passed);
        assert_eq!(request.timeout, if is_changed { RESTORED_TIMEOUT_MS } else { timeout });
        given
    }

    #[test]
    fn forgotten_ages_come_back_only_in_the_event_threads_next_wait_for_the_same_events() {
        assert_eq!((size_of::<Event>(), size_of::<Wait>() as c_ulong), (48, WAIT_EVENTS >> 16 & 0x3fff));
        assert_eq!(ages_given(&[(1, 3), (7, 1)], EVENT_THREADS_TIMEOUT), [3, 1]);
        assert_eq!(ages_given(&[(1, 4), (7, 1)], EVENT_THREADS_TIMEOUT), [4, 5]);
        assert_eq!(ages_given(&[(1, 4), (7, 1)], 100), [4, 1]);
        assert_eq!(ages_given(&[(2, 4), (7, 1)], EVENT_THREADS_TIMEOUT), [4, 1]);
    }

    #[test]
    fn a_wait_that_forgets_every_age_is_left_alone() {
        ages_given(&[(1, 4), (7, 4)], EVENT_THREADS_TIMEOUT);
        assert_eq!(ages_given(&[(1, 1), (7, 1)], EVENT_THREADS_TIMEOUT), [1, 1]);
    }
}
