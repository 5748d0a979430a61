//! What rocprof calls kernels, copies and barriers, and what the name of a call tells.

use std::borrow::Cow;

use hiptracer_live::ctf::activity::COPIES;
use hiptracer_model::Direction;
use hiptracer_model::timeline::{Barrier, Call, Engine, Kernel, Transfer, WorkKind};

pub const BARRIER: &str = "<barrier packet>";
/// A copy that was seen at the level of HSA, which does not tell its direction.
pub const ASYNC_COPY: &str = "async-copy";
/// The call that rocprof makes up for the moment when a kernel is handed over.
pub const DISPATCH_CALL: &str = "hsa_dispatch";

/// How GNU's demangler ends the name of a kernel's descriptor, and how LLVM's does.
const CLONE: &str = " [clone .kd]";
const LLVM_CLONE: &str = " (.kd)";

pub fn copy_name(transfer: Transfer) -> &'static str {
    transfer.direction.map_or(ASYNC_COPY, |direction| COPIES[direction as usize])
}

/// What an operation of this name is. rocprof looks for `Copy` anywhere, and so takes a kernel `vecCopy` for a copy.
pub fn operation(name: &str) -> WorkKind<'_> {
    let rest =
        |starts: &[&str]| starts.iter().find_map(|start| name.strip_prefix(start)).filter(|_| !name.contains('('));
    let is_memory = |rest: &&str| ["Buffer", "Image"].iter().any(|object| rest.starts_with(object));
    let copy = |direction: Option<Direction>| WorkKind::Copy(Transfer { direction, ..Transfer::default() });
    let moved: Option<&str> = rest(&["Copy", "hcMemcpy"]);
    if name.starts_with(ASYNC_COPY) {
        WorkKind::Copy(Transfer { engine: Some(Engine::Dma), ..Transfer::default() })
    } else if let Some(way) = Direction::ALL.into_iter().find(|way| moved.is_some_and(|r| r.starts_with(way.name()))) {
        copy(Some(way))
    } else if moved.filter(is_memory).is_some() {
        copy(Some(Direction::DeviceToDevice))
    } else if rest(&["Fill"]).filter(is_memory).is_some() {
        copy(Some(Direction::Fill))
    } else if [BARRIER, "Marker", "InternalMarker", "hcCommandMarker"].contains(&unquoted(name)) {
        WorkKind::Barrier(Barrier::default())
    } else {
        WorkKind::Kernel(Kernel { name, ..Kernel::default() })
    }
}

/// Whether this is what older runtimes call every kernel, so that the launch call has to name it.
pub fn is_placeholder(name: &str) -> bool {
    ["KernelExecution", "hcCommandKernel", "Task"].contains(&name)
}

pub fn unquoted(name: &str) -> &str {
    name.strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(name)
}

/// A kernel's name as other sources have it: demangled, and not that of its descriptor.
pub fn plain(name: &str) -> Cow<'_, str> {
    hiptracer_codeobj::demangle(name.strip_suffix(CLONE).or(name.strip_suffix(LLVM_CLONE)).unwrap_or(name))
}

/// The name of a kernel's descriptor, as a demangler prints it.
pub fn descriptor(name: &str) -> String {
    [name, if name.ends_with(')') { CLONE } else { ".kd" }].concat()
}

/// A function's name without its scope, result, template arguments and parameters.
pub fn basename(name: &str) -> &str {
    hiptracer_codeobj::function_path(name).pop().unwrap_or(name)
}

pub fn is_async_copy(call: &Call) -> bool {
    call.name.starts_with("hsa_amd_memory_async_copy")
}

/// Whether it makes a stream or the host wait. Only such a call's barriers are shown.
pub fn is_wait(call: &Call) -> bool {
    ["Wait", "Synchronize", "WriteValue"].iter().any(|word| call.name.contains(word))
}

/// Whether it is worth keeping for the join with GPU work.
pub fn can_cause_work(call: &Call) -> bool {
    let words = ["Launch", "Memcpy", "Memset", "Prefetch", "_copy", "_fill", "_store", DISPATCH_CALL];
    call.kernel.is_some() || words.iter().any(|word| call.name.contains(word)) || is_wait(call)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_basename_is_the_bare_function() {
        for (name, base) in [
            ("void a::b<c<1>, (d)2>(void (*)(int), float*) [clone .kd]", "b"),
            ("(anonymous namespace)::é(int)", "é"),
            ("copyBuffer.kd", "copyBuffer.kd"),
            ("odd)", "odd)"),
            (
                "void (anonymous namespace)::each<V::operator<<(int)::'lambda'(int)>(V::operator<<(int)::'lambda'(int))",
                "each",
            ),
            ("void each<V::operator>(int)::{lambda(int)#1}, a<b<int> > >(int)", "each"),
            ("std::enable_if<(8 > 0) && 1 < 2, void>::type f<&a::operator<<int>(int)>(int)", "f"),
            ("void g<int>(int*) requires sizeof (T) > 1", "g"),
            ("a::operator()(int) const &", "operator()"),
        ] {
            assert_eq!(basename(name), base);
        }
    }

    #[test]
    fn only_the_runtime_s_own_names_are_copies() {
        for name in ["vecCopy(double*)", "Fill", "CopyBuffer(int)", "setMarker"] {
            assert!(matches!(operation(name), WorkKind::Kernel(_)), "{name}");
        }
        for (name, ours) in [("hcMemcpyHostToDevice", COPIES[1]), ("CopyDeviceToHost2D", COPIES[2])] {
            assert!(matches!(operation(name), WorkKind::Copy(copy) if copy_name(copy) == ours), "{name}");
        }
    }
}
