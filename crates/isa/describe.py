"""Says what an instruction does, in the terms of `src/semantics.rs`. No other code reads meaning from a mnemonic.

Every mnemonic must match a rule in full. No rule has a default, so a new kind of instruction is an error.
"""

import re

ADDRESSING = {
    "s": "Scalar",
    "s_buffer": "ScalarBuffer",
    "s_scratch": "ScalarScratch",
    "buffer": "Buffer",
    "flat": "Flat",
    "global": "Global",
    "scratch": "Scratch",
}
BYTES = {"byte": 1, "short": 2, "dword": 4} | {f"dwordx{count}": 4 * count for count in (2, 3, 4, 8, 16)}
HALVES = {None: "None", "_d16": "Some(0)", "_d16_hi": "Some(16)"}
ATOMICS = {verb: verb.capitalize() for verb in ("add", "and", "or", "xor", "min", "max", "swap", "wrap")} | {
    "sub": "Subtract",
    "rsub": "ReverseSubtract",
    "inc": "Increment",
    "dec": "Decrement",
    "mskor": "MaskOr",
    "wrxchg": "Swap",
    "cmpswap": "CompareSwap",
    "cmpst": "CompareStore",
    "cmpstore": "CompareSwap",
    "condxchg32": "ConditionalSwap",
    "cond_sub": "ConditionalSubtract",
    "sub_clamp": "SaturatingSubtract",
}
PREDICATES = {
    "f": "Never",
    "lt": "Less",
    "le": "LessOrEqual",
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "lg": "LessOrGreater",
    "o": "Ordered",
    "class": "InClass",
}
NEGATIONS = {"t": "f", "tru": "f", "u": "o", "ne": "eq"} | {f"n{test}": test for test in PREDICATES}

