//! The table, judged by LLVM's compiler, assembler and disassembler. The tests need hipcc and LLVM's tools.

mod semantics;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use hiptracer_isa::{
    Class, DecodeError, Effects, EncodeError, Family, Feature, Field, Form, Hazard, Instruction, Isa, Op, Operand,
    Pipeline, Slot, Target,
};
use hiptracer_testkit::{self as kit, judged_targets, llvm, processor, succeed};

/// Builds an instruction afresh from the operands and fields of `decoded`, so that no bit is merely carried over.
fn rebuild(decoded: &Instruction) -> Result<Instruction, EncodeError> {
    let fields: Vec<(Field, u32)> = Field::all().filter_map(|field| Some((field, decoded.field(field)?))).collect();
    let operands =
        |part: &Instruction| part.operands().map(|(slot, operand, _)| (slot, operand)).collect::<Vec<_>>().into_iter();
    let built = Instruction::build(decoded.isa(), decoded.op(), decoded.form(), &fields, operands(decoded))?;
    decoded.partner().map_or(Ok(built), |second| built.with_partner(second.op(), operands(&second)))
}

/// Each processor that LLVM can judge, with each size of wave that it has.
fn judged_isas() -> Vec<Isa> {
    let both = judged_targets().into_iter().flat_map(|target| [true, false].map(|wave32| Isa { target, wave32 }));
    both.filter(|isa| !isa.wave32 || isa.target.has(Feature::Wave32)).collect()
}

/// The hazards of code that runs straight through, each with the position of its second instruction.
fn hazards(code: impl Iterator<Item = Instruction>) -> impl Iterator<Item = (usize, Hazard)> {
    let mut pipeline = Pipeline::default();
    code.enumerate().filter_map(move |(index, instruction)| {
        let hazard: Option<Hazard> = pipeline.issue(index as u64, &Effects::of(instruction)).err();
        if matches!(instruction.op(), Op::SBranch | Op::SEndpgm | Op::SSetpcB64 | Op::SSwappcB64) {
            pipeline = Pipeline::default();
        }
        Some((index, hazard?))
    })
}

/// What was met in some code objects.
#[derive(Default)]
struct Census {
    instructions: usize,
    ops: HashSet<Op>,
    nops: usize,
    /// Those that would leave a hazard if they were one wait state shorter.
    needed_nops: usize,
    hazards: Vec<String>,
}

impl Census {
    fn add(&mut self, code: &[Instruction]) {
        const REACH: usize = 20;
        self.instructions += code.len();
        self.ops.extend(code.iter().map(Instruction::op));
        let describe =
            |(at, hazard): (usize, Hazard)| format!("{}; {}: {hazard}", code[hazard.first as usize], code[at]);
        self.hazards.extend(hazards(code.iter().copied()).map(describe));
        for (index, mut nop) in code.iter().copied().enumerate().filter(|(_, it)| it.op() == Op::SNop) {
            let shorter =
                nop.get(Field::Immediate).checked_sub(1).map(|less| nop.set(Field::Immediate, less)).map(|_| nop);
            let before = code[index.saturating_sub(REACH)..index].iter().copied();
            let after = code[index + 1..].iter().copied().take(REACH);
            // Code objects are padded with long runs of them.
            if before.clone().rev().take(3).chain(after.clone().take(3)).filter(|it| it.op() == Op::SNop).count() < 3 {
                self.nops += 1;
                self.needed_nops += usize::from(hazards(before.chain(shorter).chain(after)).next().is_some());
            }
        }
    }
}

