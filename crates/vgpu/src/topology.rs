//! The files under KFD's topology folder in sysfs, from which the runtime learns what hardware there is.
//!
//! Node 0 is the CPU and the rest are GPUs on its PCIe root. The runtime infers the links between GPUs, and so peer
//! access, from those to the CPU. The GPU is small, because the runtime sizes scratch and its own kernels' grids by it.

use hiptracer_vgpu_config::{Config, Feature, Target};

use crate::hardware::{COMPUTE_UNITS, DeviceId, ENGINE_MHZ, SHADER_ENGINES, VRAM_BYTES};

const CACHES: u32 = 2;

/// What a path names.
#[derive(Debug, PartialEq, Eq)]
pub enum Entry {
    File(String),
    Folder(Vec<String>),
}

/// The entry at `path`, which is relative to the topology folder.
pub fn lookup(config: &Config, path: &str) -> Option<Entry> {
    let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
    match parts[..] {
        [] => Some(folder(&["generation_id", "system_properties", "nodes"])),
        ["generation_id"] => Some(Entry::File("1\n".into())),
        ["system_properties"] => Some(properties(&[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)])),
        ["nodes"] => Some(numbered(config.devices + 1)),
        ["nodes", node, ref rest @ ..] => {
            let node: u32 = node.parse().ok().filter(|&node| node <= config.devices)?;
            Node { config, gpu: node.checked_sub(1).map(DeviceId) }.lookup(rest)
        }
        _ => None,
    }
}

fn folder(names: &[&str]) -> Entry {
    Entry::Folder(names.iter().map(|&name| name.into()).collect())
}

fn numbered(count: u32) -> Entry {
    Entry::Folder((0..count).map(|index| index.to_string()).collect())
}

fn properties(rows: &[(&str, u64)]) -> Entry {
    Entry::File(rows.iter().map(|(name, value)| format!("{name} {value}\n")).collect())
}

/// The first id of a GPU's SIMDs, by which caches name their owners.
fn simd_id_base(gpu: DeviceId) -> u64 {
    0x8000_1000 + u64::from(gpu.0) * 0x100
}

struct Node<'a> {
    config: &'a Config,
    /// `None` for the CPU.
    gpu: Option<DeviceId>,
}

