//! The text of the modifiers that follow an instruction's operands.

use std::fmt::{self, Formatter};

use super::write_signed_hex;
use crate::{Class, DppControl, Feature, Field, Form, Format, Instruction, Number, Op, Slot};

pub(super) fn write(instruction: &Instruction, f: &mut Formatter<'_>) -> fmt::Result {
    let mut writer = Writer { instruction, f };
    match (instruction.form(), instruction.format()) {
        (Form::Sdwa, _) => writer.sdwa(),
        (Form::Dpp, _) => writer.dpp(),
        (_, Format::Vop3) => {
            writer.bit_list("op_sel", Field::OpSel, false)?;
            writer.output()
        }
        (_, Format::Vop3p) => writer.packed(),
        (_, Format::Mfma) => writer.matrix(),
        (_, Format::Smem) => writer.scalar_memory(),
        (_, Format::Ds) => writer.lds(),
        (_, Format::Mubuf | Format::Flat | Format::Global | Format::Scratch) => writer.vector_memory(),
        _ => Ok(()),
    }
}

struct Writer<'a, 'f> {
    instruction: &'a Instruction,
    f: &'a mut Formatter<'f>,
}

impl Writer<'_, '_> {
    fn flag(&mut self, name: &str, field: Field) -> fmt::Result {
        if self.instruction.flag(field) { write!(self.f, " {name}") } else { Ok(()) }
    }

    fn number(&mut self, name: &str, value: i32) -> fmt::Result {
        if value != 0 { write!(self.f, " {name}:{value}") } else { Ok(()) }
    }

    fn sources(&self) -> u8 {
        Slot::SOURCES.into_iter().filter(|&slot| self.instruction.op().slot_type(slot).is_some()).count() as u8
    }

    /// Writes a bit for each source, and in VOP3 one for the result, unless all are `default`.
    fn bit_list(&mut self, name: &str, field: fn(u8) -> Field, default: bool) -> fmt::Result {
        let result = (self.instruction.format() == Format::Vop3).then_some(3);
        let bits = (0..self.sources()).chain(result).map(|index| self.instruction.flag(field(index)));
        if bits.clone().all(|bit| bit == default) {
            return Ok(());
        }
        write!(self.f, " {name}:[{}]", bits.map(|bit| if bit { "1" } else { "0" }).collect::<Vec<_>>().join(","))
    }

    fn output(&mut self) -> fmt::Result {
        self.flag("clamp", Field::Clamp)?;
        self.f.write_str(["", " mul:2", " mul:4", " div:2"][self.instruction.get(Field::Omod) as usize])
    }

    fn packed(&mut self) -> fmt::Result {
        if matches!(self.instruction.op(), Op::VAccvgprReadB32 | Op::VAccvgprWriteB32) {
            return Ok(());
        }
        let mix = self.instruction.is_mix();
        self.bit_list("op_sel", Field::OpSel, false)?;
        self.bit_list("op_sel_hi", Field::OpSelHi, !mix)?;
        if !mix {
            self.bit_list("neg_lo", Field::Neg, false)?;
            self.bit_list("neg_hi", Field::NegHi, false)?;
        }
        self.output()
    }

    fn matrix(&mut self) -> fmt::Result {
        let [cbsz, abid, blgp] =
            [Field::Cbsz, Field::Abid, Field::Blgp].map(|field| self.instruction.get(field) as i32);
        self.number("cbsz", cbsz)?;
        self.number("abid", abid)?;
        let is_double = matches!(self.instruction.op().class(), Class::Matrix(it) if it.factors == Number::F64);
        if blgp != 0 && is_double && self.instruction.target().has(Feature::MatrixNegation) {
            return write!(self.f, " neg:[{},{},{}]", blgp & 1, blgp >> 1 & 1, blgp >> 2);
        }
        self.number("blgp", blgp)
    }

    fn sdwa(&mut self) -> fmt::Result {
        const PARTS: [&str; 8] = ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD", "7"];
        const RESTS: [&str; 4] = ["UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE", "3"];
        let get = |field| self.instruction.get(field) as usize;
        let part = get(Field::DstSel);
        let rest = get(Field::DstUnused);
        let sources = [0, 1].map(|i| get(Field::Sel(i)));
        self.output()?;
        if self.instruction.operand(Slot::Dst).is_some() {
            write!(self.f, " dst_sel:{} dst_unused:{}", PARTS[part], RESTS[rest])?;
        }
        (0..self.sources().min(2).into()).try_for_each(|i: usize| write!(self.f, " src{i}_sel:{}", PARTS[sources[i]]))
    }

