//! How the ranks of a job compare.

use std::io::{Result, Write};

use hiptracer_analysis::run::{Cluster, CollectiveTotals, Rank};
use hiptracer_analysis::words::{bytes, clipped, percent, rate, time};

use super::advice::wrap;
use super::table;

/// Stragglers are known only of a run that `is_whole`: no work is lost or unfinished.
pub fn write(cluster: &Cluster, is_whole: bool, top: usize, out: &mut dyn Write) -> Result<()> {
    let mut ranks: Vec<&Rank> = cluster.ranks.iter().collect();
    if ranks.len() > top {
        ranks.sort_by_key(|it| std::cmp::Reverse((it.caused_wait_ns, it.compute_ns)));
    }
    let rows = ranks.iter().map(|it| {
        let matched = |ns: u64| if cluster.matched_collectives > 0 { time(ns) } else { "-".into() };
        let overlap = percent(it.overlap_ns, it.collectives_ns);
        let host = clipped(it.host.as_deref().unwrap_or("-"), 30);
        let waited: String = matched(it.waited_ns);
        let caused: String = matched(it.caused_wait_ns);
        [time(it.compute_ns), time(it.collectives_ns), overlap, waited, caused, it.rank.to_string(), host]
    });
    table::write("", [">compute", ">RCCL", ">overlapped", ">waited", ">waited for", ">rank", "host"], rows, top, out)?;
    let mut stragglers: Vec<String> = cluster.stragglers.iter().take(8).map(u32::to_string).collect();
    stragglers.extend((cluster.stragglers.len() > 8).then(|| format!("{} in all", cluster.stragglers.len())));
    let stragglers: String = match stragglers.len() {
        0 => if is_whole { "none" } else { "unknown" }.into(),
        1 => format!("rank {}", stragglers[0]),
        _ => format!("ranks {}", stragglers.join(", ")),
    };
    let imbalance: f64 = 100.0 * cluster.imbalance;
    let balance: String = format!("The busiest rank computes {imbalance:.1}% more than the mean.");
    wrap("  ", &format!("{balance} Stragglers: {stragglers}. {}", cluster.clocks), out)
}

pub fn write_collectives(totals: &[CollectiveTotals], top: usize, out: &mut dyn Write) -> Result<()> {
    let rows = totals.iter().map(|it| {
        let size: String = it.bytes.map_or("-".into(), bytes);
        let bandwidth: String = it.bus_bytes_per_second.map_or("-".into(), rate);
        let ranks: String = it.ranks.map_or("-".into(), |ranks| ranks.to_string());
        let communicator: String = clipped(it.communicator.as_deref().unwrap_or("-"), 40);
        [time(it.total_ns), it.count.to_string(), size, bandwidth, ranks, it.operation.into(), communicator]
    });
    table::write(
        "",
        [">total", ">count", ">bytes", ">bus bandwidth", ">ranks", "collective", "communicator"],
        rows,
        top,
        out,
    )?;
    if totals.iter().take(top).any(|it| it.may_include_waits) {
        wrap(
            "  ",
            "Some ranks' parts are missing, so these times may include waiting, and the bandwidths may be too low.",
            out,
        )?;
    }
    Ok(())
}
