//! Builds the tests' GPU programs with the host's compilers, for a real ROCm runtime: the host's, or the one whose root
//! `HIPTRACER_TEST_STACK` names. `include/check.h` is what the programs share. Also opens traces in their real
//! readers.

#![forbid(unsafe_code)]

mod babeltrace;
mod llvm;
mod perfetto;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

pub use babeltrace::{CtfEvent, babeltrace};
pub use llvm::{
    code_object, hipcc, hipcc_of, host_llvm, judged_targets, llvm, llvm_is_current, newer_families, processor,
    wave_option,
};
pub use perfetto::Perfetto;

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
const LOADER: &str = "ld-linux-x86-64.so.2";
const INCLUDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/include");

static STACK: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("HIPTRACER_TEST_STACK").filter(|root| !root.is_empty()).map(PathBuf::from));

/// Runs a tool, and returns its standard output.
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// Something that `scripts/setup` puts in the user's cache when it is given `purpose`.
pub fn installed(name: &str, purpose: &str) -> PathBuf {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache: PathBuf = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache"))).unwrap();
    let path: PathBuf = cache.join("hiptracer").join(name);
    assert!(path.exists(), "there is no {}; `scripts/setup {purpose}` installs it", path.display());
    path
}

/// The file of a ROCm library, by its full version, if the runtime has it.
pub fn find_runtime_library(name: &str) -> Option<PathBuf> {
    let folders: Vec<PathBuf> = match &*STACK {
        Some(root) => vec![root.join(LIBRARIES)],
        None => vec!["/opt/rocm/lib".into(), Path::new("/").join(LIBRARIES)],
    };
    let mut files = folders.iter().flat_map(fs::read_dir).flatten().flatten();
    files
        .find(|file| file.file_name().to_string_lossy().starts_with(&format!("{name}.so.")))?
        .path()
        .canonicalize()
        .ok()
}

/// The file of a library that every ROCm has.
pub fn runtime_library(name: &str) -> PathBuf {
    find_runtime_library(name).unwrap_or_else(|| panic!("there is no {name}; `make test` installs ROCm"))
}

/// The major and minor version of the HIP runtime.
pub fn rocm_version() -> (u32, u32) {
    let file: PathBuf = runtime_library("libamdhip64");
    let mut numbers = file.file_name().unwrap().to_str().unwrap().split('.').flat_map(str::parse);
    (numbers.next().unwrap(), numbers.next().unwrap())
}

/// A program of the runtime's own, if it is installed.
pub fn runtime_program(name: &str) -> Option<PathBuf> {
    let root: &Path = STACK.as_deref().unwrap_or(Path::new("/"));
    ["opt/rocm/bin", "usr/bin"].into_iter().map(|folder| root.join(folder).join(name)).find(|path| path.exists())
}

/// The words that run a program which was not built here on the runtime's libraries. The host's needs none.
pub fn loader() -> Vec<OsString> {
    let words = |libraries: PathBuf| vec![libraries.join(LOADER).into(), "--library-path".into(), libraries.into()];
    STACK.as_ref().map(|root| root.join(LIBRARIES)).map(words).unwrap_or_default()
}

/// Runs `command` with an output file, unless an earlier run did so with the same `inputs`.
fn cached(name: &str, inputs: impl Hash, command: &mut Command) -> PathBuf {
    static BUILT: Mutex<BTreeMap<u64, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let mut hasher = DefaultHasher::new();
    (inputs, format!("{command:?}")).hash(&mut hasher);
    let slot: Arc<OnceLock<PathBuf>> = BUILT.lock().unwrap().entry(hasher.finish()).or_default().clone();
    let build = || {
        // A test's executable is TARGET/PROFILE/deps/NAME.
        let folder: PathBuf = std::env::current_exe().unwrap().ancestors().nth(3).unwrap().join("tmp");
        let output: PathBuf = folder.join(format!("{:016x}-{name}", hasher.finish()));
        if !output.exists() {
            let partial: PathBuf = output.with_added_extension(std::process::id().to_string());
            fs::create_dir_all(folder).unwrap();
            let relative: Option<&Path> = command.get_current_dir().and_then(|it| partial.strip_prefix(it).ok());
            succeed(command.arg("-o").arg(relative.unwrap_or(&partial)));
            fs::rename(partial, &output).unwrap();
        }
        output
    };
    slot.get_or_init(build).clone()
}

