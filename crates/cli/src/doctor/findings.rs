//! What the checks found: on the screen as they go, and in the report.

use std::fmt::{Display, Write as _};
use std::io::Write;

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
/// Of these it says only that they are set.
const NAMED: [&str; 4] = ["LD_PRELOAD", "LD_LIBRARY_PATH", "HSA_TOOLS_LIB", "ROCP_TOOL_LIBRARIES"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grade {
    Ok,
    /// Something cannot be had here, and the rest is not harmed.
    Limited,
    Failed,
}

#[derive(Debug)]
pub struct Finding {
    pub grade: Grade,
    pub text: String,
    pub remedy: Option<String>,
}

impl Finding {
    pub fn ok(text: impl Display) -> Finding {
        Finding { grade: Grade::Ok, text: text.to_string(), remedy: None }
    }

    pub fn limited(text: impl Display, remedy: impl Display) -> Finding {
        Finding { grade: Grade::Limited, text: text.to_string(), remedy: Some(remedy.to_string()) }
    }

    pub fn failed(text: impl Display, remedy: impl Display) -> Finding {
        Finding { grade: Grade::Failed, ..Finding::limited(text, remedy) }
    }

    /// A failure whose message is another command's, which has its remedy after a semicolon.
    pub fn of_error(error: impl Display) -> Finding {
        let message: String = format!("{error:#}");
        let (text, remedy): (&str, &str) = message.split_once("; ").unwrap_or((&message, "see the message"));
        Finding::failed(text, remedy)
    }
}

#[derive(Default)]
pub struct Findings {
    shown: String,
    failed: Vec<String>,
    limited: Vec<String>,
}

impl Findings {
    fn show(&mut self, lines: &str) {
        // A reader that has gone away does not stop the report.
        let _ = writeln!(std::io::stdout(), "{lines}");
        let _ = writeln!(self.shown, "{lines}");
    }

    /// Shows a finding, and says whether what depends on it can go on.
    pub fn add(&mut self, subject: &str, Finding { grade, text, remedy }: Finding) -> bool {
        let (word, list): (&str, Option<&mut Vec<String>>) = match grade {
            Grade::Ok => ("ok", None),
            Grade::Limited => ("limited", Some(&mut self.limited)),
            Grade::Failed => ("FAILED", Some(&mut self.failed)),
        };
        list.into_iter().for_each(|list| list.push(subject.into()));
        let text: String = remedy.into_iter().fold(text, |text, remedy| format!("{text}\nRemedy: {remedy}"));
        self.show(&format!("{word:<8} {subject:<13} {}", text.replace('\n', &format!("\n{:23}", ""))));
        grade != Grade::Failed
    }

    /// Shows the last line, and says whether nothing failed.
    pub fn conclude(&mut self, what: &str) -> bool {
        let line: String = match (&self.failed[..], &self.limited[..]) {
            ([], []) => format!("{what} PASSED"),
            ([], limited) => format!("{what} PASSED, with limits: {}", limited.join(", ")),
            (failed, _) => format!("{what} FAILED: {}", failed.join(", ")),
        };
        self.show(&line);
        self.failed.is_empty()
    }

    /// All that was shown, with the settings that matter and what each step printed.
    pub fn report(&self, log: &str) -> String {
        let values = SHOWN.iter().filter_map(|name| Some(format!("{name}={}\n", std::env::var_os(name)?.display())));
        let names = NAMED.iter().filter_map(|name| std::env::var_os(name).map(|_| format!("{name} is set\n")));
        let variables: String = values.chain(names).collect();
        let variables: &str = if variables.is_empty() { "None that matter is set.\n" } else { &variables };
        let report: String = format!("{}\nVariables\n\n{variables}\nSteps\n{log}", self.shown);
        let home: String = std::env::var("HOME").unwrap_or_default();
        match home.trim_end_matches('/') {
            home if home.starts_with('/') => report.replace(&format!("{home}/"), "~/"),
            _ => report,
        }
    }
}
