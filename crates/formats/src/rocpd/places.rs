//! The rows that records refer to: strings, hosts, processes, threads, agents, queues, streams and kernels.
//!
//! rocprofv3 has one process to a set of tables, and gives a row the id that it stands for. Here all processes share a
//! set, so a row has that id unless an earlier one took it.

use std::hash::{BuildHasher, RandomState};

use hiptracer_model::timeline::{Gpu, Kernel, Process};
use hiptracer_model::{Device, Pid, QueueId, Stream, Tid};
use hiptracer_store::cells;
use hiptracer_store::import::{Known, insert};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{DEFAULT_QUEUE, DEFAULT_STREAM, MARKERS, SCHEMA};

/// Viewers hold ids in 32 bits, so larger ones, such as handles, are replaced.
const LARGEST_ID: u64 = i32::MAX as u64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Table {
    Thread,
    Queue,
    Stream,
    Track,
}

/// The rows of a process and of its host.
#[derive(Clone, Copy)]
pub struct Home {
    pub nid: u64,
    pub pid: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Agent {
    Cpu,
    Gpu(Option<Device>),
}

pub struct Places {
    pub connection: Connection,
    /// What the names of the tables end with.
    pub suffix: String,
    strings: Known<()>,
    symbols: Known<(u32, u64, [Option<u32>; 3])>,
    nodes: FxHashMap<Option<String>, u64>,
    homes: FxHashMap<Pid, Home>,
    agents: FxHashMap<(u64, Agent), u64>,
    rows: FxHashMap<(Table, u32, Option<u64>), u64>,
    taken: FxHashSet<(Table, u64)>,
    next_free: [u64; 4],
}

/// A random UUID of version 4.
fn new_guid() -> String {
    let [a, b]: [u64; 2] = [0, 1].map(|half| RandomState::new().hash_one(half));
    let first = a >> 32;
    let second = a >> 16 & 0xffff;
    let third = a & 0xfff;
    format!("{first:08x}-{second:04x}-4{third:03x}-{:04x}-{:012x}", b >> 50 | 0x8000, b & 0xffff_ffff_ffff)
}

impl Places {
    /// Lays out an empty database.
    pub fn new(connection: Connection) -> Result<Places> {
        let guid: String = new_guid();
        let suffix: String = format!("_{}", guid.replace('-', "_"));
        let tables: String = include_str!("tables.sql")
            .replace("_GUID", &suffix)
            .replace("ROW,", &format!("id INTEGER PRIMARY KEY, guid TEXT NOT NULL DEFAULT '{guid}',"))
            .replace("OWNER,", "nid INTEGER NOT NULL, pid INTEGER NOT NULL,")
            .replace("EXTRA)", "extdata JSONB NOT NULL DEFAULT '{}')");
        connection.execute_batch(&tables)?;
        for table in tables.split("CREATE TABLE ").skip(1).filter_map(|table| table.split_once(&suffix)) {
            connection.execute_batch(&format!("CREATE VIEW {0} AS SELECT * FROM {0}{suffix}", table.0))?;
        }
        connection.execute_batch(include_str!("views.sql"))?;
        let sql: String = format!(
            "INSERT INTO rocpd_metadata{suffix}(tag, value) VALUES ('schema_version', ?), ('uuid', ?), ('guid', ?)"
        );
        connection.execute(&sql, [SCHEMA, &suffix, &guid])?;
        let (strings, symbols, nodes, homes, agents, rows, taken, next_free) = Default::default();
        Ok(Places { connection, suffix, strings, symbols, nodes, homes, agents, rows, taken, next_free })
    }

    /// A table of this file, with some of its columns.
    pub fn target(&self, table: &str, columns: &str) -> String {
        format!("rocpd_{table}{}({columns})", self.suffix)
    }

    pub fn insert(&self, table: &str, columns: &str, row: &[ValueRef]) -> Result<u64> {
        insert(&self.connection, &self.target(table, columns), row)
    }

    pub fn string(&mut self, text: &str) -> Result<u64> {
        self.strings.id(text, (), || {
            let sql: String = format!(
                "INSERT INTO rocpd_string{}(string) VALUES (?) ON CONFLICT DO UPDATE SET string = string RETURNING id",
                self.suffix
            );
            self.connection.prepare_cached(&sql)?.query_row([text], |row| row.get(0))
        })
    }

    pub fn process(&mut self, process: &Process) -> Result<Home> {
        let host = process.host;
        let count = self.nodes.len() as u64;
        let nid: u64 = *self.nodes.entry(host.map(String::from)).or_insert(count + 1);
        let machine: &str = &format!("{}-{nid}", &self.suffix[1..]);
        self.insert("info_node", "id, hash, machine_id, hostname", cells![nid, nid, machine, host])?;
        let home = Home { nid, pid: process.pid.0 };
        let row = cells![home.pid, nid, home.pid, process.command];
        self.insert("info_process", "id, nid, pid, command", row)?;
        self.homes.insert(process.pid, home);
        self.agent(home, Agent::Cpu).map(|_| home)
    }

