//! Parses one line. rtg_tracer escapes nothing, so a text runs up to the last sign that could end it.

use hiptracer_live::rtg::print::DEPENDENCIES;
use hiptracer_live::rtg::record::{Api, Call, Packet, PacketKind, Range, Record, Side, Thread};
use hiptracer_model::timeline::Span;
use hiptracer_model::{Pid, Tid};
use memchr::{memchr, memchr_iter, memchr2, memmem, memrchr};

use super::cursor::Cursor;
use super::parsed::{Family, Parsed};
use super::profile;

#[inline]
pub fn line(line: &[u8]) -> Parsed<'_> {
    from_start(line).unwrap_or_else(|| after_output(line))
}

/// Parses a line that begins as a record does.
#[inline]
fn from_start(line: &[u8]) -> Option<Parsed<'_>> {
    let (start, rest): (&[u8; 8], &[u8]) = line.split_first_chunk()?;
    let (family, record): (Family, Option<Record>) = match start {
        b"HIP: pid" => (Family::Hip, hip(Cursor(rest))),
        b"HSA: pid" => (Family::Hsa, hsa(Cursor(rest))),
        b"RTX: pid" => (Family::Rtx, range(Cursor(rest))),
        b"profile:" => return profile::parse(Cursor(rest)),
        _ => return None,
    };
    Some(record.map_or(Parsed::Damaged(family), Parsed::Record))
}

/// A program that shares the file may have left its own line unfinished.
#[inline(never)]
fn after_output(line: &[u8]) -> Parsed<'_> {
    let mut first: Option<Family> = None;
    for colon in memchr_iter(b':', line) {
        let Some(family) = Family::ALL.into_iter().find(|family| line[..=colon].ends_with(family.word().as_bytes()))
        else {
            continue;
        };
        match from_start(&line[colon + 1 - family.word().len()..]) {
            Some(parsed) => return parsed,
            None => first = first.or(Some(family)),
        }
    }
    Parsed::Text(first)
}

#[inline(always)]
fn thread(line: &mut Cursor) -> Option<Thread> {
    let thread = Thread { pid: Pid(line.skip(":")?.small()?), tid: Tid(line.labelled(" tid:")?) };
    line.skip(" ").map(|_| thread)
}

/// Splits `TEXT @START +DURATION`.
#[inline(always)]
fn timed(mut line: Cursor<'_>) -> Option<(&[u8], u64, Option<u64>)> {
    let text: &[u8] = line.take(memrchr(b'@', line.0)?).strip_suffix(b" ")?;
    let start: u64 = line.labelled("@")?;
    let duration: Option<u64> = line.labelled(" +");
    (duration.is_some() || line.spaces().0.is_empty()).then_some((text, start, duration))
}

