//! Basic blocks, and where SCC matters.

use hiptracer_isa::{Class, Op};
use rustc_hash::FxHashMap;

use super::{Convention, Flow, Program, Step};
use crate::Refusal;

impl Program {
    fn index(&self, pc: u64) -> Result<usize, Refusal> {
        let found = self.steps.binary_search_by_key(&pc, |step| step.pc);
        found.map_err(|_| Refusal::Unsupported { what: "a jump into an instruction", pc })
    }

    fn lead(&mut self, pc: u64) -> Result<usize, Refusal> {
        let index: usize = self.index(pc)?;
        self.steps[index].starts_block = true;
        Ok(index)
    }

    /// Turns addresses into indexes.
    pub(super) fn link(
        &mut self,
        entry: u64,
        landings: &[u64],
        guesses: &FxHashMap<u64, (u64, Option<u64>)>,
        convention: Convention,
    ) -> Result<(), Refusal> {
        self.entry = self.lead(entry)?;
        self.landings = landings.iter().map(|&pc| self.lead(pc)).collect::<Result<_, _>>()?;
        self.landings.sort_unstable();
        self.landings.dedup();
        let mut indirect: Vec<usize> = Vec::new();
        for index in 0..self.steps.len() {
            self.steps[index].flow = match self.steps[index].flow {
                Flow::Next => continue,
                Flow::Fork(pc) => Flow::Fork(self.lead(pc as u64)?),
                Flow::Jump(pc) => Flow::Jump(self.lead(pc as u64)?),
                Flow::Call(pc) => Flow::Call(self.lead(pc as u64)?),
                other => other,
            };
            indirect.extend(matches!(self.steps[index].flow, Flow::Indirect { .. }).then_some(index));
            self.steps.get_mut(index + 1).into_iter().for_each(|next| next.starts_block = true);
        }
        for &index in &indirect {
            let call: bool = self.steps[index].instruction.op() == Op::SSwappcB64;
            let Some(&(target, origin)) = guesses.get(&self.steps[index].pc) else { continue };
            let target: usize = self.index(target)?;
            let origin: Option<usize> = origin.and_then(|pc| self.index(pc).ok());
            let certain: bool =
                origin.is_some_and(|origin| !self.steps[origin + 1..=index].iter().any(Step::starts_block));
            self.steps[index].flow = match (certain, call) {
                (true, true) => Flow::Call(target),
                (true, false) => Flow::Jump(target),
                (false, _) => Flow::Indirect { call, likely: Some(target) },
            };
        }
        indirect.retain(|&index| matches!(self.steps[index].flow, Flow::Indirect { .. }));
        if indirect.is_empty() {
            self.landings.clear();
        }
        if indirect.iter().any(|&index| self.steps[index].instruction.op() == Op::SSwappcB64) {
            (self.usage.unnamed_scalars, self.usage.unnamed_vectors) = (true, true);
        }
        self.glue()?;
        self.find_live_scc(convention);
        // Such a jump is rewritten into comparisons.
        match indirect.into_iter().map(|index| &self.steps[index]).find(|step| step.scc_live) {
            Some(step) => Err(Refusal::Unsupported { what: "an indirect jump over which SCC is kept", pc: step.pc }),
            None => Ok(()),
        }
    }

    /// While indexing is on, a probe's vector registers would be indexed too. A GWS instruction needs its wait at once.
    fn glue(&mut self) -> Result<(), Refusal> {
        use Op::*;
        let mut indexing: bool = false;
        let mut waiting: bool = false;
        for step in &mut self.steps {
            if indexing && (step.starts_block || step.flow != Flow::Next) {
                return Err(Refusal::Unsupported { what: "a branch while registers are indexed", pc: step.pc });
            }
            let op: Op = step.instruction.op();
            step.glued = indexing || waiting && op == SWaitcnt && !step.starts_block;
            indexing = op == SSetGprIdxOn || indexing && op != SSetGprIdxOff;
            waiting = op.class() == Class::GlobalWaveSync;
        }
        Ok(())
    }

    fn find_live_scc(&mut self, convention: Convention) {
        let calls = |step: &Step| matches!(step.flow, Flow::Call(_) | Flow::Indirect { call: true, .. });
        let resumptions: Vec<usize> = (1..self.steps.len()).filter(|&index| calls(&self.steps[index - 1])).collect();
        let mut changed: bool = true;
        while std::mem::take(&mut changed) {
            let any = |indexes: &[usize]| indexes.iter().any(|&index| self.steps[index].scc_live);
            let on_return: bool = any(&resumptions);
            let on_landing: bool = any(&self.landings);
            let mut next: bool = false;
            for index in (0..self.steps.len()).rev() {
                let after: bool = match self.steps[index].flow {
                    Flow::Next => next,
                    // GCC keeps nothing in SCC over a call. It seems to, since it saves SCC around each `s_getpc_b64`.
                    Flow::Indirect { .. } | Flow::Return if convention == Convention::Gcc => false,
                    Flow::Fork(target) => next || self.steps[target].scc_live,
                    Flow::Jump(target) | Flow::Call(target) => self.steps[target].scc_live,
                    Flow::Indirect { .. } => on_return || on_landing,
                    Flow::Return => on_return,
                    Flow::End | Flow::Stop => false,
                };
                let step: &mut Step = &mut self.steps[index];
                next = step.reads_scc || after && !step.writes_scc;
                changed |= step.starts_block && next != step.scc_live;
                step.scc_live = next;
            }
        }
    }
}