    pub fn home(&mut self, pid: Pid) -> Result<Home> {
        self.homes.get(&pid).copied().map_or_else(|| self.process(&Process { pid, ..Process::default() }), Ok)
    }

    pub fn agent(&mut self, home: Home, agent: Agent) -> Result<u64> {
        self.agents.get(&(home.nid, agent)).copied().map_or_else(|| self.describe(home, agent, Gpu::default()), Ok)
    }

    /// Adds an agent, or replaces what is known of it.
    pub fn describe(&mut self, home: Home, agent: Agent, Gpu { name, target, compute_units, .. }: Gpu) -> Result<u64> {
        let count = self.agents.len() as u64;
        let id: u64 = *self.agents.entry((home.nid, agent)).or_insert(count);
        let (kind, index, place): (&str, Option<u32>, Option<u64>) = match agent {
            Agent::Cpu => ("CPU", Some(0), Some(0)),
            Agent::Gpu(device) => ("GPU", device.map(|device| device.0), device.map(|device| u64::from(device.0) + 1)),
        };
        let columns: &str =
            "id, nid, pid, type, absolute_index, logical_index, type_index, name, product_name, user_name, extdata";
        let extra: String = compute_units.map_or("{}".into(), |count| format!(r#"{{"cu_count":{count}}}"#));
        let row = cells![id, home.nid, home.pid, kind, place, place, index, target, name, name, extra.as_str()];
        self.insert("info_agent", columns, row)
    }

    fn row(&mut self, table: Table, home: Home, number: Option<u64>) -> Result<u64> {
        if let Some(&id) = self.rows.get(&(table, home.pid, number)) {
            return Ok(id);
        }
        let mut id: u64 = number.unwrap_or(0);
        while id > LARGEST_ID || !self.taken.insert((table, id)) {
            self.next_free[table as usize] += 1;
            id = self.next_free[table as usize];
        }
        self.rows.insert((table, home.pid, number), id);
        let (Home { nid, pid }, category) = (home, (table == Table::Track).then(|| self.string(MARKERS)).transpose()?);
        let named = |table: &str, name: &str| self.insert(table, "id, nid, pid, name", cells![id, nid, pid, name]);
        match (table, number) {
            (Table::Thread, _) => self.insert("info_thread", "id, nid, pid, tid", cells![id, nid, pid, number]),
            (Table::Track, _) => {
                self.insert("track", "id, nid, pid, tid, name_id", cells![id, nid, pid, number, category])
            }
            (Table::Queue, None) => named("info_queue", DEFAULT_QUEUE),
            (Table::Queue, Some(number)) => named("info_queue", &format!("Queue {number}")),
            (Table::Stream, None) => named("info_stream", DEFAULT_STREAM),
            (Table::Stream, Some(number)) => named("info_stream", &format!("Stream {}", Stream(number))),
        }
    }

    pub fn thread(&mut self, home: Home, tid: Option<Tid>) -> Result<u64> {
        self.row(Table::Thread, home, Some(tid.unwrap_or_default().0))
    }

    /// The track of the instants of a thread, which is given by its row.
    pub fn track(&mut self, home: Home, thread: u64) -> Result<u64> {
        self.row(Table::Track, home, Some(thread))
    }

    pub fn queue(&mut self, home: Home, queue: Option<QueueId>) -> Result<u64> {
        self.row(Table::Queue, home, queue.map(|queue| queue.0))
    }

    pub fn stream(&mut self, home: Home, stream: Option<Stream>) -> Result<u64> {
        self.row(Table::Stream, home, stream.map(|stream| stream.0).filter(|&stream| stream != 0))
    }

    /// A kernel's symbol, in a code object that stands for all those of its agent.
    pub fn symbol(&mut self, Home { nid, pid }: Home, agent: u64, kernel: &Kernel) -> Result<u64> {
        let (Kernel { name, mangled, vgprs, agprs, sgprs, .. }, suffix) = (*kernel, &self.suffix);
        self.symbols.id(mangled.unwrap_or(name), (pid, agent, [vgprs, agprs, sgprs]), || {
            let code: u64 = agent + 1;
            let target: String = format!("rocpd_info_code_object{suffix}(id, nid, pid, agent_id)");
            insert(&self.connection, &target, cells![code, nid, pid, agent])?;
            let target: String = format!(
                "rocpd_info_kernel_symbol{suffix}(nid, pid, code_object_id, kernel_name, display_name,
                    arch_vgpr_count, accum_vgpr_count, sgpr_count)"
            );
            let symbol: String = mangled.map_or_else(|| name.into(), |mangled| format!("{mangled}.kd"));
            insert(&self.connection, &target, cells![nid, pid, code, &symbol[..], name, vgprs, agprs, sgprs])
        })
    }
}
