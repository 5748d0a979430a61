//! Prints what a replay finds while it runs.

use std::cell::Cell;

use hiptracer_core::replay::Event;

use crate::print::show;

/// Beyond this many in one process, divergences are only counted.
const SHOWN_DIVERGENCES: u64 = 10;

/// A callback for the events of a replay.
pub fn printer() -> impl Fn(&Event) {
    let [divergences, samples]: [Cell<u64>; 2] = Default::default();
    let next = |count: &Cell<u64>| count.replace(count.get() + 1);
    move |event| match event {
        Event::Started => [&divergences, &samples].iter().for_each(|count| count.set(0)),
        // As HIPTracer prints it.
        Event::Timed { event, name, time } => {
            show(format_args!("Event ID: {event}\tElapsed: {:.6}\tName: {name}", time.as_secs_f64() * 1e3))
        }
        Event::Diverged { event, name, divergence } if next(&divergences) < SHOWN_DIVERGENCES => {
            match &divergence.writer {
                Some(writer) => show(format_args!("What {writer} wrote diverged: {divergence}")),
                None => show(format_args!("Event {event} ({name}) diverged: {divergence}")),
            }
        }
        Event::SampleDiffers { event, divergence } if next(&samples) == 0 => {
            show(format_args!("A sample of device memory after event {event} differs: {divergence}"))
        }
        Event::Dumped(line) => show(format_args!("{line}")),
        Event::Done(tally) if let Some(found) = &tally.nan_made => show(format_args!("FOUND: {found}")),
        _ => {}
    }
}