impl Node<'_> {
    fn lookup(&self, parts: &[&str]) -> Option<Entry> {
        match *parts {
            [] => Some(folder(&["gpu_id", "name", "properties", "mem_banks", "caches", "io_links"])),
            ["gpu_id"] => Some(Entry::File(format!("{}\n", self.gpu.map_or(0, DeviceId::gpu_id)))),
            ["name"] => Some(Entry::File(self.gpu.map_or("\n".into(), |_| format!("{}\n", self.config.arch)))),
            ["properties"] => Some(self.gpu.map_or_else(|| self.cpu_properties(), |gpu| self.gpu_properties(gpu))),
            [group] => self.count(group).map(numbered),
            [group, index, ref rest @ ..] => {
                let index = index.parse().ok().filter(|&index| Some(index) < self.count(group))?;
                match (group, rest) {
                    (_, []) => Some(folder(&["properties"])),
                    ("mem_banks", ["properties"]) => Some(self.memory_bank()),
                    ("caches", ["properties"]) => self.gpu.map(|gpu| cache(gpu, index)),
                    ("io_links", ["properties"]) => Some(self.link(index)),
                    _ => None,
                }
            }
        }
    }

    fn count(&self, group: &str) -> Option<u32> {
        match group {
            "mem_banks" => Some(1),
            "caches" => Some(self.gpu.map_or(0, |_| CACHES)),
            "io_links" => Some(self.links()),
            _ => None,
        }
    }

    /// A link from the CPU to a GPU is what tells the runtime that the GPU has a large BAR.
    fn links(&self) -> u32 {
        match self.gpu {
            Some(_) => 1,
            None if self.config.small_bar => 0,
            None => self.config.devices,
        }
    }

    fn link(&self, index: u32) -> Entry {
        const PCIE: u64 = 2;
        const ENABLED: u64 = 1;
        const NO_ATOMICS: u64 = 0b11 << 2;
        let flags: u64 = ENABLED | if self.config.no_atomics { NO_ATOMICS } else { 0 };
        let (from, to) = self.gpu.map_or((0, DeviceId(index).node()), |gpu| (gpu.node(), 0));
        properties(&[
            ("type", PCIE),
            ("node_from", from.into()),
            ("node_to", to.into()),
            ("weight", 20),
            ("flags", flags),
        ])
    }

    fn memory_bank(&self) -> Entry {
        let system = rustix::system::sysinfo();
        let (heap, bytes, width) = match self.gpu {
            None => (0, system.totalram * u64::from(system.mem_unit), 64),
            Some(_) => (if self.config.small_bar { 2 } else { 1 }, VRAM_BYTES, 4096),
        };
        properties(&[
            ("heap_type", heap),
            ("size_in_bytes", bytes),
            ("flags", 0),
            ("width", width),
            ("mem_clk_max", 1600),
        ])
    }

    fn cpu_properties(&self) -> Entry {
        properties(&[
            ("cpu_cores_count", std::thread::available_parallelism().map_or(1, usize::from) as u64),
            ("simd_count", 0),
            ("mem_banks_count", 1),
            ("caches_count", 0),
            ("io_links_count", self.links().into()),
            ("cpu_core_id_base", first_apic_id()),
            ("max_engine_clk_ccompute", 3000),
        ])
    }

    fn gpu_properties(&self, gpu: DeviceId) -> Entry {
        const DOORBELLS_64_BIT: u64 = 2 << 12;
        const SRAM_ECC: u64 = 1 << 26;
        const SVM_API: u64 = 1 << 27;
        // Without this, ROCm 6 and later cannot be initialised again after a shutdown.
        const DEBUG_FIRMWARE: u64 = 1 << 29;
        let target: Target = self.config.arch;
        let engines: u64 = SHADER_ENGINES * u64::from(self.config.xccs);
        properties(&[
            ("cpu_cores_count", 0),
            ("simd_count", COMPUTE_UNITS * u64::from(target.simds)),
            ("mem_banks_count", 1),
            ("caches_count", CACHES.into()),
            ("io_links_count", self.links().into()),
            ("simd_id_base", simd_id_base(gpu)),
            ("max_waves_per_simd", target.simd.waves.into()),
            ("lds_size_in_kb", (target.lds_bytes >> 10).into()),
            ("num_gws", 64),
            ("wave_front_size", target.wave_size.into()),
            ("array_count", engines),
            ("simd_arrays_per_engine", 1),
            ("cu_per_simd_array", COMPUTE_UNITS / engines),
            ("simd_per_cu", target.simds.into()),
            ("max_slots_scratch_cu", 32),
            ("gfx_target_version", target.driver_version().unwrap_or(0).into()),
            ("vendor_id", 0x1002),
            // No product has this id. A known one would override the version above.
            ("device_id", 0xfffe),
            ("location_id", u64::from(gpu.node()) << 8),
            ("domain", 0),
            ("drm_render_minor", gpu.render_minor().into()),
            ("num_sdma_engines", 2),
            ("num_sdma_xgmi_engines", 0),
            ("num_sdma_queues_per_engine", 8),
            ("num_cp_queues", 24),
            ("max_engine_clk_fcompute", ENGINE_MHZ),
            ("fw_version", target.virtual_firmware.unwrap_or(0).into()),
            ("sdma_fw_version", 8),
            (
                "capability",
                DOORBELLS_64_BIT | SVM_API | DEBUG_FIRMWARE | if target.has(Feature::SramEcc) { SRAM_ECC } else { 0 },
            ),
            ("unique_id", gpu.gpu_id().into()),
            ("num_xcc", self.config.xccs.into()),
        ])
    }
}

fn cache(gpu: DeviceId, index: u32) -> Entry {
    const DATA_CACHE_OF_A_GPU: u64 = 9;
    let (level, kib) = if index == 0 { (1, 16) } else { (2, 8192) };
    properties(&[
        ("processor_id_low", simd_id_base(gpu)),
        ("level", level),
        ("size", kib),
        ("cache_line_size", 64),
        ("type", DATA_CACHE_OF_A_GPU),
    ])
}

/// The runtime finds the CPU's name by looking this id up in the real `/proc/cpuinfo`.
fn first_apic_id() -> u64 {
    let text = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix("apicid")?.split(':').nth(1)?.trim().parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(config: &Config, path: &str) -> usize {
        match lookup(config, path).unwrap_or_else(|| panic!("{path} is listed but absent")) {
            Entry::File(_) => 1,
            Entry::Folder(names) => names.iter().map(|name| files(config, &format!("{path}/{name}"))).sum(),
        }
    }

    #[test]
    fn everything_listed_exists_and_nothing_else() {
        let config = "gfx90a:devices=2".parse().unwrap();
        assert_eq!(files(&config, ""), 2 + 6 + 2 * 7);
        for path in ["nodes/3", "nodes/1/io_links/1/properties", "nodes/0/caches/0", "nodes/1/other", "other"] {
            assert_eq!(lookup(&config, path), None, "{path}");
        }
    }

    #[test]
    fn a_small_bar_has_no_link_from_the_cpu() {
        assert_eq!(lookup(&"gfx90a".parse().unwrap(), "nodes/0/io_links"), Some(numbered(1)));
        assert_eq!(lookup(&"gfx90a:small-bar".parse().unwrap(), "nodes/0/io_links"), Some(numbered(0)));
    }
}
