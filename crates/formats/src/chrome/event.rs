//! The events of a Chrome JSON trace, with each value left as its text so that no time passes through a double.

use std::borrow::Cow;
use std::fmt;
use std::io::Read;

use hiptracer_model::ProblemKind;
use hiptracer_model::timeline::Span;
use memchr::memmem;
use serde::Deserializer as _;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::Result;
use crate::input::Input;
use crate::json::{self, Ending, TakeMember, each_value};
use crate::problems::Tally;

/// The key of the time from which a trace's `ts` count.
pub const BASE_TIME: &str = "baseTimeNanoseconds";

/// The text of one JSON value. The default is a value that is absent.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Json<'a>(pub &'a str);

type EachMember<'f, 'a> = &'f mut dyn FnMut(&'a str, Json<'a>);

struct Members<'f, 'a>(EachMember<'f, 'a>);

impl<'a> Visitor<'a> for Members<'_, 'a> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> std::result::Result<(), M::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.0(Json(key.get()).bare(), Json(value.get()));
        }
        Ok(())
    }
}

impl<'a> Json<'a> {
    /// Its text without the quotes of a string. Escapes stay as they are.
    #[inline]
    pub fn bare(self) -> &'a str {
        self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(self.0)
    }

    /// A string's contents, or the text of any other value.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        let has_escape: bool = memchr::memchr(b'\\', self.0.as_bytes()).is_some();
        let unescaped: Option<String> = has_escape.then(|| serde_json::from_str(self.0).ok()).flatten();
        unescaped.map_or(self.bare().into(), Cow::Owned)
    }

    /// A whole number, in quotes or not. One that has been through pandas may end in `.0`.
    #[inline]
    pub fn number<T: std::str::FromStr>(self) -> Option<T> {
        self.bare().strip_suffix(".0").unwrap_or(self.bare()).parse().ok()
    }

    /// Hands over each key, without its quotes, and its value. Fails if this is no object.
    pub fn members(self, each: EachMember<'_, 'a>) -> serde_json::Result<()> {
        let mut parser = serde_json::Deserializer::from_str(self.0);
        parser.deserialize_map(Members(each))?;
        parser.end()
    }

    /// The members with these keys, which are absent if this is no object.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Json<'a>; N] {
        let mut found: [Json; N] = [Json::default(); N];
        let mut take =
            |key: &str, value| keys.iter().position(|it| *it == key).into_iter().for_each(|at| found[at] = value);
        if self.0.is_empty() || self.members(&mut take).is_err() { [Json::default(); N] } else { found }
    }

    pub fn member(self, key: &str) -> Json<'a> {
        self.pick([key])[0]
    }

    /// The elements of an array. Any other value has none.
    pub fn elements(self) -> impl Iterator<Item = Json<'a>> {
        serde_json::from_str::<Vec<&RawValue>>(self.0).into_iter().flatten().map(|element| Json(element.get()))
    }

    /// A number of microseconds as nanoseconds, rounded to the nearest. `None` if it is negative or past 2^63 ns.
    pub fn nanoseconds(self) -> Option<u64> {
        let text: &[u8] = self.bare().as_bytes();
        let mut mantissa: u128 = 0;
        let mut exponent: i32 = 3;
        let mut is_fraction: bool = false;
        text.first().filter(|first| first.is_ascii_digit())?;
        for (at, &byte) in text.iter().enumerate() {
            match byte {
                b'0'..=b'9' if mantissa < 1 << 100 => {
                    mantissa = mantissa * 10 + u128::from(byte - b'0');
                    exponent -= i32::from(is_fraction);
                }
                b'0'..=b'9' if is_fraction => {}
                b'.' if !is_fraction => is_fraction = true,
                b'e' | b'E' => {
                    exponent += i32::from(self.bare()[at + 1..].parse::<i16>().ok()?);
                    break;
                }
                _ => return None,
            }
        }
        let ns: u128 = match 10u128.checked_pow(exponent.unsigned_abs()) {
            scale if exponent >= 0 => mantissa.checked_mul(scale?)?,
            Some(scale) => (mantissa + scale / 2) / scale,
            None => 0,
        };
        i64::try_from(ns).ok().map(|ns| ns as u64)
    }
}

