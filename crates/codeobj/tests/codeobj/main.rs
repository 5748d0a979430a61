//! Tests through the public interface. `fixtures/make.sh` says how the fixtures were made.

mod bundles;
mod compressed;
mod demangle;
mod metadata;
mod mutation;
mod objects;
mod occupancy;
mod real_tools;

use hiptracer_codeobj::{Result, TargetId, image_len};

const BUNDLE: &[u8] = include_bytes!("../fixtures/v6.bundle");
const CCOB2: &[u8] = include_bytes!("../fixtures/v6.ccob2");
const CCOB3: &[u8] = include_bytes!("../fixtures/v6.ccob3");
const ELF: &[u8] = include_bytes!("../fixtures/preload.elf");
const TRANSFORM: &str = "_Z9transformPfPKf6Affines";

fn target(id: &str) -> TargetId {
    id.parse().unwrap()
}

fn measure(image: &[u8]) -> Result<u64> {
    image_len(|offset, len| image.get(offset as usize..)?.get(..len))
}

fn patched(image: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut image = image.to_vec();
    image[offset..][..bytes.len()].copy_from_slice(bytes);
    image
}

#[track_caller]
fn message<T>(result: Result<T>) -> String {
    result.err().expect("bad input was accepted").to_string()
}
