//! What a trace says outside its events: the rank, the host and the GPUs.

use hiptracer_model::timeline::Gpu;
use hiptracer_model::{Device, Pid};

use super::LOSSES;
use crate::chrome::event::{BASE_TIME, Json, compact};

/// An element of `deviceProperties`.
#[derive(Clone, PartialEq)]
struct Properties {
    id: u32,
    name: String,
    compute_major: u32,
    compute_minor: u32,
    warp_size: u32,
    num_sms: Option<u32>,
    /// Only our own exports have it.
    target: Option<String>,
}

impl Properties {
    fn new(object: Json) -> Properties {
        let number = |key: &str| object.member(key).number();
        let text = |key: &str| Some(object.member(key)).filter(|it| it.0.starts_with('"')).map(|it| it.text().into());
        Properties {
            id: number("id").unwrap_or(0),
            name: text("name").unwrap_or_default(),
            compute_major: number("computeMajor").unwrap_or(0),
            compute_minor: number("computeMinor").unwrap_or(0),
            warp_size: number("warpSize").unwrap_or(0),
            num_sms: number("numSms"),
            target: text("target"),
        }
    }
}

/// The members of the file's top level, which may come before or after the events.
#[derive(Default)]
pub struct Header {
    pub rank: Option<u32>,
    pub host: Option<String>,
    pub losses: Vec<(u64, String)>,
    devices: Vec<Properties>,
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
            "deviceProperties" => self.devices = value.elements().map(Properties::new).collect(),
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
        let first: &Properties = self.devices.first()?;
        let are_alike: bool = self.devices.iter().all(|it| *it == Properties { id: it.id, ..first.clone() });
        let numbered = || self.devices.iter().find(|it| has_same_numbers && it.id == device.0);
        let found: &Properties = are_alike.then_some(first).or_else(numbered)?;
        // The version lacks the stepping, so only these two name one target. NVIDIA's warps have 32 lanes.
        let target: Option<&str> = match (found.warp_size, found.compute_major, found.compute_minor) {
            (64, 9, 4) => Some("gfx942"),
            (64, 9, 5) => Some("gfx950"),
            _ => found.target.as_deref(),
        };
        Some(Gpu {
            pid: Some(pid),
            device,
            name: Some(&*found.name).filter(|name| !name.is_empty()),
            target,
            // For a Radeon HIP counts pairs of compute units, and NVIDIA has none.
            compute_units: found.num_sms.filter(|_| found.warp_size == 64 || found.target.is_some()),
        })
    }
}
