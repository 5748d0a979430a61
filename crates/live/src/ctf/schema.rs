//! Describes an event's fields once, for both the metadata and the bytes.

use std::fmt::Write;

use crate::without_nul;

/// An unsigned integer unless it says otherwise.
#[derive(Clone, Copy)]
pub struct Integer {
    /// Its size.
    pub bytes: usize,
    /// In bytes.
    pub align: usize,
    /// Further attributes, in the metadata's language.
    pub more: &'static str,
}

/// The type of a field.
#[derive(Clone, Copy)]
pub enum Type {
    /// A plain integer.
    Integer(Integer),
    /// An integer, and the list of its labels.
    Enum(Integer, &'static str),
    /// A double, given as the number that has its bits.
    Real,
    /// A string that ends with a NUL.
    Text,
    /// Preceded by its length, as a field of its own.
    Sequence(&'static Type),
}

/// An integer that follows the field before it with no padding.
pub const fn packed(bytes: usize, more: &'static str) -> Type {
    Type::Integer(Integer { bytes, align: 1, more })
}

const LENGTH: Type = packed(4, "");

/// The name and type of each field of a structure.
pub type Fields = &'static [(&'static str, Type)];

/// A field's value. An integer is cut to its field's size.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// For an integer, an enumeration or a double.
    Number(u64),
    /// For a string.
    Text(&'a str),
    /// For a sequence.
    Sequence(&'a [Value<'a>]),
}

impl Type {
    fn align(self) -> usize {
        match self {
            Type::Integer(integer) | Type::Enum(integer, _) => integer.align,
            Type::Real => 8,
            Type::Text => 1,
            Type::Sequence(element) => element.align(),
        }
    }

    fn declaration(self) -> String {
        match self {
            Type::Integer(Integer { bytes, align, more }) => {
                format!("integer {{ size = {}; align = {};{more} }}", bytes * 8, align * 8)
            }
            Type::Enum(integer, labels) => format!("enum : {} {{ {labels} }}", Type::Integer(integer).declaration()),
            Type::Real => "floating_point { exp_dig = 11; mant_dig = 53; align = 64; }".into(),
            Type::Text => "string { encoding = UTF8; }".into(),
            Type::Sequence(element) => element.declaration(),
        }
    }

    /// Appends a value to a structure that began at `base`.
    fn put(self, value: Value, bytes: &mut Vec<u8>, base: usize) {
        let align =
            |bytes: &mut Vec<u8>, to: usize| bytes.resize(bytes.len() + (base.wrapping_sub(bytes.len()) & (to - 1)), 0);
        match (self, value) {
            (Type::Integer(integer) | Type::Enum(integer, _), Value::Number(number)) => {
                align(bytes, integer.align);
                bytes.extend_from_slice(&number.to_le_bytes());
                bytes.truncate(bytes.len() - 8 + integer.bytes);
            }
            (Type::Real, Value::Number(bits)) => {
                align(bytes, 8);
                bytes.extend_from_slice(&bits.to_le_bytes());
            }
            (Type::Text, Value::Text(text)) => {
                bytes.extend_from_slice(without_nul(text).as_bytes());
                bytes.push(0);
            }
            (Type::Sequence(element), Value::Sequence(values)) => {
                LENGTH.put(Value::Number(values.len() as u64), bytes, base);
                align(bytes, element.align());
                values.iter().for_each(|&value| element.put(value, bytes, base));
            }
            _ => unreachable!("a value does not match its field"),
        }
    }
}

/// An event that is ready to be encoded.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// The id of its class.
    pub id: usize,
    /// Its stream's context, which must need no alignment, and its payload.
    pub fields: [Fields; 2],
    /// A value for each of those fields.
    pub values: &'a [Value<'a>],
}

impl Record<'_> {
    /// Appends all that follows the event's header, and returns the alignment that this needs.
    pub fn encode(&self, bytes: &mut Vec<u8>) -> usize {
        assert_eq!(self.fields[0].len() + self.fields[1].len(), self.values.len());
        let base: usize = bytes.len();
        let mut align: usize = 1;
        for ((_, kind), &value) in self.fields[0].iter().chain(self.fields[1]).zip(self.values) {
            kind.put(value, bytes, base);
            align = align.max(kind.align());
        }
        align
    }
}

fn structure(name: &str, fields: &[(&str, Type)]) -> String {
    let mut text: String = format!("\t{name} := struct {{\n");
    for &(name, kind) in fields {
        let _ = match kind {
            Type::Sequence(_) => {
                let length: String = format!("__{}_len", name.trim_start_matches('_'));
                writeln!(text, "\t\t{} {length};\n\t\t{} {name}[{length}];", LENGTH.declaration(), kind.declaration())
            }
            _ => writeln!(text, "\t\t{} {name};", kind.declaration()),
        };
    }
    if fields.is_empty() { String::new() } else { text + "\t} align(8);\n" }
}

/// The text of a trace's `metadata` file.
pub struct Metadata(pub String);

impl Metadata {
    /// Begins it, with further lines for its `env`, and the wall time at which its clock read zero.
    pub fn new(env: &str, epoch: Option<u64>) -> Metadata {
        let header: String = structure("packet.header", &[("magic", packed(4, "")), ("stream_id", packed(8, ""))]);
        let zero: u64 = epoch.unwrap_or(0);
        let version: &str = env!("CARGO_PKG_VERSION");
        let seconds = zero / 1_000_000_000;
        let ns = zero % 1_000_000_000;
        let absolute = epoch.is_some();
        // Trace Compass and users' scripts know these traces by barectf's name.
        Metadata(format!(
            "/* CTF 1.8 */\n\ntrace {{\n\tmajor = 1;\n\tminor = 8;\n\tbyte_order = le;\n{header}}};\n\n\
            env {{\n\tdomain = \"bare\";\n\ttracer_name = \"barectf\";\n\ttracer_major = 3;\n\ttracer_minor = 0;\n\
            \ttracer_patch = 1;\n\ttracer_pre = \"\";\n\thiptracer_version = \"{version}\";\n{env}}};\n\n\
            clock {{\n\tname = default;\n\tfreq = 1000000000;\n\tprecision = 0;\n\toffset_s = {seconds};\n\
            \toffset = {ns};\n\tabsolute = {absolute};\n}};\n"
        ))
    }

    /// Declares a class of streams.
    pub fn stream(&mut self, id: usize, context: Fields) {
        let count: Type = packed(8, "");
        let time: Type = packed(8, " map = clock.default.value;");
        let packet: [(&str, Type); 5] = [
            ("packet_size", count),
            ("content_size", count),
            ("timestamp_begin", time),
            ("timestamp_end", time),
            ("events_discarded", count),
        ];
        let packet = structure("packet.context", &packet);
        let context = structure("event.context", context);
        let header: String = structure("event.header", &[("id", count), ("timestamp", time)]);
        let _ = write!(self.0, "\nstream {{\n\tid = {id};\n{packet}{header}{context}}};\n");
    }

    /// Declares a class of events, whose name is an identifier.
    pub fn event(&mut self, stream: usize, id: usize, name: &str, fields: Fields) {
        let fields: String = structure("fields", fields);
        let _ =
            write!(self.0, "\nevent {{\n\tstream_id = {stream};\n\tid = {id};\n\tname = \"{name}\";\n{fields}}};\n");
    }
}
