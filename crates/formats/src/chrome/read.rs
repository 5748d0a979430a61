//! Reads Chrome's trace events, as an array or under `traceEvents`, from any writer but PyTorch.

use std::rc::Rc;

use hiptracer_model::timeline::{Sink, Span};
use hiptracer_model::{Pid, Tid};
use rustc_hash::FxHashMap;

use super::event::{Json, TraceEvent, Unreadable, base_time, values_of};
use crate::error::Result;
use crate::input::Input;
use crate::json;
use crate::slices::{Argument, Interpreter, Slice};
use crate::source::Format;

/// Chrome's JSON trace events.
pub const FORMAT: Format = Format { name: "Chrome's JSON", recognises, read, joins: |_, _| false };

/// Processes and threads that have names for ids are numbered from here, beyond Linux's largest.
const FIRST_NAMED_ID: u32 = 5_000_000;

fn recognises(input: &Input) -> bool {
    let has = |key: &str| values_of(input.head(), key).next().is_some();
    match input.head().trim_ascii_start() {
        [b'{', ..] => has("traceEvents"),
        [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{") && has("ph"),
        _ => false,
    }
}

/// The slices that an end event can close: those of its thread, or those with its category and id.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Stack {
    Thread(Pid, Tid),
    Asynchronous(Pid, String, String),
}

struct Reader<'s> {
    interpreter: Interpreter<'s>,
    base: u64,
    named_ids: FxHashMap<String, u32>,
    thread_names: FxHashMap<(Pid, Tid), Rc<str>>,
    open: std::collections::BTreeMap<Stack, Vec<Slice>>,
    unreadable: Unreadable,
}

fn arguments(event: &TraceEvent) -> Vec<(Rc<str>, Argument)> {
    let mut all: Vec<(Rc<str>, Argument)> = Vec::new();
    event.each_argument(&mut |key, value| {
        let argument: Argument = match value.0.parse() {
            Ok(number) => Argument::Integer(number),
            Err(_) if value.0.starts_with('"') => Argument::Text(value.text().into()),
            Err(_) => value.0.parse().map_or_else(|_| Argument::Json(value.0.into()), Argument::Float),
        };
        all.push((Json(&format!("\"{key}\"")).text().into(), argument));
    });
    all
}

impl Reader<'_> {
    fn id<T: std::str::FromStr + From<u32>>(&mut self, id: Json) -> T {
        let next = FIRST_NAMED_ID + self.named_ids.len() as u32;
        match id.number() {
            Some(number) => number,
            None if id.0.is_empty() => 0.into(),
            None => (*self.named_ids.entry(id.0.into()).or_insert(next)).into(),
        }
    }

    fn metadata(&mut self, event: &TraceEvent, pid: Pid, tid: Tid) -> Result<()> {
        match event.name.bare() {
            "process_name" => self.interpreter.process_name(pid, &event.args.member("name").text())?,
            "process_labels" => self.interpreter.process_labels(pid, &event.args.member("labels").text())?,
            "thread_name" => _ = self.thread_names.insert((pid, tid), event.args.member("name").text().into()),
            _ => {}
        }
        Ok(())
    }

    fn event(&mut self, event: &TraceEvent, ordinal: u64) -> Result<()> {
        let pid = Pid(self.id(event.pid));
        let tid = Tid(self.id(event.tid));
        let is_free: bool = match event.phase {
            "X" | "B" | "E" | "i" | "I" | "R" => false,
            "b" | "e" | "n" | "S" | "F" => true,
            "M" => return self.metadata(event, pid, tid),
            // Arrows repeat the ids that calls and work have among their arguments.
            "s" | "t" | "f" | "" => return Ok(()),
            _ => {
                self.interpreter.skip_sample();
                return Ok(());
            }
        };
        let shift = |span: Span| Some((span.start + self.base, span.end.checked_add(self.base)?));
        let Some((start, end)) = event.span().and_then(shift) else {
            self.unreadable.add(ordinal, Unreadable::BAD_TIME);
            return Ok(());
        };
        let stack = || match is_free {
            true => Stack::Asynchronous(pid, event.category.into(), event.id.0.into()),
            false => Stack::Thread(pid, tid),
        };
        if matches!(event.phase, "E" | "e" | "F") {
            let Some(mut slice) = self.open.get_mut(&stack()).and_then(Vec::pop) else {
                self.unreadable.add(ordinal, "it ends a slice that has not begun");
                return Ok(());
            };
            if is_free && self.open[&stack()].is_empty() {
                self.open.remove(&stack());
            }
            slice.end = Some(start.max(slice.start));
            slice.arguments.extend(arguments(event));
            return Ok(self.interpreter.slice(&slice)?);
        }
        let slice = Slice {
            category: event.category.into(),
            name: event.name.text().into(),
            pid,
            tid,
            track: self.thread_names.get(&(pid, tid)).cloned().unwrap_or_default(),
            start,
            end: Some(end),
            is_instant: matches!(event.phase, "i" | "I" | "R" | "n"),
            is_free,
            arguments: arguments(event),
        };
        match event.phase {
            "B" | "b" | "S" => self.open.entry(stack()).or_default().push(Slice { end: None, ..slice }),
            _ => self.interpreter.slice(&slice)?,
        }
        Ok(())
    }
}

fn read_file(input: &Input, sink: &mut dyn Sink) -> Result<()> {
    let is_array: bool = input.head().trim_ascii_start().starts_with(b"[");
    let mut reader = Reader {
        interpreter: Interpreter::new(sink),
        base: base_time(input)?.unwrap_or(0),
        named_ids: FxHashMap::default(),
        thread_names: FxHashMap::default(),
        open: Default::default(),
        unreadable: Unreadable::default(),
    };
    let mut repaired = String::new();
    let mut ordinal: u64 = 0;
    let ending = json::each_value(input, &[if is_array { "/*" } else { "/traceEvents/*" }], |_, bytes| {
        ordinal += 1;
        match TraceEvent::parse(bytes, &mut repaired) {
            Ok(event) => reader.event(&event, ordinal)?,
            Err(error) => reader.unreadable.add(ordinal, error),
        }
        Ok(())
    })?;
    let Reader { mut interpreter, open, unreadable, .. } = reader;
    open.values().flatten().try_for_each(|slice| interpreter.slice(slice))?;
    interpreter.finish(input)?;
    unreadable.report(input, sink)?;
    ending.report(input, sink)
}

fn read(inputs: &[Input], sink: &mut dyn Sink) -> Result<()> {
    inputs.iter().try_for_each(|input| read_file(input, sink))
}
