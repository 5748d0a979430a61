#!/usr/bin/env -S python3 -B
"""Writes the instruction tables by asking LLVM's disassembler about every opcode.

Usage: generate_table.py LLVM_MC > src/generated/table.rs      (LLVM 22 made the committed table)

Each opcode is tried with a different register number in each field. The text that comes back gives its name, the
fields that it uses and their widths. Only what a field's bits mean (float, integer, packed) is read from the name.
`rename.py` finds the op that a name stands for, and `describe.py` adds what the op does.
"""

import itertools
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

from describe import arithmetic_of, class_of, properties_of, unit_of
from formats import DST, GFX9, GFX11, GFX12, MASK, SLOTS, SRC0, SRC1, SRC2, SRC3, SRC4, Format, source
from rename import common_name

# The type in each slot.
Signature = dict[int, str]

TARGETS = {"gfx908": GFX9, "gfx90a": GFX9, "gfx942": GFX9, "gfx950": GFX9}
TARGETS |= {"gfx1100": GFX11, "gfx1151": GFX11, "gfx1201": GFX12}
WIDE = {1: "B32", 2: "B64", 3: "B96", 4: "B128", 6: "B192", 8: "B256", 16: "B512", 32: "B1024"}
NARROW = {"f16": "F16", "bf16": "Bf16", "f32": "F32", "pf16": "PkF16", "pbf16": "PkBf16", "pi16": "PkB16"}
HALF_FLAGS = {DST: "HALF_DST", SRC0: "HALF_0", SRC1: "HALF_1", SRC2: "HALF_2"}
MATRIX = r"v_s?(mfma|wmma)"
# Graphics, and the instructions that no compiler or library emits.
LEFT_OUT = r"interp|store_lds|^s_atc_probe|^s_subvector|_ld_scale_"
# An `s_nop`, which follows each word in case its opcode takes a constant.
CONSTANT = 0xBF801234


class Register(NamedTuple):
    dwords: int
    is_half: bool


class Encoding(NamedTuple):
    op: str
    mnemonic: str
    format: str
    types: tuple[str, ...]
    flags: tuple[str, ...]


def disassemble(target: str, words: list[tuple[int, int]]) -> Iterator[tuple[int, str]]:
    """Yields (bits, text) for those of `words`, each (bits, bytes), that decode cleanly."""
    lines = ("[" + ",".join(map(str, bits.to_bytes(size, "little"))) + "]\n" for bits, size in words)
    command = [sys.argv[1], "-triple=amdgcn-amd-amdhsa", f"-mcpu={target}", "--disassemble", "--show-encoding"]
    command += [] if TARGETS[target] is GFX9 else ["-mattr=+real-true16"]
    output = subprocess.run(command, input="".join(lines), capture_output=True, text=True, check=False).stdout
    for text, encoding in re.findall(r"^\s*(\w.*?)\s*; encoding: \[(.*)\]", output, re.MULTILINE):
        if "invalid" not in text.lower():
            yield int.from_bytes(bytes(int(b, 16) for b in encoding.split(",")), "little"), text.split(":: ")[-1]


def registers(text: str) -> dict[int, Register]:
    """What `text` has in each slot that it mentions."""
    found = {}
    for one, half, first, last in re.findall(r"\b[sva](?:(\d+)\b(\.[lh])?|\[(\d+):(\d+)\])", text):
        if int(one or first) in SLOTS:
            found[int(one or first)] = Register(1 if one else int(last) - int(first) + 1, bool(half))
    return found


def detail(text: str) -> tuple[int, int]:
    """How many operands `text` shows, and how many of those as half a register."""
    found = registers(text).values()
    return len(found), sum(register.is_half for register in found)


def probe(target: str, form: Format) -> dict[int, str]:
    """Maps each opcode of a format to the text that shows the most operands."""
    words = []
    for opcode, values in itertools.product(form.opcodes, itertools.product(*form.fields)):
        bits = form.fixed | opcode << form.shift | sum(values)
        takes_constant = form.fields and form.size == 4 or form == TARGETS[target].get("Vopd")
        words.append((bits | CONSTANT << 8 * form.size, form.size + 4) if takes_constant else (bits, form.size))
    best: dict[int, str] = {}
    for bits, text in disassemble(target, words):
        opcode = (bits ^ form.fixed) >> form.shift & (1 << form.opcodes[-1].bit_length()) - 1
        if bits != CONSTANT and (opcode not in best or detail(text) > detail(best[opcode])):
            best[opcode] = text
    return best


