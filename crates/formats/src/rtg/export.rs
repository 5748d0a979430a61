//! Writes events as one file of lines.

use std::io::{self, Write};
use std::path::Path;

use hiptracer_live::rtg::lower::{Lower, Style};
use hiptracer_live::rtg::print;
use hiptracer_model::timeline::{Event, Problem, Sink};

use crate::output::Output;

/// A file of rtg_tracer's lines.
pub struct Export {
    lower: Lower,
    line: Vec<u8>,
    output: Output,
    tell: fn(&Problem),
}

impl Export {
    /// Begins the file. At its end, `tell` hears of what the lines could not hold.
    pub fn create(path: &Path, style: Style, tell: fn(&Problem)) -> io::Result<Export> {
        Ok(Export { lower: Lower::new(style), line: Vec::new(), output: Output::create(path)?, tell })
    }
}

impl Sink for Export {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        self.lower.event(event, |record| {
            self.line.clear();
            print::line(&mut self.line, record);
            self.output.write_all(&self.line)
        })
    }

    fn finish(&mut self) -> io::Result<()> {
        self.lower.left_out().iter().for_each(self.tell);
        self.output.commit()
    }
}
