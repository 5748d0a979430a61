//! Standing in for rtg_tracer, when this library is loaded by its name: the `RTG_*` variables and `HCC_PROFILE`.

use std::env;
use std::error::Error;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use hiptracer_collect::guard::{Guard, Kind, head};
use hiptracer_collect::{LiveSink, say};
use hiptracer_live::rtg::{Layout, Live, Style, begins_with_a_line};
use hiptracer_model::timeline::{Domain, Problem};
use hiptracer_rocm::calls::{CALLS, Call, Entry};

use crate::library;

const LIBRARY: &str = "rtg_tracer.so";

const FILENAME: &str = "RTG_FILENAME";
const FILE_PREFIX: &str = "RTG_FILE_PREFIX";
const LEGACY_PRINTF: &str = "RTG_LEGACY_PRINTF";
const DEMANGLE: &str = "RTG_DEMANGLE";
const VERBOSE: &str = "RTG_VERBOSE";
const HCC_PROFILE: &str = "HCC_PROFILE";
const HIP_FILTER: [&str; 2] = ["RTG_HIP_API_FILTER", "RTG_HIP_API_FILTER_OUT"];
const HSA_FILTER: [&str; 2] = ["RTG_HSA_API_FILTER", "RTG_HSA_API_FILTER_OUT"];
/// The switches that `HCC_PROFILE` overrules, with their defaults.
const SWITCHES: [(&str, bool); 4] =
    [("RTG_HIP_API_ARGS", false), ("RTG_HSA_HOST_DISPATCH", false), ("RTG_PROFILE", true), ("RTG_PROFILE_COPY", true)];
const NO_BACKTRACES: &str = "no backtraces are taken; `hiptracer trace` records each allocation with its release";
/// The switches that have no effect in hiptracer, each with the reason.
const IDLE: [(&str, &str); 3] = [
    ("RTG_HIP_MEMORY_BACKTRACE", NO_BACKTRACES),
    ("RTG_HSA_MEMORY_BACKTRACE", NO_BACKTRACES),
    ("RTG_RPD", "the trace is text; `hiptracer export --format rocpd` makes a database of it"),
];

/// What the variables ask for.
pub struct Rtg {
    hip: Filter,
    hsa: Filter,
    pub format: TextFormat,
}

/// Which lines are written, and where.
pub struct TextFormat {
    pub style: Style,
    pub layout: Layout,
    pub demangles: bool,
}

/// Chooses calls by parts of their names.
#[derive(Default)]
struct Filter {
    keep: Vec<String>,
    drop: Vec<String>,
}

