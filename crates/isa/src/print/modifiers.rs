//! The text of the modifiers that follow an instruction's operands.

use std::fmt::{self, Formatter};

use hiptracer_model::AccessKind;

use crate::{Class, DppControl, Family, Feature, Field, Form, Format, Instruction, Number, Op, Property, Slot};

pub(super) fn write(instruction: &Instruction, f: &mut Formatter<'_>) -> fmt::Result {
    let mut writer = Writer { instruction, f };
    match instruction.format() {
        _ if instruction.form() == Form::Sdwa => writer.sdwa(),
        Format::Vop3 => writer.long(),
        Format::Vop3p => writer.packed(),
        Format::Mfma | Format::ScaledMfma => writer.matrix(),
        Format::Wmma => writer.wave_matrix(),
        Format::Smem => writer.cache_policy(),
        Format::Ds => writer.lds(),
        Format::Mubuf | Format::Flat | Format::Global | Format::Scratch => writer.vector_memory(),
        _ => Ok(()),
    }?;
    match instruction.form() {
        Form::Dpp | Form::LongDpp => writer.dpp(),
        Form::Dpp8 | Form::LongDpp8 => writer.dpp8(),
        _ => Ok(()),
    }?;
    writer.flag("fi:1", Field::FetchInactive)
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

    /// How many sources have modifiers.
    fn sources(&self) -> u8 {
        let has_modifiers = |&slot: &Slot| self.instruction.slot_type(slot).is_some_and(|ty| !ty.is_mask());
        Slot::SOURCES.into_iter().filter(has_modifiers).count() as u8
    }

    /// Writes a bit for each source, unless all are `default`.
    fn bit_list(&mut self, name: &str, field: fn(u8) -> Field, default: bool) -> fmt::Result {
        self.bits(name, field, default, &(0..self.sources()).collect::<Vec<u8>>())
    }

    /// The same for the given numbers.
    fn bits(&mut self, name: &str, field: fn(u8) -> Field, default: bool, numbers: &[u8]) -> fmt::Result {
        let bits = numbers.iter().map(|&index| self.instruction.flag(field(index)));
        if bits.clone().all(|bit| bit == default) {
            return Ok(());
        }
        write!(self.f, " {name}:[{}]", bits.map(|bit| if bit { "1" } else { "0" }).collect::<Vec<_>>().join(","))
    }

    fn long(&mut self) -> fmt::Result {
        let instruction: &Instruction = self.instruction;
        let op: Op = instruction.op();
        let select = |index: u8| instruction.get(Field::OpSel(index)) as i32;
        let is_rdna: bool = instruction.family() != Family::Gfx9;
        if let Some(table) = instruction.truth_table().filter(|&table| table != 0) {
            if table > 10 { write!(self.f, " bitop3:{table:#x}") } else { write!(self.f, " bitop3:{table}") }?;
        }
        let numbers: Vec<u8> = match op.class() {
            _ if op.has(Property::Swaps) => {
                self.flag("bound_ctrl:1", Field::OpSel(1))?;
                return self.flag("fi:1", Field::OpSel(0));
            }
            _ if op.has(Property::CrossesLanes) => vec![0, 1],
            Class::Convert(it) if is_rdna && it.count == 1 => {
                let byte: i32 = if it.stochastic { 2 * select(3) + select(2) } else { 2 * select(0) + select(1) };
                return self.number("byte_sel", byte);
            }
            // Two bits choose the byte that the result goes to.
            Class::Convert(it) if u32::from(it.count) * u32::from(it.to.bits()) == 8 => vec![0, 1, 2, 3],
            // LLVM shows its halves only in the registers' names.
            _ if op == Op::VCndmaskB16 && instruction.family() == Family::Gfx11 => Vec::new(),
            _ if op.has(Property::Accumulates) => vec![0, 1, 3, 3],
            _ => (0..self.sources()).chain([3]).collect(),
        };
        self.bits("op_sel", Field::OpSel, false, &numbers)?;
        if instruction.truth_table().is_some() { Ok(()) } else { self.output() }
    }

    fn wave_matrix(&mut self) -> fmt::Result {
        if matches!(self.instruction.op().class(), Class::Matrix(product) if product.sparse) {
            let key: u32 = self.instruction.get(Field::OpSel(0)) + 2 * self.instruction.get(Field::OpSel(1));
            self.number("index_key", key as i32)?;
        } else {
            self.bit_list("op_sel", Field::OpSel, false)?;
        }
        self.bit_list("neg_lo", Field::Neg, false)?;
        self.bit_list("neg_hi", Field::NegHi, false)?;
        self.output()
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
        if self.instruction.format() == Format::ScaledMfma {
            self.bit_list("op_sel", Field::OpSel, false)?;
            self.bit_list("op_sel_hi", Field::OpSelHi, true)?;
        }
        self.number("cbsz", cbsz)?;
        self.number("abid", abid)?;
        let is_double = matches!(self.instruction.op().class(), Class::Matrix(it) if it.result == Number::F64);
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
        let is_widening: bool = matches!(self.instruction.op().class(), Class::Convert(_));
        if self.instruction.operand(Slot::Dst).is_some() && !is_widening {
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
            Some(RowXmask(bits)) => write!(f, " row_xmask:{bits}"),
            Some(RowNewBcast(lane)) if self.instruction.family() != Family::Gfx9 => write!(f, " row_share:{lane}"),
            Some(RowNewBcast(lane)) => write!(f, " row_newbcast:{lane}"),
            None => write!(f, " dpp_ctrl:{:#x}", get(Field::DppControl)),
        }?;
        write!(f, " row_mask:{:#x} bank_mask:{:#x}", get(Field::RowMask), get(Field::BankMask))?;
        self.flag("bound_ctrl:1", Field::BoundControl)
    }

    fn dpp8(&mut self) -> fmt::Result {
        let lanes: u32 = self.instruction.get(Field::DppLanes);
        let numbers: Vec<String> = (0..8).map(|lane| (lanes >> (3 * lane) & 7).to_string()).collect();
        write!(self.f, " dpp8:[{}]", numbers.join(","))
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
        } else if pattern >> 13 == 7 {
            format!("FFT,{and}")
        } else if pattern >> 13 == 6 {
            format!("ROTATE,{},{or}", xor & 1)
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
        let instruction: &Instruction = self.instruction;
        // Without scopes a cache operation has no options, whatever its bits say.
        let has_scopes: bool =
            instruction.target().has(Feature::ScopedCacheBits) || instruction.family() == Family::Gfx12;
        if !has_scopes && instruction.op().class() == Class::Cache {
            return Ok(());
        }
        self.flag("idxen", Field::Idxen)?;
        self.flag("offen", Field::Offen)?;
        self.number("offset", instruction.offset())?;
        self.cache_policy()?;
        self.flag("lds", Field::Lds)
    }

    fn cache_policy(&mut self) -> fmt::Result {
        let instruction: &Instruction = self.instruction;
        if instruction.family() == Family::Gfx12 {
            self.temporal_hint()?;
            let scopes = ["", " scope:SCOPE_SE", " scope:SCOPE_DEV", " scope:SCOPE_SYS"];
            return self.f.write_str(scopes[instruction.get(Field::Scope) as usize]);
        }
        let is_scoped: bool =
            instruction.target().has(Feature::ScopedCacheBits) && instruction.format() != Format::Smem;
        let names = if is_scoped { ["sc0", "nt", "sc1", "dlc"] } else { ["glc", "slc", "scc", "dlc"] };
        let fields = [Field::Glc, Field::Slc, Field::Scc, Field::Dlc];
        names.into_iter().zip(fields).try_for_each(|(name, field)| self.flag(name, field))
    }

    fn temporal_hint(&mut self) -> fmt::Result {
        let hint = self.instruction.get(Field::Temporal) as usize;
        let is_system: bool = self.instruction.get(Field::Scope) == 3;
        let (kind, names): (&str, [&str; 8]) = match self.instruction.op().access_kind() {
            Some(AccessKind::Atomic) => {
                ("ATOMIC", ["", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", "CASCADE_RT", "CASCADE_NT", "CASCADE_NT"])
            }
            Some(AccessKind::Store) => ("STORE", ["", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"]),
            _ => ("LOAD", ["", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", "RESERVED"]),
        };
        let name: &str = if hint == 3 && is_system && kind != "ATOMIC" { "BYPASS" } else { names[hint] };
        if hint == 0 { Ok(()) } else { write!(self.f, " th:TH_{kind}_{name}") }
    }
}
