//! The text of scalar instructions' immediates.

use std::fmt::{self, Formatter};

use super::List;
use crate::{Class, Family, Feature, Field, Format, HardwareRegister, Instruction, Op, WaitCounts};

/// Names by number, for each family that has them.
type Names = &'static [(&'static [Family], u8, &'static str)];

const ALL: &[Family] = &[Family::Gfx9, Family::Gfx11, Family::Gfx12];
const OLDER: &[Family] = &[Family::Gfx9, Family::Gfx11];
const RDNA: &[Family] = &[Family::Gfx11, Family::Gfx12];
const GFX9: &[Family] = &[Family::Gfx9];
const GFX11: &[Family] = &[Family::Gfx11];
const GFX12: &[Family] = &[Family::Gfx12];

const HARDWARE_REGISTERS: Names = &[
    (OLDER, 1, "MODE"),
    (OLDER, 2, "STATUS"),
    (OLDER, 3, "TRAPSTS"),
    (GFX9, 4, "HW_ID"),
    (OLDER, 5, "GPR_ALLOC"),
    (OLDER, 6, "LDS_ALLOC"),
    (ALL, 7, "IB_STS"),
    (OLDER, 15, "SH_MEM_BASES"),
    (GFX11, 20, "FLAT_SCR_LO"),
    (GFX11, 21, "FLAT_SCR_HI"),
    (GFX11, 23, "HW_ID1"),
    (GFX11, 24, "HW_ID2"),
    (GFX11, 29, "SHADER_CYCLES"),
    (GFX12, 1, "WAVE_MODE"),
    (GFX12, 2, "WAVE_STATUS"),
    (GFX12, 4, "WAVE_STATE_PRIV"),
    (GFX12, 5, "WAVE_GPR_ALLOC"),
    (GFX12, 6, "WAVE_LDS_ALLOC"),
    (GFX12, 17, "WAVE_EXCP_FLAG_PRIV"),
    (GFX12, 18, "WAVE_EXCP_FLAG_USER"),
    (GFX12, 19, "WAVE_TRAP_CTRL"),
    (GFX12, 20, "WAVE_SCRATCH_BASE_LO"),
    (GFX12, 21, "WAVE_SCRATCH_BASE_HI"),
    (GFX12, 23, "WAVE_HW_ID1"),
    (GFX12, 24, "WAVE_HW_ID2"),
    (GFX12, 26, "WAVE_SCHED_MODE"),
    (GFX12, 29, "SHADER_CYCLES_LO"),
    (GFX12, 30, "SHADER_CYCLES_HI"),
];

const MESSAGES: Names = &[
    (ALL, 1, "INTERRUPT"),
    (RDNA, 3, "DEALLOC_VGPRS"),
    (RDNA, 128, "RTN_GET_DOORBELL"),
    (RDNA, 129, "RTN_GET_DDID"),
    (RDNA, 130, "RTN_GET_TMA"),
    (RDNA, 131, "RTN_GET_REALTIME"),
    (RDNA, 133, "RTN_GET_TBA"),
];

/// The counters of `s_waitcnt_depctr`, each with its lowest bit and its greatest value.
const DEPENDENCY_COUNTERS: [(&str, u16, u16); 7] = [
    ("hold_cnt", 7, 1),
    ("sa_sdst", 0, 1),
    ("va_vdst", 12, 15),
    ("va_sdst", 9, 7),
    ("va_ssrc", 8, 1),
    ("va_vcc", 1, 1),
    ("vm_vsrc", 2, 7),
];

fn name(names: Names, family: Family, number: u16) -> Option<&'static str> {
    names.iter().find(|row| row.0.contains(&family) && u16::from(row.1) == number).map(|row| row.2)
}

