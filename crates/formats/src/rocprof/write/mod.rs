//! Writes rocprof's results, in bounded memory, from events in any order.
//!
//! Events are only set aside as they come. Three passes then each take them in an order of their own:
//! `dispatches` numbers the kernels and gives them their counters; `host` goes along each thread, and finds the range
//! around each call; `device` joins work to those calls, and goes along each of the GPUs' lanes.

mod device;
mod dispatches;
mod host;
mod options;
mod raw;
mod results;
mod statistics;
mod system;
mod tables;
mod timeline;

use std::io;
use std::path::{Path, PathBuf};

use hiptracer_model::timeline::{Call, Domain, Engine, Event, Sink, Work, WorkKind};
use hiptracer_model::{EventId, Pid, Stream};

use crate::ordered::Numbering;
use crate::output::Output;
use device::Device;
use dispatches::Dispatches;
use host::Host;
pub use options::{DispatchFilter, Options, base_of, result_files};
pub use raw::RAW_FILES;
use raw::Raw;
use results::{Database, Results};

/// The ids of the calls that stand for dispatches begin here, above those of any source.
const MADE_UP_ID: u64 = 1 << 62;

/// The number that the files have for a call.
fn call_index(id: EventId) -> u64 {
    id.0 & !(super::HSA_ID | MADE_UP_ID)
}

/// A sink that writes rocprof's files when it is finished.
#[derive(Default)]
pub struct Writer {
    base: PathBuf,
    options: Options,
    /// Streams are numbered from 1, as they are first seen.
    streams: Numbering<(Pid, Stream)>,
    dispatches: Dispatches,
    host: Host,
    device: Device,
    has_kfd: bool,
    last_pid: Pid,
}

/// What a [`Writer`] did.
#[derive(Debug, Default)]
pub struct Written {
    /// The results, without the raw files.
    pub files: Vec<PathBuf>,
    /// How many kernels there were.
    pub dispatches: u64,
    /// How many of them passed the filter.
    pub kept: u64,
}

/// Where the passes put their rows.
struct Outputs<'a> {
    options: &'a Options,
    results: Option<Results<'a>>,
    raw: Option<Raw>,
}

impl Writer {
    /// Prepares to write `BASE.csv`, `BASE.json` and the rest, and fails now if their folder cannot take them.
    pub fn create(base: &Path, options: Options) -> io::Result<Writer> {
        Output::create(&options::named(base, "csv"))?;
        Ok(Writer { base: base.into(), options, ..Writer::default() })
    }

    /// Its options. Those that choose events must not change after the first one.
    pub fn options(&mut self) -> &mut Options {
        &mut self.options
    }

    fn number(&mut self, pid: Pid, stream: Option<Stream>) -> Option<Stream> {
        Some(Stream(self.streams.of(&(pid, stream?)) + 1))
    }

    /// Writes the files. None replaces an older one until all are whole.
    pub fn write(&mut self) -> io::Result<Written> {
        let Writer { base, options, dispatches, host, device, .. } = self;
        options.calls.retain(|shown| shown.0 != Domain::Kfd || self.has_kfd);
        let database: Option<Database> = options.statistics.then(|| Database::create(base)).transpose()?;
        let kernel_columns: Vec<String> = dispatches.columns(options);
        let results = database.as_ref().map(|database| Results::create(base, options, database, &kernel_columns));
        let raw: Option<Raw> = options.raw_folder.as_deref().map(Raw::new);
        let mut outputs = Outputs { options, results: results.transpose()?, raw };

        let mut table: Option<Output> = options.kernel_table.then(|| results::create(base, "csv")).transpose()?;
        let mut written: Written = dispatches.write(table.as_mut(), host, device, &mut outputs)?;
        host.write(device, &mut outputs)?;
        device.write(&mut outputs)?;
        outputs.raw.take().map(Raw::write).transpose()?;
        let others: Vec<Output> =
            outputs.results.take().map_or(Ok(Vec::new()), |results| results.finish(base, options))?;
        drop(outputs);
        let mut files: Vec<Output> = database.map(|it| it.output).into_iter().chain(table).chain(others).collect();
        files.iter_mut().try_for_each(io::Write::flush)?;
        files.iter_mut().try_for_each(Output::commit)?;
        written.files = files.iter().map(|file| file.name().into()).collect();
        Ok(written)
    }
}

impl Sink for Writer {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        match *event {
            Event::Call(call) => {
                (self.last_pid, self.has_kfd) = (call.pid, self.has_kfd || call.domain == Domain::Kfd);
                let stream: Option<Stream> = self.number(call.pid, call.stream);
                self.host.add_call(&Call { stream, ..call }, &self.options)
            }
            Event::Marker(marker) => self.host.add_marker(&marker),
            Event::Work(work) => {
                let work = Work { stream: self.number(work.pid.unwrap_or(self.last_pid), work.stream), ..work };
                match work.kind {
                    WorkKind::Kernel(_) => self.dispatches.add(&work),
                    _ if self.options.operations => self.device.add(&work, None),
                    WorkKind::Copy(copy) if self.options.has_hsa_copies() && copy.engine == Some(Engine::Dma) => {
                        self.device.add(&work, None)
                    }
                    _ => Ok(()),
                }
            }
            Event::Counter(counter) => self.dispatches.add_counter(&counter),
            Event::Gpu(gpu) => {
                self.dispatches.add_gpu(&gpu);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn finish(&mut self) -> io::Result<()> {
        self.write().map(drop)
    }
}
