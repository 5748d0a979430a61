//! Parses `profile: TYPE; NAME; DURATION us; [[ENQUEUE;] START; STOP;] [#DEVICE.QUEUE.SEQUENCE;] EXTRA`.

use hiptracer_live::rtg::record::{Operation, Profile, ProfileKind, Record};
use hiptracer_model::timeline::Span;
use memchr::memchr_iter;

use super::cursor::Cursor;
use super::parsed::{Family, Parsed};

pub const KINDS: [ProfileKind; 4] =
    [ProfileKind::Kernel, ProfileKind::Barrier, ProfileKind::Copy, ProfileKind::SlowCopy];

/// Parses what follows `profile:`, unless it is a program's own use of that word.
#[inline]
pub fn parse(mut line: Cursor<'_>) -> Option<Parsed<'_>> {
    let word: &[u8] = line.spaces().take_while(|byte| byte.is_ascii_lowercase());
    let kind: Option<ProfileKind> = KINDS.into_iter().find(|kind| kind.name().as_bytes() == word);
    line.skip(";")?;
    Some(kind.and_then(|kind| fields(kind, line)).unwrap_or(Parsed::Damaged(Family::Hcc)))
}

/// Steps over `; DURATION us;`. It is rounded, and in the decimal sign of the program's locale.
#[inline]
fn after_duration(mut line: Cursor<'_>) -> Option<Cursor<'_>> {
    let digits: &[u8] = line.skip(";")?.spaces().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b','));
    line.skip(" us;").filter(|_| !digits.is_empty()).copied()
}

#[inline(always)]
fn time(line: &mut Cursor) -> Option<u64> {
    let mut ahead: Cursor = *line;
    let time: u64 = ahead.spaces().number()?;
    *line = *ahead.skip(";")?;
    Some(time)
}

#[inline]
fn operation(line: &mut Cursor) -> Option<Operation> {
    let device: u32 = line.small()?;
    let queue: u32 = line.skip(".")?.small()?;
    let sequence: u64 = line.labelled(".")?;
    line.skip(";").map(|_| Operation { device, queue, sequence })
}

#[inline]
fn fields(kind: ProfileKind, mut line: Cursor<'_>) -> Option<Parsed<'_>> {
    let rest: &[u8] = line.spaces().0;
    // A name may hold semicolons of its own.
    let (name, mut line): (&[u8], Cursor) = memchr_iter(b';', rest)
        .find_map(|at| Some((rest[..at].trim_ascii_end(), after_duration(Cursor(&rest[at..]))?)))?;
    let times: [Option<u64>; 3] = [time(&mut line), time(&mut line), time(&mut line)];
    let id: Option<Operation> = match line.spaces().skip("#") {
        Some(line) => Some(operation(line)?),
        None => None,
    };
    let (enqueued, span): (Option<u64>, Span) = match times {
        [Some(start), Some(end), None] => (None, Span { start, end }),
        [enqueued, Some(start), Some(end)] => (enqueued, Span { start, end }),
        [None, ..] => return Some(Parsed::Untimed { has_id: id.is_some() }),
        _ => return None,
    };
    let extra: &[u8] = line.spaces().0;
    let bytes: Option<u64> = line.number().filter(|_| kind.is_copy() && line.0.starts_with(b" bytes"));
    Some(Parsed::Record(Record::Profile(Profile { kind, name, enqueued, span, id, bytes, extra })))
}
