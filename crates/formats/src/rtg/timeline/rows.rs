//! Numbers and names the viewer's processes and threads, which stand for domains, threads and queues.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::io::Write;

use hiptracer_live::rtg::record::{Api, Thread};
use hiptracer_model::timeline::Span;
use hiptracer_model::{Pid, Tid};
use rustc_hash::FxHashMap;

use crate::lanes::{Lanes, Rules};
use crate::ordered::{Numbering, OrderedMap};

const DOMAINS: [&str; 3] = ["GPU Activity", "HSA API Activity", "HIP API Activity"];
const SYSTEM_PID: i64 = -2000;
/// The rows of slices that cross others are numbered from here, between HSA's threads and HIP's.
const FIRST_EXTRA_TID: u64 = 1_000_001;

/// What slices are drawn together.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Track {
    Thread(Api, Thread),
    /// By process, agent and queue.
    Queue(Pid, u64, u64),
    /// By process and agent.
    Copies(Pid, u64),
    /// By device and queue.
    Hcc(u32, u32),
    System(Option<Tid>),
}

enum Label {
    Thread(Api, Thread),
    Gpu(String),
    /// The viewer shows the number.
    None,
}

struct Placed {
    pid: i64,
    label: Label,
    lanes: Lanes,
    /// Each lane's tid, and its `pid` and `tid` as JSON.
    rows: Vec<(Option<u64>, String)>,
}

#[derive(Default)]
pub struct Rows {
    by_process: bool,
    tracks: OrderedMap<Track, Placed>,
    pub processes: Numbering<Pid>,
    threads: [Numbering<Thread>; 2],
    pub agents: Numbering<(Pid, u64)>,
    queues: FxHashMap<u64, Numbering<u64>>,
    copy_agents: Numbering<(Pid, u64)>,
    extra_rows: u64,
    /// The processes that are neither domains nor real, in order.
    others: Vec<(i64, String)>,
}

fn row(pid: i64, tid: Option<u64>) -> (Option<u64>, String) {
    (tid, tid.map_or_else(|| format!(", \"pid\":{pid}"), |tid| format!(", \"pid\":{pid}, \"tid\":{tid}")))
}

/// Appends an event that describes the process or the thread at `place`.
fn metadata(json: &mut Vec<u8>, what: &str, place: &str, argument: std::fmt::Arguments) {
    // Writing to a vector cannot fail.
    let _ = writeln!(json, "{{\"name\":\"{what}\", \"ph\":\"M\"{place}, \"args\":{{{argument}}}}},");
}

pub fn name_process(json: &mut Vec<u8>, pid: i64, name: &str) {
    metadata(json, "process_name", &row(pid, None).1, format_args!("\"name\":\"{name}\""));
}

impl Rows {
    pub fn new(by_process: bool) -> Rows {
        Rows { by_process, ..Rows::default() }
    }

    /// Finds a slice its row, and returns that as JSON.
    #[inline]
    pub fn place(&mut self, track: Track, span: Span) -> &[u8] {
        let index: usize = self.tracks.get_index_of(&track).unwrap_or_else(|| self.add(track));
        let placed: &mut Placed = &mut self.tracks[index];
        let lane: usize = placed.lanes.place(span, Rules::ANY_ORDER).0;
        if lane == placed.rows.len() {
            placed.rows.push(row(placed.pid, Some(FIRST_EXTRA_TID + self.extra_rows)));
            self.extra_rows += 1;
        }
        placed.rows[lane].1.as_bytes()
    }

    /// The viewer's process for what a real one did in a domain.
    fn group(&mut self, pid: Pid, domain: i64) -> i64 {
        self.processes.of(&pid);
        if self.by_process { pid.0.into() } else { domain }
    }

    fn other(&mut self, pid: i64, name: String) -> i64 {
        if self.others.iter().all(|other| other.0 != pid) {
            self.others.insert(if pid == SYSTEM_PID { 0 } else { self.others.len() }, (pid, name));
        }
        pid
    }

