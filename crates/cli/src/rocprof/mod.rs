//! `rocprof`: traces a program into a capture, and writes rocprof v1's files from that.

mod defaults;
mod flags;
mod merge;
mod results_name;
mod system;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::SystemTime;

use anyhow::{Context, Result};
use hiptracer_collect::{LiveSink, Outcome, Progress, say};
use hiptracer_counters::Input;
use hiptracer_formats::rocprof::{self, Options, Writer, Written};
use hiptracer_formats::{Source, ctf};
use hiptracer_model::settings::var;
use hiptracer_model::timeline::{Call, Event, Kernel, Sink, Work, WorkKind};
use tempfile::TempDir;

use crate::args::Variables;
use crate::counters::{Job, files, list};
use crate::libraries::{self, Library};
use crate::{gpu, outputs, program, record, signals, source};
use defaults::Defaults;
use flags::{Flags, Switch};

/// Acts on the words that follow `rocprof`.
pub fn command(words: &[OsString]) -> Result<ExitCode> {
    let flags: Flags = match Flags::read(words) {
        Ok(flags) => flags,
        Err(error) => return Ok(error.print().map(|()| ExitCode::from(error.exit_code() as u8))?),
    };
    if flags.list_basic || flags.list_derived {
        return list::as_rocprof(flags.list_derived, flags.metrics.as_deref(), flags.gpu.virtual_gpu.as_ref());
    }
    let input: Input = flags.input.as_deref().map(files::input).transpose()?.unwrap_or_default();
    let defaults: Defaults = Defaults::find()?;
    [&flags.notes, &input.notes, &defaults.notes].into_iter().flatten().for_each(|note| say(format_args!("{note}")));
    let options: Options = flags.options(&input, &defaults);
    match flags.output.as_deref().filter(|_| flags.merge_traces) {
        Some(folder) => merge::merge(&flags, folder, options).map(|()| ExitCode::SUCCESS),
        None => trace(&flags, options, job(&flags, &input)?).map(signals::end_as),
    }
}

/// The counters that the input file asks for, if any.
fn job(flags: &Flags, input: &Input) -> Result<Option<Job>> {
    if input.counters.is_empty() {
        let unused = [("-m", flags.metrics.is_some()), ("--verbose", flags.verbose)].into_iter().filter(|flag| flag.1);
        unused.for_each(|(flag, _)| say(format_args!("{flag} has no effect: no counters are collected")));
        return Ok(None);
    }
    Job::new(input, flags.metrics.as_deref(), flags.verbose, flags.gpu.virtual_gpu.as_ref()).map(Some)
}

/// The sink of `export`.
pub fn exporter(output: &Path) -> Result<Writer> {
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
    let (mut year, mut month, mut day): (u64, u64, u64) = (1970, 1, seconds / 86_400);
    loop {
        let days: u64 = if month == 2 { 28 + u64::from(year % 4 == 0) } else { 30 + (month + month / 8) % 2 };
        let Some(rest) = day.checked_sub(days) else { break };
        (year, month, day) = (year + month / 12, month % 12 + 1, rest);
    }
    let (hour, minute, second): (u64, u64, u64) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    format!("{:02}{month:02}{:02}_{hour:02}{minute:02}{second:02}", year % 100, day + 1)
}