/// Checks every instruction that llvm-objdump finds in `file`.
fn check_code_object(file: &Path, isa: Isa, census: &mut Census) {
    let processor: &str = processor(isa.target);
    let listing = succeed(
        llvm("llvm-objdump")
            .args(["-d", "--syms", kit::wave_option(isa.wave32), &format!("--mcpu={processor}")])
            .arg(file),
    );
    let mut code = Vec::new();
    let mut problems = Vec::new();
    let mut seen = HashSet::new();
    let address = |text: &str| u64::from_str_radix(text.trim(), 16).ok();
    let symbols = listing.lines().filter(|line| line.contains(" .text\t"));
    let labels: HashSet<(u64, &str)> =
        symbols.filter_map(|line| Some((address(line.split(' ').next()?)?, line.rsplit(' ').next()?))).collect();
    for (text, comment) in listing.lines().filter_map(|line| line.split_once("//")) {
        let words = comment.split_whitespace().skip(1).map_while(|word| u32::from_str_radix(word, 16).ok());
        let bytes: Vec<u8> = words.flat_map(u32::to_le_bytes).collect();
        let ours = Instruction::decode(isa, &bytes);
        let rebuilt = ours.map(|ours| rebuild(&ours).map(|built| built.encode()));
        let ours_text = ours.map(|ours| ours.to_string());
        // Some versions mark a literal that could have been inline, and others print it as if it were.
        let same_text = ours_text.as_deref() == Ok(text.trim()) || text.contains("lit(");
        // LLVM 15 disassembles the prototype's matrix instructions as gfx908's.
        let same_text = same_text || processor == "gfx940" && text.contains("v_mfma");
        // Code that was written in assembly keeps its labels, which LLVM prints in place of distances.
        let to_label = |ours: Instruction| {
            let ((name, label), pc) = (text.trim().split_once(' ')?, address(comment.split(':').next()?)?);
            Some(name == ours.mnemonic() && labels.contains(&(ours.branch_target(pc)?, label)))
        };
        let same_text = same_text || ours.ok().and_then(to_label) == Some(true);
        if (!same_text || rebuilt != Ok(Ok(bytes.clone()))) && seen.insert(text.split_whitespace().next()) {
            problems.push(format!("`{}` {bytes:02x?} became {ours_text:?} {rebuilt:02x?}", text.trim()));
        }
        // Zeros between functions read as an instruction with a defect.
        if let Some(defect) = ours.ok().and_then(|ours| ours.defect()).filter(|_| bytes != [0; 4]) {
            problems.push(format!("`{}` is said to be {defect}", text.trim()));
        }
        code.extend(ours);
    }
    assert!(
        problems.is_empty(),
        "{} disagreements:\n{}",
        problems.len(),
        problems[..problems.len().min(40)].join("\n")
    );
    census.add(&code);
}

/// Compiles a file of this folder, and checks the result. The compiler must have left no hazard.
fn check_compiled(source: &str, isa: impl Into<Isa>, level: &str) -> Census {
    let isa: Isa = isa.into();
    let target: Target = isa.target;
    let folder = tempfile::tempdir().unwrap();
    let mut census = Census::default();
    std::fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join(source), folder.path().join("source.hip")).unwrap();
    // With XNACK the compiler would also put `s_nop` between loads.
    let processor: String = format!("{}{}", processor(target), if target.has(Feature::Xnack) { ":xnack-" } else { "" });
    check_code_object(&kit::code_object(folder.path(), &processor, isa.wave32, &[level]), isa, &mut census);
    assert_eq!(census.hazards, [""; 0], "{target}");
    census
}

#[test]
fn compiled_code_disassembles_as_in_llvm_and_encodes_to_the_same_bytes() {
    let builds = [(Target::Gfx90a, "-O0"), (Target::Gfx90a, "-O3"), (Target::Gfx908, "-O2"), (Target::Gfx942, "-O2")];
    let newer = judged_isas().into_iter().skip(3).map(|isa| (isa, "-O2"));
    for (isa, level) in builds.map(|(target, level)| (target.into(), level)).into_iter().chain(newer) {
        let ops: usize = check_compiled("tests/kernels.hip", isa, level).ops.len();
        assert!(ops > 150, "only {ops} kinds of instruction were checked");
    }
}

#[test]
fn matrix_products_need_nearly_all_the_wait_states_that_the_compiler_gives_them() {
    for target in judged_targets().into_iter().filter(|target| !target.has(Feature::Interlocks)) {
        let Census { nops, needed_nops, .. } = check_compiled("tests/matrix.hip", target, "-O2");
        // LLVM is sometimes more careful than the manuals.
        assert!(nops > 30 && 100 * needed_nops >= 85 * nops, "{target}: {needed_nops} of {nops} are needed");
    }
}

