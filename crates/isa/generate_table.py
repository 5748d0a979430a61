#!/usr/bin/env -S python3 -B
"""Writes the instruction table by asking LLVM's disassembler about every opcode.

Usage: generate_table.py LLVM_MC > src/generated/table.rs      (LLVM 22 made the committed table)

Each opcode is tried with a different register number in each field. The text that comes back gives its name, the
fields that it uses and their widths. Only what a field's bits mean (float, integer, packed) is read from the name,
and `describe.py` adds what the instruction does.
"""

import itertools
import re
import subprocess
import sys
from collections.abc import Iterator

from describe import class_of, properties_of

# Fixed bits, position of the opcode, opcodes, bytes, and the values to try in each field.
Format = tuple[int, int, range, int, list[list[int]]]
# The type in each slot.
Signature = dict[int, str]

TARGETS = ["gfx908", "gfx90a", "gfx942"]
DST, MASK, SRC0, SRC1, SRC2, SRC3 = SLOTS = 16, 80, 32, 48, 64, 96


def scalar(slot: int, shift: int) -> list[int]:
    return [slot << shift, 0]


def source(slot: int, shift: int) -> list[int]:
    return [(256 + slot) << shift, slot << shift, 0]


def memory(segment: int, saddr: list[int]) -> Format:
    fields = [scalar(SRC0, 32), scalar(SRC1, 40), scalar(DST, 56), saddr, [1 << 16, 0]]
    return 0xDC000000 | segment << 14, 18, range(128), 8, fields


