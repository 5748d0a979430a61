//! Why a kernel cannot be rewritten.

use hiptracer_isa::{EncodeError, Target};

/// Why a kernel cannot be rewritten. An address is one of the original code object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum Refusal {
    #[error("its code object cannot be read: {0}")]
    Object(#[from] hiptracer_codeobj::Error),
    #[error("it is for {0}, and only code for {known} is rewritten", known = Target::DESCRIBED_NAMES)]
    Target(String),
    #[error("it has an unknown instruction at {pc:#x}")]
    UnknownInstruction { pc: u64 },
    #[error("it has {what} at {pc:#x}")]
    Unsupported { what: &'static str, pc: u64 },
    #[error("it leaves no register free, in workgroups of {workgroup_size} work-items")]
    NoRegisters { workgroup_size: u32 },
    #[error("it leaves too few registers free for the probe")]
    NoSpareRegisters,
    #[error("no fine-grained memory could be allocated for the probes")]
    NoMemory,
    #[error("it finds its data relative to its code, and the address at which its code object is loaded is not given")]
    NeedsBase,
    #[error("its grid has several workgroups along Z, and with probes it would read their index as part of Y")]
    DeepGrid,
    #[error("it has too many far branches")]
    TooFar,
    #[error("the probe is at fault: {0}")]
    Probe(String),
}

impl From<EncodeError> for Refusal {
    fn from(error: EncodeError) -> Refusal {
        Refusal::Probe(error.to_string())
    }
}
