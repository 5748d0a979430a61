//! The text of scalar instructions' immediates.

use std::fmt::{self, Formatter};

use super::List;
use crate::{Feature, Field, Format, HardwareRegister, Instruction, Op, Target, WaitCounts};

pub(super) fn write(instruction: &Instruction, list: &mut List<'_, '_>) -> fmt::Result {
    use Op::*;
    let Some(value) = instruction.field(Field::Immediate).map(|value| value as u16) else { return Ok(()) };
    match instruction.op() {
        SEndpgm if value == 0 => Ok(()),
        SBarrier | SWakeup | SIcacheInv | STtracedata | SEndpgmSaved | SSetGprIdxOff | SEndpgmOrderedPsDone => Ok(()),
        SWaitcnt => wait_counts(list.f, WaitCounts::from_bits(value)),
        SGetregB32 | SSetregB32 | SSetregImm32B32 => {
            hardware_register(list.next()?, instruction.target(), HardwareRegister::from_bits(value))
        }
        SSendmsg | SSendmsghalt if value == 1 => list.next()?.write_str("sendmsg(MSG_INTERRUPT)"),
        SSendmsg | SSendmsghalt => {
            write!(list.next()?, "sendmsg({}, {}, {})", value & 15, value >> 4 & 7, value >> 8 & 3)
        }
        SSetGprIdxOn | SSetGprIdxMode => {
            let names = ["SRC0", "SRC1", "SRC2", "DST"].into_iter().enumerate();
            let indexed: Vec<_> = names.filter(|(bit, _)| value >> bit & 1 != 0).map(|(_, name)| name).collect();
            write!(list.next()?, "gpr_idx({})", indexed.join(","))
        }
        _ if instruction.branch_target(0).is_some() || instruction.format() == Format::Sopp && value <= 64 => {
            write!(list.next()?, "{value}")
        }
        _ => write!(list.next()?, "{value:#x}"),
    }
}

fn wait_counts(f: &mut Formatter<'_>, counts: WaitCounts) -> fmt::Result {
    let none = WaitCounts::NONE;
    [("vmcnt", counts.vm, none.vm), ("expcnt", counts.exp, none.exp), ("lgkmcnt", counts.lgkm, none.lgkm)]
        .into_iter()
        .filter(|(_, count, greatest)| count != greatest || counts == none)
        .try_for_each(|(name, count, _)| write!(f, " {name}({count})"))
}

fn hardware_register(f: &mut Formatter<'_>, target: Target, register: HardwareRegister) -> fmt::Result {
    let name = match register.id {
        HardwareRegister::MODE => Some("MODE"),
        2 => Some("STATUS"),
        HardwareRegister::TRAPSTS => Some("TRAPSTS"),
        HardwareRegister::HW_ID => Some("HW_ID"),
        5 => Some("GPR_ALLOC"),
        6 => Some("LDS_ALLOC"),
        7 => Some("IB_STS"),
        HardwareRegister::SH_MEM_BASES => Some("SH_MEM_BASES"),
        HardwareRegister::XCC_ID if target.has(Feature::MultipleDies) => Some("XCC_ID"),
        _ => None,
    };
    match name {
        Some(name) => write!(f, "hwreg(HW_REG_{name}")?,
        None => write!(f, "hwreg({}", register.id)?,
    }
    if (register.offset, register.width) != (0, 32) {
        write!(f, ", {}, {}", register.offset, register.width)?;
    }
    f.write_str(")")
}