pub(super) fn write(instruction: &Instruction, list: &mut List<'_, '_>) -> fmt::Result {
    use Op::*;
    let Some(value) = instruction.field(Field::Immediate).map(|value| value as u16) else { return Ok(()) };
    let family: Family = instruction.family();
    match instruction.op() {
        SEndpgm | SBarrierLeave if value == 0 => Ok(()),
        SBarrier | SWakeup | SIcacheInv | STtracedata | SEndpgmSaved | SSetGprIdxOff | SEndpgmOrderedPsDone => Ok(()),
        SWaitIdle | SCodeEnd => Ok(()),
        SWaitcnt => wait_counts(list.f, WaitCounts::from_bits(value, family), WaitCounts::none(family)),
        SWaitcntDepctr if value & 0x60 == 0 => dependency_counts(list.f, value),
        SDelayAlu => delays(list.next()?, value),
        SGetregB32 | SSetregB32 | SSetregImm32B32 => {
            hardware_register(list.next()?, instruction, HardwareRegister::from_bits(value))
        }
        op if op.class() == Class::Message => match name(MESSAGES, family, value) {
            Some(name) => write!(list.next()?, "sendmsg(MSG_{name})"),
            None if family != Family::Gfx9 => write!(list.next()?, "sendmsg({value}, 0, 0)"),
            None => write!(list.next()?, "sendmsg({}, {}, {})", value & 15, value >> 4 & 7, value >> 8 & 3),
        },
        SSetGprIdxOn | SSetGprIdxMode => {
            let names = ["SRC0", "SRC1", "SRC2", "DST"].into_iter().enumerate();
            let indexed: Vec<_> = names.filter(|(bit, _)| value >> bit & 1 != 0).map(|(_, name)| name).collect();
            write!(list.next()?, "gpr_idx({})", indexed.join(","))
        }
        SDenormMode => write!(list.next()?, "{value}"),
        SNop | SSleep | SSetprio | STrap | SSethalt | SSetkill | SIncperflevel | SDecperflevel | SEndpgm
            if value <= 64 && instruction.format() == Format::Sopp =>
        {
            write!(list.next()?, "{value}")
        }
        _ if instruction.branch_target(0).is_some() => write!(list.next()?, "{value}"),
        _ => write!(list.next()?, "{value:#x}"),
    }
}

fn wait_counts(f: &mut Formatter<'_>, counts: WaitCounts, none: WaitCounts) -> fmt::Result {
    [("vmcnt", counts.vm, none.vm), ("expcnt", counts.exp, none.exp), ("lgkmcnt", counts.lds, none.lds)]
        .into_iter()
        .filter(|(_, count, greatest)| count != greatest || counts == none)
        .try_for_each(|(name, count, _)| write!(f, " {name}({count})"))
}

fn dependency_counts(f: &mut Formatter<'_>, bits: u16) -> fmt::Result {
    let counts = DEPENDENCY_COUNTERS.map(|(name, shift, greatest)| (name, bits >> shift & greatest, greatest));
    let waits_for_nothing: bool = counts.iter().all(|(_, count, greatest)| count == greatest);
    let mut shown = counts.iter().filter(|(_, count, greatest)| count != greatest || waits_for_nothing);
    shown.try_for_each(|(name, count, _)| write!(f, " depctr_{name}({count})"))
}

fn delays(f: &mut Formatter<'_>, bits: u16) -> fmt::Result {
    let dependency = |id: u16| match id {
        1..=4 => format!("VALU_DEP_{id}"),
        5..=7 => format!("TRANS32_DEP_{}", id - 4),
        8 => "FMA_ACCUM_CYCLE_1".into(),
        _ => format!("SALU_CYCLE_{}", id.wrapping_sub(8)),
    };
    let skip = |count: u16| if count == 1 { "NEXT".into() } else { format!("SKIP_{}", count - 1) };
    let given = |value: u16| Some(value).filter(|&value| value != 0);
    let parts: [Option<String>; 3] = [
        given(bits & 15).map(|id| format!("instid0({})", dependency(id))),
        given(bits >> 4 & 7).map(|count| format!("instskip({})", skip(count))),
        given(bits >> 7 & 15).map(|id| format!("instid1({})", dependency(id))),
    ];
    let text: String = parts.into_iter().flatten().collect::<Vec<String>>().join(" | ");
    f.write_str(if text.is_empty() { "0" } else { &text })
}

fn hardware_register(f: &mut Formatter<'_>, instruction: &Instruction, register: HardwareRegister) -> fmt::Result {
    let is_die: bool = register.id == HardwareRegister::XCC_ID && instruction.target().has(Feature::MultipleDies);
    match name(HARDWARE_REGISTERS, instruction.family(), register.id.into()).or(is_die.then_some("XCC_ID")) {
        Some(name) => write!(f, "hwreg(HW_REG_{name}")?,
        None => write!(f, "hwreg({}", register.id)?,
    }
    if (register.offset, register.width) != (0, 32) {
        write!(f, ", {}, {}", register.offset, register.width)?;
    }
    f.write_str(")")
}
