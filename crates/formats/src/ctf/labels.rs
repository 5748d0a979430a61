//! Follows the way that Trace Compass's ROCm analysis finds the label of an operation.
//!
//! It keeps a slot for each `hipMemcpy*Begin` and `hipLaunchKernelBegin`, which the first operation with that
//! correlation id takes. For an operation that finds no slot it logs an error and shows no label, whatever the
//! operation's own `kernel_name`. Launches get slots only if the first one's operation begins before the hundredth.

use hiptracer_model::timeline::Call;

use crate::tracks::Cause;

const LAUNCH: &str = "hipLaunchKernel";
const MAX_LAUNCHES: u64 = 100;

/// Whether a function's beginning has the field `kind`.
pub fn is_memcpy(name: &str) -> bool {
    name.starts_with("hipMemcpy")
}

/// Whether a call may have a slot.
pub fn may_label(cause: &Cause) -> bool {
    is_memcpy(cause.name) || cause.name == LAUNCH
}

/// The `kind` among a copy's arguments if it is a name, and else nothing, which leaves the label to the operation.
pub fn kind<'a>(call: &Call<'a>) -> &'a str {
    let kind: Option<&str> = call.args.unwrap_or_default().split(", ").find_map(|arg| arg.strip_prefix("kind="));
    kind.filter(|kind| kind.starts_with("hipMemcpy") && *kind != "hipMemcpyDefault").unwrap_or_default()
}

/// Takes calls and operations in time order.
#[derive(Default)]
pub struct Labels {
    first_launch: Option<u64>,
    launches: u64,
    launches_have_slots: bool,
}

impl Labels {
    pub fn call(&mut self, name: &str, id: u64) {
        if name == LAUNCH {
            self.first_launch.get_or_insert(id);
            self.launches += 1;
        }
    }

    /// Whether an operation, which has its call's id and begins after it, is sure to find a slot.
    pub fn finds_slot(&mut self, cause: &Cause, id: u64) -> bool {
        self.launches_have_slots |= self.first_launch == Some(id) && self.launches < MAX_LAUNCHES;
        cause.is_main && (is_memcpy(cause.name) || cause.name == LAUNCH && self.launches_have_slots)
    }
}
