//! Writes events for Perfetto and Trace Compass, and reads them back with the trace processor and babeltrace2.

mod ctf_export;
mod layout_a;
mod made_up;
mod samples;
mod timelines;
mod trace_compass;
