//! One made-up run in each format that is read but not written.
//!
//! It is made of rounds: a range, and in it two calls, of which the second launches one of 60 kernels, whose names have
//! 20 to 250 bytes, or in every tenth round a copy. HIPTracer has no ranges, and a third call in their place.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use rusqlite::Connection;

/// The events of a round.
pub const ROUND: u64 = 4;
pub const KERNELS: u64 = 60;
const FIRST_NS: u64 = 1_811_961_275_577_532;
const ROUND_NS: u64 = 50_000;

type Make = fn(&Path, u64) -> Result<()>;

/// Each format, and what puts this many rounds of it into a folder.
pub const ALL: [(&str, Make); 4] =
    [("rpd", rpd), ("hiptracer", hiptracer), ("rocprofv3-csv", csv), ("rocprofv3-json", json)];

pub fn kernels(rounds: u64) -> u64 {
    rounds - rounds.div_ceil(10)
}

pub fn name(kernel: u64) -> String {
    format!("void kernel_{kernel}<{}int>()", "unsigned long, ".repeat(kernel as usize % 16))
}

/// Runs SQL that has the views `rounds(n, t, is_copy, kernel)` and `names(kernel, name)`.
fn database(path: &Path, rounds: u64, sql: &str) -> Result<()> {
    let names: Vec<String> = (0..KERNELS).map(|kernel| format!("({kernel}, '{}')", name(kernel))).collect();
    Ok(Connection::open(path)?.execute_batch(&format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
        CREATE TEMP TABLE names(kernel INTEGER PRIMARY KEY, name); INSERT INTO names VALUES {};
        CREATE TEMP VIEW rounds AS WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r LIMIT {rounds})
            SELECT n, {FIRST_NS} + n * {ROUND_NS} AS t, n % 10 = 0 AS is_copy, n / 7 % {KERNELS} AS kernel FROM r;
        CREATE TEMP VIEW parts(part) AS VALUES (0), (1), (2);
        {sql}",
        names.join(", ")
    ))?)
}

fn rpd(folder: &Path, rounds: u64) -> Result<()> {
    database(&folder.join("trace.rpd"), rounds, include_str!("rpd.sql"))
}

fn hiptracer(folder: &Path, rounds: u64) -> Result<()> {
    database(&folder.join("tracer-default.db"), rounds, include_str!("hiptracer.sql"))
}

/// A round's number, the last of its three correlation ids, when it begins, and its kernel if it has one.
fn each_round(rounds: u64) -> impl Iterator<Item = (u64, u64, u64, Option<u64>)> {
    (0..rounds).map(|n| (n, 3 * n + 3, FIRST_NS + n * ROUND_NS, (n % 10 != 0).then_some(n / 7 % KERNELS)))
}

/// A new file with a large buffer.
pub fn create(path: &Path) -> std::io::Result<BufWriter<File>> {
    Ok(BufWriter::with_capacity(1 << 20, File::create(path)?))
}

