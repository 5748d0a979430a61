//! Reads a CTF trace with babeltrace2.

use std::path::Path;
use std::process::Command;

/// An event of a CTF trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CtfEvent {
    /// Its clock's reading.
    pub time: u64,
    /// The name of its class.
    pub name: String,
    /// The fields of its contexts and payload, in order. Texts have lost their quotes and escapes.
    pub fields: Vec<(String, String)>,
}

impl CtfEvent {
    /// A field, by the name that readers give it: without the first underscore of its name in the metadata.
    #[track_caller]
    pub fn text(&self, name: &str) -> &str {
        &self.fields.iter().find(|field| field.0 == name).unwrap_or_else(|| panic!("no {name} in {self:?}")).1
    }

    /// A field that is a decimal number.
    #[track_caller]
    pub fn number(&self, name: &str) -> u64 {
        self.text(name).parse().unwrap_or_else(|_| panic!("{name} is no number in {self:?}"))
    }
}

/// Takes a text whose opening quote is gone.
fn quoted(rest: &mut std::str::Chars) -> String {
    let mut text = String::new();
    loop {
        match rest.next().unwrap() {
            '"' => return text,
            '\\' => text.push(match rest.next().unwrap() {
                'x' => u8::from_str_radix(&rest.take(2).collect::<String>(), 16).unwrap().into(),
                letter => "abefnrtv".find(letter).map_or(letter, |at| b"\x07\x08\x1b\x0c\n\r\t\x0b"[at].into()),
            }),
            letter => text.push(letter),
        }
    }
}

/// Parses `[TIME] NAME: { FIELD = VALUE, ... }, ...`. An array or an enumeration stays as it was printed.
fn parse(line: &str) -> CtfEvent {
    let (time, rest) = line[1..].split_once("] ").unwrap();
    let (name, rest) = rest.split_once(": ").unwrap();
    let mut rest = rest.chars();
    let mut fields = Vec::new();
    let mut word = String::new();
    let mut depth = 0;
    let mut field: Option<String> = None;
    while let Some(letter) = rest.next() {
        match letter {
            '"' => word.push_str(&quoted(&mut rest)),
            ' ' | '{' if depth == 0 => {}
            '=' if depth == 0 => field = Some(std::mem::take(&mut word)),
            ',' | '}' if depth == 0 => fields.extend(field.take().map(|name| (name, std::mem::take(&mut word)))),
            _ => {
                depth += i32::from("[(".contains(letter)) - i32::from("])".contains(letter));
                word.push(letter);
            }
        }
    }
    CtfEvent { time: time.parse().unwrap(), name: name.into(), fields }
}

/// The events of the trace in this folder, with its streams merged by time. Any warning is a failure.
#[track_caller]
pub fn babeltrace(folder: &Path) -> Vec<CtfEvent> {
    let mut command = Command::new("babeltrace2");
    command.args(["--clock-cycles", "--no-delta", "--color=never", "--fields=loglevel"]).arg(folder);
    let output = command.output().expect("cannot run babeltrace2; `scripts/setup test` installs it");
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaints.is_empty(), "{command:?} failed:\n{complaints}");
    str::from_utf8(&output.stdout).expect("a text is not UTF-8").lines().map(parse).collect()
}
