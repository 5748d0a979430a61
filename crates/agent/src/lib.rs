//! What runs inside the traced program.
//!
//! The agent is a guest. It installs no signal handler, writes nothing to stdout, leaves `errno`, HIP's last error and
//! the exit status alone, and lets the program run on whatever fails. Until the first GPU call it opens no file and
//! starts no thread. It holds no lock of its own while it calls the dynamic linker, since a library's constructor,
//! which runs under the linker's lock, may call HIP.

mod call;
mod context;
mod descriptors;
mod dlsym;
mod event_ages;
mod expected;
mod first_call;
mod frame;
mod gpu;
mod guest;
mod hip;
mod hsa_tool;
mod kfd;
mod ledger;
mod library;
mod lifetime;
mod markers;
mod patch;
mod placement;
mod plan;
mod polling;
mod rccl;
mod real;
mod register;
mod rtg;
mod session;
mod stacks;
mod standalone;
mod startup;
mod stubs;
mod text_output;
mod threads;

pub use dlsym::choose_dlsym;
pub use hiptracer_model::loading::SANITIZER_OPTION;
pub use hsa_tool::{on_hsa_load, on_hsa_unload};
pub use kfd::ioctl;
pub use lifetime::{exit_now, on_library_load, on_library_unload};
pub use placement::{mmap, munmap, place_next, steer_from};
pub use register::register_tables;
pub use stacks::dlclose;
pub use stubs::trampoline;
pub use threads::pthread_create;