/// For libraries that are too large to fetch in every run.
#[test]
#[ignore = "set CODE_OBJECTS to a folder of code objects whose names end in their targets"]
fn a_folder_of_code_objects_disassembles_as_in_llvm() {
    let mut census = Census::default();
    for entry in std::fs::read_dir(std::env::var_os("CODE_OBJECTS").expect("CODE_OBJECTS is not set")).unwrap() {
        let file = entry.unwrap().path();
        let target = Target::DESCRIBED.into_iter().find(|target| file.to_string_lossy().ends_with(target.name()));
        check_code_object(&file, target.expect("a file's name does not end in its target").into(), &mut census);
    }
    let Census { instructions, ops, nops, needed_nops, hazards } = census;
    // A compiler adds no wait states after inline assembly.
    let inline: Option<String> = std::env::var("INLINE_ASSEMBLY").ok().filter(|mnemonic| !mnemonic.is_empty());
    let (excused, hazards): (Vec<String>, Vec<String>) =
        hazards.into_iter().partition(|hazard| inline.as_ref().is_some_and(|mnemonic| hazard.starts_with(mnemonic)));
    assert!(
        !ops.is_empty() && hazards.is_empty(),
        "{} hazards: {:#?}",
        hazards.len(),
        &hazards[..hazards.len().min(20)]
    );
    println!(
        "{instructions} instructions of {} kinds agree; {needed_nops} of {nops} s_nop are needed; \
         {} hazards after inline assembly, and no other",
        ops.len(),
        excused.len()
    );
}

/// An instance of `op` with a different register in each slot.
fn instance(isa: impl Into<Isa>, op: Op, form: Form) -> Option<Instruction> {
    let mut instruction = Instruction::new(isa, op, form).ok()?;
    let target: Target = instruction.target();
    let name = op.mnemonic();
    let double_dpp = form == Form::Dpp && name.contains("64") && instruction.family() == Family::Gfx9;
    // The table has one row for all targets, but on gfx908 doubles lack DPP and float atomics return nothing.
    if target == Target::Gfx908 && double_dpp {
        return None;
    }
    let returns = name.contains("atomic") && !(target == Target::Gfx908 && name.contains("add_f"));
    let gds = name.starts_with("ds_gws") || name == "ds_ordered_count";
    let addressed = instruction.slot_type(Slot::Src0).is_some();
    const ROW_BROADCAST: u32 = 0x153;
    for (field, wanted, value) in [
        (Field::Gds, gds, 1),
        (Field::Glc, returns, 1),
        (Field::Offen, addressed, 1),
        (Field::DppControl, double_dpp, ROW_BROADCAST),
    ] {
        if wanted && instruction.field(field).is_some() {
            instruction.set(field, value).unwrap();
        }
    }
    for (slot, first) in Slot::ALL.into_iter().zip([64, 80, 16, 32, 48, 96, 100]) {
        let Some(ty) = instruction.operand_type(slot) else { continue };
        let choices = match (op, slot) {
            (Op::VReadlaneB32 | Op::VWritelaneB32, Slot::Src1) => vec![Operand::Int(3)],
            (Op::VWritelaneB32, Slot::Src0) => vec![Operand::Scalar(first)],
            (Op::VPermlane16B32 | Op::VPermlanex16B32, Slot::Src1 | Slot::Src2) => vec![Operand::Scalar(first)],
            _ if name.starts_with("s_barrier") && slot == Slot::Src0 => vec![Operand::Int(-1)],
            _ if name.starts_with("s_waitcnt_") => vec![Operand::Scalar(hiptracer_isa::register::NULL)],
            _ if ty.is_mask() || name.starts_with("v_s_") => vec![Operand::Scalar(first)],
            (_, Slot::Src2) if matches!(op.class(), Class::Matrix(it) if !it.sparse) => {
                vec![instruction.operand(Slot::Dst)?]
            }
            _ => vec![
                Operand::Vector(first),
                Operand::Accumulator(first),
                Operand::Scalar(first),
                Operand::Literal(0x1234),
            ],
        };
        // A slot that accepts none of them is always VCC.
        choices.into_iter().find(|&operand| instruction.set_operand(slot, operand).is_ok());
    }
    if form != Form::DualX {
        return Some(instruction);
    }
    // The registers of the two operations must lie in different banks.
    let second = [(Slot::Dst, Operand::Vector(1)), (Slot::Src0, Operand::Vector(2)), (Slot::Src1, Operand::Vector(3))];
    Some(instruction.with_partner(Op::VAndB32, second.into_iter()).unwrap()).filter(|it| it.isa().wave32)
}

