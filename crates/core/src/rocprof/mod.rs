//! `rocprof`: traces a program into a capture, and writes rocprof v1's files from that.

mod defaults;
mod merge;
mod results_name;
mod system;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::SystemTime;

use anyhow::{Context, Result};
use hiptracer_collect::{LiveSink, Outcome, say};
use hiptracer_counters::Input;
use hiptracer_formats::rocprof::{self, Options, Writer, Written};
use hiptracer_formats::{Source, ctf};
use hiptracer_model::settings::var;
use hiptracer_model::timeline::{Call, Event, Kernel, Sink, Work, WorkKind};
use hiptracer_vgpu_config::Config;
use tempfile::TempDir;

use crate::counters::Job;
pub use crate::counters::files::input as read_input;
use crate::libraries::{self, Library};
use crate::outputs::{self, Outputs};
use crate::record::{self, Recorder};
use crate::{Variables, gpu, program, source};
pub use defaults::Defaults;
pub use merge::merge;

/// A run of a program under `rocprof`.
#[derive(Clone, Default)]
pub struct Run {
    /// The program and its arguments.
    pub program: Vec<OsString>,
    /// Whether a shell reads those words.
    pub uses_shell: bool,
    /// What the agent must trace for the results.
    pub settings: Variables,
    /// The input file, after which the results are named if there is no `output`.
    pub input: Option<PathBuf>,
    /// A file of further definitions of counters and metrics.
    pub metrics: Option<PathBuf>,
    /// Whether the basic counters behind each metric get columns too.
    pub verbose: bool,
    /// The kernel table, whose base name the other results share.
    pub output: Option<PathBuf>,
    /// Whether a result may replace an input, or a file of another kind.
    pub force: bool,
    /// The folder below which the raw text files are kept.
    pub data: Option<PathBuf>,
    /// Whether that folder also gets a CTF trace.
    pub ctf_format: bool,
    /// The folder for the capture during the run.
    pub temporary: Option<PathBuf>,
    /// The virtual GPU to run on, in place of the machine's GPUs.
    pub virtual_gpu: Option<Config>,
}

/// The counters that the input file asks for, if any.
fn job(run: &Run, input: &Input) -> Result<Option<Job>> {
    if input.counters.is_empty() {
        let unused = [("-m", run.metrics.is_some()), ("--verbose", run.verbose)].into_iter().filter(|flag| flag.1);
        unused.for_each(|(flag, _)| say(format_args!("{flag} has no effect: no counters are collected")));
        return Ok(None);
    }
    Job::new(input, run.metrics.as_deref(), run.verbose, run.virtual_gpu.as_ref()).map(Some)
}

/// The sink of `export`.
pub(crate) fn exporter(output: &Path) -> Result<Writer> {
    let base: PathBuf = rocprof::base_of(output);
    if base.starts_with(output) {
        make_folder(output)?;
    }
    Ok(Writer::create(&base, Options::default())?)
}

fn make_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))
}

/// `yymmdd_HHMMSS`, in UTC.
fn time_stamp(seconds: u64) -> String {
    chrono::DateTime::from_timestamp(seconds as i64, 0).unwrap_or_default().format("%y%m%d_%H%M%S").to_string()
}

