//! The `hiptracer` binary as users run it: on real ROCm runtimes, over the virtual GPU.

mod activity;
mod calls;
mod endings;
mod export;
mod files;
mod harness;
mod inspect;
mod interface;
mod links;
mod loading;
mod replay;
mod rocprof;
mod rtg;
mod selection;
mod viewers;
