//! What the checks found, and the report of it.

use std::fmt::{self, Display};

/// The only variables whose values a report has. They choose a ROCm or a GPU, or change how it works.
const SHOWN: [&str; 11] = [
    "ROCM_PATH",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "GPU_MAX_HW_QUEUES",
    "HIP_FORCE_DEV_KERNARG",
    "HSA_OVERRIDE_GFX_VERSION",
    "HSA_ENABLE_SDMA",
    "HSA_RESERVE_SVM",
    "HSA_XNACK",
];
/// The variables of which a report says only that they are set.
const NAMED: [&str; 4] = ["LD_PRELOAD", "LD_LIBRARY_PATH", "HSA_TOOLS_LIB", "ROCP_TOOL_LIBRARIES"];

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Grade {
    /// All is well.
    Ok,
    /// One feature is unavailable here, and the others work.
    Limited,
    /// hiptracer will not work until this is fixed.
    #[strum(serialize = "FAILED")]
    Failed,
}

/// The result of one check.
#[derive(Debug)]
pub struct Finding {
    /// How the check went.
    pub grade: Grade,
    /// What it found.
    pub text: String,
    /// What the user can do, unless all is well.
    pub remedy: Option<String>,
}

impl Finding {
    pub(super) fn ok(text: impl Display) -> Finding {
        Finding { grade: Grade::Ok, text: text.to_string(), remedy: None }
    }

    pub(super) fn limited(text: impl Display, remedy: impl Display) -> Finding {
        Finding { grade: Grade::Limited, text: text.to_string(), remedy: Some(remedy.to_string()) }
    }

    pub(super) fn failed(text: impl Display, remedy: impl Display) -> Finding {
        Finding { grade: Grade::Failed, ..Finding::limited(text, remedy) }
    }

    /// A failure whose message is another command's, which has its remedy after a semicolon.
    pub(super) fn of_error(error: impl Display) -> Finding {
        let message: String = format!("{error:#}");
        let (text, remedy): (&str, &str) = message.split_once("; ").unwrap_or((&message, "see the message"));
        Finding::failed(text, remedy)
    }

    /// The finding as a row of doctor's table, which may take several lines.
    pub fn row(&self, subject: &str) -> String {
        let text: String =
            self.remedy.iter().fold(self.text.clone(), |text, remedy| format!("{text}\nRemedy: {remedy}"));
        format!("{:<8} {subject:<13} {}", self.grade, text.replace('\n', &format!("\n{:23}", "")))
    }
}

/// Gets each finding, with its subject, as soon as it is known.
pub type OnFinding<'a> = &'a dyn Fn(&str, &Finding);

/// What the checks have found. It displays as doctor's last line.
pub struct Findings<'a> {
    /// Each finding, with its subject.
    pub all: Vec<(String, Finding)>,
    pub(super) is_self_test: bool,
    pub(super) on_finding: OnFinding<'a>,
}

impl Display for Findings<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what: &str = if self.is_self_test { "SELF-TEST" } else { "CHECKS" };
        match (&self.subjects(Grade::Failed)[..], &self.subjects(Grade::Limited)[..]) {
            ([], []) => write!(f, "{what} PASSED"),
            ([], limited) => write!(f, "{what} PASSED, with limits: {}", limited.join(", ")),
            (failed, _) => write!(f, "{what} FAILED: {}", failed.join(", ")),
        }
    }
}

impl Findings<'_> {
    /// The subjects of the findings that have this grade.
    pub fn subjects(&self, grade: Grade) -> Vec<&str> {
        self.all.iter().filter(|(_, finding)| finding.grade == grade).map(|(subject, _)| subject.as_str()).collect()
    }

    /// Adds a finding, and returns whether the checks that depend on it can go on.
    pub(super) fn add(&mut self, subject: &str, finding: Finding) -> bool {
        (self.on_finding)(subject, &finding);
        self.all.push_mut((subject.into(), finding)).1.grade != Grade::Failed
    }

    /// All findings, with the settings that matter and what each step printed.
    pub(super) fn report(&self, log: &str) -> String {
        let values = SHOWN.iter().filter_map(|name| Some(format!("{name}={}\n", std::env::var_os(name)?.display())));
        let names = NAMED.iter().filter_map(|name| std::env::var_os(name).map(|_| format!("{name} is set\n")));
        let variables: String = values.chain(names).collect();
        let variables: &str = if variables.is_empty() { "None that matter is set.\n" } else { &variables };
        let rows: String = self.all.iter().map(|(subject, finding)| finding.row(subject) + "\n").collect();
        let report: String = format!("{rows}{self}\n\nVariables\n\n{variables}\nSteps\n{log}");
        let home: String = std::env::var("HOME").unwrap_or_default();
        match home.trim_end_matches('/') {
            home if home.starts_with('/') => report.replace(&format!("{home}/"), "~/"),
            _ => report,
        }
    }
}
