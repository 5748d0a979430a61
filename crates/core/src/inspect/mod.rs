//! `inspect`: the GPU code in a program, a library, a bundle, a code object or a capture.

mod describe;
mod kpack;
mod listing;
pub(crate) mod objects;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hiptracer_codeobj::CodeObject;
use hiptracer_collect::say;
use hiptracer_model::settings::Filter;

use crate::gpu;
use crate::outputs::{CODE_OBJECT, Guard};
pub use describe::{Argument, Function, Kernel, Object, Occupancy, Registers};
pub use listing::Line;

/// What to show of a file.
#[derive(Clone, Default)]
pub struct Options {
    /// Keeps only the code for this processor or target id.
    pub target: Option<String>,
    /// Chooses kernels by their names, mangled or not.
    pub kernel: Filter,
    /// Whether to list the instructions too.
    pub disassemble: bool,
    /// A folder to which each chosen code object is also written.
    pub extract: Option<PathBuf>,
    /// Whether such a file may replace the input, or a file of another kind.
    pub force: bool,
}

/// Gives `visit` each chosen code object of a file, one at a time, since a library can hold gigabytes of them. Returns
/// how many were damaged and skipped, and fails if none was chosen.
pub fn run(file: &Path, options: &Options, visit: &mut dyn FnMut(&Object) -> Result<()>) -> Result<usize> {
    let [mut found, mut shown, mut damaged] = [0_usize; 3];
    let mut targets: Vec<String> = Vec::new();
    objects::each(file, &mut |bytes: &[u8]| {
        found += 1;
        let described = CodeObject::parse(bytes).and_then(|object| {
            let target: String = object.target()?.to_string();
            let chosen: bool =
                options.target.as_ref().is_none_or(|it| format!("{target}:").starts_with(&format!("{it}:")));
            targets.extend((!targets.contains(&target)).then_some(target));
            chosen.then(|| Object::describe(found, &object, options)).transpose()
        });
        let is_shown = |it: &Object| !options.kernel.is_set() || !it.kernels.is_empty() || !it.functions.is_empty();
        match described {
            Ok(Some(object)) if is_shown(&object) => {
                extract(file, options, &object, bytes)?;
                visit(&object)?;
                shown += 1;
            }
            Ok(_) => {}
            Err(error) => {
                say(format_args!("code object {found} of {}: {error}", file.display()));
                damaged += 1;
            }
        }
        Ok(())
    })?;
    match (&options.kernel.keep, &options.target) {
        _ if shown > 0 => Ok(damaged),
        _ if found == damaged => bail!("it holds no readable GPU code"),
        (Some(kernel), None) => bail!("no kernel matches --kernel {kernel}"),
        (Some(kernel), Some(target)) => bail!("no kernel for --target {target} matches --kernel {kernel}"),
        _ => bail!("it has no code for that --target, only for {}", targets.join(", ")),
    }
}

/// Writes a code object to the folder of [`Options::extract`], if there is one.
fn extract(file: &Path, options: &Options, object: &Object, bytes: &[u8]) -> Result<()> {
    let Some(folder) = &options.extract else { return Ok(()) };
    let name = file.file_name().unwrap_or_default().display();
    let path: PathBuf = folder.join(format!("{name}.{}.{}", object.number, gpu::processor(&object.target)));
    Guard::new(options.force).reading([file]).check(&path, CODE_OBJECT)?;
    let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, bytes));
    written.with_context(|| format!("cannot write {}", path.display()))
}
