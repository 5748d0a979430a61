//! The syntax of one line of raw text.

use hiptracer_model::timeline::{Call, Span, Work};
use hiptracer_model::{Device, Pid, QueueId, Tid};

use super::join;
use crate::rocprof::{arguments, names};

/// A line that is a record.
pub enum Parsed<'a> {
    /// A call with no id yet, and its correlation number if the line has one.
    Call(Call<'a>, Option<u64>),
    Operation(Work<'a>),
    Roctx(Roctx<'a>),
    /// A line of the kernel table: its index, its `name(value)` properties, the kernel, and the text of its times.
    Dispatch {
        index: u64,
        properties: &'a str,
        name: &'a str,
        times: &'a str,
    },
}

/// A call of ROCTx.
pub struct Roctx<'a> {
    pub time: u64,
    pub pid: Pid,
    pub tid: Tid,
    pub function: u64,
    pub range: u64,
    /// With its quotes.
    pub text: &'a str,
}

/// The number that a text starts with, and what follows the separator after it.
fn leading(text: &str, separator: char) -> Option<(u64, &str)> {
    let (digits, rest): (&str, &str) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit())?);
    Some((digits.parse().ok()?, rest.strip_prefix(separator)?))
}

/// `A:B `, and what follows it.
fn pair(text: &str) -> Option<(u64, u64, &str)> {
    let (first, rest): (u64, &str) = leading(text, ':')?;
    leading(rest, ' ').map(|(second, rest)| (first, second, rest))
}

/// What comes before a final `:N`, and the number.
fn trailing(text: &str) -> Option<(&str, u64)> {
    let (rest, digits): (&str, &str) = text.rsplit_once(':')?;
    Some((rest, digits.parse().ok()?)).filter(|_| !rest.ends_with(' '))
}

/// Whether a line starts as a record does, with two times, and is thus not the program's output.
pub fn is_meant_as_record(line: &str) -> bool {
    pair(line).is_some_and(|(start, _, _)| start > 1_000_000) || line.starts_with("dispatch[")
}

pub fn parse(line: &str) -> Option<Parsed<'_>> {
    if let Some((start, end, rest)) = pair(line) {
        let span = Span { start, end };
        if let Some(numbers) = rest.strip_prefix(names::ASYNC_COPY) {
            let (index, pid) = numbers.trim_start_matches(':').split_once(':').unzip();
            let pid: Option<u64> = pid.map(str::parse).transpose().ok()?;
            return operation(span, names::ASYNC_COPY, index.unwrap_or(numbers).parse().ok()?, pid)
                .map(Parsed::Operation);
        }
        let (first, second, rest): (u64, u64, &str) = pair(rest)?;
        let work: Option<Work> = trailing(rest).and_then(|(rest, last)| match trailing(rest) {
            Some((name, index)) => operation(span, name, index, Some(last)),
            // Only runtimes that did not name kernels left out the pid.
            None => operation(span, rest, last, None).filter(|_| !rest.contains(['(', ':'])),
        });
        let device = Some(Device(first.try_into().ok()?));
        let queue = Some(QueueId(second));
        return match work {
            Some(work) => Some(Parsed::Operation(Work { device, queue, ..work })),
            None => call(span, Pid(first as u32), Tid(second), rest),
        };
    }
    if let Some(rest) = line.strip_prefix("dispatch[") {
        let (index, rest): (u64, &str) = leading(rest, ']')?;
        let (properties, rest): (&str, &str) = rest.split_once("kernel-name(\"")?;
        let (name, times): (&str, &str) = rest.rsplit_once("\")")?;
        return Some(Parsed::Dispatch { index, properties, name, times });
    }
    let (time, rest): (u64, &str) = leading(line, ' ')?;
    let (pid, tid, rest): (u64, u64, &str) = pair(rest)?;
    let (function, rest): (u64, &str) = leading(rest, ':')?;
    // The oldest lines have no range id.
    let (range, text): (u64, &str) = leading(rest, ':').unwrap_or((0, rest));
    let roctx = Roctx { time, pid: Pid(pid.try_into().ok()?), tid: Tid(tid), function, range, text };
    (function <= 4 && text.starts_with('"')).then_some(Parsed::Roctx(roctx))
}

fn operation(span: Span, name: &str, index: u64, pid: Option<u64>) -> Option<Work<'_>> {
    let pid: Option<Pid> = pid.map(u32::try_from).transpose().ok()?.map(Pid);
    Some(Work {
        cause: join::cause_id(name, index),
        pid,
        span: Some(span),
        kind: names::operation(name),
        ..Work::default()
    })
}

fn call(span: Span, pid: Pid, tid: Tid, text: &str) -> Option<Parsed<'_>> {
    let is_number = |(_, id): &(&str, &str)| !id.is_empty() && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    let (text, id): (&str, Option<&str>) =
        text.rsplit_once(" :").filter(is_number).map_or((text, None), |(t, id)| (t, Some(id)));
    let (name, text): (&str, &str) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')?);
    let mut call = Call { name, pid, tid, start: span.start, end: Some(span.end), ..Call::default() };
    // roctracer sometimes leaves its stream in hexadecimal.
    let is_hex: bool = id.is_some_and(|id| id.parse::<u64>().is_err());
    let result: Option<(&str, &str)> = arguments::with_result(text);
    if let Some((args, result)) = result {
        let status: Option<i64> = if is_hex { i64::from_str_radix(result, 16).ok() } else { arguments::status(result) };
        (call.args, call.status) = (Some(args), status);
    } else if let Some((args, kernel)) = text.strip_prefix('(')?.split_once(") kernel=") {
        (call.args, call.kernel) = (Some(args), Some(kernel));
    } else {
        call.args = Some(text[1..].strip_suffix(')')?);
    }
    call.domain = join::domain(name, result.is_some());
    let id: Option<u64> = id.and_then(|id| u64::from_str_radix(id, if is_hex { 16 } else { 10 }).ok());
    // For HSA, 0 stands for no number. For HIP it is the first call of one of our own traces.
    (!name.is_empty()).then_some(Parsed::Call(call, id.filter(|&id| id != 0 || result.is_none())))
}

/// `NAME (value)`, as it follows a line of the kernel table.
pub fn counter(line: &str) -> Option<(&str, f64)> {
    let (name, value): (&str, &str) = line.strip_suffix(')')?.split_once(" (")?;
    let is_name: bool = name.bytes().all(|letter| letter.is_ascii_alphanumeric() || b"_[]:".contains(&letter));
    Some((name, value.parse().ok()?)).filter(|_| is_name)
}
