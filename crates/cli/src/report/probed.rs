//! The results of `memtrace`, `instrtrace` and `instrcount`, for people.

use std::cmp::Reverse;
use std::io::{Result, Write};

use hiptracer_analysis::probed::{Divergence, Hot, Kernel};
use hiptracer_analysis::words::plural;
use hiptracer_core::report::probed::{active, describe, findings, percent, used, ways};

use super::table;
use crate::plain::Plain;

fn write_memory(kernel: &Kernel, top: usize, out: &mut dyn Write) -> Result<()> {
    let rows = kernel.coalescing.iter().map(|it| {
        let [executions, bytes, fetched] = [it.executions, it.bytes_used, it.bytes_fetched].map(|n| n.to_string());
        [it.kind.into(), executions, bytes, fetched, used(it), it.place.to_string()]
    });
    let names = ["kind", ">executions", ">bytes used", ">bytes fetched", ">used", "place"];
    table::write("Coalescing", names, rows, top, out)?;
    let rows = kernel.bank_conflicts.iter().map(|it| {
        let [accesses, cycles, least] = [it.accesses, it.cycles, it.least_cycles].map(|n| n.to_string());
        [it.kind.into(), accesses, cycles, least, ways(it), it.place.to_string()]
    });
    table::write("LDS banks", ["kind", ">accesses", ">cycles", ">at best", ">ways", "place"], rows, top, out)?;
    let rows = kernel.traffic.iter();
    let rows =
        rows.map(|it| [it.loaded.to_string(), it.stored.to_string(), it.atomic.to_string(), describe(&it.allocation)]);
    table::write("Traffic, in bytes", [">loaded", ">stored", ">atomic", "allocation"], rows, top, out)
}

fn write_instructions(kernel: &Kernel, top: usize, out: &mut dyn Write) -> Result<()> {
    let rows = kernel.divergence.iter().map(|Divergence { place, executions, lanes, .. }| {
        [executions.to_string(), active(kernel, *lanes, *executions), place.to_string()]
    });
    table::write("Divergence", [">vector instructions", ">lanes active", "place"], rows, top, out)?;
    let mut hot: Vec<&Hot> = kernel.instructions.iter().collect();
    hot.sort_by_key(|it| Reverse(it.executions));
    hot[..top.min(kernel.instructions.len())].sort_by_key(|it| it.place.pc);
    let all: f64 = hot.iter().map(|it| it.executions as f64).sum();
    let rows = hot.iter().map(|Hot { place, executions, lanes }| {
        let share = percent(*executions, all);
        let lanes = active(kernel, *lanes, *executions);
        let pc = format!("{:#x}", place.pc);
        [executions.to_string(), share, lanes, pc, place.instruction.clone(), place.source.clone().unwrap_or_default()]
    });
    let names = [">executions", ">share", ">lanes active", ">pc", "instruction", ""];
    table::write("Hot instructions", names, rows, top, out)
}

pub fn write(kernels: &[Kernel], top: usize, out: &mut dyn Write) -> Result<()> {
    let dispatches = |count: usize| plural(count as u64, "dispatch", "dispatches");
    for kernel in kernels {
        writeln!(out, "\n{}: {} of {}", Plain(&kernel.label()), kernel.tool, dispatches(kernel.dispatches.len()))?;
        if kernel.incomplete != 0 {
            writeln!(out, "  The figures lack events of {}.", dispatches(kernel.incomplete))?;
        }
        let findings: Vec<String> = findings(kernel);
        if findings.is_empty() {
            writeln!(out, "  No findings.")?;
        }
        findings.iter().take(top).try_for_each(|finding| writeln!(out, "  {}", Plain(finding)))?;
        if findings.len() > top {
            writeln!(out, "  and {} more; --top shows them", findings.len() - top)?;
        }
        write_memory(kernel, top, out)?;
        write_instructions(kernel, top, out)?;
    }
    Ok(())
}
