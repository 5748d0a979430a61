//! How a library that is a guest in other programs is linked. The virtual GPU's library shares this script.

fn main() {
    // The HSA runtime closes its tools when it shuts down, but hooks and threads of ours outlive that.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // That function takes the dynamic linker's lock, so with it no thread of ours could start while a constructor waits
    // for the GPU or for room in the spool. Its use is weak: renamed, it is absent, and Rust uses a pthread key instead.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=__cxa_thread_atexit_impl");
}
