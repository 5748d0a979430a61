//! Stores the host's end of a copy: the source of an upload, which replay needs, or the result of a download, which
//! replay is checked against.
//!
//! The bytes must be read after the copy and before the program can touch them. For an asynchronous copy with pinned
//! memory, that is in a callback on its stream, which every later wait for the stream or for an event on it includes.

use std::ffi::c_void;

use hiptracer_model::{DataOwner, EventId, Place, ProblemKind};
use hiptracer_rocm::hip::Status;

use super::transfer::Described;
use crate::call::Returned;
use crate::guest::quietly;
use crate::session::Session;
use crate::thread::{self, Thread};

struct Snapshot {
    session: &'static Session,
    event: EventId,
    place: Place,
    extent: [u64; 3],
}

impl Snapshot {
    fn store(&self) {
        let rows = self.place.rows(self.extent).map(|row| (row, self.extent[0]));
        let stored =
            thread::with(self.session, |thread| thread.write(|writer| writer.data(DataOwner::Copy(self.event), rows)));
        if let Some(Err(error)) = stored {
            self.session
                .problem(ProblemKind::Unreplayable, &format!("the host's end of a copy could not be read: {error}"));
        }
    }
}

unsafe extern "C" fn in_stream_order(_: u64, _: Status, snapshot: *mut c_void) {
    // SAFETY: it is the box that `take` gave away, and HIP runs a callback once.
    let snapshot: Box<Snapshot> = unsafe { Box::from_raw(snapshot.cast()) };
    quietly(|| snapshot.store());
}

/// Stores the host's end of a copy that has just succeeded, now or in its stream's order.
pub fn take(session: &'static Session, thread: &Thread, copy: &Described, call: &Returned, is_async: bool) {
    let extent: [u64; 3] = copy.transfer.extent;
    let Some((place, pinned)) = copy.host.filter(|(place, _)| place.span(extent).is_some()) else { return };
    let snapshot = || Snapshot { session, event: call.id, place, extent };
    // HIP has finished with a pageable source when the call returns.
    let in_flight: bool = is_async && (pinned || place == copy.transfer.dst);
    if in_flight && let Some(hip) = session.hip.functions() {
        // SAFETY: the stream has just been used with success, and the callback takes the box back.
        let deferred: bool = thread.muted(|| unsafe {
            let boxed = || Box::into_raw(Box::new(snapshot())).cast();
            let deferred: bool =
                pinned && (hip.stream_add_callback)(call.stream.0, in_stream_order, boxed(), 0) == Status::SUCCESS;
            if !deferred {
                // Known releases have waited already for a pageable destination, but do not promise to.
                let _ = (hip.stream_synchronize)(call.stream.0);
            }
            deferred
        });
        if deferred {
            return;
        }
    }
    snapshot().store();
}
