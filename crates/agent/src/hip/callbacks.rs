//! Host functions, for which a stream stands still.
//!
//! Replay keeps the stream's later work back until the moment at which the stream went on, by when it has written what
//! the CPU wrote meanwhile. The program's function is wrapped to find that moment. A second callback would not do: HIP
//! runs all callbacks on one thread, so it could stand behind a function that waits for its stream.

use hiptracer_model::{Order, Step};
use hiptracer_rocm::dl::Symbol;

use super::shared::{Hold, WrittenBy};
use super::site::Site;
use crate::frame::Frame;
use crate::guest::quietly;

/// One run of a host function.
struct Wrapped {
    hold: Hold,
    function: u64,
    data: u64,
}

/// Stores what was written during a hold, whose stream is about to go on.
pub fn release(Hold { step, site, since, for_value }: Hold) {
    site.state.shared.scan_all(&site, WrittenBy::Unsure);
    site.record_step(step, since..site.now(), Step::Order(Order::Hold { for_gpu: for_value }));
    site.state.shared.release(step);
}

/// # Safety
/// `wrapped` must be the box that [`forward`] gave away.
unsafe fn run(wrapped: *mut Wrapped, call: impl FnOnce(u64, u64)) {
    // SAFETY: by the contract, and HIP runs a callback once.
    let Wrapped { hold, function, data } = *unsafe { Box::from_raw(wrapped) };
    // The function may overwrite what earlier work wrote.
    quietly(|| hold.site.state.shared.scan_all(&hold.site, WrittenBy::Unsure));
    call(function, data);
    quietly(|| release(hold));
}

unsafe extern "C" fn run_callback(stream: u64, status: i32, wrapped: *mut Wrapped) {
    type Callback = unsafe extern "C" fn(u64, i32, u64);
    // SAFETY: this is the call that the program asked for.
    unsafe { run(wrapped, |function, data| std::mem::transmute::<u64, Callback>(function)(stream, status, data)) }
}

unsafe extern "C" fn run_host_function(wrapped: *mut Wrapped) {
    // SAFETY: this is the call that the program asked for.
    unsafe { run(wrapped, |function, data| std::mem::transmute::<u64, unsafe extern "C" fn(u64)>(function)(data)) }
}

/// Calls `hipStreamAddCallback` or `hipLaunchHostFunc`, with a wrapper in the place of the program's function.
pub fn forward(site: Site, frame: &Frame, real: Symbol) -> u64 {
    type Enqueue = unsafe extern "C" fn(u64, *const (), *mut Wrapped, u64) -> u64;
    let hold = Hold { step: site.new_step_id(), site, since: site.now(), for_value: false };
    site.state.shared.hold(hold);
    let wrapped: *mut Wrapped =
        Box::into_raw(Box::new(Wrapped { hold, function: frame.argument(1), data: frame.argument(2) }));
    let (wrapper, flags): (*const (), u64) = match frame.call.name.starts_with("hipStreamAddCallback") {
        true => (run_callback as _, frame.argument(3)),
        false => (run_host_function as _, 0),
    };
    // SAFETY: both calls take a stream, a function and its data, and the first also flags. If the call fails, HIP
    // has not kept the box.
    unsafe {
        let result: u64 = std::mem::transmute::<Symbol, Enqueue>(real)(frame.argument(0), wrapper, wrapped, flags);
        if frame.status(result) != 0 {
            drop(Box::from_raw(wrapped));
            hold.site.state.shared.release(hold.step);
        }
        result
    }
}
