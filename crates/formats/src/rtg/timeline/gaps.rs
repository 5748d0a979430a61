//! `-g`: the times when a GPU ran no kernel and no copy.

use std::io::{self, Write};

use hiptracer_live::rtg::print::Put;
use hiptracer_model::Pid;
use hiptracer_model::timeline::{Span, text};

use super::background::BackgroundWriter;
use super::counts::{Count, Counts};
use super::rows::{Rows, name_process};
use super::{slice, write_if_full};
use crate::ordered::Numbering;
use crate::sort::{Sorted, Sorter};

/// A gap is named after the first of these microseconds that it is shorter than.
const GAP_EDGES: [u64; 7] = [10, 20, 50, 100, 1000, 10000, 100000];
/// How much of a name `-v` shows.
const NAME_BYTES: usize = 40;
/// Agents are sorted by their numbers from here, after the numbered GPUs.
const FIRST_AGENT: u64 = 1 << 32;

pub enum Gpu {
    Numbered(u32),
    Agent(Pid, u64),
}

#[derive(Default)]
pub struct Gaps {
    /// Names by GPU, by start, and with the longest first. Numbered GPUs come first, from the highest.
    work: Sorter,
    agents: Numbering<(Pid, u64)>,
}

impl Gaps {
    pub fn add(&mut self, gpu: Gpu, span: Span, name: &[u8]) -> io::Result<()> {
        let gpu: u64 = match gpu {
            Gpu::Numbered(device) => (!device).into(),
            Gpu::Agent(pid, agent) => FIRST_AGENT + self.agents.of(&(pid, agent)),
        };
        self.work.push([gpu, span.start, !span.duration()], &name[..name.len().min(NAME_BYTES)])
    }

    pub fn draw(
        self,
        rows: &mut Rows,
        counts: &mut Counts,
        json: &mut Vec<u8>,
        output: &mut BackgroundWriter,
        log: &mut dyn Write,
    ) -> io::Result<()> {
        let mut work: Sorted = self.work.sorted()?;
        let (mut gpu, mut pid, mut last_start, mut busy_until): (Option<u64>, i64, u64, u64) = Default::default();
        while let Some(([key, start, duration], name)) = work.next_record()? {
            let end: u64 = start + !duration;
            if gpu.replace(key) != Some(key) {
                let agent = key.checked_sub(FIRST_AGENT).map(|number| &self.agents.0[number as usize]);
                let device: u64 = agent.map_or((!(key as u32)).into(), |agent| rows.agents.of(agent));
                (pid, busy_until) = (-1001 - device as i64, end);
                name_process(json, pid, &format!("GAP GPU {device}"));
            } else if start == last_start {
                counts.add(Count::SameStart);
                writeln!(log, "gaps: {} starts with longer work, at {start} ns", text(name))?;
            } else if end < busy_until {
                counts.add(Count::Wrapped);
                writeln!(log, "gaps: {} lies within other work, at {start} ns", text(name))?;
            } else {
                counts.add(Count::Gap);
                if let Some(ns) = start.checked_sub(busy_until) {
                    let edge: Option<&u64> = GAP_EDGES.iter().find(|&edge| ns < edge * 1000);
                    let name: String = edge.map_or_else(|| "gapHUGE".into(), |edge| format!("gap{edge}"));
                    slice(json, name.as_bytes(), Span { start: busy_until, end: start });
                    json.put(", \"pid\":").number(pid).put(", \"tid\":0},\n");
                    write_if_full(json, output)?;
                }
                busy_until = end;
            }
            last_start = start;
        }
        Ok(())
    }
}