/// Where the raw files go. rocprof deletes them if that is in the temporary folder.
fn raw_folder(run: &Run, temporary: &Path) -> Result<Option<PathBuf>> {
    let Some(data) = &run.data else { return Ok(None) };
    make_folder(data)?;
    if fs::canonicalize(data)? == fs::canonicalize(temporary)? {
        say(format_args!("no raw files are kept, since -d names the temporary folder; name another to keep them"));
        return Ok(None);
    }
    let time: String = time_stamp(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
    let input: &str = if run.input.is_some() { "input0" } else { "input" };
    Ok(Some(data.join(format!("rpl_data_{time}_{}/{input}_results_{time}", std::process::id()))))
}

/// What the names of the results start with.
fn base(run: &Run) -> PathBuf {
    let stem: &OsStr = run.input.as_deref().and_then(Path::file_stem).unwrap_or("results".as_ref());
    run.output.as_ref().map_or_else(|| results_name::for_this_rank(stem).into(), |output| output.with_extension(""))
}

fn program_command(run: &Run) -> Result<Command> {
    anyhow::ensure!(!run.program.is_empty(), "there is nothing to run");
    let mut words: Vec<OsString> = run.program.clone();
    if run.uses_shell {
        words = vec!["bash".into(), "-c".into(), words.join(OsStr::new(" "))];
    }
    // rocprof looks in the working folder first.
    let here: Vec<OsString> = [Path::new(".").join(&words[0]).into()].into_iter().chain(words[1..].to_vec()).collect();
    program::command(&here).or_else(|_| program::command(&words))
}

/// Passes on the calls and kernels that the results have, under the same names.
struct Shown<S>(S, Options);

impl<S: Sink> Sink for Shown<S> {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        let Shown(sink, options) = self;
        match *event {
            Event::Call(call) if !options.shows(&call) => Ok(()),
            Event::Call(call) => {
                sink.event(&Event::Call(Call { kernel: call.kernel.map(|name| options.kernel_name(name)), ..call }))
            }
            Event::Work(work @ Work { kind: WorkKind::Kernel(kernel), .. }) => {
                let kind = WorkKind::Kernel(Kernel { name: options.kernel_name(kernel.name), ..kernel });
                let is_kept: bool = options.filter.keeps_at_any_place(work.device, &kernel);
                if is_kept { sink.event(&Event::Work(Work { kind, ..work })) } else { Ok(()) }
            }
            _ => sink.event(event),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    fn finish(&mut self) -> io::Result<()> {
        self.0.finish()
    }
}

/// Traces a program, with the counters of `input`, into the results that `options` chooses. Returns how it ended.
pub fn trace(run: &Run, input: &Input, mut options: Options) -> Result<ExitStatus> {
    let mut job: Option<Job> = job(run, input)?;
    let command: Command = program_command(run)?;
    let given = [&run.input, &run.metrics].into_iter().flatten().map(|path| path.as_os_str());
    let inputs = given.chain([command.get_program()]).chain(command.get_args());
    let files: Vec<PathBuf> = rocprof::result_files(&base(run), &options);
    Outputs { files, kind: outputs::ROCPROF_OR_PASS, force: run.force }.check(inputs)?;
    let agent: PathBuf = Library::Agent.path()?;
    let virtual_gpu = run.virtual_gpu.as_ref();
    gpu::require(virtual_gpu)?;

    let temporary: PathBuf = run.temporary.clone().unwrap_or_else(std::env::temp_dir);
    make_folder(&temporary)?;
    options.raw_folder = raw_folder(run, &temporary)?;
    let mut writer = Writer::create(&base(run), options.clone())?;
    let folder = TempDir::with_prefix_in("hiptracer-", &temporary)
        .with_context(|| format!("cannot write in {}; name another folder with -t", temporary.display()))?;
    let mut variables: Variables = run.settings.clone();
    variables.push((var::OUTPUT, record::literal_output(&folder.path().join("capture.db"))));
    if run.ctf_format && options.filter.range.is_some() {
        say(format_args!("range has no effect on the CTF trace, which is written before dispatches are numbered"));
    }
    let ctf: Option<PathBuf> = run.data.as_ref().filter(|_| run.ctf_format).map(|data| data.join("CTF_trace"));
    // Counters are known only after the last pass, so with them the trace is written then.
    let [live, late] = [job.is_none(), job.is_some()].map(|is_due| ctf.as_deref().filter(|_| is_due));
    let late = late.map(|folder| ctf::Export::create(folder, ctf::Layout::Plugin, source::tell)).transpose()?;
    let live: Option<ctf::Live> =
        live.map(ctf::Live::create).transpose()?.inspect(|ctf| say(format_args!("writing {}", ctf.folder().display())));
    let live: Option<LiveSink> = live.map(|ctf| Box::new(Shown(ctf, options.clone())) as LiveSink);

    let commands = || Ok(vec![libraries::preloading(program_command(run)?, Some(&agent), virtual_gpu)?]);
    let recorder = Recorder { agent: &agent, commands: &commands, shows_bar: true, live, on_poll: &|| {} };
    if let Some(job) = &mut job {
        job.temporary = temporary;
        // The kernel table has the kernels with which HIP copies and fills, unless those are shown as operations.
        job.runtime_kernels = !options.operations;
    }
    let (status, outcome) = recorder.run(job, &variables)?;
    let written: Result<()> = match outcome {
        Some(ref outcome @ Outcome { path: Some(ref capture), .. }) => {
            program::warn_if_unhooked(&run.program[0], outcome);
            if options.statistics {
                let failed = |error: &anyhow::Error| say(format_args!("sysinfo.txt is empty: {error:#}"));
                writer.options().system = Some(system::describe(virtual_gpu).inspect_err(failed).unwrap_or_default());
            }
            convert(capture, writer, late.map(|ctf| Shown(ctf, options)))
                .with_context(|| format!("the run is kept in {}", capture.display()))
        }
        _ => Err(anyhow::anyhow!("no results are written; what was traced is in {}", folder.path().display())),
    };
    if let Err(error) = written {
        drop(folder.keep());
        if status.success() {
            return Err(error);
        }
        say(format_args!("{error:#}"));
    }
    Ok(status)
}

/// Writes the results from the capture, without repeating the problems that recording it has reported.
fn convert(capture: &Path, mut writer: Writer, ctf: Option<Shown<ctf::Export>>) -> Result<()> {
    writer.options().raw_folder.as_deref().map(make_folder).transpose()?;
    let source = Source::open(&[capture.into()])?;
    if let Some(mut ctf) = ctf {
        source.read(&mut ctf)?;
        ctf.finish()?;
    }
    source.read(&mut writer)?;
    write(writer)
}

fn write(mut writer: Writer) -> Result<()> {
    let Written { files, dispatches, kept } = writer.write()?;
    let Options { filter, raw_folder, counted_only, .. } = writer.options();
    if kept == 0 && !*counted_only && *filter != Default::default() {
        say(format_args!("none of {dispatches} dispatches matched the input file's filters ({filter})"));
    }
    let names: Vec<String> = files.iter().chain(&*raw_folder).map(|file| file.display().to_string()).collect();
    say(format_args!("wrote {}", names.join(", ")));
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn time_stamps_follow_the_calendar() {
        let stamps: [String; 3] = [0, 1_709_251_199, 1_767_225_600].map(super::time_stamp);
        assert_eq!(stamps, ["700101_000000", "240229_235959", "260101_000000"]);
    }
}