#[test]
fn llvm_assembles_our_text_of_every_row_to_our_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("source.s");
    for isa @ Isa { target, wave32 } in judged_isas() {
        use Form::*;
        let forms = [Plain, Long, Sdwa, Dpp, Dpp8, LongDpp, LongDpp8, DualX];
        let all: Vec<_> =
            Op::all(target).flat_map(|op| forms.into_iter().filter_map(move |form| instance(isa, op, form))).collect();
        let text: String =
            all.iter().enumerate().map(|(index, instruction)| format!("row{index}:\n{instruction}\n")).collect();
        std::fs::write(&source, text).unwrap();
        let options = [
            "-triple=amdgcn-amd-amdhsa",
            &format!("-mcpu={}", processor(target)),
            kit::wave_option(wave32),
            "--show-encoding",
        ];
        let result = llvm("llvm-mc").args(options).arg(&source).output().unwrap();
        let listing = String::from_utf8(result.stdout).unwrap();

        let mut refused = Vec::new();
        let mut wrong = Vec::new();
        let rows: Vec<_> = listing.split("\nrow").skip(1).collect();
        assert_eq!(rows.len(), all.len());
        for (instruction, row) in all.iter().zip(rows) {
            assert_eq!(Instruction::decode(isa, &instruction.encode()).as_ref(), Ok(instruction));
            let Some((_, encoding)) = row.split_once("encoding: [") else {
                refused.push(instruction.to_string());
                continue;
            };
            let bytes =
                encoding.split([',', ']']).map_while(|byte| u8::from_str_radix(byte.strip_prefix("0x")?, 16).ok());
            if !bytes.eq(instruction.encode()) {
                wrong.push(format!("{instruction} is {:02x?}, not [{}", instruction.encode(), encoding.trim()));
            }
        }
        assert!(wrong.is_empty(), "{target}: {} differ:\n{}", wrong.len(), wrong.join("\n"));
        // Versions of LLVM differ on a few rare forms.
        assert!(refused.len() * 100 < all.len(), "{target}: {} refused:\n{}", refused.len(), refused.join("\n"));
    }
}

/// Copies of `instruction` with one operand moved up by one register or two, or one or two sources made scalar.
fn variants(instruction: Instruction) -> Vec<Instruction> {
    let with =
        |mut copy: Instruction, slot: Slot, operand: Operand| copy.set_operand(slot, operand).ok().map(|()| copy);
    let mut variants: Vec<Instruction> = Vec::new();
    for (slot, operand, _) in instruction.operands() {
        variants.extend([1, 2].into_iter().filter_map(|by| match operand {
            Operand::Scalar(first) => with(instruction, slot, Operand::Scalar(first + by)),
            Operand::Vector(first) => with(instruction, slot, Operand::Vector(first + by)),
            Operand::Accumulator(first) => with(instruction, slot, Operand::Accumulator(first + by)),
            _ => None,
        }));
    }
    let one: Option<Instruction> = with(instruction, Slot::Src0, Operand::Scalar(8));
    let two = [Slot::Src1, Slot::Src2].map(|slot| with(one?, slot, Operand::Scalar(12)));
    variants.extend(two.into_iter().flatten().chain(one));
    variants
}

#[test]
fn defects_are_what_llvm_refuses_for_alignment_or_the_constant_bus() {
    let folder = tempfile::tempdir().unwrap();
    let source: PathBuf = folder.path().join("source.s");
    for target in judged_targets() {
        let rows = Op::all(target).flat_map(|op| [Form::Plain, Form::Long].map(|form| instance(target, op, form)));
        let all: Vec<Instruction> = rows.flatten().flat_map(variants).collect();
        std::fs::write(&source, all.iter().map(|instruction| format!("{instruction}\n")).collect::<String>()).unwrap();
        let options = ["-triple=amdgcn-amd-amdhsa", &format!("-mcpu={}", processor(target))];
        let errors = String::from_utf8(llvm("llvm-mc").args(options).arg(&source).output().unwrap().stderr).unwrap();
        let mut refusals: Vec<Option<&str>> = vec![None; all.len()];
        for (place, reason) in errors.lines().filter_map(|line| line.split_once(": error: ")) {
            refusals[place.rsplit(':').nth(1).unwrap().parse::<usize>().unwrap() - 1] = Some(reason);
        }
        let differs = |(instruction, refusal): &(&Instruction, Option<&str>)| match instruction.defect() {
            Some(_) => refusal.is_none(),
            None => refusal.is_some_and(|reason| reason.contains("align") || reason.contains("constant bus")),
        };
        let wrong: Vec<String> =
            all.iter().zip(refusals).filter(differs).map(|(ours, theirs)| format!("{ours}: {theirs:?}")).collect();
        assert!(wrong.is_empty(), "{target}: {} differ:\n{}", wrong.len(), wrong[..wrong.len().min(20)].join("\n"));
        let least: usize = if target.has(Feature::Wave32) { 100 } else { 500 };
        assert!(all.iter().filter(|instruction| instruction.defect().is_some()).count() > least);
    }
}