/// Reads variables, and keeps the value that each is taken to have.
#[derive(Default)]
struct Variables(Vec<(&'static str, OsString)>);

impl Variables {
    fn text(&mut self, name: &'static str, default: &str) -> OsString {
        let value: OsString = env::var_os(name).unwrap_or_else(|| default.into());
        self.0.push((name, value.clone()));
        value
    }

    /// Reads a boolean variable. As in rtg_tracer, only its first character counts.
    fn switch(&mut self, name: &'static str, default: bool) -> bool {
        let value: OsString = self.text(name, if default { "1" } else { "0" });
        let first: u8 = value.as_encoded_bytes().first().map_or(b'0', u8::to_ascii_lowercase);
        let is_on: bool = matches!(first, b't' | b'y' | b'1'..=b'9');
        if !is_on && !b"0fn".contains(&first) && !value.eq_ignore_ascii_case("off") {
            say(format_args!("{name}={} counts as false, as it does for rtg_tracer; use 1", value.display()));
        }
        is_on
    }

    fn filter(&mut self, [keep, drop]: [&'static str; 2], default: &str) -> Filter {
        let [mut keep, drop]: [Vec<String>; 2] = [(keep, default), (drop, "")].map(|(name, default)| {
            let list: String = self.text(name, default).to_string_lossy().into();
            list.split(',').map(str::trim).filter(|word| !word.is_empty()).map(String::from).collect()
        });
        keep.extend((keep.is_empty() && !drop.is_empty()).then(|| "all".into()));
        Filter { keep, drop }
    }

    /// One file, as rtg_tracer wrote in 2021, unless a variable of its 2025 version asks for that version's files.
    fn layout(&mut self, hcc: bool) -> Layout {
        let pid: String = std::process::id().to_string();
        let one_file: bool = self.switch(LEGACY_PRINTF, false);
        let or = |value: OsString, default: &str| if value.is_empty() { default.into() } else { value };
        let name = self.text(FILENAME, "rtg_trace.txt");
        let prefix = self.text(FILE_PREFIX, "");
        if prefix.is_empty() && (!one_file || is_set(FILENAME)) {
            return Layout::File([or(name, "rtg_trace.txt"), pid.into()].join(".".as_ref()).into());
        }
        if is_set(FILENAME) {
            say(format_args!("{FILENAME} has no effect, since {FILE_PREFIX} is set"));
        }
        let mut path: Vec<u8> = or(prefix, "rtg_trace_%p").into_vec();
        if let Some(at) = path.windows(2).position(|pair| pair == b"%p") {
            path.splice(at..at + 2, pid.bytes());
        }
        match one_file || hcc {
            true => Layout::File(OsString::from_vec([&path, &b".txt"[..]].concat()).into()),
            false => Layout::Threads(OsString::from_vec(path).into()),
        }
    }
}

fn is_set(name: &str) -> bool {
    env::var_os(name).is_some_and(|value| !value.is_empty())
}

fn matches(word: &str, call: &Call) -> bool {
    match word {
        "all" | "*" => true,
        "core" => matches!(call.entry, Entry::HsaCore(_)),
        "ext" if call.domain() == Domain::Hsa => matches!(call.entry, Entry::HsaAmd(_)),
        part => call.name.contains(part),
    }
}

impl Filter {
    fn keeps(&self, call: &Call) -> bool {
        let Filter { keep, drop } = self;
        keep.iter().any(|word| matches(word, call)) && !drop.iter().any(|part| call.name.contains(part))
    }

    fn note_idle_words(&self, variable: &str, domain: Domain) {
        let is_idle = |word: &&String| !CALLS.iter().any(|call| call.domain() == domain && matches(word, call));
        for word in self.keep.iter().filter(is_idle) {
            say(format_args!("{variable}: no call's name holds {word:?}"));
        }
    }
}

impl Rtg {
    /// Reads the variables, if this library goes by rtg_tracer's name.
    pub fn if_asked() -> Option<Rtg> {
        if !library::own_path()?.to_bytes().ends_with(LIBRARY.as_bytes()) {
            if env::var_os("HSA_TOOLS_LIB").is_some_and(|list| list.to_string_lossy().contains(LIBRARY)) {
                say(format_args!("hiptracer was loaded by another name first, so its {LIBRARY} writes no text"));
            }
            return None;
        }
        let mut variables = Variables::default();
        let hcc: bool = variables.switch(HCC_PROFILE, false);
        let [hip_arguments, host_lines, packets, copies] =
            SWITCHES.map(|(name, default)| variables.switch(name, default));
        let mut rtg = Rtg {
            hip: variables.filter(HIP_FILTER, "all"),
            hsa: variables.filter(HSA_FILTER, ""),
            format: TextFormat {
                style: Style { hcc, hip_arguments, host_lines, packets, copies },
                layout: variables.layout(hcc),
                demangles: variables.switch(DEMANGLE, !hcc),
            },
        };
        if hcc {
            (rtg.hip, rtg.hsa, rtg.format.style) = (Filter::default(), Filter::default(), Style::HCC);
            let overruled = SWITCHES.map(|switch| switch.0).into_iter().chain(HIP_FILTER).chain(HSA_FILTER);
            overruled
                .filter(|name| is_set(name))
                .for_each(|name| say(format_args!("{name} has no effect with {HCC_PROFILE}")));
        } else if host_lines && !packets {
            say(format_args!("{} has no effect without {}", SWITCHES[1].0, SWITCHES[2].0));
        }
        rtg.hip.note_idle_words(HIP_FILTER[0], Domain::Hip);
        rtg.hsa.note_idle_words(HSA_FILTER[0], Domain::Hsa);
        rtg.describe(variables);
        Some(rtg)
    }

    fn describe(&self, mut variables: Variables) {
        for (name, why) in IDLE.into_iter().filter(|(name, _)| variables.switch(name, false)) {
            say(format_args!("{name} has no effect: {why}"));
        }
        let is_verbose: bool = variables.switch(VERBOSE, false);
        for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            if name.starts_with("RTG_") && variables.0.iter().all(|known| known.0 != name) {
                say(format_args!("{name} has no effect: rtg_tracer has no such variable; {VERBOSE}=1 lists them"));
            }
        }
        for (name, value) in variables.0.iter().filter(|_| is_verbose) {
            say(format_args!("{name:<25} = {}", value.display()));
        }
        if env::var_os(VERBOSE).is_some_and(|level| level == "2") {
            for call in CALLS.iter().filter(|call| call.domain() == Domain::Hip) {
                say(format_args!("HIP API {} {}", if self.wants(call) { "keep" } else { "skip" }, call.name));
            }
        }
    }

    /// Whether a function's calls get lines.
    pub fn wants(&self, call: &Call) -> bool {
        match call.domain() {
            Domain::Hip => self.hip.keeps(call),
            Domain::Hsa => self.hsa.keeps(call),
            _ => false,
        }
    }
}

impl TextFormat {
    /// Begins the trace. Unless `is_forced`, it replaces no file but an earlier trace.
    pub fn begin(&self, is_forced: bool) -> Result<LiveSink, Box<dyn Error>> {
        let trace = Kind { name: "a trace in rtg_tracer's lines", recognises: |path| begins_with_a_line(&head(path)) };
        Guard::new(is_forced).check(self.layout.path(), trace).map_err(hiptracer_collect::Error::from)?;
        let tell =
            |problem: &Problem| say(format_args!("{} ({}): {}", problem.kind.name(), problem.count, problem.message));
        let sink: LiveSink = Box::new(Live::create(self.layout.clone(), self.style, tell)?);
        say(format_args!("tracing into {}", self.layout.path().display()));
        Ok(sink)
    }
}
