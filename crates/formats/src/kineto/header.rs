//! What a trace says outside its events: the rank, the host and the GPUs.

use hiptracer_model::timeline::Gpu;
use hiptracer_model::{Device, Pid};

use super::LOSSES;
use crate::chrome::event::{BASE_TIME, Json, compact};

/// An element of `deviceProperties`, without its id.
#[derive(PartialEq)]
struct Properties {
    name: Option<String>,
    /// The size of a warp, and the major and minor version.
    generation: [u32; 3],
    num_sms: Option<u32>,
    /// Only our own exports have it.
    target: Option<String>,
}

fn device(object: Json) -> (u32, Properties) {
    let [id, name, num_sms, target] = object.pick(["id", "name", "numSms", "target"]);
    let [name, target] = [name, target].map(|it| it.0.starts_with('"').then(|| it.text().into_owned()));
    let generation = object.pick(["warpSize", "computeMajor", "computeMinor"]).map(|it| it.number().unwrap_or(0));
    let name: Option<String> = name.filter(|name| !name.is_empty());
    (id.number().unwrap_or(0), Properties { name, generation, num_sms: num_sms.number(), target })
}

/// The members of the file's top level, which may come before or after the events.
#[derive(Default)]
pub struct Header {
    pub rank: Option<u32>,
    pub host: Option<String>,
    pub losses: Vec<(u64, String)>,
    devices: Vec<(u32, Properties)>,
    /// The valid members, each with a comma before it.
    members: String,
}

impl Header {
    pub fn add(&mut self, key: &str, value: &str) {
        let mut member = String::new();
        compact(&format!("{{\"{key}\":{value}}}"), &mut member);
        let mut value = Json::default();
        if Json(&member).members(&mut |_, found| value = found).is_err() {
            return;
        }
        match key {
            "deviceProperties" => self.devices = value.elements().map(device).collect(),
            "distributedInfo" => self.rank = value.member("rank").number(),
            "host_name" => self.host = Some(value.text().into()),
            LOSSES => return self.losses = serde_json::from_str(value.0).unwrap_or_default(),
            BASE_TIME | "exportedBy" | "traceEvents" => return,
            _ => {}
        }
        self.members.extend([",", &member[1..member.len() - 1]]);
    }

    /// The members as a JSON object, if there are any.
    pub fn json(&self) -> Option<String> {
        self.members.strip_prefix(',').map(|members| format!("{{{members}}}"))
    }

    /// Describes the GPU that work gives this number.
    ///
    /// On ROCm that number may be the HSA agent's, while `deviceProperties` has HIP's. So unless `has_same_numbers`,
    /// a GPU is described only if all are alike.
    pub fn gpu(&self, pid: Pid, device: Device, has_same_numbers: bool) -> Option<Gpu<'_>> {
        let first: &Properties = &self.devices.first()?.1;
        let are_alike: bool = self.devices.iter().all(|it| it.1 == *first);
        let numbered = || self.devices.iter().find(|it| has_same_numbers && it.0 == device.0).map(|it| &it.1);
        let found: &Properties = are_alike.then_some(first).or_else(numbered)?;
        // The version lacks the stepping, so only these two name one target. NVIDIA's warps have 32 lanes.
        let target: Option<&str> = match found.generation {
            [64, 9, 4] => Some("gfx942"),
            [64, 9, 5] => Some("gfx950"),
            _ => found.target.as_deref(),
        };
        // For a Radeon HIP counts pairs of compute units, and NVIDIA has none.
        let compute_units: Option<u32> = found.num_sms.filter(|_| found.generation[0] == 64 || found.target.is_some());
        Some(Gpu { pid: Some(pid), device, name: found.name.as_deref(), target, compute_units })
    }
}