/// Compiles a `.hip` file with hipcc for gfx90a, and any other with the C++ compiler.
pub fn compile(source: &Path, flags: &[&str]) -> PathBuf {
    compile_for("gfx90a", source, flags)
}

/// The same for any architecture. One of the [`newer_families`] takes the stack's hipcc.
pub fn compile_for(arch: &str, source: &Path, flags: &[&str]) -> PathBuf {
    let is_newer: bool = newer_families().contains(&arch);
    let arch: String = format!("--offload-arch={arch}");
    let beside = [source.parent().unwrap(), Path::new(INCLUDE)].into_iter().flat_map(fs::read_dir).flatten().flatten();
    let mut inputs: Vec<PathBuf> = beside
        .map(|file| file.path())
        .filter(|path| path.extension().is_some_and(|end| end == "h" || end == "hpp"))
        .collect();
    inputs.sort();
    let texts: Vec<Vec<u8>> =
        inputs.iter().map(PathBuf::as_path).chain([source]).map(|path| fs::read(path).unwrap()).collect();
    let (compiler, options) = match source.extension().is_some_and(|end| end == "hip") {
        true => ("hipcc", ["-O2", &arch]),
        false => ("c++", ["-D__HIP_PLATFORM_AMD__", "-I/opt/rocm/include"]),
    };
    if is_newer && compiler == "hipcc" {
        // It sees the host's files only by relative paths.
        let paths: [String; 2] = [format!("-I.{INCLUDE}"), format!(".{}", source.display())];
        return cached("object.o", (texts, &*STACK), hipcc(Path::new("/")).args(options).args(flags).args(paths));
    }
    cached("object.o", texts, Command::new(compiler).args(options).arg(format!("-I{INCLUDE}")).args(flags).arg(source))
}

/// Links an object into a program that runs on the runtime by itself, or with `-shared` among the `flags` a library.
pub fn link(object: &Path, flags: &[&str]) -> PathBuf {
    let mut link = Command::new("c++");
    link.arg(object).args(flags).args(["-pthread", "-Wl,--as-needed,--allow-shlib-undefined"]);
    let runtime: [PathBuf; 2] = ["libamdhip64", "libhsa-runtime64"].map(runtime_library);
    let folder = runtime[0].parent().unwrap().display();
    // Unlike a RUNPATH, an RPATH also serves the libraries' own needs.
    link.arg(format!("-Wl,--disable-new-dtags,-rpath,{folder}"));
    link.args(STACK.iter().map(|_| format!("-Wl,--dynamic-linker={folder}/{LOADER}")));
    cached("program", (), link.args(runtime).arg("-Wl,--no-as-needed").args(&*COMPILER_NEEDS))
}

/// HIP opens LLVM, whose own RUNPATH hides a program's RPATH. So in a stack, programs load what LLVM needs themselves.
static COMPILER_NEEDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let [loader, options @ ..] = &loader()[..] else { return Vec::new() };
    let list: String = succeed(Command::new(loader).args(options).arg("--list").arg(runtime_library("libamd_comgr")));
    let is_light = |path: &&str| {
        !["LLVM", "clang", "libc.", "libm.", "libstdc", "libgcc", LOADER].iter().any(|name| path.contains(name))
    };
    list.lines()
        .filter_map(|line| Some(line.split_once(" => ")?.1.rsplit_once(" (")?.0))
        .filter(is_light)
        .map(String::from)
        .collect()
});

/// Compiles and links one source file.
pub fn build(source: &Path, link_flags: &[&str]) -> PathBuf {
    link(&compile(source, &["-fPIC", "-c"]), link_flags)
}
