//! The virtual GPU: a stand-in for AMD's kernel driver and chip, inside the process that uses them.
//!
//! The unmodified ROCm runtimes reach a GPU through a few files, the KFD ioctls, some libdrm functions and shared
//! memory. [`files`], [`kfd`] and [`drm`] answer the first three, and a thread for each queue plays the chip.
//!
//! The driver is a guest in its process:
//! - It does nothing until one of its files is opened, and makes no file that has a name.
//! - It maps memory with raw system calls, since a tracer may interpose libc's `mmap`.
//! - Its threads block every signal, and it installs no handler.
//! - A forked child forgets the parent's driver, locks included, and gets a new one if it asks.

mod allocations;
mod clock;
mod counters;
mod device;
mod driver;
pub mod drm;
mod events;
pub mod files;
mod hardware;
pub mod kfd;
mod listings;
mod memory;
mod queue;
mod svm;
mod sys;
mod topology;

pub use rustix::io::Errno;

/// Whether this process has opened any of the GPU's files.
pub fn is_in_use() -> bool {
    driver::Driver::current().is_some()
}