fn range(mut line: Cursor<'_>) -> Option<Record<'_>> {
    let (thread, (message, start, duration)) = (thread(&mut line)?, timed(line)?);
    Some(Record::Range(Range { thread, message, start, duration }))
}

/// Parses `FUNCTION ret=STATUS @START +DURATION`, with all of the function for its name.
#[inline(always)]
fn bare_call(api: Api, thread: Thread, line: Cursor<'_>) -> Option<Call<'_>> {
    let (text, start, duration) = timed(line)?;
    let (name, status) = text.split_at(text.iter().rposition(|&byte| byte == b'=')?);
    let mut status = Cursor(status);
    let negative: Option<i64> = status.labelled("=-").map(|number| (number as i64).wrapping_neg());
    Some(Call {
        api,
        thread,
        name: name.strip_suffix(b" ret")?.trim_ascii_end(),
        args: None,
        kernel: None,
        status: negative.or_else(|| status.labelled("=").map(|number| number as i64)),
        span: Span { start, end: start.checked_add(duration?)? },
    })
}

#[inline]
fn hip(mut line: Cursor<'_>) -> Option<Record<'_>> {
    let mut call: Call = bare_call(Api::Hip, thread(&mut line)?, line)?;
    if matches!(call.name.last(), Some(b')' | b']'))
        && let Some(at) = memchr2(b'(', b'[', call.name)
    {
        let (name, rest) = call.name.split_at(at);
        match rest {
            [b'[', kernel @ .., b']'] if name.ends_with(b" ") => call.kernel = Some(kernel),
            [b'(', args @ .., b')'] => call.args = Some(args),
            [b'(', both @ .., b']'] if let Some(end) = memmem::find(both, b") [") => {
                (call.args, call.kernel) = (Some(&both[..end]), Some(&both[end + 3..]));
            }
            _ => return Some(Record::Call(call)),
        }
        call.name = name.trim_ascii_end();
    }
    Some(Record::Call(call))
}

#[inline]
fn hsa(mut line: Cursor<'_>) -> Option<Record<'_>> {
    let thread: Thread = thread(&mut line)?;
    if let Some(line) = line.skip("dispatch queue:") {
        let (queue, agent, signal) = place(line)?;
        let name: &[u8] = line.skip(" name:'").and_then(|line| Some(line.take(memrchr(b'\'', line.0)?)))?;
        let (side, id): (Side, u64) = match span(line.skip("'")?) {
            Some(span) => (Side::Gpu(span), line.labelled(" id:")?),
            None => {
                let tick: u64 = line.labelled(" tick:")?;
                let id: u64 = line.labelled(" id:")?;
                let workgroup = sizes(line.skip(" workgroup:{")?)?;
                let grid = sizes(line.skip(" grid:{")?)?;
                (Side::Host { tick, workgroup, grid }, id)
            }
        };
        Some(Record::Packet(Packet { thread, queue, agent, signal, id, kind: PacketKind::Dispatch(name), side }))
    } else if line.skip("barrier queue:").is_some() {
        barrier(thread, line, |line| dependencies(line).map(PacketKind::Barrier))
    } else if line.skip("vendor queue:").is_some() {
        barrier(thread, line, |line| line.labelled(" dep:").map(PacketKind::Vendor))
    } else if let Some(agent) = line.labelled("copy agent:") {
        let signal: u64 = line.labelled(" signal:")?;
        let side = Side::Gpu(span(&mut line)?);
        let kind = PacketKind::Copy(dependencies(&mut line)?);
        Some(Record::Packet(Packet { thread, queue: 0, agent, signal, id: 0, kind, side }))
    } else {
        let call: Call = bare_call(Api::Hsa, thread, line)?;
        let (name, args) = call.name.strip_suffix(b")")?.split_at(memchr(b'(', call.name)?);
        Some(Record::Call(Call { name: name.trim_ascii_end(), args: Some(&args[1..]), ..call }))
    }
}

fn barrier<'a>(
    thread: Thread,
    mut line: Cursor,
    kind: impl Fn(&mut Cursor) -> Option<PacketKind<'a>>,
) -> Option<Record<'a>> {
    let ((queue, agent, signal), span, kind) = (place(&mut line)?, span(&mut line), kind(&mut line)?);
    let side: Side = match span {
        Some(span) => Side::Gpu(span),
        None => Side::Host { tick: line.labelled(" tick:")?, workgroup: [0; 3], grid: [0; 3] },
    };
    Some(Record::Packet(Packet { thread, queue, agent, signal, id: line.labelled(" id:")?, kind, side }))
}

/// The queue, the agent and the signal. A queue may be given by its address.
#[inline(always)]
fn place(line: &mut Cursor) -> Option<(u64, u64, u64)> {
    let queue: u64 = match line.skip("0x") {
        Some(line) => u64::from_str_radix(str::from_utf8(line.take_while(|byte| byte != b' ')).ok()?, 16).ok()?,
        None => line.number()?,
    };
    Some((queue, line.labelled(" agent:")?, line.labelled(" signal:")?))
}

#[inline(always)]
fn span(line: &mut Cursor) -> Option<Span> {
    Some(Span { start: line.labelled(" start:")?, end: line.labelled(" stop:")? })
}

fn sizes(line: &mut Cursor) -> Option<[u32; 3]> {
    let sizes: [u32; 3] = [line.small()?, line.skip(",")?.small()?, line.skip(",")?.small()?];
    line.skip("}").map(|_| sizes)
}

fn dependencies(line: &mut Cursor) -> Option<[u64; 5]> {
    let mut signals: [u64; 5] = [0; 5];
    for (signal, label) in signals.iter_mut().zip(DEPENDENCIES) {
        *signal = line.labelled(label)?;
    }
    Some(signals)
}