    fn dpp(&mut self) -> fmt::Result {
        use DppControl::*;
        let f = &mut *self.f;
        let get = |field| self.instruction.get(field);
        match DppControl::from_bits(get(Field::DppControl)) {
            Some(QuadPerm(p)) => write!(f, " quad_perm:[{},{},{},{}]", p & 3, p >> 2 & 3, p >> 4 & 3, p >> 6),
            Some(RowShl(count)) => write!(f, " row_shl:{count}"),
            Some(RowShr(count)) => write!(f, " row_shr:{count}"),
            Some(RowRor(count)) => write!(f, " row_ror:{count}"),
            Some(WaveShl) => f.write_str(" wave_shl:1"),
            Some(WaveRol) => f.write_str(" wave_rol:1"),
            Some(WaveShr) => f.write_str(" wave_shr:1"),
            Some(WaveRor) => f.write_str(" wave_ror:1"),
            Some(RowMirror) => f.write_str(" row_mirror"),
            Some(RowHalfMirror) => f.write_str(" row_half_mirror"),
            Some(RowBcast15) => f.write_str(" row_bcast:15"),
            Some(RowBcast31) => f.write_str(" row_bcast:31"),
            Some(RowNewBcast(lane)) => write!(f, " row_newbcast:{lane}"),
            None => write!(f, " dpp_ctrl:{:#x}", get(Field::DppControl)),
        }?;
        write!(f, " row_mask:{:#x} bank_mask:{:#x}", get(Field::RowMask), get(Field::BankMask))?;
        self.flag("bound_ctrl:1", Field::BoundControl)
    }

    fn scalar_memory(&mut self) -> fmt::Result {
        if self.instruction.flag(Field::OffsetIsImmediate) && self.instruction.flag(Field::ScalarOffsetEnable) {
            self.f.write_str(" offset:")?;
            write_signed_hex(self.f, self.instruction.offset())?;
        }
        self.flag("glc", Field::Glc)
    }

    fn lds(&mut self) -> fmt::Result {
        let offset = self.instruction.offset();
        if self.instruction.byte_offsets().1.is_some() {
            self.number("offset0", offset & 0xff)?;
            self.number("offset1", offset >> 8)?;
        } else if self.instruction.op() == Op::DsSwizzleB32 && offset != 0 {
            self.swizzle(offset)?;
        } else {
            self.number("offset", offset)?;
        }
        self.flag("gds", Field::Gds)
    }

    fn swizzle(&mut self, pattern: i32) -> fmt::Result {
        let and = pattern & 31;
        let or = pattern >> 5 & 31;
        let xor = pattern >> 10 & 31;
        let group = 32 - and;
        let text = if pattern >> 8 == 0x80 {
            format!("QUAD_PERM,{},{},{},{}", pattern & 3, pattern >> 2 & 3, pattern >> 4 & 3, pattern >> 6 & 3)
        } else if pattern >> 15 != 0 {
            return self.number("offset", pattern);
        } else if (and, or) == (31, 0) && xor.count_ones() == 1 {
            format!("SWAP,{xor}")
        } else if (and, or) == (31, 0) && xor > 0 && (xor + 1).count_ones() == 1 {
            format!("REVERSE,{}", xor + 1)
        } else if group > 1 && group.count_ones() == 1 && or < group && xor == 0 {
            format!("BROADCAST,{group},{or}")
        } else {
            // What becomes of each bit of the lane number: cleared, preserved, inverted or set.
            let from_zero = or ^ xor;
            let from_one = (and | or) ^ xor;
            let effect = |bit: i32| ['0', 'p', 'i', '1'][((from_zero >> bit & 1) << 1 | from_one >> bit & 1) as usize];
            format!("BITMASK_PERM,\"{}\"", (0..5).rev().map(effect).collect::<String>())
        };
        write!(self.f, " offset:swizzle({text})")
    }

    fn vector_memory(&mut self) -> fmt::Result {
        let target = self.instruction.target();
        // Without scopes a cache operation has no options, whatever its bits say.
        if !target.has(Feature::ScopedCacheBits) && self.instruction.op().slot_type(Slot::Src0).is_none() {
            return Ok(());
        }
        self.flag("idxen", Field::Idxen)?;
        self.flag("offen", Field::Offen)?;
        self.number("offset", self.instruction.offset())?;
        let names = if target.has(Feature::ScopedCacheBits) { ["sc0", "nt", "sc1"] } else { ["glc", "slc", "scc"] };
        names
            .into_iter()
            .zip([Field::Glc, Field::Slc, Field::Scc])
            .try_for_each(|(name, field)| self.flag(name, field))?;
        let enables_address: bool =
            target.has(Feature::OptionalScratchAddresses) && self.instruction.format() == Format::Scratch;
        if enables_address { Ok(()) } else { self.flag("lds", Field::Lds) }
    }
}
