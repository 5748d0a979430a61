//! LLVM's tools and hipcc, which judge the instruction tables and the executor.
//!
//! They are those of `HIPTRACER_TEST_STACK` if it has them, and otherwise the host's.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use hiptracer_target::Target;

use crate::{LIBRARIES, LOADER, STACK, succeed};

/// The release of LLVM that the tables were made from. Older ones lack the newer processors, or spell them otherwise.
const TABLES_VERSION: u32 = 22;

static VERSION: LazyLock<u32> = LazyLock::new(|| {
    let text: String = succeed(llvm("llvm-mc").arg("--version"));
    let number: Option<&str> = text.split_once("LLVM version ").and_then(|(_, rest)| rest.split('.').next());
    number.and_then(|number| number.parse().ok()).unwrap_or_else(|| panic!("llvm-mc gives no version: {text}"))
});

fn stack_with_compiler() -> Option<&'static Path> {
    STACK.as_deref().filter(|root| root.is_absolute() && root.join("usr/bin/hipcc").exists())
}

/// Finds a tool of the host's on PATH, under a versioned or its plain name, or else in ROCm's own copy of LLVM.
pub fn host_llvm(name: &str) -> Command {
    let rocm: PathBuf = PathBuf::from(std::env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into())).join("llvm/bin");
    let folders: Vec<PathBuf> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).chain([rocm]).collect();
    let names = (15..40).rev().map(|version| format!("{name}-{version}")).chain([name.to_owned()]);
    let mut candidates = names.flat_map(|name| folders.iter().map(move |folder| folder.join(&name)));
    Command::new(candidates.find(|path| path.is_file()).unwrap_or_else(|| panic!("these tests need LLVM's {name}")))
}

/// Prepares to run one of LLVM's tools.
pub fn llvm(name: &str) -> Command {
    let Some(root) = stack_with_compiler() else { return host_llvm(name) };
    let folders = (TABLES_VERSION..40).rev().map(|version| root.join(format!("usr/lib/llvm-{version}/bin")));
    let tool: Option<PathBuf> = folders.map(|folder| folder.join(name)).find(|path| path.is_file());
    let mut command = Command::new(root.join(LIBRARIES).join(LOADER));
    command.arg("--library-path").arg(root.join(LIBRARIES));
    command.arg(tool.unwrap_or_else(|| panic!("{} has no {name}", root.display())));
    command
}

/// Prepares to run hipcc in `folder`, outside which it may see no file.
pub fn hipcc(folder: &Path) -> Command {
    hipcc_of(stack_with_compiler(), folder)
}

/// The same for the hipcc of any stack, or for the host's.
pub fn hipcc_of(stack: Option<&Path>, folder: &Path) -> Command {
    let mut command = Command::new("hipcc");
    if let Some(root) = stack {
        // The mounts are private to the namespace, and end with it.
        let script: &str = r#"mount --rbind . "$0/mnt"; mount --rbind /proc "$0/proc"; mount --rbind /dev "$0/dev"
            mount -t tmpfs none "$0/tmp"; exec unshare --root="$0" --wd=/mnt env -u TMPDIR hipcc "$@""#;
        command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec", script]).arg(root);
    }
    command.current_dir(folder);
    command
}

/// Whether this LLVM knows every described processor as the tables do. A test that needs that is marked as ignored, and
/// `make test-targets` runs it.
pub fn llvm_is_current() -> bool {
    *VERSION >= TABLES_VERSION
}

/// One processor of each family that the host's hipcc may not know, if the stack has a compiler for them.
pub fn newer_families() -> &'static [&'static str] {
    if stack_with_compiler().is_some() { &["gfx942", "gfx950", "gfx1100", "gfx1201"] } else { &[] }
}

/// The described processors that this LLVM can judge.
pub fn judged_targets() -> Vec<Target> {
    let is_old = |target: &Target| matches!(target, Target::Gfx908 | Target::Gfx90a | Target::Gfx942);
    Target::DESCRIBED.into_iter().filter(|target| llvm_is_current() || is_old(target)).collect()
}

/// The name by which this LLVM knows `target`. Before 17, gfx942 goes by its prototype's.
pub fn processor(target: Target) -> &'static str {
    if target == Target::Gfx942 && *VERSION < 17 { "gfx940" } else { target.name() }
}

/// The option that makes `llc`, `llvm-mc` and their like assume waves of this size.
pub fn wave_option(wave32: bool) -> &'static str {
    if wave32 { "--mattr=+wavefrontsize32" } else { "--mattr=+wavefrontsize64" }
}

/// Compiles `source.hip` in `folder` to a code object. `processor` may have modes, such as `:xnack-`.
pub fn code_object(folder: &Path, processor: &str, wave32: bool, options: &[&str]) -> PathBuf {
    let fixed = ["--cuda-device-only", "--no-gpu-bundle-output", "-std=c++17", "-c", "source.hip", "-o", "object"];
    let wave: &str = if wave32 { "-mno-wavefrontsize64" } else { "-mwavefrontsize64" };
    succeed(hipcc(folder).arg(format!("--offload-arch={processor}")).arg(wave).args(options).args(fixed));
    folder.join("object")
}
