//! Keeps back the work that stood behind a host function or a wait for a value, until the moment when it went on.
//!
//! Operations come in the order of their calls. One that uses a stream, an event or an address which is held back is
//! held back as long, and holds back the others that it uses. Whatever the program did after it had seen such work done
//! has a later moment anyway.

use std::collections::{BTreeMap, HashMap, HashSet};

use hiptracer_model::{Device, EventId, HipEvent, Order, ProcessId, Step, Stream};
use hiptracer_rocm::hip::STREAM_NON_BLOCKING;
use hiptracer_store::{self as store, Action, Capture, Operation};

use crate::streams::StreamKey;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Resource {
    Stream(StreamKey),
    Event(HipEvent),
    Memory(u64),
    /// A wait for an event, during which another thread wrote what a kernel was waiting for.
    Call(EventId),
}

#[derive(Default)]
pub struct Schedule {
    /// The moment until which each is held, and the device that it was last used on.
    held: HashMap<Resource, (i64, Device)>,
    /// The streams that neither wait for the null stream nor are waited for by it.
    independent: HashSet<Stream>,
    /// By their new moments, and then in order.
    kept: BTreeMap<(i64, u64), Operation>,
    count: u64,
}

/// What an operation uses, and whether it waits for its whole device.
fn resources(operation: &Operation) -> (Vec<Resource>, bool) {
    let stream = Resource::Stream(StreamKey::of(operation));
    let Action::Step(step) = &operation.action else { return (vec![stream], false) };
    let used: Vec<Resource> = match *step {
        Step::Allocate(new) if operation.is_async => vec![stream, Resource::Memory(new.address)],
        Step::Allocate(new) => vec![Resource::Memory(new.address)],
        Step::Free { address, waits: false } => vec![stream, Resource::Memory(address)],
        Step::Free { address, waits: true } => return (vec![Resource::Memory(address)], true),
        Step::Order(Order::SyncDevice) => return (Vec::new(), true),
        Step::Order(Order::CreateEvent(event, _) | Order::DestroyEvent(event)) => vec![Resource::Event(event)],
        Step::Order(Order::SyncEvent(event)) => vec![Resource::Event(event), Resource::Call(operation.event)],
        Step::Order(Order::Hold { .. }) if operation.name.starts_with("hipEvent") => {
            vec![Resource::Call(operation.event)]
        }
        Step::Order(Order::RecordEvent(event) | Order::WaitEvent(event)) => vec![stream, Resource::Event(event)],
        Step::Order(Order::LaunchEvents(events)) => {
            events.into_iter().filter(|event| event.0 != 0).map(Resource::Event).chain([stream]).collect()
        }
        Step::Order(Order::EnablePeer(_) | Order::SetLimit(..) | Order::Watch | Order::CoarseGrain(_)) => Vec::new(),
        Step::Order(Order::WatchRange { .. } | Order::CompareRange { .. } | Order::Prefetch(_) | Order::Stop(_)) => {
            Vec::new()
        }
        Step::Alias { .. } | Step::Virtual(_) | Step::Change(_) => Vec::new(),
        Step::Order(_) | Step::Transfer(_) | Step::Launch(..) => vec![stream],
    };
    (used, false)
}

impl Schedule {
    /// Whether work on one stream of a device waits for earlier work on another.
    fn follows(&self, one: StreamKey, other: StreamKey) -> bool {
        let is_blocking =
            |key: StreamKey| !matches!(key, StreamKey::Made(stream) if self.independent.contains(&stream));
        matches!(one, StreamKey::Null(_)) && is_blocking(other)
            || matches!(other, StreamKey::Null(_)) && is_blocking(one)
    }

    /// The operations of a process, in the order in which a replay takes them.
    pub fn of(capture: &Capture, process: ProcessId) -> store::Result<impl Iterator<Item = store::Result<Operation>>> {
        let mut schedule = Schedule::default();
        let mut recorded = capture.iter_operations(process)?.peekable();
        Ok(std::iter::from_fn(move || {
            loop {
                let now: i64 = match recorded.peek() {
                    Some(Ok(next)) => next.at,
                    Some(Err(_)) => return recorded.next(),
                    None => i64::MAX,
                };
                let next: Option<Operation> = match schedule.due(now) {
                    None => schedule.admit(recorded.next()?.ok()?),
                    due => due,
                };
                if next.is_some() {
                    return next.map(Ok);
                }
            }
        }))
    }