# The first word of each scalar ALU instruction is in one of these two.
SETS_SCC = (
    r"abs|absdiff|add[ck]?|subb?|min|max|n?and|andn[12]|x?n?or|orn[12]|not|wqm|quadmask|lshl[1-4]?|[la]shr|bfe"
    r"|bcnt[01]|cmpk?|bitcmp[01]"
)
KEEPS_SCC = (
    r"c?movk?|cselect|movrel(s|d|sd)|mulk?|bfm|pack|brev|ff[01]|flbit|sext|bitset[01]|bitreplicate"
    r"|[gs]etpc|swappc|call|rfe|[gs]etreg|setvskip|set_gpr_idx"
)
# What may follow that word.
SCALAR_TAIL = r"(_(eq|lg|[gl][te]|add|hi|[lh][lh]|imm32|restore|on|idx|2))?(_[biu]\d+)*|_(save|wr)exec_b(32|64)"
# Scalar floats and 64-bit arithmetic, which leave SCC alone.
SCALAR_NUMBERS = (
    r"s_(add|sub|mul|fmac|fma[am]k|min|max|minimum|maximum|ceil|floor|trunc|rndne)_f(16|32)|s_cvt_\w+"
    r"|s_(add|sub)_nc_u64"
)
# The first word of each plain vector ALU instruction.
VECTOR_VERBS = (
    r"accvgpr|add|addc|alignbit|alignbyte|and|ashrrev|bcnt|bfe|bfi|bfm|bfrev|ceil|clrexcp|cndmask|cubeid|cubema"
    r"|cubesc|cubetc|cvt|div|ffbh|ffbl|floor|fma|fmaak|fmac|fmamk|fract|frexp|ldexp|lerp|lshl|lshlrev|lshrrev|mac|mad"
    r"|madak|madmk|max|mbcnt|med|min|mov|mqsad|msad|mul|nop|not|or|pack|perm|pk|qsad|readfirstlane|readlane|rndne|sad"
    r"|sat|screen|sub|subb|subbrev|subrev|swap|trig|trunc|writelane|xad|xnor|xor"
    r"|ashr|bitop|maximum|minimum|maxmin|minmax|maximumminimum|minimummaximum|movrel(s|d|sd)|mullit|swaprel|prng"
    r"|permlanex?\d\d|pipeflush|illegal"
)
# The classes that have no details. The first that matches holds.
CLASSES = {
    "Cache": r"s_dcache_\w+|s_gl1_inv|s_(buffer_)?prefetch_\w+|buffer_(wbinvl1(_vol)?|wbl2|invl2|(gl[01]_)?inv)"
    r"|global_(inv|wb|wbinv)",
    "Clock": r"s_mem(real)?time",
    "LanePermute": r"ds_(swizzle|b?permute(_fi)?)_b32",
    "GlobalWaveSync": r"ds_gws_\w+",
    "UndescribedMemory": r"ds_(\w+_src2_\w+|append|consume|ordered_count|\w+_gs_reg_rtn|bvh_\w+)"
    r"|\w+_(load|store)_block|global_\w+_addtid_b32|global_atomic_ordered_add_x2",
    "Branch": r"s_branch|s_cbranch_\w+",
    "End": r"s_endpgm\w*",
    "Message": r"s_sendmsg(halt|_rtn_b32|_rtn_b64)?",
    "Control": r"d?s_nop|s_(wait\w+|barrier\w*|sleep(_var)?|wakeup|trap|icache_inv|ttracedata(_imm)?|(in|de)cperflevel)"
    r"|s_set(kill|halt|prio|_gpr_idx_off|_gpr_idx_mode|_inst_prefetch_distance)"
    r"|s_(version|clause|delay_alu|(round|denorm)_mode|code_end|get_barrier_state|alloc_vgpr)",
    "Transcendental": r"v_(s_)?(exp|log|rcp|rsq|sqrt|sin|cos)_\w+",
    "DotProduct": r"v_dot\w+",
    "Alu": rf"s_({SETS_SCC}|{KEEPS_SCC})({SCALAR_TAIL})|{SCALAR_NUMBERS}|v_({VECTOR_VERBS})3?(_\w+)?",
}
PROPERTIES = {
    "ReadsScc": r"s_(addc|subb|cselect|cmovk?)_\w+|s_cbranch_scc[01]",
    "WritesScc": rf"(?!{SCALAR_NUMBERS})s_({SETS_SCC})_\w+|s_barrier_signal_isfirst|s_alloc_vgpr",
    "ReadsVcc": r"v_div_fmas_\w+|s_cbranch_vccn?z",
    "WritesExec": r"v_cmpx_\w+|s_\w+exec_b(32|64)",
    "WritesM0": r"s_set_gpr_idx_(on|idx|mode)",
    "Accumulates": r"v_(f?mac|pk_fmac|dot\dc)_\w+|s_fmac_\w+",
    "Swaps": r"v_(swap|permlane\d\d_swap)_\w+",
    "LiteralFactor": r"[sv]_(mad|fma)mk_\w+",
    "LiteralAddend": r"[sv]_(mad|fma)ak_\w+",
    "ScalarResult": r"v_(read(first)?lane|s)_\w+",
    "LoadsIntoLds": r"\w+_load_lds_\w+",
    "CrossesLanes": r"v_permlane\w+",
    "ReverseSubtracts": r"v_subb?rev_\w+",
    "SignExtendsLiteral": r"[sv]_\w+_i64",
    "ZeroExtendsImmediate": r"s_cmpk_\w+_u32",
    "RelativeJump": r"s_branch|s_call_b64|s_cbranch_(?!g_fork|join)\w+",
}
# The vector instructions whose result is one kind of arithmetic on floats. Each pattern is followed by the type.
FLOAT_OPERATIONS = {
    "Add": r"(pk_)?(add|sub|subrev)",
    "Multiply": r"(pk_)?mul(_legacy)?",
    "MultiplyAdd": r"(pk_)?(fma|mad|f?mac|(fma|mad)[am]k)(_legacy|_dx9_zero|_mix|_mixlo|_mixhi)?|div_fmas",
    "Transcendental": r"(s_)?(exp|log|rcp|rsq|sqrt|sin|cos)(_legacy|_iflag)?",
}
UNITS = {"Sop": "Scalar", "Smem": "ScalarMemory", "Vop": "Vector", "Ds": "Lds"}
UNITS |= dict.fromkeys(["Mfma", "ScaledMfma", "Wmma"], "Matrix")
UNITS |= dict.fromkeys(["Mubuf", "Flat", "Global", "Scratch"], "VectorMemory")


def unit_of(form: str) -> str:
    return UNITS.get(form) or UNITS[form[:3]]


def number(name: str) -> str:
    """The `Number` for a type such as "b32" or "bf16"."""
    return {"f8f6f4": "Chosen", "iu8": "I8", "iu4": "I4"}.get(name) or re.sub(r"^b(?=\d)", "u", name).capitalize()


def atomic(addressing: str, verb: str, packed: str | None, element: str) -> str:
    size = 8 if element.endswith("64") else 4
    return f"memory({addressing}, Atomic({ATOMICS[verb]}, {'Pk' if packed else ''}{number(element)}), {size}, None)"


