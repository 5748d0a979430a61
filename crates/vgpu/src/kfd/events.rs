//! The ioctls that create and wait for events.

use std::time::Duration;

use rustix::io::Errno;

use super::abi;
use super::caller::Caller;
use crate::allocations::Handle;
use crate::driver::Driver;
use crate::events::{EventId, Interest, Kind};
use crate::memory::Reason;
use crate::sys::lock;

pub fn create(driver: &Driver, args: &mut abi::CreateEvent) -> Result<(), Errno> {
    // With its first event the runtime hands over the memory for the mailboxes.
    if args.page != 0 {
        driver.events.set_mailboxes(lock(&driver.allocations).get(Handle(args.page))?.buffer()?.view.clone());
    }
    let kind = match args.kind {
        abi::EVENT_SIGNAL | abi::EVENT_DEBUG => Kind::Signal,
        abi::EVENT_MEMORY => Kind::Memory,
        _ => Kind::Other,
    };
    let EventId(id) = driver.events.create(kind, args.auto_reset != 0)?;
    (args.event_id, args.trigger_data, args.slot) = (id, id, id);
    // The runtime has the page already, and only tests this to learn whether the event has a mailbox.
    args.page = (kind == Kind::Signal).into();
    Ok(())
}

pub fn wait(driver: &Driver, caller: &Caller, args: &mut abi::WaitEvents) -> Result<(), Errno> {
    let mut entries: Vec<abi::EventData> = caller.read(args.array, args.count)?;
    let interest =
        |entry: &abi::EventData| Interest { id: EventId(entry.event_id), age: entry.payload[0], fault: None };
    let mut interests: Vec<Interest> = entries.iter().map(interest).collect();
    let timeout =
        if args.timeout_ms == u32::MAX { Duration::MAX } else { Duration::from_millis(args.timeout_ms.into()) };

    // The caller is about to sleep on work that a dozing queue may not have noticed yet.
    driver.queues.waker.check_doorbells();
    let complete = driver.events.wait(&mut interests, args.wait_for_all != 0, timeout)?;
    args.result = if complete { abi::WAIT_COMPLETE } else { abi::WAIT_TIMEOUT };

    for (entry, interest) in entries.iter_mut().zip(interests) {
        entry.payload[0] = interest.age;
        if let Some((device, fault)) = interest.fault {
            entry.payload = zerocopy::transmute!(abi::MemoryException {
                not_present: (fault.reason == Reason::Unmapped).into(),
                read_only: (fault.reason == Reason::ReadOnly).into(),
                address: fault.address,
                gpu_id: device.gpu_id(),
                ..Default::default()
            });
        }
    }
    caller.write(args.array, &entries)
}