THREE = [scalar(DST, 0), source(SRC0, 32), source(SRC1, 41), source(SRC2, 50)]
SADDR = [SRC2 << 48]
FORMATS: dict[str, Format] = {
    "Sop2": (0x80000000, 23, range(0x60), 4, [scalar(DST, 16), scalar(SRC0, 0), scalar(SRC1, 8)]),
    "Sopk": (0xB0000000, 23, range(0x1D), 4, [scalar(DST, 16)]),
    "Sop1": (0xBE800000, 8, range(256), 4, [scalar(DST, 16), scalar(SRC0, 0)]),
    "Sopc": (0xBF000000, 16, range(128), 4, [scalar(SRC0, 0), scalar(SRC1, 8)]),
    "Sopp": (0xBF800000, 16, range(128), 4, []),
    "Smem": (0xC0000000, 18, range(256), 8, [scalar(DST, 6), scalar(SRC0 // 2, 0), scalar(SRC1, 32)]),
    "Vop2": (0, 25, range(0x3E), 4, [scalar(DST, 17), source(SRC0, 0), scalar(SRC1, 9)]),
    "Vop1": (0x7E000000, 9, range(128), 4, [scalar(DST, 17), source(SRC0, 0)]),
    "Vopc": (0x7C000000, 17, range(256), 4, [source(SRC0, 0), scalar(SRC1, 9)]),
    "Vop3": (0xD0000000, 16, range(0x380), 8, THREE + [scalar(MASK, 8)]),
    "Vop3p": (0xD3800000, 16, range(128), 8, THREE + [[0, 3 << 59 | 1 << 14]]),
    "Ds": (
        0xD8000000,
        17,
        range(256),
        8,
        [scalar(SRC0, 32), scalar(SRC1, 40), scalar(SRC2, 48), scalar(DST, 56), [0, 1 << 16]],
    ),
    "Mubuf": (
        0xE0000000,
        18,
        range(128),
        8,
        [[SRC0 << 32 | 1 << 12, 0], scalar(SRC1, 40), scalar(SRC2 // 4, 48), scalar(SRC3, 56)],
    ),
    "Flat": memory(0, [0]),
    "Global": memory(2, [0x7F << 48]),
    "Scratch": memory(1, SADDR),
}
PROMOTED = {"Vopc": 0, "Vop2": 0x100, "Vop1": 0x140}
WIDE = {1: "B32", 2: "B64", 3: "B96", 4: "B128", 8: "B256", 16: "B512", 32: "B1024"}


def disassemble(target: str, words: list[tuple[int, int]]) -> Iterator[tuple[int, str]]:
    """Yields (bits, text) for those of `words`, each (bits, bytes), that decode cleanly."""
    lines = ("[" + ",".join(hex(b) for b in bits.to_bytes(size, "little")) + "]\n" for bits, size in words)
    command = [sys.argv[1], "-triple=amdgcn-amd-amdhsa", f"-mcpu={target}", "--disassemble", "--show-encoding"]
    output = subprocess.run(command, input="".join(lines), capture_output=True, text=True, check=False).stdout
    for text, encoding in re.findall(r"^\s*(\w.*?)\s*; encoding: \[(.*)\]", output, re.MULTILINE):
        if "invalid" not in text.lower():
            yield int.from_bytes(bytes(int(b, 16) for b in encoding.split(",")), "little"), text


def registers(text: str) -> dict[int, tuple[str, int]]:
    """Maps each slot that `text` mentions to (register file, dwords)."""
    found = {}
    for file, one, first, last in re.findall(r"\b([sva])(?:(\d+)\b|\[(\d+):(\d+)\])", text):
        if int(one or first) in SLOTS:
            found[int(one or first)] = file, 1 if one else int(last) - int(first) + 1
    return found


def probe(target: str, form: str, fields: list[list[int]] | None = None, size: int | None = None) -> dict[int, str]:
    """Maps each opcode of a format to the text that shows the most operands."""
    fixed, shift, opcodes, own_size, own_fields = FORMATS[form]
    size = size or own_size
    words = []
    for opcode, values in itertools.product(opcodes, itertools.product(*(fields or own_fields))):
        bits = fixed | opcode << shift | sum(values)
        # These opcodes are followed by a constant.
        constant = size == 4 and opcode in {"Vop2": (0x17, 0x18, 0x24, 0x25), "Sopk": (0x14,)}.get(form, ())
        words.append((bits | 0x1234 << 32, 8) if constant else (bits, size))
    best: dict[int, str] = {}
    for bits, text in disassemble(target, words):
        opcode = (bits & 0xFFFFFFFF ^ fixed) >> shift & (1 << opcodes[-1].bit_length()) - 1
        if opcode not in best or len(registers(text)) > len(registers(best[opcode])):
            best[opcode] = text
    return best


def vector_types(name: str) -> dict[int, str]:
    """The element types of a vector instruction's result and three sources, such as "f16"."""
    types = re.findall(r"_([fiub]\d+|bf8|fp8|ubyte\d)(?=_|$)", name) or ["b32"]
    result, operand = types[0], types[-1]
    sources = [operand] * 3
    if re.match(r"v_(ldexp|cmpx?_class|trig_preop|cvt_pkaccum|cvt_sr)", name):
        sources[1] = "i32"
    elif re.match(r"v_(mad_[iu]32_[iu]16|cvt_pk_u8)", name):
        sources[2] = "i32"
        sources[1] = "i32" if "cvt" in name else operand
    elif name.startswith("v_sad_"):
        result, sources = "u32", ["u32"] * 3
    elif name.startswith("v_dot"):
        sources = [{"f16": "pf16", "i16": "pi16", "u16": "pi16"}.get(operand, "b32")] * 2 + [result]
    elif name.startswith("v_pk_") and operand.endswith("16"):
        result = "pf16" if operand == "f16" else "pi16"
        sources = [result] * 3
    elif re.match(r"v_(fma|mad)_mix", name):
        sources = ["f16"] * 3
    elif name == "v_cndmask_b32":
        sources = ["f32"] * 3
    if re.match(r"v_(cvt_pk|sat_pk)", name):
        result = "b32"
    return dict(zip((DST, SRC0, SRC1, SRC2), [result] + sources))


def vector_signature(name: str, found: dict[int, tuple[str, int]]) -> Signature:
    signature = {}
    for slot, element in vector_types(name).items():
        if slot not in found:
            continue
        _, dwords = found[slot]
        if re.match(r"v_s?mfma", name):
            signature[slot] = WIDE[dwords]
        elif dwords == 1:
            narrow = {"f16": "F16", "f32": "F32", "pf16": "PkF16", "pi16": "PkB16"}
            signature[slot] = narrow.get(element, "B16" if element.endswith("16") else "B32")
        elif dwords == 2 and name.startswith("v_pk_"):
            signature[slot] = "PkF32"
        else:
            signature[slot] = "F64" if element == "f64" else WIDE[dwords]
    if name.startswith("v_cmp"):
        signature.pop(DST, None)
    if name.startswith("v_cmp") or MASK in found:
        signature[MASK] = "Mask"
    if re.match(r"v_(cndmask|addc|subb)", name):
        signature[SRC2] = "Mask"
    if re.match(r"v_(mad|fma)[am]k", name):
        signature[SRC1] = signature[SRC2] = signature[SRC0]
    return signature


def signature_of(form: str, name: str, text: str) -> Signature:
    found = registers(text)
    if form.startswith("Vop"):
        return vector_signature(name, found)
    signature = {slot: WIDE[dwords] for slot, (_, dwords) in found.items()}
    # Where one field serves as a source or as the result, the name tells which.
    if form == "Sopk" and re.match(r"s_(cmpk|setreg_b32|cbranch)", name):
        signature = {SRC0: signature[DST]}
    elif name == "s_setreg_imm32_b32":
        signature = {SRC0: "B32"}
    elif form == "Smem" and DST in signature and re.search("store|atomic", name):
        signature[SRC2] = signature[DST] if "atomic" in name else signature.pop(DST)
    elif form == "Mubuf" and "load" in name and SRC1 in signature:
        signature[DST] = signature.pop(SRC1)
    elif form == "Mubuf" and "atomic" in name:
        signature[DST] = WIDE[found[SRC1][1] // (2 if "cmpswap" in name else 1)]
    elif form == "Global":
        signature[SRC2] = "B64"
    elif form == "Scratch":
        signature[SRC0] = "B32"
    return signature


def rows_of(target: str) -> Iterator[tuple[str, str, int, Signature, list[str]]]:
    """Yields (name, format, opcode, signature, flags)."""
    long = probe(target, "Vop3")
    for form in FORMATS:
        found = {op: text for op, text in long.items() if op >= 0x1C0} if form == "Vop3" else probe(target, form)
        extended = {}
        if form in PROMOTED:
            others = [field for field in FORMATS[form][4] if field != source(SRC0, 0)]
            extended["SDWA"] = probe(target, form, others + [[249 | SRC0 << 32]], 8)
            extended["DPP"] = probe(target, form, others + [[250 | SRC0 << 32 | c << 40 for c in (0, 0x150)]], 8)
        for opcode, text in sorted(found.items()):
            printed = text.split()[0]
            name = re.sub("_e(32|64)$", "", printed)
            if re.search(r"interp|_lds_|^s_atc_probe", name):
                continue
            flags = [flag for flag, opcodes in extended.items() if opcode in opcodes]
            if form in PROMOTED and opcode + PROMOTED[form] in long and name != "v_readfirstlane_b32":
                flags.append("LONG")
                text = long[opcode + PROMOTED[form]]
            if printed != name:
                flags.append("SUFFIX")
            kind = "Mfma" if re.match(r"v_s?mfma", name) else form
            yield name, kind, opcode, signature_of(form, name, text), flags


def main() -> None:
    opcodes: dict[tuple[str, str], list[str]] = {}
    forms: dict[tuple[str, str], tuple[Signature, list[str]]] = {}
    for column, target in enumerate(TARGETS):
        for name, form, opcode, signature, flags in rows_of(target):
            opcodes.setdefault((name, form), ["NO"] * len(TARGETS))[column] = str(opcode)
            forms[name, form] = signature, flags
    print("// Written by generate_table.py. Do not edit.")
    print(f"// Variant, mnemonic, format, opcode on [{' '.join(TARGETS)}], slot types, forms, class, properties.")
    print("instructions! {")
    order = list(FORMATS) + ["Mfma"]
    variants: set[str] = set()
    for (name, form), (signature, flags) in sorted(forms.items(), key=lambda item: order.index(item[0][1])):
        variant = "".join(part.capitalize() for part in name.split("_"))
        # An instruction that changed its format between targets has a row for each.
        variant += form if variant in variants else ""
        variants.add(variant)
        types = [signature.get(slot, "No") for slot in SLOTS]
        while types and types[-1] == "No":
            types.pop()
        try:
            meaning = f"{{{class_of(name)}}} [{' '.join(properties_of(name, form, signature.get(DST)))}]"
        except KeyError:
            sys.exit(f"describe.py has no rule for {name}")
        encoding = f"{form} [{' '.join(opcodes[name, form])}] ({' '.join(types)}) [{' '.join(flags)}]"
        print(f'    {variant} "{name}" {encoding} {meaning}')
    print("}")


main()
