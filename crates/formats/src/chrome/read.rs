//! Reads Chrome's trace events, as an array or under `traceEvents`, from any writer but PyTorch.

use std::rc::Rc;

use hiptracer_model::timeline::{Sink, Span};
use hiptracer_model::{Pid, Tid};
use rustc_hash::FxHashMap;

use super::event::{BAD_TIME, Json, Refusal, TraceEvent, base_time, each_event, values_of};
use crate::error::Result;
use crate::input::Input;
use crate::ordered::Numbering;
use crate::slices::{Argument, Interpreter, Slice, Stack};
use crate::source::{self, Format};

/// Chrome's JSON trace events.
pub const FORMAT: Format = Format { name: "Chrome's JSON", recognises, reader: source::Reader::File(read) };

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

struct Reader<'s> {
    interpreter: Interpreter<'s>,
    base: u64,
    named_ids: Numbering<String>,
    thread_names: FxHashMap<(Pid, Tid), Rc<str>>,
}

fn arguments(event: &TraceEvent) -> Vec<(Rc<str>, Argument)> {
    let mut all: Vec<(Rc<str>, Argument)> = Vec::new();
    // The whole event has been parsed, so its arguments are a valid object if there are any.
    let _absent = event.args.members(&mut |key, value| {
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
        match id.number() {
            Some(number) => number,
            None if id.0.is_empty() => 0.into(),
            None => (FIRST_NAMED_ID + self.named_ids.of(id.0) as u32).into(),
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

    fn event(&mut self, event: &TraceEvent) -> Result<Refusal> {
        let pid = Pid(self.id(event.pid));
        let tid = Tid(self.id(event.tid));
        let is_free: bool = match event.phase {
            "X" | "B" | "E" | "i" | "I" | "R" => false,
            "b" | "e" | "n" | "S" | "F" => true,
            "M" => return self.metadata(event, pid, tid).map(|()| None),
            // Arrows repeat the ids that calls and work have among their arguments.
            "s" | "t" | "f" | "" => return Ok(None),
            _ => {
                self.interpreter.skip_sample();
                return Ok(None);
            }
        };
        let shift = |span: Span| Some((span.start + self.base, span.end.checked_add(self.base)?));
        let Some((start, end)) = event.span().and_then(shift) else { return Ok(BAD_TIME) };
        let stack = || match is_free {
            true => Stack::Asynchronous(pid, event.category.into(), event.id.0.into()),
            false => Stack::Thread(pid, tid),
        };
        if matches!(event.phase, "E" | "e" | "F") {
            let had_begun: bool = self.interpreter.end(&stack(), start, arguments(event))?;
            return Ok((!had_begun).then_some("it ends a slice that has not begun"));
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
            "B" | "b" | "S" => self.interpreter.begin(stack(), slice),
            _ => self.interpreter.slice(&slice)?,
        }
        Ok(None)
    }
}

fn read(input: &Input, sink: &mut dyn Sink) -> Result<()> {
    let is_array: bool = input.head().trim_ascii_start().starts_with(b"[");
    let mut reader = Reader {
        interpreter: Interpreter::new(sink),
        base: base_time(input)?.unwrap_or(0),
        named_ids: Numbering::default(),
        thread_names: FxHashMap::default(),
    };
    let path: &str = if is_array { "/*" } else { "/traceEvents/*" };
    let (mut unreadable, ending) = each_event(input, &[path], None, &mut |event, _| reader.event(event))?;
    reader.interpreter.finish(input)?;
    unreadable.report(sink)?;
    ending.report(input, sink)
}
