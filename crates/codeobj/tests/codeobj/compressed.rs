//! Compressed bundles. Current compilers write neither version 1 nor zlib, so those are assembled here.

use hiptracer_codeobj::{Bundle, Error};

use crate::*;

const ZLIB: u16 = 0;
const ZSTD: u16 = 1;

fn wrap(version: u16, method: u16, plain: &[u8], declared: usize) -> Vec<u8> {
    let stream = match method {
        ZLIB => miniz_oxide::deflate::compress_to_vec_zlib(plain, 1),
        _ => zstd::bulk::compress(plain, 1).unwrap(),
    };
    let sizes = match version {
        1 => (declared as u32).to_le_bytes().to_vec(),
        2 => [24 + stream.len() as u32, declared as u32].map(u32::to_le_bytes).concat(),
        _ => [32 + stream.len(), declared].map(usize::to_le_bytes).concat(),
    };
    [b"CCOB".as_slice(), &version.to_le_bytes(), &method.to_le_bytes(), &sizes, &[0; 8], &stream].concat()
}

#[test]
fn the_compilers_output_matches_its_plain_bundle() {
    let plain = Bundle::parse(BUNDLE).unwrap();
    for (version, image) in [(2, CCOB2), (3, CCOB3)] {
        assert_eq!(image[4], version);
        assert!(Bundle::parse(image).unwrap().entries().eq(plain.entries()));
    }
}

#[test]
fn every_version_and_method_expands_and_ignores_what_follows() {
    // The run makes zstd write several blocks, of more than one type.
    let padded = [BUNDLE, &vec![7; 400_000]].concat();
    let plain = Bundle::parse(BUNDLE).unwrap();
    for (version, method) in [1, 2, 3].into_iter().flat_map(|version| [(version, ZLIB), (version, ZSTD)]) {
        let image = wrap(version, method, &padded, padded.len());
        let followed = [&image, CCOB3].concat();
        assert!(Bundle::parse(&followed).unwrap().entries().eq(plain.entries()));
        let len = if (version, method) == (1, ZLIB) { Err(Error::UnknownLength) } else { Ok(image.len() as u64) };
        assert_eq!(measure(&followed), len);
    }
}

#[test]
fn bombs_and_false_sizes_are_refused() {
    for method in [ZLIB, ZSTD] {
        let refusal = |declared| message(Bundle::parse(&wrap(3, method, BUNDLE, declared)));
        assert_eq!(refusal(1 << 30), "expanded size is 1073741824, above the limit of 268435456");
        assert!(refusal(100).starts_with("cannot read the z"));
        assert!(refusal(BUNDLE.len() + 1).contains("does not expand to that size"));
    }
    assert!(message(Bundle::parse(&wrap(3, ZSTD, CCOB3, CCOB3.len()))).starts_with("expected an offload bundle"));
    assert_eq!(message(Bundle::parse(&patched(CCOB3, 4, &[4]))), "compressed bundle version is 4, expected 1 to 3");
}