/// Where the raw files go. rocprof deletes them if that is in the temporary folder.
fn raw_folder(flags: &Flags, temporary: &Path) -> Result<Option<PathBuf>> {
    let Some(data) = &flags.data else { return Ok(None) };
    make_folder(data)?;
    if fs::canonicalize(data)? == fs::canonicalize(temporary)? {
        say(format_args!("no raw files are kept, since -d names the temporary folder; name another to keep them"));
        return Ok(None);
    }
    let time: String = time_stamp(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
    let input: &str = if flags.input.is_some() { "input0" } else { "input" };
    Ok(Some(data.join(format!("rpl_data_{time}_{}/{input}_results_{time}", std::process::id()))))
}

/// What the names of the results start with.
fn base(flags: &Flags) -> PathBuf {
    let stem: &OsStr = flags.input.as_deref().and_then(Path::file_stem).unwrap_or("results".as_ref());
    flags.output.as_ref().map_or_else(|| results_name::for_this_rank(stem).into(), |output| output.with_extension(""))
}

fn program_command(flags: &Flags) -> Result<Command> {
    let mut words: Vec<OsString> = flags.program.clone();
    if flags.cmd_qts == Switch::Off {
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
                let kind: WorkKind = WorkKind::Kernel(Kernel { name: options.kernel_name(kernel.name), ..kernel });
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

fn trace(flags: &Flags, mut options: Options, job: Option<Job>) -> Result<ExitStatus> {
    let command: Command = program_command(flags)?;
    let given = [&flags.input, &flags.metrics].into_iter().flatten().map(|path| path.as_os_str());
    let inputs = given.chain([command.get_program()]).chain(command.get_args());
    flags.force.files(outputs::rocprof_results(&base(flags), &options, outputs::ROCPROF_OR_PASS)).check(inputs)?;
    let agent: PathBuf = Library::Agent.path()?;
    let virtual_gpu = flags.gpu.virtual_gpu.as_ref();
    gpu::require(virtual_gpu)?;

    let temporary: PathBuf = flags.temporary.clone().unwrap_or_else(std::env::temp_dir);
    make_folder(&temporary)?;
    options.raw_folder = raw_folder(flags, &temporary)?;
    let mut writer: Writer = Writer::create(&base(flags), options.clone())?;
    let folder: TempDir = TempDir::with_prefix_in("hiptracer-", &temporary)
        .with_context(|| format!("cannot write in {}; name another folder with -t", temporary.display()))?;
    let mut variables: Variables = flags.variables(&options);
    // In the name of a capture, % stands for other things.
    variables.push((var::OUTPUT, folder.path().join("capture.db").to_string_lossy().replace('%', "%%").into()));
    if flags.ctf_format && options.filter.range.is_some() {
        say(format_args!("range has no effect on the CTF trace, which is written before dispatches are numbered"));
    }
    let ctf: Option<PathBuf> = flags.data.as_ref().filter(|_| flags.ctf_format).map(|data| data.join("CTF_trace"));
    // Counters are known only after the last pass, so with them the trace is written then.
    let [live, late] = [job.is_none(), job.is_some()].map(|is_due| ctf.as_deref().filter(|_| is_due));
    let late = late.map(|folder| ctf::Export::create(folder, ctf::Layout::Plugin, source::tell)).transpose()?;
    let live: Option<ctf::Live> =
        live.map(ctf::Live::create).transpose()?.inspect(|ctf| say(format_args!("writing {}", ctf.folder().display())));
    let mut live: Option<LiveSink> = live.map(|ctf| Box::new(Shown(ctf, options.clone())) as LiveSink);

    let mut run = |variables: &Variables| {
        let mut command: Command = program_command(flags)?;
        libraries::preload(&mut command, Some(&agent), virtual_gpu)?;
        record::record(vec![command], &agent, variables, Progress::new(true), live.take())
    };
    let (status, outcome) = match job {
        Some(job) => job.for_rocprof(&temporary, !options.operations).run(&variables, run)?,
        None => run(&variables)?,
    };
    let written: Result<()> = match outcome {
        Some(Outcome { path: Some(capture), summary }) => {
            if summary.processes == 0 {
                let name: &OsString = &flags.program[0];
                say(format_args!("no GPU runtime was hooked in {}: {}", name.display(), program::why_unhooked(name)));
            }
            if options.statistics {
                let failed = |error: &anyhow::Error| say(format_args!("sysinfo.txt is empty: {error:#}"));
                writer.options().system = Some(system::describe(virtual_gpu).inspect_err(failed).unwrap_or_default());
            }
            convert(&capture, writer, late.map(|ctf| Shown(ctf, options)))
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

/// The capture's problems have been told already.
fn convert(capture: &Path, mut writer: Writer, ctf: Option<Shown<ctf::Export>>) -> Result<()> {
    writer.options().raw_folder.as_deref().map(make_folder).transpose()?;
    let source: Source = Source::open(&[capture.into()])?;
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