pub fn csv(folder: &Path, rounds: u64) -> Result<()> {
    let begin = |name: &str, columns: &str| -> Result<BufWriter<File>> {
        let mut file: BufWriter<File> = create(&folder.join(format!("7_{name}_trace.csv")))?;
        writeln!(file, "{columns},Correlation_Id,Start_Timestamp,End_Timestamp")?;
        Ok(file)
    };
    let api: &str = "Domain,Function,Process_Id,Thread_Id";
    let names: Vec<String> = (0..KERNELS).map(name).collect();
    let mut calls = begin("hip_api", api)?;
    let mut markers = begin("marker_api", api)?;
    let mut kernels =
        begin("kernel", "Kind,Agent_Id,Queue_Id,Thread_Id,Dispatch_Id,Kernel_Name,Workgroup_Size_X,Grid_Size_X")?;
    let mut copies = begin("memory_copy", "Kind,Direction,Source_Agent_Id,Destination_Agent_Id")?;
    for (n, id, t, kernel) in each_round(rounds) {
        let function: &str = if kernel.is_some() { "hipLaunchKernel" } else { "hipMemcpyAsync" };
        writeln!(markers, r#""MARKER_CORE_API","step {n}",7,7,{},{t},{}"#, id - 2, t + 9000)?;
        writeln!(calls, r#""HIP_RUNTIME_API","hipGetDevice",7,7,{},{},{}"#, id - 1, t + 1000, t + 1200)?;
        writeln!(calls, r#""HIP_RUNTIME_API","{function}",7,7,{id},{},{}"#, t + 2000, t + 7000)?;
        let tail: String = format!("{id},{},{}", t + 10_000, t + 12_000 + n % 30_011);
        match kernel.map(|kernel| &names[kernel as usize]) {
            Some(name) => writeln!(kernels, r#""KERNEL_DISPATCH","Agent 1",1,7,{n},"{name}",64,4096,{tail}"#)?,
            None => writeln!(copies, r#""MEMORY_COPY","MEMORY_COPY_HOST_TO_DEVICE","Agent 0","Agent 1",{tail}"#)?,
        }
    }
    Ok([calls, markers, kernels, copies].iter_mut().try_for_each(Write::flush)?)
}

fn json(folder: &Path, rounds: u64) -> Result<()> {
    let mut out: BufWriter<File> = create(&folder.join("7_results.json"))?;
    let mut list = |before: &str, items: &mut dyn Iterator<Item = String>| -> Result<()> {
        write!(out, "{before}[")?;
        items
            .enumerate()
            .try_for_each(|(index, item)| write!(out, "{}{{{item}}}", if index == 0 { "" } else { "," }))?;
        Ok(write!(out, "]")?)
    };
    let record = |kind: u8, operation: u8, id: u64, start: u64, ns: u64| {
        let times: String = format!(r#""start_timestamp":{start},"end_timestamp":{}"#, start + ns);
        format!(r#""kind":{kind},"operation":{operation},"thread_id":7,"correlation_id":{{"internal":{id}}},{times}"#)
    };
    const HEAD: &str = r#"{"rocprofiler-sdk-tool":[{"metadata":{"pid":7},"agents":[{"id":{"handle":1},"type":2}],
        "strings":{"buffer_records":[
            {"kind":"HIP_RUNTIME_API","operations":["hipGetDevice","hipMemcpyAsync","hipLaunchKernel"]},
            {"kind":"MARKER_CORE_API","operations":["roctxRangePushA"]},
            {"kind":"MEMORY_COPY","operations":["MEMORY_COPY_HOST_TO_DEVICE"]}],"marker_api":"#;
    const PLACE: &str = r#""agent_id":{"handle":1},"queue_id":{"handle":1},
        "workgroup_size":{"x":64,"y":1,"z":1},"grid_size":{"x":4096,"y":1,"z":1}"#;
    let all = || each_round(rounds);
    list(HEAD, &mut all().map(|(n, id, ..)| format!(r#""key":{},"value":"step {n}""#, id - 2)))?;
    let symbol = |kernel: u64| format!(r#""kernel_id":{kernel},"kernel_name":"{}""#, name(kernel));
    list(r#"},"kernel_symbols":"#, &mut (0..KERNELS).map(symbol))?;
    let mut kernels = all().filter_map(|(n, id, t, kernel)| {
        let kernel = kernel?;
        let record = record(3, 0, id, t + 10_000, 2000 + n % 30_011);
        Some(format!(r#"{record},"dispatch_info":{{"kernel_id":{kernel},"dispatch_id":{n},{PLACE}}}"#))
    });
    list(r#","buffer_records":{"kernel_dispatch":"#, &mut kernels)?;
    let calls = |(_, id, t, kernel): (u64, u64, u64, Option<u64>)| {
        [record(0, 0, id - 1, t + 1000, 200), record(0, 1 + u8::from(kernel.is_some()), id, t + 2000, 5000)]
    };
    list(r#","hip_api":"#, &mut all().flat_map(calls))?;
    list(r#","marker_api":"#, &mut all().map(|(_, id, t, _)| record(1, 0, id - 2, t, 9000)))?;
    let mut copies = all().step_by(10).map(|(_, id, t, _)| record(2, 0, id, t + 10_000, 2000) + r#","bytes":4096"#);
    list(r#","memory_copy":"#, &mut copies)?;
    write!(out, "}}}}]}}")?;
    Ok(out.flush()?)
}
