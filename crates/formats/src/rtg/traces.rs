//! The files that `timeline` and `rpt` are given.

use std::fmt::Display;
use std::io;

use hiptracer_model::ProblemKind;
use hiptracer_model::timeline::{Event, Problem, Sink};

use super::parsed::Parsed;
use super::read::FORMAT;
use super::scan::lines;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::lines::Line;
use crate::problems::CUT_SHORT;
use crate::source::Source;

/// Hears of what a trace lacks.
pub type Tell<'a> = &'a dyn Fn(&Problem);

/// What a report is made from.
pub struct Traces {
    /// Files of lines, which are read as lines.
    pub(super) texts: Vec<Input>,
    /// The rest, which are read as events.
    others: Source,
}

impl Traces {
    /// Sets apart the files of lines.
    pub fn new(mut source: Source) -> Traces {
        Traces { texts: source.take(&FORMAT), others: source }
    }

    /// An error that names the first file.
    pub(super) fn error(&self, text: impl Display) -> Error {
        let mut inputs = self.texts.iter().chain(self.others.inputs().map(|(_, input)| input));
        inputs.next().expect("a source has a file").error(text)
    }

    /// Whether any file is of another format.
    pub(super) fn has_others(&self) -> bool {
        self.others.inputs().next().is_some()
    }

    /// Yields the lines of the files of lines.
    pub(super) fn lines(&self, tell: Tell, mut take: impl FnMut(&Line, &Parsed) -> io::Result<()>) -> Result<()> {
        let problems: &mut dyn Sink = &mut telling(tell, |_| Ok(()));
        for input in &self.texts {
            lines(input, &mut take)?.iter_mut().try_for_each(|lost| lost.report(problems))?;
            input.report(problems, ProblemKind::Lost, input.is_cut_short().into(), CUT_SHORT)?;
        }
        Ok(())
    }

    /// Yields the events of the other files.
    pub(super) fn events(&self, tell: Tell, take: impl FnMut(&Event) -> io::Result<()>) -> Result<()> {
        self.others.read(&mut telling(tell, take))
    }
}

/// A sink that tells of problems before it passes events on.
fn telling(tell: Tell, mut take: impl FnMut(&Event) -> io::Result<()>) -> impl Sink {
    move |event: &Event| {
        if let Event::Problem(problem) = event {
            tell(problem);
        }
        take(event)
    }
}
