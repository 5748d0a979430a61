//! One GPU's counter registers for this pass, through aqlprofile.

use hiptracer_model::counting::{Chip, Reading, Sample, Selector};
use hiptracer_model::{DispatchId, Record};
use hiptracer_rocm::aqlprofile::{Aqlprofile, Event, Profile};
use hiptracer_rocm::hsa::Agent;
use hiptracer_rocm::hsa_info as info;

use super::Counting;
use crate::gpu::runtime::Runtime;
use crate::gpu::{Gpu, devices};
use crate::session::Session;

const NO_LIBRARY: &str = "AMD's aqlprofile library is missing (the package hsa-amd-aqlprofile, or Debian's \
    libhsa-amd-aqlprofile64-1-dev)";

pub struct Registers {
    session: &'static Session,
    chip: Chip,
    /// The pass's registers, each with whether the chip has its event.
    selectors: Vec<(Selector, bool)>,
    /// `None` if the chip has none of the events.
    profile: Result<Option<Profile>, String>,
}

fn event(&Selector { block, instance, event, .. }: &Selector) -> Event {
    Event { block, instance, id: event }
}

impl Registers {
    pub fn new(gpu: &'static Gpu, counting: &'static Counting, agent: Agent) -> Registers {
        let runtime = Runtime { hsa: &gpu.hsa, agent };
        let chip = Chip {
            compute_units: runtime.compute_units(),
            simds: runtime.compute_units() * runtime.attribute(info::AGENT_SIMDS_PER_CU),
            engines: runtime.attribute(info::AGENT_SHADER_ENGINES),
            // A runtime that is too old to say knows no chip with several.
            xccs: runtime.attribute(info::AGENT_XCCS).max(1),
            wave_size: runtime.attribute(info::AGENT_WAVEFRONT_SIZE),
        };
        // SAFETY: a name has 64 bytes.
        let target: String = devices::text(|room| unsafe { (gpu.hsa.agent_get_info)(agent, info::AGENT_NAME, room) });
        let mut registers = Registers { session: gpu.session, chip, selectors: Vec::new(), profile: Ok(None) };
        registers.profile = match counting.pass.selectors.iter().find(|(known, _)| *known == target) {
            Some((_, selectors)) => registers.program(runtime, selectors),
            None => Err(format!("no {target} was seen before the program started")),
        };
        registers
    }

    fn program(&mut self, runtime: Runtime, selectors: &[Selector]) -> Result<Option<Profile>, String> {
        let library = Aqlprofile::load_through(runtime.hsa.get_extension_table).ok_or(NO_LIBRARY)?;
        let refused = |reason: String| format!("aqlprofile refuses this GPU: {reason}");
        let answers: Vec<Result<bool, String>> =
            selectors.iter().map(|it| library.has(runtime.agent, &event(it))).collect();
        // An error may also mean that the GPU lacks that one block.
        if let Some(Err(reason)) = answers.first().filter(|_| answers.iter().all(Result::is_err)) {
            return Err(refused(reason.clone()));
        }
        self.selectors = selectors.iter().zip(answers).map(|(it, answer)| (*it, answer == Ok(true))).collect();
        let events: Box<[Event]> = self.selectors.iter().filter(|it| it.1).map(|it| event(&it.0)).collect();
        let allocate = |bytes: usize, flags: u32| runtime.allocate(bytes, flags);
        (!events.is_empty())
            .then(|| Profile::new(library, runtime.agent, events, allocate).map_err(refused))
            .transpose()
    }

    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_ref().ok()?.as_ref()
    }

    /// The reading that every dispatch gets, if this GPU can count nothing.
    pub fn refusal(&self) -> Option<Reading> {
        self.profile().is_none().then(|| self.read())
    }

    /// The counts of the last dispatch, which aqlprofile's packets have written to memory.
    pub fn read(&self) -> Reading {
        let mut samples = match self.profile.as_ref().map(|profile| profile.as_ref().map(Profile::samples)) {
            Err(reason) => return Reading::Refused(reason.clone()),
            Ok(Some(Err(reason))) => return Reading::Refused(format!("aqlprofile gives no values: {reason}")),
            Ok(samples) => samples.into_iter().flatten().flatten(),
        };
        let value = |&(selector, is_valid): &(Selector, bool)| {
            let samples: Vec<u64> = is_valid.then(|| samples.next())??;
            samples.into_iter().reduce(if selector.is_greatest { u64::max } else { u64::saturating_add })
        };
        Reading::Counts(self.selectors.iter().map(value).collect())
    }

    pub fn record(&self, dispatch: DispatchId, reading: Reading) {
        self.session.record(&Record::Sample(Sample { dispatch, chip: self.chip, reading }));
    }
}
