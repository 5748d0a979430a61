//! Target ids: which processor code is for, and which devices can run it.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// A processor and its modes, written as in `gfx90a:sramecc+:xnack-`.
///
/// A mode of `None` means that the code runs either way, or that the processor has no such mode.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TargetId {
    /// A processor such as `gfx90a`, or a family such as `gfx11-generic`.
    pub processor: String,
    /// Whether SRAM has error correction.
    pub sramecc: Option<bool>,
    /// Whether memory accesses are replayed after a page fault.
    pub xnack: Option<bool>,
}

struct Processor {
    /// `EF_AMDGPU_MACH`.
    mach: u8,
    name: &'static str,
    modes: u8,
    generic: Option<&'static str>,
}

const XNACK: u8 = 1;
const SRAMECC: u8 = 2;
const GFX9: Option<&str> = Some("gfx9-generic");
const GFX9_4: Option<&str> = Some("gfx9-4-generic");
const GFX10_1: Option<&str> = Some("gfx10-1-generic");
const GFX10_3: Option<&str> = Some("gfx10-3-generic");
const GFX11: Option<&str> = Some("gfx11-generic");
const GFX12: Option<&str> = Some("gfx12-generic");

const fn row(mach: u8, name: &'static str, modes: u8, generic: Option<&'static str>) -> Processor {
    Processor { mach, name, modes, generic }
}

const PROCESSORS: &[Processor] = &[
    row(0x20, "gfx600", 0, None),
    row(0x21, "gfx601", 0, None),
    row(0x3a, "gfx602", 0, None),
    row(0x22, "gfx700", 0, None),
    row(0x23, "gfx701", 0, None),
    row(0x24, "gfx702", 0, None),
    row(0x25, "gfx703", 0, None),
    row(0x26, "gfx704", 0, None),
    row(0x3b, "gfx705", 0, None),
    row(0x28, "gfx801", XNACK, None),
    row(0x29, "gfx802", 0, None),
    row(0x2a, "gfx803", 0, None),
    row(0x3c, "gfx805", 0, None),
    row(0x2b, "gfx810", XNACK, None),
    row(0x2c, "gfx900", XNACK, GFX9),
    row(0x2d, "gfx902", XNACK, GFX9),
    row(0x2e, "gfx904", XNACK, GFX9),
    row(0x2f, "gfx906", XNACK | SRAMECC, GFX9),
    row(0x30, "gfx908", XNACK | SRAMECC, None),
    row(0x31, "gfx909", XNACK, GFX9),
    row(0x3f, "gfx90a", XNACK | SRAMECC, None),
    row(0x32, "gfx90c", XNACK, GFX9),
    row(0x40, "gfx940", XNACK | SRAMECC, None),
    row(0x4b, "gfx941", XNACK | SRAMECC, None),
    row(0x4c, "gfx942", XNACK | SRAMECC, GFX9_4),
    row(0x4f, "gfx950", XNACK | SRAMECC, GFX9_4),
    row(0x33, "gfx1010", XNACK, GFX10_1),
    row(0x34, "gfx1011", XNACK, GFX10_1),
    row(0x35, "gfx1012", XNACK, GFX10_1),
    row(0x42, "gfx1013", XNACK, GFX10_1),
    row(0x36, "gfx1030", 0, GFX10_3),
    row(0x37, "gfx1031", 0, GFX10_3),
    row(0x38, "gfx1032", 0, GFX10_3),
    row(0x39, "gfx1033", 0, GFX10_3),
    row(0x3e, "gfx1034", 0, GFX10_3),
    row(0x3d, "gfx1035", 0, GFX10_3),
    row(0x45, "gfx1036", 0, GFX10_3),
    row(0x41, "gfx1100", 0, GFX11),
    row(0x46, "gfx1101", 0, GFX11),
    row(0x47, "gfx1102", 0, GFX11),
    row(0x44, "gfx1103", 0, GFX11),
    row(0x43, "gfx1150", 0, GFX11),
    row(0x4a, "gfx1151", 0, GFX11),
    row(0x55, "gfx1152", 0, GFX11),
    row(0x58, "gfx1153", 0, GFX11),
    row(0x48, "gfx1200", 0, GFX12),
    row(0x4e, "gfx1201", 0, GFX12),
    row(0x51, "gfx9-generic", XNACK, None),
    row(0x54, "gfx11-generic", 0, None),
    row(0x59, "gfx12-generic", 0, None),
    row(0x5f, "gfx9-4-generic", XNACK | SRAMECC, None),
    row(0x52, "gfx10-1-generic", XNACK, None),
    row(0x53, "gfx10-3-generic", 0, None),
];

