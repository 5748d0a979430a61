//! The kinds of file that commands write. [`Guard`] holds the rule for replacing a file.

use std::fs;
use std::path::{Path, PathBuf};

pub use hiptracer_collect::guard::{CAPTURE, Guard, Kind};
use hiptracer_collect::guard::{Refusal, head};
use hiptracer_formats::{Format, Input, RelationWriter, RocpdWriter, chrome, kineto, perfetto, rocprof, rtg};

/// The files that a command may write.
pub struct Outputs {
    files: Vec<(PathBuf, Kind)>,
    force: bool,
}

impl Outputs {
    /// A command's one output. `-` is standard output, and no file.
    pub fn file(path: &Path, kind: Kind, force: bool) -> Outputs {
        Outputs::files(if path == Path::new("-") { Vec::new() } else { vec![(path.into(), kind)] }, force)
    }

    pub fn files(files: Vec<(PathBuf, Kind)>, force: bool) -> Outputs {
        Outputs { files, force }
    }

    /// Fails if an output would replace one of these inputs, or a file of another kind.
    pub fn check(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<(), Refusal> {
        let guard = Guard::new(self.force).reading(inputs);
        self.files.iter().try_for_each(|(path, kind)| guard.check(path, *kind))
    }
}

fn is_read_as(path: &Path, format: &Format) -> bool {
    let found: Option<&Format> = Input::open(path).ok().and_then(|input| hiptracer_formats::recognise(&input));
    found.is_some_and(|found| found.name == format.name)
}

fn contains(path: &Path, text: &str) -> bool {
    head(path).windows(text.len()).any(|part| part == text.as_bytes())
}

/// Whether a file begins with the header of [`RelationWriter`]'s CSV. A spreadsheet saves it without the quotes.
fn is_relation(path: &Path) -> bool {
    let head: Vec<u8> = head(path);
    let header: Option<&[u8]> = head.split(|&byte| byte == b'\n').next().and_then(|line| line.strip_suffix(b"\r"));
    let is_column = |cell: &[u8]| matches!(cell, [b'"', name @ .., b'"'] if name.iter().all(u8::is_ascii_alphanumeric));
    header.is_some_and(|header| header.split(|&byte| byte == b',').all(is_column))
}

/// Whether a file begins with a line of a trace. One that only has such lines within it is a program's log.
fn is_rtg(path: &Path) -> bool {
    hiptracer_live::rtg::begins_with_a_line(&head(path)) && is_read_as(path, &rtg::FORMAT)
}

pub const CHROME: Kind = Kind { name: "Chrome's JSON", recognises: |path| is_read_as(path, &chrome::FORMAT) };
pub const PERFETTO: Kind =
    Kind { name: "an earlier export for Perfetto", recognises: |path| perfetto::is_export(&head(path)) };
pub const RTG: Kind = Kind { name: "a trace in rtg_tracer's or HCC's lines", recognises: is_rtg };
pub const ROCPD: Kind = Kind {
    name: "an earlier export as rocpd",
    recognises: |path| Input::open(path).is_ok_and(|input| RocpdWriter::wrote(&input)),
};
pub const KINETO: Kind = Kind {
    name: "an earlier export in PyTorch's format",
    recognises: |path| Input::open(path).is_ok_and(|input| kineto::is_export(&input)),
};
pub const CSV: Kind = Kind { name: "an earlier export as CSV", recognises: is_relation };
pub const PARQUET: Kind = Kind { name: "a Parquet file", recognises: |path| head(path).starts_with(b"PAR1") };
pub const PAGE: Kind = Kind { name: "an HTML report", recognises: |path| contains(path, "<title>hiptracer report<") };
pub const DOCTOR_REPORT: Kind =
    Kind { name: "a report of doctor's", recognises: |path| contains(path, "\nVariables\n\n") };
pub const CODE_OBJECT: Kind = Kind {
    name: "a code object",
    recognises: |path| {
        let machine: [u8; 2] = object::elf::EM_AMDGPU.0.to_le_bytes();
        head(path).starts_with(b"\x7fELF") && head(path).get(18..20) == Some(&machine)
    },
};
const NPY: Kind = Kind { name: "a NumPy array", recognises: |path| head(path).starts_with(b"\x93NUMPY") };
pub const ROCPROF: Kind = Kind {
    name: "one of rocprof's results",
    recognises: |path| head(path).starts_with(b"CMD: ") || is_read_as(path, &rocprof::FORMAT),
};
/// What `rocprof` may replace when it traces. rocprof-compute has it write the passes of its workloads.
pub const ROCPROF_OR_PASS: Kind =
    Kind { recognises: |path| (ROCPROF.recognises)(path) || is_read_as(path, &rocprof::WORKLOAD_FORMAT), ..ROCPROF };

/// The files of a folder that have such a name, for outputs whose exact names are known only later.
fn named_in(folder: &Path, is_named: fn(&str) -> bool, kind: Kind) -> Vec<(PathBuf, Kind)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| is_named(&entry.file_name().to_string_lossy())).map(|entry| (entry.path(), kind)).collect()
}

/// The files of `--format csv` or `parquet`, which have this extension.
pub fn relations(folder: &Path, extension: &str, kind: Kind) -> Vec<(PathBuf, Kind)> {
    RelationWriter::names().map(|name| (folder.join(name).with_extension(extension), kind)).collect()
}

/// The files of `--format kineto` in a folder.
pub fn kineto_ranks(folder: &Path) -> Vec<(PathBuf, Kind)> {
    named_in(folder, kineto::is_file_name, KINETO)
}

/// The files of `replay --dump`.
pub fn dumped_buffers(folder: &Path) -> Vec<(PathBuf, Kind)> {
    named_in(folder, |name| name.ends_with(".before.npy") || name.ends_with(".after.npy"), NPY)
}

/// rocprof's results with this base.
pub fn rocprof_results(base: &Path, options: &rocprof::Options, kind: Kind) -> Vec<(PathBuf, Kind)> {
    rocprof::result_files(base, options).into_iter().map(|path| (path, kind)).collect()
}
