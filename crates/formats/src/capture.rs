//! hiptracer's own captures, as one format among the others.

use hiptracer_model::timeline::Sink;
use hiptracer_store::Capture;

use crate::error::{Error, Result};
use crate::input::Input;
use crate::source::Format;

pub const FORMAT: Format = Format { name: "a hiptracer capture", recognises, read, joins: false };

fn recognises(input: &Input) -> bool {
    hiptracer_store::is_capture(input.head())
}

fn read(inputs: &[Input], sink: &mut dyn Sink) -> Result<()> {
    inputs.iter().try_for_each(|input| {
        Capture::open(input.path()).and_then(|capture| capture.events(sink)).map_err(|error| match error {
            hiptracer_store::Error::Sink(error) => Error::Output(error),
            error => input.error(error),
        })
    })
}
