//! The HSA runtime closes its tools when it shuts down, but hooks and threads of ours outlive that.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
