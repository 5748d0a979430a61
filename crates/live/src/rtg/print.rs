//! Writes records as lines.

use std::io::Write;

use hiptracer_model::timeline::Span;

use super::record::{Api, Call, Packet, PacketKind, Profile, Record, Side, Thread};

/// The labels of the signals that work waits for.
pub const DEPENDENCIES: [&str; 5] = [" dep1:", " dep2:", " dep3:", " dep4:", " dep5:"];

/// Appends to a buffer without the cost of `fmt`.
pub trait Put {
    /// Bytes as they are.
    fn put(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self;

    /// An integer in decimal.
    #[inline]
    fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.put(itoa::Buffer::new().format(number))
    }

    /// A text that must not end its line, nor hold the `separator` of its fields.
    fn field(&mut self, mut text: &[u8], separator: u8) -> &mut Self {
        while let Some(at) = memchr::memchr3(b'\n', b'\r', separator, text) {
            self.put(&text[..at]).put(format!("\\x{:02x}", text[at]));
            text = &text[at + 1..];
        }
        self.put(text)
    }

    /// A text that must not end its line.
    fn text(&mut self, text: &[u8]) -> &mut Self {
        self.field(text, b'\n')
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.extend_from_slice(bytes.as_ref());
        self
    }
}

/// Appends a record's line, with its ending.
pub fn line(out: &mut Vec<u8>, record: &Record) {
    match record {
        Record::Call(record) => call(out, record),
        Record::Range(range) => {
            head(out, "RTX", range.thread).text(range.message).put(" @").number(range.start);
            if let Some(duration) = range.duration {
                out.put(" +").number(duration);
            }
        }
        Record::Packet(record) => packet(out, record),
        Record::Profile(record) => profile(out, record),
    }
    out.push(b'\n');
}

fn head<'a>(out: &'a mut Vec<u8>, family: &str, thread: Thread) -> &'a mut Vec<u8> {
    out.put(family).put(": pid:").number(thread.pid.0).put(" tid:").number(thread.tid.0).put(" ")
}

fn call(out: &mut Vec<u8>, call: &Call) {
    match (call.api, call.args) {
        (Api::Hsa, args) => head(out, "HSA", call.thread).text(call.name).put(" (").text(args.unwrap_or(b"")).put(")"),
        (Api::Hip, Some(args)) => head(out, "HIP", call.thread).text(call.name).put("(").text(args).put(")"),
        (Api::Hip, None) => head(out, "HIP", call.thread).text(call.name),
    };
    if let Some(kernel) = call.kernel {
        out.put(" [").text(kernel).put("]");
    }
    match (call.status, call.api) {
        (None, Api::Hsa) => out.put(" ret=void"),
        (status, _) => out.put(" ret=").number(status.unwrap_or(0)),
    };
    out.put(" @").number(call.span.start).put(" +").number(call.span.duration());
}

fn packet(out: &mut Vec<u8>, packet: &Packet) {
    head(out, "HSA", packet.thread);
    match packet.kind {
        PacketKind::Dispatch(_) => out.put("dispatch queue:").number(packet.queue),
        PacketKind::Barrier(_) => out.put("barrier queue:").number(packet.queue),
        PacketKind::Vendor(_) => out.put("vendor queue:").number(packet.queue),
        PacketKind::Copy(_) => out.put("copy"),
    };
    out.put(" agent:").number(packet.agent).put(" signal:").number(packet.signal);
    if let PacketKind::Dispatch(name) = packet.kind {
        out.put(" name:'").text(name).put("'");
    }
    if let Side::Gpu(Span { start, end }) = packet.side {
        out.put(" start:").number(start).put(" stop:").number(end);
    }
    match packet.kind {
        PacketKind::Dispatch(_) => {}
        PacketKind::Vendor(signal) => _ = out.put(" dep:").number(signal),
        PacketKind::Barrier(signals) | PacketKind::Copy(signals) => {
            DEPENDENCIES.iter().zip(signals).for_each(|(label, signal)| _ = out.put(label).number(signal));
        }
    }
    if let Side::Host { tick, .. } = packet.side {
        out.put(" tick:").number(tick);
    }
    if !matches!(packet.kind, PacketKind::Copy(_)) {
        out.put(" id:").number(packet.id);
    }
    if let (PacketKind::Dispatch(_), Side::Host { workgroup, grid, .. }) = (packet.kind, packet.side) {
        for (label, [x, y, z]) in [(" workgroup:{", workgroup), (" grid:{", grid)] {
            out.put(label).number(x).put(",").number(y).put(",").number(z).put("}");
        }
    }
}

fn profile(out: &mut Vec<u8>, profile: &Profile) {
    const SPACES: [u8; 40] = [b' '; 40];
    let kind = profile.kind.name();
    let span = profile.span;
    let id = profile.id.unwrap_or_default();
    out.put("profile: ").put(&SPACES[..7 - kind.len()]).put(kind).put(";\t");
    out.put(&SPACES[..SPACES.len().saturating_sub(profile.name.len())]).field(profile.name, b';');
    // Writing to a vector cannot fail.
    let _ = write!(out, ";\t{:6.1} us;\t", span.duration() as f64 / 1e3);
    out.number(span.start).put(";\t").number(span.end);
    out.put(";\t#").number(id.device).put(".").number(id.queue).put(".").number(id.sequence).put(";");
    if let Some(bytes) = profile.bytes {
        let rate: f64 = bytes as f64 / span.duration() as f64 * (1000.0 / 1024.0) * (1000.0 / 1024.0);
        out.put("\t").number(bytes).put(" bytes;\t").put(general(bytes as f64 / 1024.0 / 1024.0));
        out.put(" MB;\t").put(general(rate)).put(" GB/s;");
    }
}

/// A number that is not negative, as C's `%g` has it.
fn general(number: f64) -> String {
    let trim = |digits: &str| -> String {
        if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.').into() } else { digits.into() }
    };
    let scientific: String = format!("{number:.5e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, exponent @ -4..6)) => trim(&format!("{number:.*}", (5 - exponent) as usize)),
        Some((digits, exponent)) => format!("{}e{exponent:+03}", trim(digits)),
        None => scientific.to_lowercase(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_are_as_printf_writes_them() {
        let numbers: [f64; 8] = [0.0, 4.0, 1.488391, 0.000123456789, 2.288818e-5, 120000.0, 999999.5, f64::INFINITY];
        let texts: [&str; 8] = ["0", "4", "1.48839", "0.000123457", "2.28882e-05", "120000", "1e+06", "inf"];
        assert_eq!(numbers.map(super::general), texts);
    }
}
