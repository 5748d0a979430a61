//! The checks of ROCm: which it is, its GPUs, and what can be hooked, probed and counted.

use anyhow::{Result, ensure};
use hiptracer_counters::{Definitions, MetricsFile, Request};
use hiptracer_isa::Target;
use hiptracer_model::{Gpu, ProblemKind};
use hiptracer_rocm::installs::{self, Install};
use hiptracer_store::Capture;
use hiptracer_vgpu_config::NULL_PRODUCT_NAME;

use super::checks::count;
use super::findings::{Finding, Findings, Grade};
use super::part::{SURVEY, Survey};
use super::runner::{Ran, Runner};
use crate::counters::targets;
use crate::gpu::{is_real, limiter_warning, processor};

const TESTED: [(u32, u32); 2] = [(5, 2), (7, 2)];
const OTHER_TOOLS: &str = "take other profilers out of LD_PRELOAD, HSA_TOOLS_LIB and ROCP_TOOL_LIBRARIES; if there are \
    none, report it with the file that `doctor --self-test` writes";

/// What the self-test needs to know.
pub struct Setup {
    /// The first GPU.
    pub gpu: Gpu,
    pub has_aqlprofile: bool,
}

/// Whether a GPU's counters have built-in definitions.
fn has_definitions(gpu: &Gpu) -> bool {
    let definitions = Definitions::new(processor(&gpu.target), &MetricsFile::default());
    definitions.is_ok_and(|definitions| Request::default().add(&definitions, "SQ_WAVES").is_ok())
}

/// Why a GPU's kernels cannot be instrumented, if they cannot.
pub fn lack_of_probes(gpu: &Gpu) -> Option<Finding> {
    Target::decodable(&gpu.target).is_none().then(|| {
        let name: &str = processor(&gpu.target);
        let known: &str = Target::DESCRIBED_NAMES;
        Finding::limited(
            format!("kernels for {name} cannot be instrumented, or run on the virtual GPU"),
            format!("trace, record and replay on this GPU; for the rest, build the program for one of {known}"),
        )
    })
}

/// Why a GPU's counters are of no use, if they are not.
pub fn lack_of_counters(gpu: &Gpu, has_aqlprofile: bool) -> Option<Finding> {
    if !has_definitions(gpu) {
        let text: String = format!("{} has no built-in counter definitions", processor(&gpu.target));
        return Some(Finding::limited(text, "give AMD's for that GPU with -m metrics.xml"));
    }
    let resting: Vec<String> = if is_real(gpu) { targets::resting(processor(&gpu.target)) } else { Vec::new() };
    if has_aqlprofile && !resting.is_empty() {
        let text: String = format!("most counters stay at 0 at the power level in\n{}", resting.join("\n"));
        let remedy: &str = "write profile_standard there as root, or run `amd-smi set -l stable_std`";
        return Some(Finding::limited(text, remedy));
    }
    (!has_aqlprofile && lack_of_probes(gpu).is_some()).then(|| without_aqlprofile("nothing can be counted"))
}

pub fn without_aqlprofile(outcome: &str) -> Finding {
    Finding::limited(
        format!("the runtime cannot load libhsa-amd-aqlprofile64.so, so {outcome}"),
        "install hsa-amd-aqlprofile, or Debian's libhsa-amd-aqlprofile64-1-dev",
    )
}

fn counters(gpu: &Gpu, has_aqlprofile: bool) -> Finding {
    let limited = || limiter_warning().filter(|_| is_real(gpu) && has_aqlprofile);
    let lack: Option<Finding> = lack_of_counters(gpu, has_aqlprofile)
        .or_else(|| limited().map(|warning| Finding { grade: Grade::Limited, ..Finding::of_error(warning) }));
    lack.unwrap_or_else(|| match has_aqlprofile {
        true => Finding::ok(format!("aqlprofile loads, and the counters of {} are defined", processor(&gpu.target))),
        false => without_aqlprofile("only waves and instructions are counted"),
    })
}

fn other_install(Install { library, release }: Install) -> String {
    let name: String = release.map_or_else(|| "HIP".into(), |(major, minor)| format!("HIP {major}.{minor}"));
    format!("There is also {name} at {}; set ROCM_PATH to check that one", library.display())
}

