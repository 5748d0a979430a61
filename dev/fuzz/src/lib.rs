//! A target for each parser. It may refuse its input, but must not panic, hang or take much memory.

#![forbid(unsafe_code)]

mod capture;
mod code;
mod spool;
mod text;
mod traces;

use hiptracer_formats::{chrome, kineto, perfetto};

/// Gives `None` if the parser refused the input.
pub type Target = fn(&[u8]) -> Option<()>;

/// Each target, with its name.
pub const TARGETS: [(&str, Target); 11] = [
    ("spool", spool::collect),
    ("capture", capture::read),
    ("code", code::image),
    ("instructions", code::instructions),
    ("inputs", text::inputs),
    ("expressions", text::expression),
    ("traces", traces::read),
    ("pytorch", |bytes| traces::read_as(&kineto::FORMAT, bytes)),
    ("chrome", |bytes| traces::read_as(&chrome::FORMAT, bytes)),
    ("pftrace", |bytes| traces::read_as(&perfetto::FORMAT, bytes)),
    ("folders", traces::folder),
];

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::{Path, PathBuf};

    use super::*;

    /// `seeds` has a folder for some targets, with a few sound inputs, and as `fault-*` those that once broke it.
    #[test]
    fn seeds_are_taken_and_old_faults_stay_mended() {
        for (name, target) in TARGETS {
            let folder: PathBuf = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
            for seed in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
                let is_taken: bool = target(&fs::read(seed.path()).unwrap()).is_some();
                assert!(is_taken || seed.file_name().to_string_lossy().starts_with("fault-"), "{seed:?}");
            }
        }
        assert!(capture::read(&[]).is_some() && spool::collect(&[]).is_some());
    }
}
