//! What a process that replays prints, and how it ends.

use std::cell::Cell;
use std::process::ExitCode;

use anyhow::Result;
use hiptracer_collect::say;
use hiptracer_core::replay::{Alarm, Ending, Event, Task};

use crate::print::show;

/// Beyond this many, divergences are only counted.
const SHOWN_DIVERGENCES: u64 = 10;

/// Ends a worker whose GPU is stuck, without the exit handlers in which the runtime would wait for it.
fn give_up(error: hiptracer_replay::Error) -> ! {
    say(format_args!("{error}"));
    signal_hook::low_level::exit(1)
}

pub fn run(task: &Task) -> Result<ExitCode> {
    let divergences = Cell::new(0);
    let has_shown_sample = Cell::new(false);
    let print = |event: Event| match event {
        // As HIPTracer prints it.
        Event::Timed(operation, time) => {
            let ms: f64 = time.as_secs_f64() * 1e3;
            show(format_args!("Event ID: {}\tElapsed: {ms:.6}\tName: {}", operation.event, operation.name));
        }
        Event::Diverged(operation, divergence) => {
            divergences.update(|count| count + 1);
            match &divergence.writer {
                _ if divergences.get() > SHOWN_DIVERGENCES => {}
                Some(writer) => show(format_args!("What {writer} wrote diverged: {divergence}")),
                None => show(format_args!("Event {} ({}) diverged: {divergence}", operation.event, operation.name)),
            }
        }
        Event::SampleDiffers(operation, divergence) => {
            if !has_shown_sample.replace(true) {
                show(format_args!("A sample of device memory after event {} differs: {divergence}", operation.event));
            }
        }
        Event::Dumped(line) => show(format_args!("{line}")),
    };
    match task.run(&print, Alarm { tell: |text| say(format_args!("{text}")), give_up })? {
        Ending::Done => Ok(ExitCode::SUCCESS),
        Ending::LeftRunning => signal_hook::low_level::exit(0),
        Ending::FoundNan(found) => {
            show(format_args!("FOUND: {found}"));
            Ok(ExitCode::FAILURE)
        }
    }
}
