//! The counters that follow from a dispatch's shape and instructions alone. The virtual GPU and instrumentation both
//! give these, by the same rules.

use hiptracer_isa::{Class, Feature, Field, Format, Instruction, Op, Unit};
use hiptracer_model::AccessKind::{Atomic, Load, Store};

use crate::{Block, built_in};

const WAVE_SIZE: u64 = 64;

macro_rules! quantities {
    ($($quantity:ident = $($name:literal)|+,)*) => {
        /// Something that can be counted exactly without a chip.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Quantity {
            $($(#[doc = concat!("`", $name, "`")])+ $quantity,)*
        }

        const NAMES: &[(Quantity, &[&str])] = &[$((Quantity::$quantity, &[$($name),+])),*];
    };
}

quantities! {
    Workgroups = "SPI_CSN_NUM_THREADGROUPS",
    Waves = "SQ_WAVES" | "SPI_CSN_WAVE",
    FullWaves = "SQ_WAVES_EQ_64",
    WavesUnder64 = "SQ_WAVES_LT_64",
    WavesUnder48 = "SQ_WAVES_LT_48",
    WavesUnder32 = "SQ_WAVES_LT_32",
    WavesUnder16 = "SQ_WAVES_LT_16",
    Items = "SQ_ITEMS",
    Instructions = "SQ_INSTS",
    VectorArithmetic = "SQ_INSTS_VALU",
    Matrix = "SQ_INSTS_MFMA",
    VectorMemory = "SQ_INSTS_VMEM" | "TA_TOTAL_WAVEFRONTS",
    VectorReads = "SQ_INSTS_VMEM_RD",
    VectorWrites = "SQ_INSTS_VMEM_WR",
    Flat = "SQ_INSTS_FLAT" | "TA_FLAT_WAVEFRONTS",
    FlatReads = "TA_FLAT_READ_WAVEFRONTS",
    FlatWrites = "TA_FLAT_WRITE_WAVEFRONTS",
    FlatAtomics = "TA_FLAT_ATOMIC_WAVEFRONTS",
    Buffer = "TA_BUFFER_WAVEFRONTS",
    BufferReads = "TA_BUFFER_READ_WAVEFRONTS",
    BufferWrites = "TA_BUFFER_WRITE_WAVEFRONTS",
    BufferAtomics = "TA_BUFFER_ATOMIC_WAVEFRONTS",
    ScalarArithmetic = "SQ_INSTS_SALU",
    ScalarMemory = "SQ_INSTS_SMEM",
    Lds = "SQ_INSTS_LDS",
    Gds = "SQ_INSTS_GDS" | "SQ_INSTS_EXP_GDS",
    Branches = "SQ_INSTS_BRANCH",
    Messages = "SQ_INSTS_SENDMSG",
}

/// Why the virtual GPU lacks the counters whose names contain one of some words. The first row that fits holds.
const LACKS: [(&[&str], &str); 5] = [
    (&["STALL", "WAIT", "CONFLICT", "READYB", "SPI_RA_"], "nothing stalls on the virtual GPU"),
    (&["BUSY", "IDLE", "CYCLE", "ACTIVE", "LEVEL", "ACCUM", "LATENCY", "GATE"], "the virtual GPU has no model of time"),
    (&["TCC_", "TCA_", "TCP_", "GL2C_", "SQC_", "IFETCH"], "the virtual GPU has no caches"),
    (&["SQ_INSTS_"], "the virtual GPU does not know which instructions a chip puts in this class"),
    (&[""], "the virtual GPU has no model of this part of a chip"),
];

fn built_in_name(target: &str, block: Block, id: u32) -> Option<&'static str> {
    built_in::counters(target).find(|counter| (counter.1, counter.2) == (block, id)).map(|counter| counter.0)
}

/// Why the virtual GPU has no value for an event, if it has none. Besides the quantities, it has a clock.
pub fn why_virtual_gpu_lacks(target: &str, block: Block, id: u32) -> Option<&'static str> {
    let name: &str = built_in_name(target, block, id).unwrap_or_default();
    if ["GRBM_COUNT", "GRBM_GUI_ACTIVE"].contains(&name) || Quantity::of(target, block, id).is_some() {
        return None;
    }
    LACKS.iter().find(|(words, _)| words.iter().any(|word| name.contains(word))).map(|row| row.1)
}

