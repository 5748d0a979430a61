//! The virtual GPU has no caches, so the probes' cache bits and fences are compared with LLVM's.

use hiptracer_isa::Target;
use hiptracer_model::ProbeTool;
use hiptracer_testkit as kit;

use crate::written::{FEW, one_group, plain_loop, with_case};
use crate::{harness, tools};

/// The waits for vector memory, the fences and the accesses among some instructions, without their operands and their
/// kind of addressing.
fn ordering(lines: &[String]) -> Vec<String> {
    const WAITS: [&str; 4] = ["s_waitcnt vmcnt", "s_waitcnt_vscnt", "s_wait_loadcnt", "s_wait_storecnt"];
    let keep = |line: &String| {
        let access: Option<&str> = line.strip_prefix("global_").or(line.strip_prefix("buffer_"));
        let is_wait: bool = WAITS.iter().any(|wait| line.starts_with(wait));
        let mut words = access.or(is_wait.then_some(line))?.split([' ', ',']);
        let name: Option<&str> = words.next().map(|name| name.trim_end_matches("_dscnt"));
        let is_bit = |word: &&str| ["glc", "slc", "dlc", "scc", "sc0", "sc1", "nt"].contains(word);
        let bits =
            words.filter(|word| is_bit(word) || ["vmcnt", "scope:", "th:"].iter().any(|it| word.starts_with(it)));
        Some(name.into_iter().chain(bits).collect::<Vec<&str>>().join(" "))
    };
    lines.iter().filter_map(keep).collect()
}

/// What LLVM makes of some operations on `%p`. With no scope named, theirs is the system.
fn by_llvm(target: Target, operations: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    // LLVM leaves out waits for what cannot be outstanding, so a load and a store come first.
    let text: String = format!(
        "define amdgpu_kernel void @k(POINTER, ptr addrspace(1) %q, ptr addrspace(1) %r) {{
        %early = load i32, ptr addrspace(1) %q\nstore i32 7, ptr addrspace(1) %r
        call void asm sideeffect \"; cut\", \"~{{memory}}\"()\n{operations}
        call void asm sideeffect \"; cut\", \"~{{memory}}\"()\nstore i32 %early, ptr addrspace(1) %r\nret void\n}}"
    );
    std::fs::write(folder.path().join("k.ll"), text.replace("POINTER", "ptr addrspace(1) %p")).unwrap();
    let processor: String = format!("-mcpu={}", kit::processor(target));
    let options = ["-mtriple=amdgcn-amd-amdhsa", &processor, "-amdgpu-scalarize-global-loads=0", "k.ll", "-o", "-"];
    let assembly = String::from_utf8(tools::output(kit::llvm("llc").current_dir(&folder).args(options))).unwrap();
    ordering(&assembly.split("; cut").nth(1).unwrap().lines().map(|line| line.trim().into()).collect::<Vec<String>>())
}

#[test]
fn probes_order_their_accesses_as_llvm_does_for_the_system() {
    for target in kit::judged_targets() {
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
