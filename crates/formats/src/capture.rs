//! hiptracer's own captures, as one format among the others.

use std::io;
use std::path::Path;

use hiptracer_model::timeline::{Event, Sink};
use hiptracer_store::Capture;
use hiptracer_store::import::Importer;

use crate::error::{Error, Result};
use crate::input::Input;
use crate::output::Output;
use crate::source::{Format, Reader};

pub const FORMAT: Format = Format { name: "a hiptracer capture", recognises, reader: Reader::File(read) };

fn recognises(input: &Input) -> bool {
    hiptracer_store::is_capture(input.head())
}

fn read(input: &Input, sink: &mut dyn Sink) -> Result<()> {
    let events = if input.is_brief { Capture::brief_events } else { Capture::events };
    Capture::open(input.path()).and_then(|capture| events(&capture, sink)).map_err(|error| match error {
        hiptracer_store::Error::Sink(error) => Error::Output(error),
        error => input.error(error),
    })
}

/// Writes events as a capture, which has their timeline and nothing to replay.
pub struct CaptureWriter {
    importer: Importer,
    output: Output,
}

impl CaptureWriter {
    /// Begins the file.
    pub fn create(path: &Path) -> io::Result<CaptureWriter> {
        let output = Output::create_private(path)?;
        Ok(CaptureWriter { importer: Importer::new(output.draft()?).map_err(|error| output.error(error))?, output })
    }
}

impl Sink for CaptureWriter {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        self.importer.event(event).map_err(|error| self.output.error(error))
    }

    fn finish(&mut self) -> io::Result<()> {
        self.importer.finish().map_err(|error| self.output.error(error))?;
        self.output.commit()
    }
}
