//! What all waves of one kernel have in common, apart from its code.

use std::sync::Mutex;

use hiptracer_codeobj::{KernelDescriptor, RegisterCounts};
use hiptracer_isa::{Feature, Isa};

use crate::Config;
use crate::simd::Simd;
use crate::strict::Histories;

/// What decides how a kernel's instructions become steps.
#[derive(Clone, Copy)]
pub(crate) struct Environment {
    pub isa: Isa,
    pub registers: RegisterCounts,
    pub simd: Simd,
    pub sram_ecc: bool,
    pub strict: bool,
}

impl Environment {
    /// How many general scalar registers a wave may name.
    pub fn sgprs(&self) -> u32 {
        self.registers.sgprs.min(self.isa.target.sgprs.into())
    }
}

pub(crate) struct Kernel {
    pub descriptor: KernelDescriptor,
    pub environment: Environment,
    pub histories: Mutex<Histories>,
}

impl Kernel {
    pub fn new(descriptor: KernelDescriptor, config: &Config) -> Kernel {
        let simd = if config.portable { Simd::PORTABLE } else { Simd::detect() };
        let Config { target, sram_ecc, strict, .. } = *config;
        let environment = Environment {
            isa: Isa { target, wave32: descriptor.is_wave32() },
            registers: descriptor.registers(target),
            simd,
            sram_ecc: sram_ecc && target.has(Feature::SramEcc),
            strict,
        };
        let histories = Mutex::new(Histories::new(&environment));
        Kernel { descriptor, environment, histories }
    }
}
