//! Wave and instruction counters from a run with `instrcount`.

use hiptracer_counters::Tally;
use hiptracer_isa::Isa;
use hiptracer_model::{CodeId, DispatchId};
use hiptracer_store::{Capture, Instrumented, Result};
use rustc_hash::FxHashMap;

use crate::probed::Source;

/// The instruction counts of each dispatch whose instructions are all known.
pub fn tallies(capture: &Capture) -> Result<FxHashMap<DispatchId, Tally>> {
    let mut probed: Vec<Instrumented> = capture.instrumented()?;
    probed.retain(|it| it.is_complete);
    let mut sources: FxHashMap<CodeId, Source> = FxHashMap::default();
    for process in capture.processes()? {
        for code in capture.code_objects(process.id)? {
            if probed.iter().any(|it| it.code == code.id) {
                sources.insert(code.id, Source::read(capture, &code)?);
            }
        }
    }
    let start = |it: &Instrumented| {
        let source: &Source = sources.get(&it.code)?;
        Some((it.dispatch, (source, source.isa(&it.mangled)?, Tally::default())))
    };
    let mut tallies: FxHashMap<DispatchId, (&Source, Isa, Tally)> = probed.iter().filter_map(start).collect();
    capture.instruction_sums(|dispatch, sum| {
        let Some((source, isa, tally)) = tallies.get_mut(&dispatch) else { return };
        match source.decode(*isa, sum.pc) {
            Some(instruction) => tally.add_instruction(&instruction, sum.executions),
            None => drop(tallies.remove(&dispatch)),
        }
    })?;
    Ok(tallies.into_iter().map(|(dispatch, (_, _, tally))| (dispatch, tally)).collect())
}
