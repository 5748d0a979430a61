//! What one of HIP's own copy and fill kernels does, from its arguments. This is how a graph's copies get their sizes,
//! since no call describes them.
//!
//! Releases are told apart by the sizes of the arguments. A layout that is not here is left undescribed.

use hiptracer_model::Direction;

use super::Gpu;

/// The direction and bytes of a dispatch of the named kernel, whose explicit arguments are these byte strings.
/// `rows` is the number of its workgroups along y.
pub fn describe(gpu: &Gpu, name: &str, arguments: &[&[u8]], rows: u32) -> Option<(Direction, u64)> {
    let word = |bytes: &[u8]| bytes.iter().take(8).rev().fold(0, |word: u64, &byte| word << 8 | u64::from(byte));
    let at = |position: usize| word(arguments[position]);
    let copy = |bytes: u64| Some((gpu.direction(at(0), at(1)), bytes));
    // The oldest fills take a pointer for each element size, and all but one are null.
    let fill = |count: u64| {
        let element: u64 = 1 << (0..4).find(|&position| at(position) != 0)?;
        Some((Direction::Fill, count.checked_mul(at(5))?.checked_mul(element)?))
    };
    let sizes: Vec<usize> = arguments.iter().map(|argument| argument.len()).collect();
    match (name.strip_prefix("__amd_rocclr_")?, &sizes[..]) {
        // (src, dst, srcOrigin, dstOrigin, whole words + 1, remainder)
        ("copyBuffer", [8, 8, 8, 8, 8, 4]) => copy(at(4).checked_sub(1)?.checked_mul(4)?.checked_add(at(5))?),
        // (src, dst, bytes, remainder, alignment, end, ...)
        ("copyBuffer", [8, 8, 8, 4, 4, 8, ..]) => copy(at(2)),
        // (src, dst, srcOrigin, dstOrigin, elements, element size)
        ("copyBufferAligned", [8, 8, 8, 8, 8, 4]) => copy(at(4).checked_mul(at(5))?),
        // (src, dst, srcRect, dstRect, {elements, rows, slices, element size})
        ("copyBufferRect" | "copyBufferRectAligned", [8, 8, 32, 32, 32]) => {
            copy(arguments[4].chunks(8).map(word).try_fold(1, u64::checked_mul)?)
        }
        // (four pointers, pattern, elements in it, offset, patterns)
        ("fillBufferAligned", [8, 8, 8, 8, 8, 4, 8, 8]) => fill(at(7)),
        // (dst, pattern, elements in it, element size, end, ...)
        ("fillBufferAligned", [8, 8, 4, 4, 8, ..]) => Some((Direction::Fill, at(4).checked_sub(at(0))?)),
        // (dst, pattern, tile, tiles of 16 bytes, ..., {bytes before, words before, words after, bytes after})
        ("fillBufferUnAligned", [8, 8, 16, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8]) => {
            let edges: u64 = arguments[12].chunks(2).zip([1, 8, 8, 1]).map(|(count, size)| word(count) * size).sum();
            Some((Direction::Fill, at(3).checked_mul(16)?.checked_add(edges)?))
        }
        // (descriptors, ...), with a row of workgroups for each descriptor
        ("copyBufferBatch", [8, 4, 4]) => batch(gpu, at(0), rows),
        _ => None,
    }
}

/// The direction and bytes of a batch of copies that all go one way. A descriptor is `{src, dst, elements, element size,
/// further bytes}`, and the last two have 32 bits.
fn batch(gpu: &Gpu, descriptors: u64, count: u32) -> Option<(Direction, u64)> {
    // SAFETY: HIP has written that many descriptors there with the CPU, and the kernel that reads them has not run.
    let descriptors: &[[u64; 4]] =
        (descriptors != 0).then(|| unsafe { std::slice::from_raw_parts(descriptors as *const _, count as usize) })?;
    let mut all: Option<(Direction, u64)> = None;
    for &[src, dst, elements, sizes] in descriptors {
        let direction: Direction = gpu.direction(src, dst);
        let bytes: u64 = elements.checked_mul(sizes & 0xffff_ffff)?.checked_add(sizes >> 32)?;
        let (common, sum) = all.get_or_insert((direction, 0));
        *sum = sum.checked_add(bytes).filter(|_| *common == direction)?;
    }
    all
}
