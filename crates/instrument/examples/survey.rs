//! Rewrites every kernel in some libraries, bundles or code objects with each tool, and says how that went.
//!
//! ```sh
//! cargo run --release -p hiptracer-instrument --example survey -- EVERY FILE...
//! ```
//!
//! It takes every `EVERY`th code object. If `OBJDUMP` names `llvm-objdump`, that must decode all of each result.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::process::Command;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use hiptracer_codeobj::{Bundle, CodeObject, ImageKind, Kernel};
use hiptracer_instrument::{Placement, Refusal, Rewriter, Tracer};
use hiptracer_model::ProbeTool;

type Outcome = Result<(), Box<dyn Error>>;

/// Linkers align the bundles of a library to this.
const PAGE: usize = 4096;
/// The machine in a bare code object's header.
const EM_AMDGPU: [u8; 2] = [224, 0];

#[derive(Default)]
struct Tally {
    rewritten: u64,
    bytes: usize,
    time: Duration,
    refused: BTreeMap<String, u64>,
}

/// This thread's time on a processor, which other work on the machine does not add to.
fn busy() -> Result<Duration, Box<dyn Error>> {
    // The kernel brings the figure up to date when it reschedules.
    std::thread::yield_now();
    let times: String = std::fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(Duration::from_nanos(times.split(' ').next().unwrap_or_default().parse()?))
}

/// Disassembles the results of one code object in one go.
fn decode(objdump: &str, processor: &str, objects: &[Vec<u8>]) -> Outcome {
    let folder = tempfile::tempdir()?;
    let mut command = Command::new("sh");
    let script: &str = r#"! { "$0" -d "$@" || echo .long; } | grep -m 1 -F -e .long -e '<unknown>' -e invalid"#;
    command.current_dir(&folder).args(["-c", script, objdump, &format!("--mcpu={processor}")]);
    for (index, object) in objects.iter().enumerate() {
        // An older llvm-objdump refuses the newer versions of the format, whose instructions are the same.
        std::fs::write(folder.path().join(index.to_string()), [&object[..8], &[2], &object[9..]].concat())?;
        command.arg(index.to_string());
    }
    if objects.is_empty() || command.status()?.success() { Ok(()) } else { Err("llvm-objdump failed".into()) }
}

fn survey(file: &[u8], tools: &mut [(Tracer, Tally)]) -> Outcome {
    let began: Duration = busy()?;
    let rewriter: Rewriter = match Rewriter::new(file.into()) {
        Err(Refusal::Target(_)) => return Ok(()),
        other => other?,
    };
    let reading: Duration = busy()? - began;
    let kernels: Vec<Kernel> = CodeObject::parse(file)?.kernels()?;
    for (tracer, tally) in tools {
        let began: Duration = busy()?;
        let mut objects: Vec<Vec<u8>> = Vec::new();
        let objdump: Option<String> = std::env::var("OBJDUMP").ok();
        for kernel in &kernels {
            let workgroup_size: u32 = kernel.max_workgroup_size.unwrap_or(1024);
            match tracer.rewrite(&rewriter, &kernel.symbol, Placement { base: Some(1 << 40), workgroup_size }) {
                Ok((result, _)) => {
                    (tally.rewritten, tally.bytes) = (tally.rewritten + 1, tally.bytes + result.original_bytes);
                    objects.extend(objdump.is_some().then_some(result.object));
                }
                Err(refusal) => {
                    let reason: String = refusal.to_string().split(" at 0x").take(1).collect();
                    *tally.refused.entry(reason).or_default() += 1;
                }
            }
        }
        tally.time += reading + (busy()? - began);
        objdump.map_or(Ok(()), |objdump| decode(&objdump, rewriter.target().name(), &objects))?;
    }
    Ok(())
}

fn main() -> Outcome {
    let mut arguments = std::env::args().skip(1);
    let every: usize = arguments.next().and_then(|word| word.parse().ok()).ok_or("usage: survey EVERY FILE...")?;
    let allocate = |bytes: usize| Some(&*Vec::from_iter((0..bytes / 4).map(|_| AtomicU32::new(0))).leak());
    let start = |&tool: &ProbeTool| (Tracer::new(tool, 1, Box::new(allocate)), Tally::default());
    let mut tools: Vec<(Tracer, Tally)> = ProbeTool::ALL.iter().map(start).collect();
    let mut turns = (0..every).cycle();
    for path in arguments {
        let mut head: [u8; 20] = [0; 20];
        File::open(&path)?.read_exact(&mut head)?;
        if head[18..] == EM_AMDGPU {
            turns.next().filter(|&turn| turn == 0).map_or(Ok(()), |_| survey(&std::fs::read(&path)?, &mut tools))?;
            continue;
        }
        let file: Vec<u8> = std::fs::read(&path)?;
        let images = (0..file.len()).step_by(PAGE).map(|start| &file[start..]);
        let bundles = images.filter(|image| ImageKind::of(image).is_ok_and(|kind| kind != ImageKind::Elf));
        for image in bundles.filter(|_| turns.next() == Some(0)) {
            let bundle = Bundle::parse(image)?;
            let mut entries = bundle.entries().filter(|entry| entry.target.is_some() && !entry.bytes.is_empty());
            entries.try_for_each(|entry| survey(entry.bytes, &mut tools))?;
        }
    }
    for (tool, (_, Tally { rewritten, bytes, time, refused })) in ProbeTool::ALL.iter().zip(tools) {
        let all: u64 = rewritten + refused.values().sum::<u64>();
        let megabytes: f64 = bytes as f64 / 1e6;
        let rate: f64 = megabytes / time.as_secs_f64();
        println!("{}: {rewritten} of {all} kernels, {megabytes:.1} MB at {rate:.1} MB/s", tool.name());
        refused.iter().for_each(|(reason, count)| println!("  {count}: {reason}"));
    }
    Ok(())
}