    #[cold]
    fn add(&mut self, track: Track) -> usize {
        let (pid, tid, label): (i64, Option<u64>, Label) = match track {
            Track::Thread(api, thread) => {
                let (domain, first): (i64, u64) = if api == Api::Hsa { (1, 100_001) } else { (2, 10_000_001) };
                let tid: u64 = first + self.threads[api as usize].of(&thread);
                (self.group(thread.pid, domain), Some(tid), Label::Thread(api, thread))
            }
            Track::Queue(pid, agent, queue) => {
                let agent: u64 = self.agents.of(&(pid, agent));
                let queue: u64 = self.queues.entry(agent).or_default().of(&queue);
                (self.group(pid, 0), Some(agent * 1000 + queue + 1), Label::Gpu(format!("{agent}.{queue}")))
            }
            Track::Copies(pid, agent) => {
                let agent: u64 = self.copy_agents.of(&(pid, agent));
                // Perfetto takes tid 0 for the tid that equals the pid, which may be a queue's, as pid 1 is.
                let clashes: bool =
                    self.by_process && agent == 0 && pid.0 < 64_000 && (1..=64).contains(&(pid.0 % 1000));
                let tid: u64 = if clashes { 999 } else { agent * 1000 };
                (self.group(pid, 0), Some(tid), Label::Gpu(format!("{agent}.copy")))
            }
            Track::Hcc(device, queue) => {
                (self.other(-1 - i64::from(device), format!("HCC GPU {device}")), Some(queue.into()), Label::None)
            }
            Track::System(tid) => (self.other(SYSTEM_PID, "strace/ltrace".into()), tid.map(|tid| tid.0), Label::None),
        };
        self.tracks.insert_full(track, Placed { pid, label, lanes: Lanes::default(), rows: vec![row(pid, tid)] }).0
    }

    fn name(&self, placed: &Placed, lane: usize) -> Option<String> {
        let (kind, name): (&str, String) = match &placed.label {
            Label::Thread(api, Thread { pid, tid }) => (
                if *api == Api::Hsa { "HSA " } else { "HIP " },
                if self.processes.0.len() == 1 { tid.to_string() } else { format!("{pid}.{tid}") },
            ),
            Label::Gpu(name) => ("GPU ", name.clone()),
            Label::None if lane == 0 => return None,
            Label::None => ("", placed.rows[0].0.unwrap_or(0).to_string()),
        };
        let overlap: String = if lane > 0 { format!(" overlap {lane}") } else { String::new() };
        Some(format!("{}{name}{overlap}", if self.by_process { kind } else { "" }))
    }

    /// Appends the names of all processes and threads.
    pub fn describe(&self, json: &mut Vec<u8>) {
        if !self.by_process {
            (0..).zip(DOMAINS).for_each(|(pid, name)| name_process(json, pid, name));
            for pid in 0..DOMAINS.len() as i64 {
                metadata(json, "process_sort_index", &row(pid, None).1, format_args!("\"sort_index\":{pid}"));
            }
        }
        let mut named: BTreeMap<(i64, u64), (&str, String)> = BTreeMap::new();
        for placed in self.tracks.values() {
            for (lane, (tid, place)) in placed.rows.iter().enumerate() {
                named.extend(self.name(placed, lane).map(|name| ((placed.pid, tid.unwrap_or(0)), (&**place, name))));
            }
        }
        let mut last: Option<i64> = None;
        for ((pid, tid), (place, name)) in named {
            let is_real: bool = self.by_process && pid >= 0;
            if is_real && last.replace(pid) != Some(pid) {
                name_process(json, pid, &format!("Process {pid}"));
            }
            metadata(json, "thread_name", place, format_args!("\"name\":\"{name}\""));
            if is_real {
                metadata(json, "thread_sort_index", place, format_args!("\"sort_index\":{tid}"));
            }
        }
        self.others.iter().for_each(|(pid, name)| name_process(json, *pid, name));
    }
}