/// Appends JSON without its white space, and repairs what tracers write against the standard: a control character in a
/// string is escaped, and a bare `inf` or `nan` becomes `null`.
pub fn compact(json: &str, out: &mut String) {
    const NOT_FINITE: [&str; 8] = ["-Infinity", "Infinity", "NaN", "-inf", "inf", "-nan", "nan", "-NaN"];
    let bytes: &[u8] = json.as_bytes();
    let mut in_string: bool = false;
    let mut copied: usize = 0;
    let mut at: usize = 0;
    while at < bytes.len() {
        let (length, replacement): (usize, Option<Cow<str>>) = match bytes[at] {
            b'\\' if in_string => (2, None),
            b'"' => {
                in_string = !in_string;
                (1, None)
            }
            byte @ ..b' ' if in_string => (1, Some(format!("\\u{byte:04x}").into())),
            _ if in_string => (1, None),
            b' ' | b'\n' | b'\r' | b'\t' => (1, Some("".into())),
            b'-' | b'I' | b'N' | b'i' | b'n' => match NOT_FINITE.iter().find(|word| json[at..].starts_with(**word)) {
                Some(word) => (word.len(), Some("null".into())),
                None => (1, None),
            },
            _ => (1, None),
        };
        if let Some(replacement) = replacement {
            out.extend([&json[copied..at], &replacement]);
            copied = at + length;
        }
        at += length;
    }
    out.push_str(&json[copied..]);
}

/// One element of `traceEvents`.
#[derive(Default)]
pub struct TraceEvent<'a> {
    pub phase: &'a str,
    pub category: &'a str,
    pub name: Json<'a>,
    pub pid: Json<'a>,
    pub tid: Json<'a>,
    pub ts: Json<'a>,
    pub dur: Json<'a>,
    pub id: Json<'a>,
    pub args: Json<'a>,
}

impl<'a> TraceEvent<'a> {
    fn parse_strictly(text: &'a str) -> serde_json::Result<TraceEvent<'a>> {
        let mut event = TraceEvent::default();
        Json(text).members(&mut |key, value| match key {
            _ if value.0 == "null" => {}
            "ph" => event.phase = value.bare(),
            "cat" => event.category = value.bare(),
            "name" => event.name = value,
            "pid" => event.pid = value,
            "tid" => event.tid = value,
            "ts" => event.ts = value,
            "dur" => event.dur = value,
            "id" | "id2" => event.id = value,
            "args" if value.0.starts_with('{') => event.args = value,
            _ => {}
        })?;
        Ok(event)
    }

    /// Parses an event. One that is not valid JSON is first repaired, into `repaired`.
    pub fn parse(bytes: &'a [u8], repaired: &'a mut String) -> serde_json::Result<TraceEvent<'a>> {
        if let Some(event) = str::from_utf8(bytes).ok().and_then(|text| Self::parse_strictly(text).ok()) {
            return Ok(event);
        }
        repaired.clear();
        compact(&json::utf8(bytes), repaired);
        Self::parse_strictly(repaired)
    }

    /// Its times. An event that is no complete slice, or has a negative duration, ends as it starts.
    pub fn span(&self) -> Option<Span> {
        let start: u64 = self.ts.nanoseconds()?;
        let is_instant: bool = self.phase != "X" || self.dur.bare().starts_with('-');
        Some(Span { start, end: start + if is_instant { 0 } else { self.dur.nanoseconds()? } })
    }
}

/// Why an event is left out, if it is.
pub type Refusal = Option<&'static str>;

