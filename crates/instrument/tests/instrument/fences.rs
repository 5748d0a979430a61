//! The virtual GPU has no caches, so the probes' cache bits and fences are compared with LLVM's.

use std::process::Command;

use hiptracer_exec::Target;
use hiptracer_model::ProbeTool;

use crate::written::{FEW, one_group, plain_loop, with_case};
use crate::{harness, tools};

/// The waits, fences and accesses among some instructions, without their operands and their kind of addressing.
fn ordering(lines: &[String]) -> Vec<String> {
    let keep = |line: &String| {
        let access: Option<&str> = line.strip_prefix("global_").or(line.strip_prefix("buffer_"));
        let mut words = access.or(line.starts_with("s_waitcnt vmcnt").then_some(line))?.split([' ', ',']);
        let name: Option<&str> = words.next();
        let bits =
            words.filter(|word| ["glc", "slc", "scc", "sc0", "sc1", "nt"].contains(word) || word.contains("cnt"));
        Some(name.into_iter().chain(bits).collect::<Vec<&str>>().join(" "))
    };
    lines.iter().filter_map(keep).collect()
}

/// What LLVM makes of some operations on `%p`. With no scope named, theirs is the system.
fn by_llvm(target: Target, operations: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let text: String = format!("define amdgpu_kernel void @k(POINTER) {{\n{operations}\nret void\n}}");
    std::fs::write(folder.path().join("k.ll"), text.replace("POINTER", "ptr addrspace(1) %p")).unwrap();
    let options = ["-mtriple=amdgcn-amd-amdhsa", &format!("-mcpu={}", harness::processor(target)), "k.ll", "-o", "-"];
    let assembly: Vec<u8> = tools::output(Command::new(tools::llvm("llc")).current_dir(&folder).args(options));
    ordering(&String::from_utf8(assembly).unwrap().lines().map(|line| line.trim().into()).collect::<Vec<String>>())
}

#[test]
fn probes_order_their_accesses_as_llvm_does_for_the_system() {
    for target in Target::DESCRIBED {
        let ours = |tool: ProbeTool| {
            let probed =
                with_case(target, &plain_loop(target, FEW), one_group(64), |case| case.with_tool(tool).unwrap());
            let lines: Vec<String> = harness::disassemble([&probed.rewritten.object[..]]);
            lines.split(|line| line == "s_endpgm").map(ordering).collect::<Vec<Vec<String>>>()
        };
        let llvm = |operations: &str| by_llvm(target, operations);
        let seal: Vec<String> = llvm("store atomic i32 1, POINTER release, align 4");
        let take_chunk: Vec<String> = [
            llvm("%old = atomicrmw volatile add POINTER, i32 1 monotonic\nstore i32 %old, POINTER"),
            seal.clone(),
            llvm("%grant = load atomic i32, POINTER acquire, align 4"),
            llvm("store atomic i32 0, POINTER monotonic, align 4"),
        ]
        .concat();
        assert!(seal.len() >= 2 && take_chunk.len() >= 9, "{take_chunk:?}");
        for tool in [ProbeTool::Memtrace, ProbeTool::Instrtrace] {
            let [kernel, routine] = &ours(tool)[..] else { panic!("{tool:?} has several ends") };
            assert_eq!(kernel[kernel.len() - seal.len()..], seal, "{target} {tool:?}");
            assert_eq!(*routine, take_chunk, "{target} {tool:?}");
        }

        let add = |order: &str| llvm(&format!("%old = atomicrmw volatile add POINTER, i64 1 {order}"));
        let [kernel, routine] = &ours(ProbeTool::Instrcount)[..] else { panic!("instrcount has several ends") };
        let first_atomic: usize = kernel.iter().position(|line| line.starts_with("atomic")).unwrap();
        assert_eq!(kernel[first_atomic..], [add("monotonic"), add("release")].concat(), "{target}");
        assert_eq!(*routine, add("monotonic"), "{target}");
    }
}