def memory_class(name: str) -> str | None:
    space = "|".join(ADDRESSING)
    if found := re.fullmatch(rf"({space})_(load|store)(?:_lds)?_([us]?)({'|'.join(BYTES)})(_d16(?:_hi)?)?", name):
        prefix, verb, sign, width, half = found.groups()
        action = "SignedLoad" if sign == "s" else verb.capitalize()
        return f"memory({ADDRESSING[prefix]}, {action}, {BYTES[width]}, {HALVES[half]})"
    if found := re.fullmatch(
        rf"({space})_atomic_(pk_)?([us](?=m))?({'|'.join(ATOMICS)})(?:_(x2|b?f16|f32|f64))?", name
    ):
        prefix, packed, sign, verb, suffix = found.groups()
        integer = ("i" if sign == "s" else "u") + ("64" if suffix else "32")
        return atomic(ADDRESSING[prefix], verb, packed, integer if suffix in (None, "x2") else suffix)
    if found := re.fullmatch(r"buffer_(load|store)_format_\w+", name):
        return f"FormattedMemory(AccessKind::{found[1].capitalize()})"
    if found := re.fullmatch(r"ds_read_b(\d+)_tr_b(\d+)", name):
        return f"memory(Lds, TransposedLoad({found[2]}), {int(found[1]) // 8}, None)"
    if found := re.fullmatch(r"global_load_tr_b(\d+)", name):
        return f"memory(Global, TransposedLoad({int(found[1]) // 8}), {int(found[1]) // 8}, None)"
    lds = r"ds_(pk_)?([a-z]+|condxchg32|cond_sub|sub_clamp)(2|2st64|_addtid)?(?:_rtn)?_([biuf]|bf)(\d+)(_d16(?:_hi)?)?"
    if found := re.fullmatch(lds, name):
        packed, verb, mode, letter, bits, half = found.groups()
        addressing = {None: "Lds", "2": "LdsPair(1)", "2st64": "LdsPair(64)", "_addtid": "LdsByLane"}[mode]
        if verb not in ("read", "write"):
            return atomic(addressing, verb, packed, letter + bits)
        action = "Store" if verb == "write" else "SignedLoad" if letter == "i" else "Load"
        return f"memory({addressing}, {action}, {int(bits) // 8}, {HALVES[half]})"
    return None


def conversion_class(name: str) -> str | None:
    """Describes the conversions of floats under 16 bits, and those that round at random."""
    floats = r"(fp\d|bf\d+|f16|f32)"
    found = re.fullmatch(rf"v_cvt(_scalef32)?(_sr)?(_pk|_pk32|_2xpk16)?_{floats}_{floats}", name)
    if not found or not found[2] and not re.search(r"_(fp|bf)\d\b|_(fp|bf)\d_", name):
        return None
    scaled, stochastic, packing, result, source = found.groups()
    count = {None: 1, "_pk": 2}.get(packing, 32)
    options = ", ".join(str(bool(option)).lower() for option in (scaled, stochastic))
    return f"convert({number(source)}, {number(result)}, {count}, {options})"


def class_of(name: str) -> str:
    """Raises KeyError for an instruction that no rule describes."""
    if described := conversion_class(name):
        return described
    for plain, pattern in CLASSES.items():
        if re.fullmatch(pattern, name):
            return plain
    if found := re.fullmatch(r"[sv]_cmpx?_([a-z]+)_([iuf](?:16|32|64))", name):
        test, element = found.groups()
        return f"compare({PREDICATES[NEGATIONS.get(test, test)]}, {str(test in NEGATIONS).lower()}, {number(element)})"
    factor = r"iu?[48]|b?f16|x?f32|f64|fp8|bf8|f8f6f4"
    matrix = rf"v_(s?)(?:mfmac?|wmma|wmmac)(?:_scale)?_(\w+?)_(\d+)x\3x(\d+)(?:_\d+b)?_?({factor})(?:_1k|_(fp8|bf8))?"
    if found := re.fullmatch(matrix, name):
        sparse, result, size, depth, first, second = found.groups()
        factors = f"[{number(first)}, {number(second or first)}]"
        return f"matrix({size}, {depth}, {factors}, {number(result)}, {str(bool(sparse)).lower()})"
    if described := memory_class(name):
        return described
    raise KeyError(name)


def arithmetic_of(name: str) -> str | None:
    """The `Arithmetic` of a vector instruction, if it has any."""
    if name.startswith("v_cvt_"):
        return "Convert"
    for operation, pattern in FLOAT_OPERATIONS.items():
        if found := re.fullmatch(rf"v_(?:{pattern})_(?P<type>f16|f32|f64)", name):
            return f"{operation}({number(found['type'])})"
    if found := re.fullmatch(r"v_[a-z0-9_]+?_([iu](?:32|64))(_[iu]\d+)?", name):
        is_integer = not name.startswith(("v_dot", "v_mfma", "v_smfma", "v_wmma", "v_swmma"))
        return f"Integer({number(found[1])})" if is_integer else None
    return None


def properties_of(name: str, form: str, result: str | None) -> list[str]:
    """`result` is the type in the destination's slot."""
    properties = [it for it, pattern in PROPERTIES.items() if re.fullmatch(pattern, name)]
    # The 16-bit instructions that GFX9 took over unchanged clear the other half; its own keep it.
    is_new = form in ("Vop3", "Vop3p") and "legacy" not in name or re.fullmatch(r"v_(mac|mad[am]k)_f16", name)
    return properties + (["KeepsOtherHalf"] if is_new and result in ("F16", "B16") else [])