impl Quantity {
    /// The quantity that an event counts on a target, if any.
    pub fn of(target: &str, block: Block, id: u32) -> Option<Quantity> {
        let name: &str = built_in_name(target, block, id)?;
        NAMES.iter().find(|(_, names)| names.contains(&name)).map(|row| row.0)
    }
}

/// A count of each quantity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally([u64; NAMES.len()]);

impl Tally {
    /// The count of one quantity.
    pub fn get(&self, quantity: Quantity) -> u64 {
        self.0[quantity as usize]
    }

    fn add(&mut self, quantities: &[Quantity], count: u64) {
        for &quantity in quantities {
            self.0[quantity as usize] = self.get(quantity).wrapping_add(count);
        }
    }

    /// Adds the counts of another tally.
    pub fn merge(&mut self, other: &Tally) {
        NAMES.iter().for_each(|&(quantity, _)| self.add(&[quantity], other.get(quantity)));
    }

    /// Adds workgroups that each have so many work-items. Their waves count when they end.
    pub fn add_workgroups(&mut self, items: u64, count: u64) {
        use Quantity::*;
        self.add(&[Workgroups], count);
        self.add(&[Items], items.wrapping_mul(count));
        self.add(&[FullWaves], (items / WAVE_SIZE).wrapping_mul(count));
        for (quantity, lanes) in [(WavesUnder64, 64), (WavesUnder48, 48), (WavesUnder32, 32), (WavesUnder16, 16)] {
            self.add(&[quantity], if (1..lanes).contains(&(items % WAVE_SIZE)) { count } else { 0 });
        }
    }

    /// Adds all workgroups of a grid, whose last along each axis may be cut short.
    pub fn add_grid(&mut self, grid: [u32; 3], workgroup: [u32; 3]) {
        let [x, y, z] = [0, 1, 2].map(|axis| {
            let grid: u64 = grid[axis].into();
            let side: u64 = workgroup[axis].max(1).into();
            [(side, grid / side), (grid % side, u64::from(!grid.is_multiple_of(side)))]
        });
        for (x, y, z) in x.into_iter().flat_map(|x| y.into_iter().flat_map(move |y| z.map(|z| (x, y, z)))) {
            self.add_workgroups((x.0 * y.0).wrapping_mul(z.0), (x.1 * y.1).wrapping_mul(z.1));
        }
    }

    /// Adds an instruction that waves ran so many times in all.
    pub fn add_instruction(&mut self, instruction: &Instruction, executions: u64) {
        use Quantity::*;
        let op: Op = instruction.op();
        let classes: &[Quantity] = match op.unit() {
            Unit::Vector => &[VectorArithmetic],
            Unit::Matrix => &[VectorArithmetic, Matrix],
            Unit::ScalarMemory => &[ScalarMemory],
            Unit::Lds if instruction.flag(Field::Gds) => &[Gds],
            Unit::Lds => &[Lds],
            Unit::VectorMemory => {
                // A flat instruction may be issued to LDS too, wherever its addresses lie.
                let is_twofold: bool =
                    instruction.format() == Format::Flat && !instruction.target().has(Feature::SingleIssueFlat);
                self.add(if is_twofold { &[VectorMemory, Lds] } else { &[VectorMemory] }, executions);
                match (instruction.format() == Format::Mubuf, op.access_kind()) {
                    (true, Some(Load)) => &[Buffer, BufferReads, VectorReads],
                    (true, Some(Store)) => &[Buffer, BufferWrites, VectorWrites],
                    (true, Some(Atomic)) => &[Buffer, BufferAtomics, VectorWrites],
                    (true, None) => &[Buffer],
                    (false, Some(Load)) => &[Flat, FlatReads, VectorReads],
                    (false, Some(Store)) => &[Flat, FlatWrites, VectorWrites],
                    (false, Some(Atomic)) => &[Flat, FlatAtomics, VectorWrites],
                    (false, None) => &[Flat],
                }
            }
            Unit::Scalar => match op.class() {
                // An MI100 and an MI200 both count one message for a wave that sends none.
                Class::End => &[Messages, Waves],
                Class::Message => &[Messages],
                Class::Branch => &[Branches],
                // Waits, barriers and the like never leave the instruction buffer, and count only in the total.
                Class::Control => &[],
                _ => &[ScalarArithmetic],
            },
        };
        self.add(&[Instructions], executions);
        self.add(classes, executions);
    }
}
