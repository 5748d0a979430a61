//! Keeps the agent's panics, threads and changes to `errno` from disturbing the program.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread::Builder;

/// Runs work of the agent's own, keeping `errno` as it was and a panic from reaching the program.
#[inline]
pub fn quietly<T>(work: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: the pointer is this thread's `errno`, valid as long as the thread is.
    let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    let result: Option<T> = catch_unwind(AssertUnwindSafe(work)).ok();
    // SAFETY: as above.
    unsafe { *errno = saved };
    result
}

/// Locks a mutex even if a holder has panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes a lock for reading even if a holder has panicked.
pub fn read_lock<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

/// Takes a lock for writing even if a holder has panicked.
pub fn write_lock<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a thread on which none of the program's signals are delivered.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    without_signals(|| Builder::new().name(name.into()).spawn(work)).map(drop)
}

/// Runs work on such a thread, and waits for it. Its calls leave this thread's device and last HIP error alone.
pub fn aside(name: &str, work: impl FnOnce() + Send) -> io::Result<()> {
    std::thread::scope(|scope| without_signals(|| Builder::new().name(name.into()).spawn_scoped(scope, work)).map(drop))
}

/// Blocks all signals during some work. A thread or a process that the work starts inherits the mask.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are initialised before they are read, and only this thread's mask changes, for a moment.
    unsafe {
        let mut all: libc::sigset_t = std::mem::zeroed();
        let mut before: libc::sigset_t = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result: T = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}
