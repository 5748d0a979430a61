//! Kernel names.

use hiptracer_codeobj::demangle;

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

#[test]
fn names_that_nest_or_expand_without_bound_are_kept() {
    for nesting in ["P", "1aI", "F", "DT", "Z", "N"] {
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
}