impl TargetId {
    /// Decodes the `e_flags` of a code object of the given version.
    pub(crate) fn from_elf_flags(flags: u32, version: u8) -> Result<Self> {
        let mach = flags as u8;
        let processor = PROCESSORS.iter().find(|p| p.mach == mach).ok_or(Error::UnknownProcessor(mach))?;
        let (xnack, sramecc) = if version == 3 {
            // One bit each, with no way to say "either": HIP reads a clear bit as "off".
            let mode = |mode: u8, bit: u32| (processor.modes & mode != 0).then_some(flags & bit != 0);
            (mode(XNACK, 0x100), mode(SRAMECC, 0x200))
        } else {
            // Two bits each: unsupported, any, off, on.
            let mode = |bits: u32| (bits & 2 != 0).then_some(bits & 1 != 0);
            (mode(flags >> 8), mode(flags >> 10))
        };
        Ok(Self { processor: processor.name.to_owned(), sramecc, xnack })
    }

    /// Whether this names a family of processors.
    pub fn is_generic(&self) -> bool {
        self.processor.ends_with("-generic")
    }

    /// The family whose code this processor also runs.
    pub fn generic_processor(&self) -> Option<&'static str> {
        PROCESSORS.iter().find(|p| p.name == self.processor)?.generic
    }

    /// The generation: 9 for `gfx90a`, 11 for `gfx1100` and `gfx11-generic`.
    pub fn major_version(&self) -> Option<u32> {
        let digits = self.processor.strip_prefix("gfx")?;
        match digits.split_once('-') {
            Some((major, _)) => major.parse().ok(),
            None => digits.get(..digits.len().checked_sub(2)?)?.parse().ok(),
        }
    }

    /// Whether accumulation registers share one file with the vector registers, as on gfx90a and its successors.
    pub fn has_unified_vgprs(&self) -> bool {
        ["gfx90a", "gfx94", "gfx95", "gfx9-4-"].iter().any(|prefix| self.processor.starts_with(prefix))
    }

    /// Whether code for this target runs on `device`: the processor is the same or its family, and each mode that
    /// the code insists on is one that the device states.
    pub fn runs_on(&self, device: &TargetId) -> bool {
        (self.processor == device.processor || device.generic_processor() == Some(&self.processor))
            && (self.xnack.is_none() || self.xnack == device.xnack)
            && (self.sramecc.is_none() || self.sramecc == device.sramecc)
    }
}

impl FromStr for TargetId {
    type Err = Error;

    /// Takes a target id alone, or after the triple as in HSA's ISA names (`amdgcn-amd-amdhsa--gfx90a:xnack-`).
    fn from_str(text: &str) -> Result<Self> {
        let bad = || Error::BadTargetId(text.to_owned());
        // Early bundles leave out the triple's empty fourth part, and so one of the dashes.
        let id = text.strip_prefix("amdgcn-amd-amdhsa-").map_or(text, |id| id.strip_prefix('-').unwrap_or(id));
        let mut parts = id.split(':');
        let processor = parts.next().ok_or_else(bad)?;
        let mut target = Self { processor: processor.to_owned(), sramecc: None, xnack: None };
        if target.major_version().is_none() || !processor.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-') {
            return Err(bad());
        }
        for part in parts {
            let mode = match part {
                "xnack+" | "xnack-" => &mut target.xnack,
                "sramecc+" | "sramecc-" => &mut target.sramecc,
                _ => return Err(bad()),
            };
            if mode.replace(part.ends_with('+')).is_some() {
                return Err(bad());
            }
        }
        Ok(target)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        for (name, mode) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = mode {
                write!(f, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}
