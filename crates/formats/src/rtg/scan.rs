//! Goes through the lines of a file, and accounts for those that are lost.

use std::io;

use hiptracer_live::rtg::record::Record;
use hiptracer_model::ProblemKind;

use super::parse;
use super::parsed::{Family, Parsed};
use crate::error::Result;
use crate::input::Input;
use crate::lines::{Line, Lines};
use crate::problems::Tally;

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

/// Yields each line with what it is. Returns the lines that are damaged, that have no times, and that may be cut.
#[inline]
pub fn lines(input: &Input, mut take: impl FnMut(&Line, &Parsed) -> io::Result<()>) -> Result<[Tally; 3]> {
    const DAMAGED: &str = "is damaged, and is left out with any others that are";
    const UNTIMED: &str = "has no start and stop, and is left out with any others that have none";
    const CUT: &str = "has no ending, so it may be cut short and is left out; if it is whole, end it";
    let mut lines: Lines = input.lines()?;
    let [mut damaged, mut untimed, mut cut]: [Tally; 3] = Default::default();
    while let Some(line) = lines.next_line()? {
        let mut parsed: Parsed = parse::line(line.bytes);
        let message = |what: &str| format!("line {} of {input} {what}", line.number);
        match parsed {
            _ if !line.is_ended && may_be_cut(line.bytes, &parsed) => {
                cut.add(ProblemKind::Lost, || message(CUT));
                parsed = Parsed::Text(None);
            }
            Parsed::Damaged(_) => damaged.add(ProblemKind::Lost, || message(DAMAGED)),
            Parsed::Untimed { .. } => untimed.add(ProblemKind::Unmeasured, || message(UNTIMED)),
            Parsed::Record(_) | Parsed::Text(_) => {}
        }
        take(&line, &parsed)?;
    }
    Ok([damaged, untimed, cut])
}