    /// The next operation whose time has come by this moment.
    fn due(&mut self, moment: i64) -> Option<Operation> {
        self.kept.first_entry().filter(|first| first.key().0 <= moment).map(|first| first.remove())
    }

    /// Gives an operation back, unless it is to be kept until it is [`due`](Self::due).
    fn admit(&mut self, operation: Operation) -> Option<Operation> {
        let mut moment: i64 = operation.at;
        match operation.action {
            Action::Step(Step::Order(Order::CreateStream { flags, .. })) if flags & STREAM_NON_BLOCKING != 0 => {
                self.independent.insert(operation.stream);
            }
            Action::Step(Step::Order(Order::CreateStream { .. })) => _ = self.independent.remove(&operation.stream),
            Action::Step(Step::Order(Order::Hold { .. })) => moment = operation.end,
            _ => {}
        }
        self.held.retain(|_, (until, _)| *until > operation.at);
        if self.held.is_empty() && moment <= operation.at {
            return Some(operation);
        }
        let (used, waits_for_device): (Vec<Resource>, bool) = resources(&operation);
        let is_work: bool =
            !matches!(operation.action, Action::Step(Step::Order(Order::CreateStream { .. } | Order::DestroyStream)));
        for (resource, &(until, device)) in &self.held {
            let follows = |mine: &Resource| match (mine, resource) {
                (Resource::Stream(one), Resource::Stream(other)) => self.follows(*one, *other),
                _ => false,
            };
            if used.contains(resource)
                || device == operation.device && (waits_for_device || is_work && used.iter().any(follows))
            {
                moment = moment.max(until);
            }
        }
        if moment <= operation.at {
            return Some(operation);
        }
        self.held.extend(used.into_iter().map(|resource| (resource, (moment, operation.device))));
        self.count += 1;
        self.kept.insert((moment, self.count), operation);
        None
    }
}

#[cfg(test)]
mod tests {
    use hiptracer_model::ThreadId;

    use super::*;

    /// The moments of some operations, in the order in which they are played.
    fn played(operations: &[(i64, u64, Order)]) -> Vec<i64> {
        let (mut schedule, mut order): (Schedule, Vec<i64>) = Default::default();
        for &(at, stream, step) in operations {
            order.extend(std::iter::from_fn(|| schedule.due(at)).map(|operation| operation.at));
            let event = EventId(at as u64);
            let action = Action::Step(Step::Order(step));
            let stream = Stream(stream);
            let name = String::new();
            let thread = ThreadId(1);
            let device = Device(0);
            let operation =
                Operation { event, step: event, name, is_async: false, at, end: 50, thread, device, stream, action };
            order.extend(schedule.admit(operation).map(|operation| operation.at));
        }
        order.extend(std::iter::from_fn(|| schedule.due(i64::MAX)).map(|operation| operation.at));
        order
    }

    #[test]
    fn a_hold_keeps_back_what_follows_it_and_nothing_else() {
        let hold = Order::Hold { for_gpu: false };
        let work = Order::SyncStream;
        let event = HipEvent(7);
        let alone = Order::CreateStream { flags: STREAM_NON_BLOCKING, priority: 0 };
        let operations = [
            (1, 30, alone),
            (2, 10, hold),
            (3, 10, Order::RecordEvent(event)),
            (4, 20, work),
            (5, 0, work),
            (6, 20, work),
            (7, 30, work),
            (8, 30, Order::WaitEvent(event)),
            (9, 30, work),
            (10, 0, Order::SetLimit(0, 0)),
            (60, 10, work),
        ];
        assert_eq!(played(&operations), [1, 4, 7, 10, 2, 3, 5, 6, 8, 9, 60]);
    }
}
