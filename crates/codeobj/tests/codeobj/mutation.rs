//! Damaged images never cause a panic, and what is accepted keeps the documented promises.

use hiptracer_codeobj::{Bundle, CodeObject, SymbolKind, limits};

use crate::*;

/// Runs every reader, each whether or not the others fail, and says whether all succeeded.
fn read_object(bytes: &[u8]) -> bool {
    let Ok(object) = CodeObject::parse(bytes) else { return false };
    let segments = object.segments();
    let symbols = object.symbols();
    let kernels = object.kernels();
    for segment in segments.iter().flatten() {
        assert!(segment.bytes.len() as u64 <= segment.size && segment.address.checked_add(segment.size).is_some());
    }
    for symbol in symbols.iter().flatten().filter(|symbol| symbol.kind == SymbolKind::KernelDescriptor) {
        assert!(hiptracer_codeobj::demangle(symbol.name).len() <= limits::MAX_DEMANGLED_NAME);
        if let (Ok(descriptor), Ok(target)) = (object.descriptor_at(symbol.address), object.processor()) {
            assert!(descriptor.registers(target).vgprs <= 512);
        }
    }
    for kernel in kernels.iter().flatten() {
        assert!(kernel.args.iter().all(|arg| u64::from(arg.offset) + u64::from(arg.size) <= limits::MAX_KERNARG_SIZE));
    }
    segments.is_ok() && symbols.is_ok() && kernels.is_ok()
}

fn read_image(image: &[u8]) -> bool {
    assert!(measure(image).unwrap_or(0) <= limits::MAX_IMAGE_SIZE);
    match Bundle::parse(image) {
        Ok(bundle) => bundle.entries().filter(|entry| read_object(entry.bytes)).count() == 3,
        Err(_) => read_object(image),
    }
}

#[test]
fn every_truncation_is_refused() {
    for image in [BUNDLE, CCOB2, CCOB3, ELF] {
        assert_eq!((0..image.len()).find(|&len| read_image(&image[..len])), None);
    }
}

#[test]
fn mutations_never_panic() {
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut below = |limit: usize| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 11) as usize % limit
    };
    let version1 = [&patched(CCOB2, 4, &[1])[..8], &CCOB2[12..]].concat();
    let mut accepted = 0;
    let mut refused = 0;
    for (original, rounds) in [(ELF, 20_000), (BUNDLE, 3000), (&version1, 1000), (CCOB2, 1000), (CCOB3, 1000)] {
        for _ in 0..rounds {
            let mut image = original.to_vec();
            for _ in 0..=below(4) {
                // Headers are a small part of the file and hold most of the lengths.
                let reach = [64, 600, image.len() - 8, image.len() - 8][below(4)];
                let at = below(reach);
                let width = 1 << below(4);
                let value = [0, usize::MAX, usize::MAX / 2, image.len(), below(1 << 32)][below(5)];
                image[at..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
            }
            *if read_image(&image) { &mut accepted } else { &mut refused } += 1;
        }
    }
    assert!(accepted > 1000 && refused > 1000, "{accepted} accepted, {refused} refused");
}
