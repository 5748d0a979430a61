//! Decides whether an output may take the place of a file. Every command asks here before it starts its work.
//!
//! An output never replaces a file that the command reads or runs, nor a file of another kind than its own, unless the
//! user forces it. An empty file, a pipe and a device hold nothing to lose.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// How much of a file [`head`] gives.
const HEAD_BYTES: u64 = 64 << 10;

/// A kind of output.
#[derive(Clone, Copy)]
pub struct Kind {
    /// What it is called in a message, such as "a capture".
    pub name: &'static str,
    /// Whether the file at a path is of this kind.
    pub recognises: fn(&Path) -> bool,
}

/// A capture, of any version.
pub const CAPTURE: Kind = Kind { name: "a capture", recognises: |path| hiptracer_store::is_capture(&head(path)) };

/// The first bytes of a file, or none if it cannot be read.
pub fn head(path: &Path) -> Vec<u8> {
    let mut bytes: Vec<u8> = Vec::new();
    File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut bytes)).map(|_| bytes).unwrap_or_default()
}

/// Why an output may not be written.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// It is one of the command's inputs, which has this role.
    #[error("the output would replace {} {}; name another output, or add --force", .0, .1.display())]
    Input(&'static str, PathBuf),
    /// A file that is not of this kind has its name.
    #[error("the output would replace {}, which is not {}; name another output, or add --force", .0.display(), .1)]
    OtherKind(PathBuf, &'static str),
}

/// The files that one command must leave alone.
pub struct Guard {
    is_forced: bool,
    inputs: Vec<(&'static str, PathBuf)>,
}

impl Guard {
    /// One that knows of no input yet. If `is_forced`, it refuses nothing.
    pub fn new(is_forced: bool) -> Guard {
        Guard { is_forced, inputs: Vec::new() }
    }

    /// Protects files that the command reads. A path at which there is no file is ignored.
    pub fn reading(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Guard {
        self.inputs.extend(paths.into_iter().map(|path| ("the input", path.as_ref().into())));
        self
    }

    /// Protects the program that the command runs.
    pub fn running(mut self, program: Option<PathBuf>) -> Guard {
        self.inputs.extend(program.map(|program| ("the program", program)));
        self
    }

    /// Fails unless a file of this kind may be written at `output`. Links are followed.
    pub fn check(&self, output: &Path, kind: Kind) -> Result<(), Refusal> {
        let is_at_risk = |file: &Metadata| file.is_file() && file.len() > 0;
        let older: Option<Metadata> = fs::metadata(output).ok().filter(is_at_risk);
        let Some(older) = older.filter(|_| !self.is_forced) else { return Ok(()) };
        let is_older =
            |path: &Path| fs::metadata(path).is_ok_and(|it| (it.dev(), it.ino()) == (older.dev(), older.ino()));
        match self.inputs.iter().find(|(_, path)| is_older(path)) {
            Some((role, path)) => Err(Refusal::Input(role, path.clone())),
            None if (kind.recognises)(output) => Ok(()),
            None => Err(Refusal::OtherKind(output.into(), kind.name)),
        }
    }
}
