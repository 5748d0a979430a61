//! Each resource's time by name. Time that records share is counted once, for the one that started first.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io::{self, Write};

use super::Options;
use super::load::Row;
use crate::ordered::OrderedMap;

/// What does the work: a GPU with all its queues, or all copies together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Gpu(u32),
    Data,
}

impl Resource {
    pub fn of(row: &Row) -> Resource {
        if row.kind.is_copy() { Resource::Data } else { Resource::Gpu(row.id.device) }
    }
}

impl Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Resource::Gpu(device) => write!(f, "GPU{device}"),
            Resource::Data => f.write_str("DATA"),
        }
    }
}

/// What a record adds to its resource, in nanoseconds.
#[derive(Clone, Copy)]
pub struct Step {
    pub gap: u64,
    pub time: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    Work(usize),
    /// By how many edges it reaches.
    Gap(usize),
}

struct Times {
    count: u64,
    total: u64,
    min: u64,
    max: u64,
}

#[derive(Default)]
struct Table {
    busy_until: Option<u64>,
    busy: u64,
    /// Their order decides ties.
    times: OrderedMap<Name, Times>,
}

impl Table {
    #[inline]
    fn add(&mut self, name: Name, ns: u64) {
        let times: &mut Times = self.times.entry(name).or_insert(Times { count: 0, total: 0, min: ns, max: ns });
        (times.count, times.total) = (times.count + 1, times.total.saturating_add(ns));
        (times.min, times.max) = (times.min.min(ns), times.max.max(ns));
    }
}

pub struct Summary<'a> {
    options: &'a Options,
    tables: BTreeMap<Resource, Table>,
}

/// How many of the bins' edges a gap reaches.
#[inline]
pub fn bin(edges: &[u64], gap: u64) -> usize {
    edges.partition_point(|&edge| edge <= gap / 1000)
}

fn percent(part: u64, whole: u64) -> String {
    if whole == 0 { "n/a".into() } else { format!("{:.2}%", part as f64 * 100.0 / whole as f64) }
}

impl<'a> Summary<'a> {
    pub fn new(options: &'a Options) -> Summary<'a> {
        Summary { options, tables: BTreeMap::new() }
    }

    /// Takes the record that starts next.
    #[inline]
    pub fn add(&mut self, row: &Row) -> Step {
        let table: &mut Table = self.tables.entry(Resource::of(row)).or_default();
        let busy_until: u64 = table.busy_until.unwrap_or(row.span.start);
        let from: u64 = busy_until.max(row.span.start);
        let step = Step { gap: from - busy_until, time: row.span.end.saturating_sub(from) };
        (table.busy_until, table.busy) = (Some(from + step.time), table.busy + step.time);
        table.add(Name::Work(row.name), step.time);
        if step.gap > 0 {
            table.add(Name::Gap(bin(&self.options.gaps, step.gap)), step.gap);
        }
        step
    }

    fn gap_name(&self, bin: usize) -> String {
        match (self.options.gaps[..bin].last(), self.options.gaps.get(bin)) {
            (Some(from), Some(to)) => format!("gap {from}us-{to}us"),
            (None, Some(to)) => format!("gap <{to}us"),
            (from, None) => format!("gap >={}us", from.unwrap_or(&0)),
        }
    }

    pub fn print(&self, out: &mut dyn Write, names: &[String], region_ns: u64) -> io::Result<()> {
        for (resource, table) in &self.tables {
            let mut rows: Vec<(&Name, &Times)> = table.times.iter().collect();
            rows.sort_by_key(|(_, times)| std::cmp::Reverse(times.total));
            let shown: usize = self.options.rows.min(rows.len());
            let busy: String = percent(table.busy, region_ns);
            writeln!(out, "\nResource={resource} Showing {shown}/{} records  {busy:>7} busy", rows.len())?;
            writeln!(out, "      Total(%)    Time(us)    Calls  Avg(us)  Min(us)  Max(us)  {:30}", "Name")?;
            for &(name, times) in &rows[..shown] {
                let name: &str = match *name {
                    Name::Work(place) => &names[place],
                    Name::Gap(_) if self.options.no_gaps => continue,
                    Name::Gap(bin) => &self.gap_name(bin),
                };
                let share: String = percent(times.total, if self.options.no_gaps { table.busy } else { region_ns });
                let [total, min, max]: [f64; 3] = [times.total, times.min, times.max].map(|ns| ns as f64 / 1e3);
                let count: u64 = times.count;
                let mean = total / times.count as f64;
                writeln!(out, "{share:>14} {total:10.1} {count:8} {mean:8.1} {min:8.1} {max:8.1}  {name:30}")?;
            }
        }
        Ok(())
    }
}
