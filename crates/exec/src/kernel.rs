//! What all waves of one kernel have in common, apart from its code.

use std::sync::Mutex;

use hiptracer_codeobj::{KernelDescriptor, RegisterCounts};
use hiptracer_isa::register;

use crate::simd::Simd;
use crate::strict::Histories;
use crate::{Config, Target};

/// What decides how a kernel's instructions become steps.
#[derive(Clone, Copy)]
pub(crate) struct Environment {
    pub registers: RegisterCounts,
    pub simd: Simd,
    pub sram_ecc: bool,
    pub strict: bool,
}

impl Environment {
    /// How many general scalar registers a wave may name.
    pub fn sgprs(&self) -> u32 {
        self.registers.sgprs.min(register::SGPRS.into())
    }
}

pub(crate) struct Kernel {
    pub descriptor: KernelDescriptor,
    pub environment: Environment,
    pub target: Target,
    pub histories: Mutex<Histories>,
}

impl Kernel {
    pub fn new(descriptor: KernelDescriptor, config: &Config) -> Kernel {
        let simd = if config.portable { Simd::PORTABLE } else { Simd::detect() };
        let Config { sram_ecc, strict, .. } = *config;
        let environment = Environment { registers: descriptor.registers(config.target), simd, sram_ecc, strict };
        let histories = Mutex::new(Histories::new(environment.registers.sgprs));
        Kernel { descriptor, environment, target: config.target, histories }
    }
}