/// Why an event that has no [`TraceEvent::span`] is left out.
pub const BAD_TIME: Refusal = Some("its ts or dur is not a number of microseconds from 0 up");

/// Hands over each event at `paths`, with its place in the file, counted from 1. Counts those that cannot be read.
pub fn each_event<'a>(
    input: &'a Input,
    paths: &'a [&'a str],
    rest: Option<TakeMember<'a>>,
    take: &mut dyn FnMut(&TraceEvent, u64) -> Result<Refusal>,
) -> Result<(Tally, Ending)> {
    let mut unreadable = Tally::default();
    let mut repaired = String::new();
    let mut ordinal: u64 = 0;
    let ending: Ending = each_value(input, paths, rest, &mut |_, bytes| {
        ordinal += 1;
        let cause: Option<String> = match TraceEvent::parse(bytes, &mut repaired) {
            Ok(event) => take(&event, ordinal)?.map(String::from),
            Err(error) => Some(error.to_string()),
        };
        if let Some(cause) = cause {
            let message = || format!("events of {input} cannot be read; the first is event {ordinal}: {cause}");
            unreadable.add(ProblemKind::Lost, message);
        }
        Ok(())
    })?;
    Ok((unreadable, ending))
}

/// What follows each `"key":` in some JSON. A string that quotes the key has its quotes escaped, and is not found.
pub fn values_of<'a>(json: &'a [u8], key: &str) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let quoted: String = format!("\"{key}\"");
    let length: usize = quoted.len();
    let after = move |at: usize| Some(json[at + length..].trim_ascii_start().strip_prefix(b":")?.trim_ascii_start());
    memmem::find_iter(json, &quoted).into_owned().filter_map(after)
}

/// The trace's [`BASE_TIME`]. PyTorch up to 2.4 writes it after the events, so the whole file may be searched.
pub fn base_time(input: &Input) -> Result<Option<u64>> {
    const BLOCK_BYTES: u64 = 256 << 10;
    /// Enough for the key and its value, which may lie across two blocks.
    const OVERLAP_BYTES: usize = 256;
    let mut bytes: Box<dyn Read> = input.bytes()?;
    let mut window: Vec<u8> = Vec::new();
    while bytes.by_ref().take(BLOCK_BYTES).read_to_end(&mut window).map_err(|error| input.error(error))? > 0 {
        let number = |rest: &[u8]| {
            let length: usize = rest.iter().position(|&byte| matches!(byte, b',' | b'}'))?;
            Json(str::from_utf8(&rest[..length]).ok()?.trim_end()).number::<i64>()?.try_into().ok()
        };
        if let Some(base) = values_of(&window, BASE_TIME).find_map(number) {
            return Ok(Some(base));
        }
        window.drain(..window.len().saturating_sub(OVERLAP_BYTES));
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn microseconds_keep_every_nanosecond() {
        for (text, expected) in [
            ("1695835572943623.001", Some(1_695_835_572_943_623_001)),
            ("7", Some(7000)),
            ("\"0.5\"", Some(500)),
            ("2.4039999999999999", Some(2404)),
            ("1.5e3", Some(1_500_000)),
            ("2E-3", Some(2)),
            ("1e-300", Some(0)),
            ("1e300", None),
            ("-1", None),
            ("1,5", None),
            ("null", None),
            ("", None),
        ] {
            assert_eq!(Json(text).nanoseconds(), expected, "{text}");
        }
    }

    #[test]
    fn what_tracers_get_wrong_is_mended() {
        let mut repaired = String::new();
        let bytes: &[u8] = b"{\"name\": \"a\tb \xff inf\", \"args\": {\"GB/s\": inf, \"n\": -1, \"x\": null}}";
        let event = TraceEvent::parse(bytes, &mut repaired).unwrap();
        assert_eq!(event.name.text(), "a\tb \\xff inf");
        assert_eq!(event.args.0, r#"{"GB/s":null,"n":-1,"x":null}"#);
    }
}
