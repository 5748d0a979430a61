//! Goes through the lines of a file, and accounts for those that are lost.

use std::io;

use hiptracer_live::rtg::record::Record;
use hiptracer_model::ProblemKind;
use hiptracer_model::timeline::Problem;

use super::parse;
use super::parsed::{Family, Parsed};
use crate::error::Result;
use crate::input::Input;
use crate::lines::{Line, Lines};

/// Whether a last line with no ending may have lost some of what it said.
#[cold]
fn may_be_cut(line: &[u8], parsed: &Parsed) -> bool {
    match parsed {
        Parsed::Record(Record::Profile(profile)) => {
            profile.id.is_none() || profile.kind.is_copy() && profile.bytes.is_none()
        }
        // No longer number starts with a zero.
        Parsed::Record(_) => ![&b"}"[..], b":0", b"+0"].iter().any(|end| line.ends_with(end)),
        Parsed::Untimed { has_id } => !has_id,
        Parsed::Damaged(_) => true,
        Parsed::Text(_) => {
            line.starts_with(Family::Hcc.word().as_bytes())
                || Family::ALL.iter().any(|family| format!("{} pid", family.word()).as_bytes().starts_with(line))
        }
    }
}

/// Some lines of one kind.
#[derive(Default)]
struct Losses {
    count: u64,
    first: u64,
}

impl Losses {
    fn add(&mut self, line: &Line) {
        if self.count == 0 {
            self.first = line.number;
        }
        self.count += 1;
    }
}

/// The lines of a file that are damaged, that have no times, and that may be cut.
pub struct Lost<'a> {
    input: &'a Input,
    lines: [Losses; 3],
}

impl Lost<'_> {
    pub fn each(&self, mut tell: impl FnMut(&Problem) -> io::Result<()>) -> io::Result<()> {
        const KINDS: [(ProblemKind, &str); 3] = [
            (ProblemKind::Lost, "is damaged, and is left out with any others that are"),
            (ProblemKind::Unmeasured, "has no start and stop, and is left out with any others that have none"),
            (ProblemKind::Lost, "has no ending, so it may be cut short and is left out; if it is whole, end it"),
        ];
        for (&Losses { count, first }, (kind, what)) in self.lines.iter().zip(KINDS).filter(|kind| kind.0.count > 0) {
            tell(&Problem {
                kind,
                count,
                message: &format!("line {first} of {} {what}", self.input.name().display()),
            })?;
        }
        Ok(())
    }
}

/// Yields each line with what it is, and returns what was lost.
#[inline]
pub fn lines<'a>(input: &'a Input, mut take: impl FnMut(&Line, &Parsed) -> io::Result<()>) -> Result<Lost<'a>> {
    let (mut lines, [mut damaged, mut untimed, mut cut]): (Lines, [Losses; 3]) = (input.lines()?, Default::default());
    while let Some(line) = lines.next_line()? {
        let mut parsed: Parsed = parse::line(line.bytes);
        match parsed {
            _ if !line.is_ended && may_be_cut(line.bytes, &parsed) => {
                cut.add(&line);
                parsed = Parsed::Text(None);
            }
            Parsed::Damaged(_) => damaged.add(&line),
            Parsed::Untimed { .. } => untimed.add(&line),
            Parsed::Record(_) | Parsed::Text(_) => {}
        }
        take(&line, &parsed)?;
    }
    Ok(Lost { input, lines: [damaged, untimed, cut] })
}