#[test]
fn any_bytes_decode_or_fail_cleanly() {
    let mut state = 1_u64;
    let mut decoded = 0;
    for target in Target::DESCRIBED.into_iter().cycle().take(300_000) {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let bytes = (u128::from(state.swap_bytes()) << 64 | u128::from(state ^ state >> 32)).to_le_bytes();
        let Ok(instruction) = Instruction::decode(target, &bytes) else { continue };
        let size = instruction.size();
        assert_eq!(instruction.encode(), bytes[..size]);
        assert!(instruction.to_string().starts_with(instruction.mnemonic()));
        assert_eq!(Instruction::decode(target, &bytes[..size - 1]), Err(DecodeError::Truncated));
        decoded += 1;
    }
    assert!(decoded > 100_000);
}

#[test]
fn the_encoder_refuses_what_does_not_fit() {
    let new = |op, form| Instruction::new(Target::Gfx90a, op, form);
    assert_eq!(new(Op::VMovB64, Form::Plain).unwrap_err().to_string(), "gfx90a has no v_mov_b64 in the form Plain");
    assert!(new(Op::VFmaF32, Form::Sdwa).is_err());
    let mut add = new(Op::VAddF32, Form::Plain).unwrap();
    let before = add;
    for (slot, operand) in
        [(Slot::Src1, Operand::Scalar(3)), (Slot::Src0, Operand::Int(65)), (Slot::Src2, Operand::Vector(0))]
    {
        assert_eq!(add.set_operand(slot, operand), Err(EncodeError::BadOperand(Op::VAddF32, slot, operand)));
    }
    assert_eq!(add, before);
    assert!(new(Op::VAddF32, Form::Long).unwrap().set_operand(Slot::Src0, Operand::Literal(99)).is_err());
    assert!(new(Op::BufferLoadDword, Form::Plain).unwrap().set(Field::Offset, 4096).is_err());
}

#[test]
fn the_encoder_refuses_operands_that_need_the_same_bits() {
    use Operand::{Accumulator, Literal, Vector};
    use Slot::{Dst, Src0, Src1, Src2};
    let build = |op: Op, operands: [(Slot, Operand); 2]| {
        Instruction::build(Target::Gfx90a, op, Form::Plain, &[], operands.into_iter())
    };
    for (op, operands @ [(slot, operand), _]) in [
        (Op::SAddU32, [(Src0, Literal(100)), (Src1, Literal(200))]),
        (Op::VMadakF32, [(Src0, Literal(100)), (Src2, Literal(200))]),
        (Op::DsWrite2B32, [(Src1, Vector(1)), (Src2, Accumulator(2))]),
    ] {
        assert_eq!(build(op, operands), Err(EncodeError::Conflict(op, slot, operand)));
    }
    // Without `offen` or `idxen`, a buffer instruction has no address operand.
    let unused = build(Op::BufferLoadDword, [(Dst, Vector(1)), (Src0, Vector(2))]);
    assert_eq!(unused, Err(EncodeError::BadOperand(Op::BufferLoadDword, Src0, Vector(2))));

    let mut add: Instruction = build(Op::SAddU32, [(Src0, Literal(100)), (Src1, Literal(100))]).unwrap();
    assert_eq!(add.set_operand(Src1, Literal(200)), Err(EncodeError::Conflict(Op::SAddU32, Src1, Literal(200))));
    assert_eq!(add.to_string(), "s_add_u32 s0, 0x64, 0x64");
}

#[test]
fn nothing_is_decoded_or_encoded_for_a_processor_whose_instructions_are_not_described() {
    let end: Vec<u8> = Instruction::new(Target::Gfx942, Op::SEndpgm, Form::Plain).unwrap().encode();
    for target in [Target::Gfx906, Target::Gfx1030] {
        assert_eq!(Instruction::decode(target, &end), Err(DecodeError::Unknown { size: 4 }));
        assert!(Instruction::new(target, Op::SEndpgm, Form::Plain).is_err());
    }
}