def with_second_word(target: str, form: Format, code: int, words: list[int]) -> dict[int, str]:
    """Probes a format with a first source of `code`, which announces one of these further `words`."""
    shift = 8 * form.size - 32
    others = [field for field in form.fields if field != source(SRC0, shift)]
    first = [code << shift | word << 8 * form.size for word in words]
    found = probe(target, form._replace(size=form.size + 4, fields=[*others, first]))
    return {opcode: text for opcode, text in found.items() if text.split()[0].endswith(("_sdwa", "_dpp"))}


def element_types(name: str) -> dict[int, str]:
    """The element types of an arithmetic instruction's result and three sources, such as "f16"."""
    types = re.findall(r"_([fiub]\d+|iu\d|bf\d+|fp\d|ubyte\d)(?=_|$)", name) or ["b32"]
    result, operand = types[0], types[-1]
    sources = [operand] * 3
    if name.startswith("v_cvt_scalef32"):
        is_pair = "_pk_" in name and operand in ("f16", "bf16")
        sources = ["p" + operand if is_pair else operand, "i32" if "_sr_" in name else "f32", "f32"]
    elif re.match(r"v_(ldexp|cmpx?_class|trig_preop|cvt_pkaccum|cvt_sr)", name):
        sources[1] = "i32"
    elif re.match(r"v_(mad_[iu]32_[iu]16|cvt_pk_u8)", name):
        sources[2] = "i32"
        sources[1] = "i32" if "cvt" in name else operand
    elif re.match(r"v_sad_|v_sat_pk", name):
        result, sources = "u32", ["u32"] * 3
    elif name.startswith("v_dot"):
        sources = [{"f16": "pf16", "bf16": "pbf16", "i16": "pi16", "u16": "pi16"}.get(operand, "b32")] * 2 + [result]
    elif name.startswith("v_pk_") and operand.endswith("16"):
        result = "pf16" if operand == "f16" else "pi16"
        sources = [result] * 3
    elif re.match(r"v_(fma|mad)_mix", name):
        sources = ["f16"] * 3
    elif name.startswith("v_cndmask"):
        sources = [operand.replace("b", "f")] * 3
    elif name.startswith("v_ashr_pk"):
        result = "b16"
    elif name == "s_cvt_hi_f32_f16":
        sources = ["b32"] * 3
    if re.match(r"[sv]_cvt_(pk|sr|scalef32)", name):
        result = "b32"
    return dict(zip((DST, SRC0, SRC1, SRC2), [result] + sources))


def arithmetic_signature(name: str, found: dict[int, Register], is_rdna: bool) -> Signature:
    signature = {}
    for slot, element in element_types(name).items():
        if slot not in found:
            continue
        dwords, is_half = found[slot]
        if re.match(MATRIX, name):
            signature[slot] = WIDE[dwords]
        elif is_half and not element.endswith("16"):
            signature[slot] = "B16"
        elif dwords == 1:
            signature[slot] = NARROW.get(element, "B16" if element.endswith("16") else "B32")
        elif dwords == 2 and name.startswith("v_pk_"):
            signature[slot] = "PkF32"
        else:
            signature[slot] = "F64" if element == "f64" else WIDE[dwords]
    if name.startswith("v_cmp"):
        signature.pop(DST, None)
    if name.startswith("v_cmp_" if is_rdna else "v_cmp") or MASK in found:
        signature[MASK] = "Mask"
    if re.match(r"v_(cndmask|addc|subb)", name):
        signature[SRC2] = "Mask"
    if re.match(r"[sv]_(mad|fma)[am]k", name):
        signature[SRC1] = signature[SRC2] = signature[SRC0]
    return signature


