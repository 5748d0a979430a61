//! Other tools' traces, through their readers into a report and into the drop-in commands.

use std::io;
use std::path::{Path, PathBuf};

use hiptracer_analysis::counters::Summary;
use hiptracer_analysis::run::{Analysis, Options};
use hiptracer_formats::rtg::{self, Traces, rpt, timeline};
use hiptracer_formats::{Format, Source, kineto};
use hiptracer_model::timeline::{Event, Sink};
use tempfile::TempDir;

/// Works out all that `report` does from some events.
pub fn report<E>(read: impl FnOnce(&mut dyn Sink) -> Result<(), E>) -> Option<()> {
    let mut analysis = Analysis::new(Options { wants_overview: true, ..Options::default() });
    let mut counters: Summary<_> = Summary::new(|_: &hiptracer_model::timeline::Kernel| true);
    read(&mut |event: &Event| analysis.event(event).and(counters.event(event))).ok()?;
    std::hint::black_box((analysis.summary(), counters.kernels()));
    Some(())
}

/// Reports on a file of one format, and exports it as PyTorch's.
pub fn read_as(format: &Format, bytes: &[u8]) -> Option<()> {
    let folder = TempDir::new().expect("there is no temporary folder");
    let files: [PathBuf; 1] = [folder.path().join("trace")];
    std::fs::write(&files[0], bytes).expect("there is no room");
    let source = Source::open(&files).ok()?;
    source.inputs().next().filter(|(found, _)| found.name == format.name)?;
    let mut export = kineto::Writer::new(&folder.path().join("export"), |_| {});
    report(|sink| source.read(&mut |event: &Event| sink.event(event).and(export.event(event))))?;
    export.finish().ok()
}

/// A folder of files, each after a line `==> NAME <==`, as `tail -n +1 *` prints them.
pub fn folder(bytes: &[u8]) -> Option<()> {
    let folder = TempDir::new().expect("there is no temporary folder");
    for part in String::from_utf8_lossy(bytes).split("==> ").take(16) {
        let Some((name, contents)) = part.split_once(" <==\n") else { continue };
        let name: String = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.', "_");
        // A name that no file can have is passed over.
        let _ = std::fs::write(folder.path().join(name), contents);
    }
    let source = Source::open(&[folder.path().into()]).ok()?;
    report(|sink| source.read(sink))
}

pub fn read(bytes: &[u8]) -> Option<()> {
    let folder = TempDir::new().expect("there is no temporary folder");
    let files: [PathBuf; 1] = [folder.path().join("trace")];
    std::fs::write(&files[0], bytes).expect("there is no room");
    let source = Source::open(&files).ok()?;
    report(|sink| source.read(sink))?;
    if source.inputs().all(|(format, _)| format.name == rtg::FORMAT.name) {
        let traces = Traces::new(source);
        let output: &Path = &folder.path().join("out.json");
        let options = timeline::Options { flows: true, gaps: true, ..Default::default() };
        let _ = rpt::report(&traces, &rpt::Options::default(), &mut io::sink(), &|_| {});
        let _ = timeline::convert(&traces, options, output, &mut io::sink(), &|_| {});
    }
    Some(())
}
