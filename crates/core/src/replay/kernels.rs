//! Finds the dispatches and kernels that a user names in a capture.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hiptracer_codeobj::{CodeObject, demangle};
use hiptracer_model::{DispatchId, ProcessId};
use hiptracer_replay::Replacement;
use hiptracer_store::Capture;

use super::NewCode;
use crate::inspect::objects;

pub fn process_of(capture: &Capture, dispatch: DispatchId) -> Result<ProcessId> {
    let missing =
        || format!("it has no dispatch {dispatch} of the program's; `hiptracer list` shows those that it has");
    capture.process_of(dispatch)?.with_context(missing)
}

/// The mangled name of the one kernel that has this name, mangled, demangled or without its parameters.
fn resolve(capture: &Capture, name: &str) -> Result<String> {
    let mut kernels: Vec<String> = capture.kernel_names()?;
    kernels.retain(|kernel| {
        let full = demangle(kernel);
        let rest: Option<&str> = full.strip_prefix("void ").unwrap_or(&full).strip_prefix(name);
        kernel == name || full == name || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['(', '<']))
    });
    match &kernels[..] {
        [only] => Ok(only.clone()),
        [] => bail!("it launches no kernel named {name}; `hiptracer inspect` lists its kernels"),
        several => bail!("several kernels are named {name}; give one of {}", several.join(", ")),
    }
}

pub fn replacements(capture: &Capture, given: &[NewCode]) -> Result<Vec<Replacement>> {
    let read = |(name, file): &NewCode| {
        let file = Path::new(file);
        let kernel: String = resolve(capture, name)?;
        let mut images: Vec<&'static [u8]> = Vec::new();
        let mut keep = |image: &[u8]| {
            images.extend(CodeObject::parse(image)?.kernel(&kernel).is_ok().then(|| &*image.to_vec().leak()));
            Ok(())
        };
        objects::each(file, &mut keep).with_context(|| format!("cannot read {}", file.display()))?;
        let name = demangle(&kernel);
        let file = file.display();
        ensure!(!images.is_empty(), "{file} has no kernel {name}; the new one needs the same name and parameters");
        Ok(Replacement { kernel, images })
    };
    given.iter().map(read).collect()
}