def signature_of(form: str, name: str, found: dict[int, Register], is_rdna: bool) -> Signature:
    if form.startswith("Vop") or form.startswith("Sop") and re.search(r"_f(16|32)", name):
        return arithmetic_signature(name, found, is_rdna)
    signature = {slot: WIDE[register.dwords] for slot, register in found.items()}
    # Where one field serves as a source or as the result, the name tells which.
    if form == "Sopk" and re.match(r"s_(cmpk|setreg_b32|cbranch|waitcnt)", name):
        signature = {SRC0: signature[DST]}
    elif re.match(r"s_(setreg_imm32|barrier_(signal|init|join)|get_barrier)", name):
        signature[SRC0] = "B32"
    elif form == "Smem" and DST in signature and re.search("store|atomic", name):
        signature[SRC2] = signature[DST] if "atomic" in name else signature.pop(DST)
    elif form == "Mubuf" and "load" in name and SRC1 in signature:
        signature[DST] = signature.pop(SRC1)
    elif form == "Mubuf" and "atomic" in name:
        signature[DST] = WIDE[found[SRC1].dwords // (2 if "cmpswap" in name else 1)]
    elif form == "Global" and signature:
        signature[SRC2] = "B64"
    elif form == "Scratch":
        signature[SRC0] = "B32"
    return signature


def encoding(op: str, mnemonic: str, form: str, signature: Signature, flags: list[str]) -> Encoding:
    types = [signature.get(slot, "No") for slot in SLOTS]
    while types and types[-1] == "No":
        types.pop()
    return Encoding(op, mnemonic, form, tuple(types), tuple(flags))


def encodings_of(target: str) -> Iterator[tuple[Encoding, int]]:
    """Yields each encoding with its opcode."""
    formats = TARGETS[target]
    is_rdna = formats is not GFX9
    promoted = {"Vopc": 0, "Vop2": 0x100, "Vop1": 0x180 if is_rdna else 0x140}
    dpp_words = [SRC0, SRC0 | 0x150 << 8]
    long = probe(target, formats["Vop3"])
    long_dpp = with_second_word(target, formats["Vop3"], 250, dpp_words[:1]) if is_rdna else {}
    for form, layout in formats.items():
        first_own = 0x200 if is_rdna else 0x1C0
        found = {op: text for op, text in long.items() if op >= first_own} if form == "Vop3" else probe(target, layout)
        extended = {}
        if form in promoted:
            extended["SDWA"] = {} if is_rdna else with_second_word(target, layout, 249, [SRC0, SRC0 | 6 << 8])
            extended["DPP"] = with_second_word(target, layout, 250, dpp_words)
            extended["LONG_DPP"] = {opcode - promoted[form]: text for opcode, text in long_dpp.items()}
        elif is_rdna and form in ("Vop3", "Vop3p"):
            extended["LONG_DPP"] = long_dpp if form == "Vop3" else with_second_word(target, layout, 250, dpp_words[:1])
        for opcode, text in sorted(found.items()):
            printed = text.split()[0]
            mnemonic = re.sub("_e(32|64)$", "", printed)
            if re.search(LEFT_OUT, mnemonic):
                continue
            name = common_name(mnemonic) if is_rdna else mnemonic
            flags = [flag for flag, opcodes in extended.items() if opcode in opcodes]
            if form in promoted and opcode + promoted[form] in long and name != "v_readfirstlane_b32":
                flags.append("LONG")
                text = long[opcode + promoted[form]]
            if printed != mnemonic:
                flags.append("SUFFIX")
            operands = registers(text)
            signature = signature_of(form, name, operands, is_rdna)
            flags += [flag for slot, flag in HALF_FLAGS.items() if slot in operands and operands[slot].is_half]
            kind = form if not re.match(MATRIX, name) else "Wmma" if is_rdna else "Mfma"
            yield encoding(name, mnemonic, kind, signature, flags), opcode
            if name.endswith("_f8f6f4"):
                scaled = name.replace("v_mfma", "v_mfma_scale")
                yield encoding(scaled, scaled, "ScaledMfma", signature | {SRC3: "B32", SRC4: "B32"}, flags), opcode


def variant(name: str) -> str:
    return "".join(part.capitalize() for part in name.split("_"))


def main() -> None:
    opcodes: dict[Encoding, list[str]] = {}
    # Each op, with its encoding on the first target that has it.
    ops: dict[str, Encoding] = {}
    for column, target in enumerate(TARGETS):
        for found, opcode in encodings_of(target):
            opcodes.setdefault(found, ["NO"] * len(TARGETS))[column] = str(opcode)
            ops.setdefault(found.op, found)
    print("// Written by generate_table.py. Do not edit.")
    print("// Variant, name, unit, class, properties.\nops! {")
    unknown = []
    for name, first in ops.items():
        try:
            properties = " ".join(properties_of(name, first.format, first.types[0] if first.types else None))
            print(f'    {variant(name)} "{name}" {unit_of(first.format)} {{{class_of(name)}}} [{properties}]')
        except KeyError:
            unknown.append(name)
    if unknown:
        sys.exit(f"describe.py has no rule for {' '.join(unknown)}")
    print(f"}}\n// Op, mnemonic, format, opcode on [{' '.join(TARGETS)}], slot types, flags.\nencodings! {{")
    for (op, mnemonic, form, types, flags), columns in opcodes.items():
        print(f'    {variant(op)} "{mnemonic}" {form} [{" ".join(columns)}] ({" ".join(types)}) [{" ".join(flags)}]')
    print("}\n// Op, and its arithmetic.\narithmetic! {")
    for name in filter(arithmetic_of, ops):
        print(f"    {variant(name)} {{{arithmetic_of(name)}}}")
    print("}")


main()