fn release(survey: &Survey, ran: &Result<Ran>) -> Finding {
    let files: Vec<String> = survey.files.iter().map(|file| file.display().to_string()).collect();
    let others =
        installs::all().into_iter().filter(|other| !files.is_empty() && !survey.files.contains(&other.library));
    let files: String = files.iter().cloned().chain(others.map(other_install)).collect::<Vec<String>>().join("\n");
    let [oldest, newest] = TESTED;
    match (survey.version, ran) {
        (None, Err(error)) if files.is_empty() => Finding::failed(
            format!("no HIP runtime could be loaded: {error}"),
            "install ROCm, activate the Python environment that has it, or set ROCM_PATH or LD_LIBRARY_PATH to find it",
        ),
        (None, _) => Finding::ok(files),
        (Some(it), _) if (oldest..=newest).contains(&it) => Finding::ok(format!("HIP {}.{}\n{files}", it.0, it.1)),
        (Some((major, minor)), _) => Finding::limited(
            format!("HIP {major}.{minor}, which this hiptracer has not been tested with\n{files}"),
            format!("run --self-test, or use ROCm {}.{} to {}.{}", oldest.0, oldest.1, newest.0, newest.1),
        ),
    }
}

/// Traces a program that does a little of everything, and lists what was seen.
fn hooks(runner: &mut Runner) -> Result<(Vec<Gpu>, Finding)> {
    runner.run("trace --hip --hsa --kfd -o hooks.db -- PART touch")?.ended_with(&[0])?;
    let capture = Capture::open(&runner.path("hooks.db"))?;
    let lost = capture.problems()?.into_iter().filter(|problem| problem.kind == ProblemKind::Lost);
    let lost: Vec<String> = lost.map(|problem| problem.message).collect();
    ensure!(lost.is_empty(), "a trace is not whole:\n{}", lost.join("\n"));
    let hooks: [(&str, &str); 5] = [
        ("HIP calls", "Events WHERE Domain = 'hip'"),
        ("HSA calls", "Events WHERE Domain = 'hsa'"),
        ("driver calls", "Events WHERE Domain = 'kfd'"),
        ("kernels", "Dispatches WHERE EndNs >= StartNs"),
        ("copies", "Copies WHERE EndNs >= StartNs"),
    ];
    let (mut seen, mut missed): (Vec<&str>, Vec<&str>) = Default::default();
    for (name, rows) in hooks {
        if count(&capture, rows)? > 0 { &mut seen } else { &mut missed }.push(name);
    }
    ensure!(missed.is_empty(), "a trace has no {}", missed.join(", no "));
    Ok((capture.gpus()?, Finding::ok(format!("a trace has {}", seen.join(", ")))))
}

/// Gives nothing unless there is a GPU that can be traced.
pub fn examine(runner: &mut Runner, has_driver: bool, findings: &mut Findings) -> Option<Setup> {
    let ran: Result<Ran> = runner.run("doctor --part survey").and_then(|ran| ran.ended_with(&[0]));
    let survey = Survey::read(&runner.path(SURVEY));
    // If HIP finds a GPU, it can be used, whatever was made of the driver.
    (findings.add("ROCm", release(&survey, &ran)) && (has_driver || survey.devices > 0)).then_some(())?;
    if survey.devices == 0 {
        let cause: String = ran.err().map(|error| format!(": {error}")).unwrap_or_default();
        let remedy: &str = "check HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES, and that this ROCm knows the GPU";
        findings.add("GPUs", Finding::failed(format!("HIP finds none{cause}"), remedy));
        return None;
    }
    let (mut gpus, hooked) = hooks(runner).unwrap_or_else(|error| (Vec::new(), Finding::failed(error, OTHER_TOOLS)));
    // Those that HIP hides come last.
    gpus.truncate(survey.devices as usize);
    if gpus.is_empty() {
        findings.add("GPUs", Finding::ok(format!("HIP finds {}", survey.devices)));
    }
    for gpu in &gpus {
        let text: String = format!("{}, {}", gpu.name, gpu.target);
        let finding: Finding = match gpu.name == NULL_PRODUCT_NAME {
            true => Finding::limited(format!("{text}, which runs no kernels"), "use a GPU that does, for results"),
            false => Finding::ok(text),
        };
        findings.add(&format!("GPU {}", gpu.device.0), finding);
    }
    findings.add("Hooks", hooked);
    for (at, gpu) in gpus.iter().enumerate() {
        if gpus[..at].iter().all(|earlier| processor(&earlier.target) != processor(&gpu.target)) {
            let can = || Finding::ok(format!("kernels for {} can be instrumented", processor(&gpu.target)));
            findings.add("Probes", lack_of_probes(gpu).unwrap_or_else(can));
            findings.add("Counters", counters(gpu, survey.has_aqlprofile));
        }
    }
    gpus.into_iter().next().map(|gpu| Setup { gpu, has_aqlprofile: survey.has_aqlprofile })
}
