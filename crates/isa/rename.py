"""Gives an instruction one name in all families, so that code which knows an op knows it on every processor.

RDNA renamed many of GFX9's instructions and left their meaning alone. Those take GFX9's name here.
"""

import re

WIDTHS = {"u8": "ubyte", "i8": "sbyte", "u16": "ushort", "i16": "sshort", "b8": "byte", "b16": "short", "b32": "dword"}
WIDTHS |= {f"b{32 * count}": f"dwordx{count}" for count in (2, 3, 4, 8, 16)}
SPACES = "s|s_buffer|buffer|flat|global|scratch"

# Each applies in turn to what those before it have left.
RULES = [
    (r"^v_dual_", "v_"),
    (r"_num_", "_"),
    (r"_(and|or)_not0_", r"_\1n1_"),
    (r"_(and|or)_not1_", r"_\1n2_"),
    (r"^s_ctz_", "s_ff1_"),
    (r"^s_clz_i32_u", "s_flbit_i32_b"),
    (r"^s_cls_", "s_flbit_"),
    (r"^s_add_co_ci_", "s_addc_"),
    (r"^s_sub_co_ci_", "s_subb_"),
    (r"^(s_addk?|s_sub|v_mad)_co_", r"\1_"),
    (r"^s_wait_alu$", "s_waitcnt_depctr"),
    (r"^v_add_co_ci_", "v_addc_co_"),
    (r"^v_sub(rev)?_co_ci_", r"v_subb\1_co_"),
    (r"^(v_\w+)_nc_", r"\1_"),
    (r"^v_dot2acc_", "v_dot2c_"),
    (r"^v_cvt_nearest_", "v_cvt_rpi_"),
    (r"^v_cvt_floor_", "v_cvt_flr_"),
    (r"^v_clz_i32_u32", "v_ffbh_u32"),
    (r"^v_ctz_i32_b32", "v_ffbl_b32"),
    (r"^v_cls_i32", "v_ffbh_i32"),
    (r"^v_mul_dx9_zero_", "v_mul_legacy_"),
    (r"^v_cvt_pk_(rtz|norm)_", r"v_cvt_pk\1_"),
    (r"_2addr_stride64", "2st64"),
    (r"_2addr", "2"),
    (r"^ds_storexchg", "ds_wrxchg"),
    (r"^ds_store", "ds_write"),
    (r"^ds_load", "ds_read"),
    (r"_(d16(?:_hi)?)_format_", r"_format_\1_"),
    (r"_atomic_csub_", "_atomic_sub_clamp_"),
    (r"_atomic_(min|max)_i(32|64)", r"_atomic_s\1_b\2"),
    (r"_atomic_(min|max)_u(32|64)", r"_atomic_u\1_b\2"),
    (r"(_atomic_\w+)_[bu]32$", r"\1"),
    (r"(_atomic_\w+)_[bu]64$", r"\1_x2"),
]


def common_name(name: str) -> str:
    """The name of the op that one of RDNA's mnemonics stands for."""
    if found := re.fullmatch(rf"((?:{SPACES})_(?:load|store))(_d16(?:_hi)?)?_({'|'.join(WIDTHS)})", name):
        return f"{found[1]}_{WIDTHS[found[3]]}{found[2] or ''}"
    for pattern, replacement in RULES:
        name = re.sub(pattern, replacement, name)
    return name
