//! KFD events: how the device, and other threads, wake a thread of the runtime that sleeps in the driver.
//!
//! The rules are the kernel's. Setting an event wakes all who wait for it; if there are none it stays set, and an
//! auto-reset event then satisfies one later wait. Newer runtimes also pass the age that they last saw, so as to
//! notice a setting that another waiter consumed.
//!
//! There is one difference. ROCm 5.2 passes no ages, and so hangs in `hsa_queue_destroy` if its thread is preempted just
//! before the wait. That is common where the GPU's threads share the cores, so ages are tracked for such a runtime too.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use rustix::io::Errno;
use rustix::thread::{Pid, gettid};

use crate::hardware::DeviceId;
use crate::memory::{MemoryFault, View};
use crate::sys::lock;

/// The most events that a process can have: the slots of the mailbox page.
pub const LIMIT: usize = 4096;
const EMPTY_MAILBOX: u64 = u64::MAX;
/// The age of an event that has never been set.
const FIRST_AGE: u64 = 1;

thread_local! {
    /// The low bits of the age at which this thread last saw each event, in waits for which it passed none. It has no
    /// destructor, since the runtime still waits while the process exits.
    static SEEN_AGES: [Cell<u8>; LIMIT] = const { [const { Cell::new(FIRST_AGE as u8) }; LIMIT] };
}

/// An event's name, which is also the index of its mailbox. It is never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventId(pub u32);

/// What an event is set by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A change of an HSA signal.
    Signal,
    /// A memory fault on any device.
    Memory,
    /// Things that never happen here, such as a reset of the chip.
    Other,
}

/// How far the runtime has got with the process's first memory fault.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FaultStage {
    #[default]
    Unheard,
    /// A wait has returned it.
    Heard,
    /// That thread has come back to wait again, instead of aborting.
    Survived,
}

/// One event of a wait.
pub struct Interest {
    pub id: EventId,
    /// The age that the caller last saw, or 0 if it does not track ages. A wait brings it up to date.
    pub age: u64,
    /// Filled in if a memory event fired.
    pub fault: Option<(DeviceId, MemoryFault)>,
}

impl Interest {
    /// Whether this thread has seen the event at this age.
    fn has_seen(&self, age: u64) -> bool {
        match self.age {
            0 => SEEN_AGES.with(|ages| ages[self.id.0 as usize].get()) == age as u8,
            seen => seen == age,
        }
    }

    fn see(&mut self, age: u64) {
        match self.age {
            0 => SEEN_AGES.with(|ages| ages[self.id.0 as usize].set(age as u8)),
            _ => self.age = age,
        }
    }
}

/// A thread in [`Events::wait`]. The table's lock orders all access to it.
struct Waiter {
    wake: Condvar,
    fired: Vec<AtomicBool>,
    orphaned: AtomicBool,
}

struct Event {
    kind: Kind,
    auto_reset: bool,
    is_set: bool,
    age: u64,
    fault: Option<(DeviceId, MemoryFault)>,
    /// Each with this event's position in its wait.
    waiters: Vec<(Arc<Waiter>, usize)>,
}

impl Event {
    fn set(&mut self) {
        self.is_set = !self.auto_reset || self.waiters.is_empty();
        self.age += 1;
        for (waiter, position) in &self.waiters {
            if !waiter.fired[*position].swap(true, Ordering::Relaxed) {
                waiter.wake.notify_one();
            }
        }
    }
}

#[derive(Default)]
struct Table {
    events: Vec<Option<Event>>,
    mailboxes: Option<Arc<View>>,
    /// The thread to which a wait returned a memory fault.
    fault_handler: Option<Pid>,
    fault_stage: FaultStage,
}

impl Table {
    fn get(&mut self, id: EventId) -> Result<&mut Event, Errno> {
        self.events.get_mut(id.0 as usize).and_then(Option::as_mut).ok_or(Errno::INVAL)
    }

