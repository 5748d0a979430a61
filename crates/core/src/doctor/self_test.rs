//! The built-in kernels through each tool. A step that fails does not stop the others, so that one report shows all.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use hiptracer_codeobj::{CodeObject, Target};
use hiptracer_selftest::{ITEMS, KERNELS};
use hiptracer_store::Capture;

use super::checks;
use super::findings::{Finding, Findings};
use super::part::{CODE, TARGET, WRONG};
use super::runner::{Ran, Runner};
use super::runtime::{self, Setup};

const REPORT_IT: &str = "report it as a bug of hiptracer's, with the report attached";
const NOT_OURS: &str = "nothing was being traced, so look to the GPU, its driver and ROCm; a null device always fails";
/// From gfx10 on, the counters' clock is off at the usual level of power management.
const SILENT_COUNTERS: &str = "stop other profilers; on gfx10 and later, write profile_standard to \
    /sys/class/drm/cardN/device/power_dpm_force_performance_level; if that does not help, report it";

struct Test<'a, 'options> {
    runner: &'a mut Runner<'options>,
    setup: &'a Setup,
    /// Whether the kernels give the right results with no tool. If not, the tools are not blamed for them.
    computes: bool,
    lacks_atomics: bool,
}

fn without_atomics() -> Finding {
    Finding::limited("the GPU has no PCIe atomics, which probes need", "record here, and replay with --virtual-gpu")
}

impl Test<'_, '_> {
    fn compile(&mut self) -> Result<Finding> {
        fs::write(self.runner.path(TARGET), &self.setup.gpu.target)?;
        self.runner.run("doctor --part compile")?.ended_with(&[0])?;
        Ok(Finding::ok(format!("{} kernels for {}, by ROCm's comgr", KERNELS.len(), self.setup.gpu.target)))
    }

    fn plain(&mut self) -> Result<Finding> {
        self.runner.run("doctor --part kernels")?.ended_with(&[0])?;
        self.computes = true;
        Ok(Finding::ok("their results are right"))
    }

    /// Runs the kernels under a tool.
    fn under(&mut self, tool: &str, file: &str) -> Result<Capture> {
        let codes: &[u8] = if self.computes { &[0] } else { &[0, WRONG] };
        self.runner.run(&format!("{tool} -o {file} -- PART kernels"))?.ended_with(codes)?;
        Ok(Capture::open(&self.runner.path(file))?)
    }

    fn timeline(&mut self, command: &str) -> Result<Finding> {
        let capture: Capture = self.under(command, &format!("{command}.db"))?;
        checks::timeline(&capture)?;
        Ok(match capture.problems()?.first() {
            None => Finding::ok("the kernels and copies are there, with their calls and times"),
            Some(problem) => Finding::limited(problem, "if the message names no setting to change, report it"),
        })
    }

    fn replay(&mut self) -> Result<Finding> {
        let ran: Ran = self.runner.run("replay record.db")?;
        let verdict: Option<String> = ran.output.lines().find(|line| line.starts_with("REPLAY ")).map(String::from);
        let Some(verdict) = verdict else {
            ran.ended_with(&[0])?;
            bail!("it gave no verdict");
        };
        if !self.computes {
            return Ok(Finding::failed("it ran, but there are no right results to compare", "fix the kernels first"));
        }
        let expected: String = format!("REPLAY VERIFIED: {} results checked, all equal", KERNELS.len());
        ensure!(ran.status.success() && verdict.starts_with(&expected), "{verdict}");
        Ok(Finding::ok(verdict))
    }

    fn memtrace(&mut self) -> Result<Finding> {
        if let Some(lack) = runtime::lack_of_probes(&self.setup.gpu) {
            return Ok(lack);
        }
        let capture: Capture = self.under("record -t memtrace", "memtrace.db")?;
        // Only the agent learns that the GPU's link cannot serve probes.
        self.lacks_atomics = capture.problems()?.iter().any(|problem| problem.message.contains("no PCIe atomics"));
        if self.lacks_atomics {
            return Ok(without_atomics());
        }
        checks::accesses(&capture)?;
        Ok(Finding::ok(format!("every access of {ITEMS} work-items in each kernel is there")))
    }

    fn counters(&mut self) -> Result<Finding> {
        if let Some(lack) = runtime::lack_of_counters(&self.setup.gpu, self.setup.has_aqlprofile) {
            return Ok(lack);
        }
        if self.lacks_atomics && !self.setup.has_aqlprofile {
            return Ok(without_atomics());
        }
        let code: Vec<u8> = fs::read(self.runner.path(CODE))?;
        let wave_size: u32 = CodeObject::parse(&code)?.kernels()?.first().context("no kernel")?.wavefront_size;
        let may_draw: bool = Target::from_name(&self.setup.gpu.target).is_none_or(|it| it.generation >= 10);
        let source: String =
            checks::waves(&self.under("trace --pmc SQ_WAVES", "counters.db")?, wave_size.max(1), may_draw)?;
        Ok(match (source.contains("instrumented"), self.setup.has_aqlprofile) {
            (false, _) => Finding::ok(format!("SQ_WAVES is right, from {source} counters")),
            (true, false) => Finding::ok("SQ_WAVES is right, by instrumentation"),
            (true, true) => Finding::failed("the GPU's counters gave nothing, so probes counted", SILENT_COUNTERS),
        })
    }
}

pub fn run(runner: &mut Runner, setup: &Setup, findings: &mut Findings) {
    let mut test = Test { runner, setup, computes: false, lacks_atomics: false };
    let mut step = |subject: &str, found: Result<Finding>, remedy: &str| {
        findings.add(subject, found.unwrap_or_else(|error| Finding::failed(format!("{error:#}"), remedy)))
    };
    if !step("Compile", test.compile(), "install the comgr of this ROCm; if it is there, report it") {
        return;
    }
    step("Kernels", test.plain(), NOT_OURS);
    let unless_kernels = |remedy: &'static str| if test.computes { remedy } else { "fix the kernels first" };
    let [ours, silent]: [&str; 2] = [REPORT_IT, SILENT_COUNTERS].map(unless_kernels);
    step("Trace", test.timeline("trace"), ours);
    if step("Record", test.timeline("record"), ours) {
        step("Replay", test.replay(), ours);
    }
    step("Memtrace", test.memtrace(), ours);
    step("Count", test.counters(), if setup.has_aqlprofile { silent } else { ours });
}
