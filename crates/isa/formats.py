"""Each family's instruction formats, as far as `generate_table.py` needs them to put an operand in each field."""

from typing import NamedTuple

# The register number that marks each slot. They are far enough apart for the widest operands.
DST, MASK, SRC0, SRC1, SRC2, SRC3, SRC4 = SLOTS = 16, 80, 32, 48, 64, 96, 112


class Format(NamedTuple):
    fixed: int
    # Where the opcode lies, and its values.
    shift: int
    opcodes: range
    size: int
    # The values to try in each field.
    fields: list[list[int]]


def scalar(slot: int, shift: int) -> list[int]:
    return [slot << shift, 0]


def source(slot: int, shift: int) -> list[int]:
    return [(256 + slot) << shift, slot << shift, 0]


THREE = [source(SRC0, 32), source(SRC1, 41), source(SRC2, 50)]
PACKED = [scalar(DST, 0), *THREE, [0, 3 << 59 | 1 << 14]]
LDS = [scalar(SRC0, 32), scalar(SRC1, 40), scalar(SRC2, 48), scalar(DST, 56)]
FLAT = [scalar(SRC0, 32), scalar(SRC1, 40), scalar(DST, 56)]
SCALAR_MEMORY = [scalar(DST, 6), scalar(SRC0 // 2, 0)]
BUFFER = [scalar(SRC1, 40), scalar(SRC2 // 4, 48), scalar(SRC3, 56)]
NULL = 0x7C

SHORT = {
    "Sop2": Format(0x80000000, 23, range(0x60), 4, [scalar(DST, 16), scalar(SRC0, 0), scalar(SRC1, 8)]),
    "Sopk": Format(0xB0000000, 23, range(0x1D), 4, [scalar(DST, 16)]),
    "Sop1": Format(0xBE800000, 8, range(256), 4, [scalar(DST, 16), [*scalar(SRC0, 0), 193]]),
    "Sopc": Format(0xBF000000, 16, range(128), 4, [scalar(SRC0, 0), scalar(SRC1, 8)]),
    "Sopp": Format(0xBF800000, 16, range(128), 4, []),
    "Vop2": Format(0, 25, range(0x3E), 4, [scalar(DST, 17), scalar(SRC1, 9), source(SRC0, 0)]),
    "Vop1": Format(0x7E000000, 9, range(128), 4, [scalar(DST, 17), source(SRC0, 0)]),
    "Vopc": Format(0x7C000000, 17, range(256), 4, [scalar(SRC1, 9), source(SRC0, 0)]),
}
GFX9 = SHORT | {
    "Smem": Format(0xC0000000, 18, range(256), 8, [*SCALAR_MEMORY, scalar(SRC1, 32)]),
    "Vop3": Format(0xD0000000, 16, range(0x380), 8, [scalar(DST, 0), *THREE, scalar(MASK, 8)]),
    "Vop3p": Format(0xD3800000, 16, range(128), 8, PACKED),
    "Ds": Format(0xD8000000, 17, range(256), 8, [*LDS, [0, 1 << 16]]),
    "Mubuf": Format(0xE0000000, 18, range(128), 8, [[SRC0 << 32 | 1 << 12, 0], *BUFFER]),
    "Flat": Format(0xDC000000, 18, range(128), 8, [*FLAT, [1 << 16, 0]]),
    "Global": Format(0xDC008000, 18, range(128), 8, [*FLAT, [0x7F << 48], [1 << 16, 0]]),
    "Scratch": Format(0xDC004000, 18, range(128), 8, [*FLAT, [SRC2 << 48], [1 << 16, 0]]),
}
RDNA = SHORT | {
    "Vop3": Format(0xD4000000, 16, range(0x400), 8, [[DST, 0x7E, 0], *THREE, scalar(MASK, 8)]),
    "Vop3p": Format(0xCC000000, 16, range(128), 8, PACKED),
    # The second of the pair, beside a move.
    "Vopd": Format(0xCA000000 | 1 << 56, 17, range(32), 8, [[DST // 2 << 49], [(256 + SRC0) << 32], scalar(SRC1, 41)]),
    "Ds": Format(0xD8000000, 18, range(256), 8, [*LDS, [0, 1 << 17]]),
}
GFX11 = RDNA | {
    "Smem": Format(0xF4000000, 18, range(256), 8, [*SCALAR_MEMORY, scalar(SRC1, 57)]),
    "Mubuf": Format(0xE0000000, 18, range(256), 8, [[SRC0 << 32 | 1 << 54, 0], *BUFFER]),
    "Flat": Format(0xDC000000, 18, range(128), 8, [*FLAT, [NULL << 48], [1 << 14, 0]]),
    "Global": Format(0xDC020000, 18, range(128), 8, [*FLAT, [NULL << 48], [1 << 14, 0]]),
    "Scratch": Format(0xDC010000, 18, range(128), 8, [*FLAT, [SRC2 << 48]]),
}
WIDE_FLAT = [scalar(SRC0, 64), scalar(SRC1, 55), scalar(DST, 32), [1 << 52, 0]]
WIDE_BUFFER = [[SRC0 << 64 | 1 << 62, 0], scalar(SRC1, 32), scalar(SRC2, 41), scalar(SRC3, 0)]
GFX12 = RDNA | {
    "Smem": Format(0xF4000000, 13, range(64), 8, [*SCALAR_MEMORY, scalar(SRC1, 57)]),
    "Mubuf": Format(0xC4000000 | 1 << 55, 14, range(128), 12, WIDE_BUFFER),
    "Flat": Format(0xEC000000 | NULL, 14, range(256), 12, WIDE_FLAT),
    "Global": Format(0xEE000000 | NULL, 14, range(256), 12, WIDE_FLAT),
    "Scratch": Format(0xED000000 | SRC2, 14, range(256), 12, WIDE_FLAT),
}