    /// Sets the event if its mailbox has been written to.
    fn collect(&mut self, id: EventId) -> bool {
        let mailbox = self.mailboxes.as_ref().and_then(|page| page.words().get(id.0 as usize));
        let written = mailbox.is_some_and(|word| word.swap(EMPTY_MAILBOX, Ordering::AcqRel) != EMPTY_MAILBOX);
        written && self.get(id).map(Event::set).is_ok()
    }
}

/// A process's events.
#[derive(Default)]
pub struct Events(Mutex<Table>);

impl Events {
    /// Takes the page in which device code marks the events that it means by an interrupt.
    pub fn set_mailboxes(&self, page: Arc<View>) {
        page.words().iter().for_each(|word| word.store(EMPTY_MAILBOX, Ordering::Relaxed));
        lock(&self.0).mailboxes = Some(page);
    }

    pub fn create(&self, kind: Kind, auto_reset: bool) -> Result<EventId, Errno> {
        let events = &mut lock(&self.0).events;
        let index = (1..LIMIT).find(|&index| events.get(index).is_none_or(Option::is_none)).ok_or(Errno::NOSPC)?;
        events.resize_with(events.len().max(index + 1), || None);
        events[index] =
            Some(Event { kind, auto_reset, is_set: false, age: FIRST_AGE, fault: None, waiters: Vec::new() });
        Ok(EventId(index as u32))
    }

    /// Destroys an event. Waits for it fail.
    pub fn destroy(&self, id: EventId) -> Result<(), Errno> {
        let mut table = lock(&self.0);
        let event = table.events.get_mut(id.0 as usize).and_then(Option::take).ok_or(Errno::INVAL)?;
        for (waiter, _) in event.waiters {
            waiter.orphaned.store(true, Ordering::Relaxed);
            waiter.wake.notify_one();
        }
        Ok(())
    }

    pub fn set(&self, id: EventId) -> Result<(), Errno> {
        lock(&self.0).get(id).map(Event::set)
    }

    pub fn reset(&self, id: EventId) -> Result<(), Errno> {
        lock(&self.0).get(id).map(|event| event.is_set = false)
    }

    /// Handles an interrupt from a wave or a copy engine. Its payload is only a hint, since some device libraries
    /// send just eight bits of the id: the mailboxes say which event is meant.
    pub fn interrupt(&self, hint: EventId) {
        let mut table = lock(&self.0);
        if !table.collect(hint) {
            for index in 1..table.events.len() {
                table.collect(EventId(index as u32));
            }
        }
    }

    /// Sets every memory event.
    pub fn memory_fault(&self, device: DeviceId, fault: MemoryFault) {
        for event in lock(&self.0).events.iter_mut().flatten().filter(|event| event.kind == Kind::Memory) {
            event.fault = Some((device, fault));
            event.set();
        }
    }

    pub fn fault_stage(&self) -> FaultStage {
        lock(&self.0).fault_stage
    }

