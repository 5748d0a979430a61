//! Kernel names.

use hiptracer_codeobj::{demangle, function_path};

use crate::TRANSFORM;

#[test]
fn mangled_names_are_decoded_and_others_kept() {
    assert_eq!(demangle(&format!("{TRANSFORM}.kd")), "transform(float*, float const*, Affine, short)");
    assert_eq!(demangle("_Z4fillIdEvPT_S0_"), "void fill<double>(double*, double)");
    assert_eq!(demangle("spill.kd"), "spill");
    for name in ["", "f", "_Z", "_Z99short"] {
        assert_eq!(demangle(name), name);
    }
}

/// Each line has a name and what `llvm-cxxfilt` 22.1 prints for it. The first names are clang 22's, for C++20 kernels.
const LLVM_22: &str = include_str!("../fixtures/names.tsv");

#[test]
fn names_are_spelled_as_llvm_22_spells_them() {
    for line in LLVM_22.lines() {
        let (mangled, expected) = line.split_once('\t').unwrap();
        assert_eq!(demangle(mangled), expected);
    }
}

#[test]
fn a_name_with_any_part_cut_out_or_replaced_causes_no_panic() {
    for mangled in LLVM_22.lines().flat_map(|line| line.split('\t').next()) {
        for (at, filler) in (2..mangled.len()).flat_map(|at| ["", "E", "T_", "S0_", "9", "é"].map(|it| (at, it))) {
            function_path(&demangle(&format!("{}{filler}{}", &mangled[..at], &mangled[at + 1..])));
            function_path(&demangle(&format!("{}{filler}", &mangled[..at])));
        }
    }
}

#[test]
fn names_that_nest_or_expand_without_bound_are_kept() {
    for nesting in ["P", "1aI", "F", "DT", "Z", "N", "DTng", "U1a", "DTL_Z1f", "N1aUl", "1aITt", "1aIJ"] {
        let deep = format!("_Z1f{}i", nesting.repeat(20_000));
        assert!(demangle(&deep) == deep);
    }
    for ambiguous in ["NcvT_I".repeat(60), format!("Ncv{}", "T0_I".repeat(60)), format!("Ncv{}", "S_I".repeat(60))] {
        let name = format!("_Z1f1a{ambiguous}");
        assert_eq!(demangle(&name), name);
    }
    // Each parameter is a template of two copies of the one before.
    let parameter = |n| format!("S_IS{0}_S{0}_E", char::from_digit(n, 36).unwrap().to_ascii_uppercase());
    let doubling = |levels| format!("_Z1f1pIiiE{}", (0..levels).map(parameter).collect::<String>());
    assert_eq!(demangle(&doubling(1)).matches("int").count(), 6);
    assert_eq!(demangle(&doubling(36)), doubling(36));
    // The operator's type is its own template argument.
    assert_eq!(demangle("_Zcv1BIRT_EIS1_E"), "_Zcv1BIRT_EIS1_E");
}
