//! What a capture of the built-in kernels must hold.

use anyhow::{Result, bail, ensure};
use hiptracer_selftest::{ITEMS, KERNELS};
use hiptracer_store::Capture;

/// The one column of a query, as text.
fn column(capture: &Capture, sql: &str) -> Result<Vec<String>> {
    Ok(capture.sql().prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// The number of rows in `SELECT * FROM` this.
pub fn count(capture: &Capture, from: &str) -> Result<i64> {
    Ok(capture.sql().query_row(&format!("SELECT count(*) FROM {from}"), [], |row| row.get(0))?)
}

fn same(what: &str, found: &[String], expected: &[String]) -> Result<()> {
    ensure!(found == expected, "{what} are [{}], and should be [{}]", found.join(", "), expected.join(", "));
    Ok(())
}

/// Each kernel is there once, with its call, and ran between that call and the end of the program's last wait.
pub fn timeline(capture: &Capture) -> Result<()> {
    let sql: &str = "SELECT KernelName || ' ' || GridX || ' by ' || coalesce(Name, 'no call')
        FROM Dispatches d LEFT JOIN Events e ON e.Id = EventId WHERE NOT Runtime ORDER BY d.Id";
    let expected = KERNELS.map(|kernel| format!("{} {ITEMS} by hipExtModuleLaunchKernel", kernel.name));
    same("the dispatches", &column(capture, sql)?, &expected)?;
    // The runtime's conversion of the GPU's clock is good to some microseconds.
    let timely: &str = "Dispatches d JOIN Events e ON e.Id = EventId WHERE NOT Runtime AND d.StartNs >= e.StartNs
        AND d.EndNs > d.StartNs AND d.EndNs <= (SELECT max(EndNs) FROM Events) + 1000000";
    ensure!(count(capture, timely)? == KERNELS.len() as i64, "a kernel has no times, or lies outside its calls");
    for direction in ["HostToDevice", "DeviceToHost"] {
        let copies: String = format!("Copies WHERE Direction = '{direction}' AND Bytes = {}", 4 * ITEMS);
        ensure!(count(capture, &format!("{copies} AND EndNs > StartNs"))? >= 2, "copies {direction} are missing");
    }
    Ok(())
}

/// Every access of every work-item is there.
pub fn accesses(capture: &Capture) -> Result<()> {
    if count(capture, "Instrumented WHERE Complete")? != KERNELS.len() as i64 {
        let reasons: String = capture.problems()?.iter().map(|problem| format!("\n{problem}")).collect();
        bail!("not every kernel has a whole trace{reasons}");
    }
    let sql: &str = "SELECT KernelName || ' ' || Space || ' ' || Kind || ' ' || sum(Bytes)
        FROM AccessSites JOIN Dispatches d ON d.Id = DispatchId WHERE Space != 'scalar'
        GROUP BY d.Id, Space, Kind ORDER BY d.Id, Space, Kind";
    let expected = KERNELS.iter().flat_map(|kernel| {
        kernel.accesses.iter().map(|(space, kind, bytes)| format!("{} {space} {kind} {}", kernel.name, bytes * ITEMS))
    });
    same("the bytes accessed", &column(capture, sql)?, &expected.collect::<Vec<String>>())
}

/// Each kernel's `SQ_WAVES` is right, or on a GPU that `may_draw` a desktop meanwhile, no less. Gives where the values
/// came from.
pub fn waves(capture: &Capture, wave_size: u32, may_draw: bool) -> Result<String> {
    let waves: u32 = ITEMS / wave_size;
    let value: String = if may_draw { format!("min(Value, {waves})") } else { "Value".into() };
    let sql: String =
        format!("SELECT coalesce(CAST(CAST({value} AS INT) AS TEXT), Note) FROM Counters ORDER BY DispatchId");
    same("the values of SQ_WAVES", &column(capture, &sql)?, &KERNELS.map(|_| waves.to_string()))?;
    Ok(column(capture, "SELECT DISTINCT Source FROM Counters ORDER BY 1")?.join(" and "))
}