    /// Sleeps until any or `all` of the events fire. Returns false if `timeout` passes first.
    pub fn wait(&self, interests: &mut [Interest], all: bool, timeout: Duration) -> Result<bool, Errno> {
        let fired = interests.iter().map(|_| AtomicBool::new(false)).collect();
        let waiter = Arc::new(Waiter { wake: Condvar::new(), fired, orphaned: AtomicBool::new(false) });
        let mut table = lock(&self.0);
        if table.fault_handler.is_some_and(|thread| thread == gettid()) {
            table.fault_stage = FaultStage::Survived;
        }
        interests.iter().try_for_each(|interest| table.get(interest.id).map(drop))?;
        for (position, interest) in interests.iter().enumerate() {
            let event = table.get(interest.id)?;
            let missed = event.kind == Kind::Signal && !interest.has_seen(event.age);
            waiter.fired[position].store(event.is_set || missed, Ordering::Relaxed);
            event.is_set &= !event.auto_reset;
            event.waiters.push((waiter.clone(), position));
        }

        let has_fired = |flag: &AtomicBool| flag.load(Ordering::Relaxed);
        let complete = || if all { waiter.fired.iter().all(has_fired) } else { waiter.fired.iter().any(has_fired) };
        let orphaned = || waiter.orphaned.load(Ordering::Relaxed);
        let woken = waiter.wake.wait_timeout_while(table, timeout, |_| !complete() && !orphaned());
        let (mut table, _) = woken.unwrap_or_else(PoisonError::into_inner);

        for (interest, flag) in interests.iter_mut().zip(&waiter.fired) {
            let Ok(event) = table.get(interest.id) else { continue };
            event.waiters.retain(|(other, _)| !Arc::ptr_eq(other, &waiter));
            if complete() && has_fired(flag) {
                interest.fault = event.fault;
                if event.kind == Kind::Signal {
                    interest.see(event.age);
                }
            }
        }
        if interests.iter().any(|interest| interest.fault.is_some()) {
            table.fault_handler = Some(gettid());
            table.fault_stage = table.fault_stage.max(FaultStage::Heard);
        }
        if orphaned() { Err(Errno::IO) } else { Ok(complete()) }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;
    use crate::memory::Store;

    fn interest(id: EventId, age: u64) -> Interest {
        Interest { id, age, fault: None }
    }

    fn poll(events: &Events, id: EventId) -> bool {
        events.wait(&mut [interest(id, 0)], false, Duration::ZERO).unwrap()
    }

    /// Runs `action` while two threads wait for a new event, and returns what they got.
    fn with_two_waiters(action: impl FnOnce(&Events, EventId)) -> [Result<bool, Errno>; 2] {
        let events = Events::default();
        let id = events.create(Kind::Signal, true).unwrap();
        thread::scope(|scope| {
            let waiters = [(); 2].map(|()| scope.spawn(|| events.wait(&mut [interest(id, 0)], false, Duration::MAX)));
            while lock(&events.0).get(id).unwrap().waiters.len() < 2 {
                thread::yield_now();
            }
            action(&events, id);
            waiters.map(|waiter| waiter.join().unwrap())
        })
    }

    #[test]
    fn one_setting_wakes_every_waiter() {
        assert_eq!(with_two_waiters(|events, id| events.set(id).unwrap()), [Ok(true); 2]);
    }

    #[test]
    fn destroying_an_event_fails_its_waiters() {
        assert_eq!(with_two_waiters(|events, id| events.destroy(id).unwrap()), [Err(Errno::IO); 2]);
    }

    #[test]
    fn an_age_reveals_a_setting_that_another_wait_consumed() {
        let events = Events::default();
        let id = events.create(Kind::Signal, true).unwrap();
        events.set(id).unwrap();
        assert_eq!([poll(&events, id), poll(&events, id)], [true, false]);
        let mut tracked = [interest(id, 1)];
        assert_eq!(events.wait(&mut tracked, false, Duration::ZERO), Ok(true));
        assert_eq!(events.wait(&mut tracked, false, Duration::ZERO), Ok(false));
    }

    #[test]
    fn a_thread_that_passes_no_age_still_hears_a_setting_that_another_consumed() {
        let events = Events::default();
        let id = events.create(Kind::Signal, true).unwrap();
        events.set(id).unwrap();
        assert!(thread::scope(|scope| scope.spawn(|| poll(&events, id)).join().unwrap()));
        assert_eq!([poll(&events, id), poll(&events, id)], [true, false]);
    }

    #[test]
    fn an_interrupt_with_part_of_an_id_finds_its_mailbox() {
        let events = Events::default();
        let page = Store::new().unwrap().allocate(8 * LIMIT as u64, None).unwrap();
        events.set_mailboxes(page.view.clone());
        let ids: Vec<_> = (1..LIMIT).map(|_| events.create(Kind::Signal, true).unwrap()).collect();
        assert_eq!(events.create(Kind::Signal, true), Err(Errno::NOSPC));
        page.view.words()[0x105].store(0x105, Ordering::Relaxed);
        events.interrupt(EventId(0x05));
        assert_eq!(ids.into_iter().filter(|&id| poll(&events, id)).collect::<Vec<_>>(), [EventId(0x105)]);
    }
}
