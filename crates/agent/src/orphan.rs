//! Runs a command without the program noticing: it gets no `SIGCHLD`, and its `wait` finds no new child.

use std::ffi::{c_int, c_void};
use std::process::Command;

use crate::guest::{quietly, without_signals};

const STACK_BYTES: usize = 1 << 20;

/// Whether orphans would become children of this process, as they do of a container's first process.
pub fn are_adopted_here() -> bool {
    let mut is_subreaper: c_int = 0;
    // SAFETY: this option writes one `int`.
    unsafe { libc::prctl(libc::PR_GET_CHILD_SUBREAPER, &raw mut is_subreaper) };
    is_subreaper != 0 || std::process::id() == 1
}

/// Runs a command to its end, as the child of a helper process. The helper has no exit signal, which hides it from `wait`.
pub fn run(command: &mut Command) {
    extern "C" fn helper(command: *mut c_void) -> c_int {
        // SAFETY: it is the command below, whose thread sleeps until this returns.
        quietly(|| unsafe { &mut *command.cast::<Command>() }.status());
        0
    }
    let mut stack: Vec<u128> = vec![0; STACK_BYTES / size_of::<u128>()];
    let top: *mut c_void = stack.as_mut_ptr_range().end.cast();
    let flags: c_int = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_VFORK;
    // SAFETY: the helper shares this thread's memory and thread-locals, but the two never run at once, and no signal
    // handler runs in it. Its stack outlives it.
    without_signals(|| unsafe {
        let pid: libc::pid_t = libc::clone(helper, top, flags, std::ptr::from_mut(command).cast());
        if pid > 0 {
            libc::waitpid(pid, std::ptr::null_mut(), libc::__WCLONE);
        }
    });
}
