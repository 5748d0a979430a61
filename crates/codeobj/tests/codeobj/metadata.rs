//! Metadata that compilers do not write: several notes, unknown keys and hostile values.

use hiptracer_codeobj::{CodeObject, Kernel};
use rmp::encode;

use crate::*;

/// The kernels of the ELF fixture once its notes are replaced.
fn kernels_of(documents: &[&[u8]]) -> Result<Vec<Kernel>> {
    let mut notes = Vec::new();
    for document in documents {
        notes.extend([7, document.len() as u32, 32].map(u32::to_le_bytes).concat());
        notes.extend([b"AMDGPU\0\0", *document].concat());
        notes.resize(notes.len().next_multiple_of(4), 0);
    }
    let note_section = usize::from_le_bytes(ELF[40..48].try_into().unwrap()) + 64;
    let mut elf = patched(ELF, note_section + 24, &[ELF.len(), notes.len()].map(usize::to_le_bytes).concat());
    elf.extend(notes);
    CodeObject::parse(&elf)?.kernels()
}

fn text(text: &str) -> Vec<u8> {
    let mut out = Vec::new();
    encode::write_str(&mut out, text).unwrap();
    out
}

/// A document of one kernel, with `key` after the numbers, which it overrides, and before `.symbol`.
fn document(key: &str, value: &[u8]) -> Vec<u8> {
    let mut out = [&[0x81], &*text("amdhsa.kernels"), &[0x91, 0x8a]].concat();
    let sizes = [".kernarg_segment_size", ".group_segment_fixed_size", ".private_segment_fixed_size"];
    for key in sizes.into_iter().chain([".kernarg_segment_align", ".wavefront_size", ".sgpr_count", ".vgpr_count"]) {
        out.extend([text(key), vec![64]].concat());
    }
    out.extend([text(".name"), text("k"), text(key), value.to_vec(), text(".symbol"), text("k.kd")].concat());
    out
}

#[test]
fn every_note_is_read() {
    let kernels = kernels_of(&[&document(".agpr_count", &[1]), &document(".agpr_count", &[2])]).unwrap();
    assert_eq!(kernels.iter().map(|kernel| kernel.agpr_count).collect::<Vec<_>>(), [Some(1), Some(2)]);
    assert_eq!(message(kernels_of(&[])), "the metadata lacks an NT_AMDGPU_METADATA note");
}

#[test]
fn unknown_values_of_every_type_are_skipped() {
    let mut values = vec![vec![0xc0], vec![0xc3], vec![0xff]];
    let mut add = |write: &dyn Fn(&mut Vec<u8>), payload: usize| {
        let mut value = Vec::new();
        write(&mut value);
        value.resize(value.len() + payload, 0);
        values.push(value);
    };
    add(&|out| encode::write_f32(out, 1.5).unwrap(), 0);
    add(&|out| encode::write_f64(out, 1.5).unwrap(), 0);
    for n in [200, 1 << 10, 1 << 20, 1 << 40, -100, -1 << 10, -1 << 20, -1 << 40] {
        add(&|out| _ = encode::write_sint(out, n), 0);
    }
    for len in [1, 2, 4, 8, 16, 40, 300, 70_000] {
        add(&|out| _ = encode::write_str_len(out, len), len as usize);
        add(&|out| _ = encode::write_bin_len(out, len), len as usize);
        add(&|out| _ = encode::write_ext_meta(out, len, 1), len as usize);
        add(&|out| _ = encode::write_array_len(out, len), len as usize);
        add(&|out| _ = encode::write_map_len(out, len), 2 * len as usize);
    }
    for value in values {
        assert_eq!(kernels_of(&[&document(".new", &value)]).unwrap()[0].symbol, "k.kd", "marker {:#x}", value[0]);
    }
}

#[test]
fn the_alignment_of_0_that_gcc_writes_is_read() {
    assert_eq!(kernels_of(&[&document(".kernarg_segment_align", &[0])]).unwrap()[0].kernarg_align, 0);
}

#[test]
fn hostile_values_are_refused() {
    let refusal = |key, value: &[u8]| message(kernels_of(&[&document(key, value)]));
    assert_eq!(refusal(".new", &vec![0x91; 1 << 20]), "metadata nesting is 33, above the limit of 32");
    assert!(refusal(".args", &[0xdd, 0xff, 0xff, 0xff, 0xff]).contains("outside the data"));
    assert_eq!(refusal(".args", &[0x91, 0x80]), "the metadata lacks .offset");
    let crowded = [&[0x91, 0xde, 0x20, 0], &*[0xa0, 0].repeat(0x2000)].concat();
    assert_eq!(refusal(".args", &crowded), "metadata key count is 4097, above the limit of 4096");
    assert!(refusal(".vgpr_count", &[0xff]).ends_with("is not an unsigned 32-bit integer"));
    assert!(refusal(".kernarg_segment_size", &[0xce, 0xff, 0, 0, 0]).contains("above the limit"));
}
