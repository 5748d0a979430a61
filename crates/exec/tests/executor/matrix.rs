//! Matrix instructions, against a plain product of matrices laid out as AMD's manuals show.

use half::{bf16, f16};

use crate::device::{Device, Random, words};

/// The bytes of a value in one of the instructions' formats.
type Encode = fn(i32) -> Vec<u8>;

const I8: Encode = |value| vec![value as u8];
const I32: Encode = |value| value.to_le_bytes().into();
const F16: Encode = |value| f16::from_f32(value as f32).to_le_bytes().into();
const BF16: Encode = |value| bf16::from_f32(value as f32).to_le_bytes().into();
const F32: Encode = |value| (value as f32).to_le_bytes().into();
const F64: Encode = |value| f64::from(value).to_le_bytes().into();

/// From a lane and its result's number to the result's block and row.
type Layout = fn(usize, usize) -> (usize, usize);

const ROWS_32: Layout = |lane, item| (item / 16, item % 16 / 4 * 8 + lane / 32 * 4 + item % 4);
const ROWS_16: Layout = |lane, item| (item / 4, lane / 16 * 4 + item % 4);
const ROWS_4: Layout = |lane, item| (lane / 4, item);
const DOUBLES_16: Layout = |lane, item| (0, item * 4 + lane / 16);
const DOUBLES_4: Layout = |lane, _| (lane / 4 % 4, lane / 16);

/// `shape` is the size, the length of the sum and the number of blocks. `blocks_of` gives the blocks of A and of B
/// that `modifiers` make each block of the result use.
fn check(
    op: &str,
    shape: [usize; 3],
    (source, result): (Encode, Encode),
    layout: Layout,
    modifiers: &str,
    blocks_of: fn(usize) -> (usize, usize),
) {
    let [size, length, blocks] = shape;
    let mut random = Random(3);
    let mut matrix = |count| -> Vec<i32> { (0..count).map(|_| random.below(19) as i32 - 9).collect() };
    let a = matrix(blocks * size * length);
    let b = matrix(blocks * size * length);
    let c = matrix(blocks * size * size);
    let elements = blocks * size * length / 64;
    let items = blocks * size * size / 64;

    // Each lane has 256 bytes: A, B at 16, and C, which becomes D, at 32.
    let mut before = Vec::new();
    let mut after = Vec::new();
    for lane in 0..64 {
        let line = lane % size;
        let block = lane / size % blocks;
        let group = lane / size / blocks;
        for (matrix, end) in [(&a, 16), (&b, 32)] {
            before.extend(
                matrix[(block * size + line) * length + group * elements..][..elements]
                    .iter()
                    .flat_map(|&value| source(value)),
            );
            before.resize(256 * lane + end, 0);
        }
        after.extend_from_slice(&before[256 * lane..]);
        for (block, row) in (0..items).map(|item| layout(lane, item)) {
            let (addend, (a_block, b_block)) = (c[(block * size + row) * size + line], blocks_of(block));
            let product: i32 = (0..length)
                .map(|k| a[(a_block * size + row) * length + k] * b[(b_block * size + line) * length + k])
                .sum();
            before.extend(result(addend));
            after.extend(result(addend + product));
        }
        before.resize(256 * (lane + 1), 0);
        after.resize(256 * (lane + 1), 0);
    }

    let last_source = elements * source(0).len() / 4 - 1;
    let last_result = items * result(0).len() / 4 - 1;
    let each_quad = |text: fn(usize) -> String| (0..8).map(text).collect::<String>();
    let text = format!(
        "v_lshlrev_b32 v0, 8, v0\n global_load_dwordx4 v[4:7], v0, s[0:1]
        global_load_dwordx4 v[8:11], v0, s[0:1] offset:16
        {} s_waitcnt 0
        {op} a[0:{last_result}], v[4:4+{last_source}], v[8:8+{last_source}], a[0:{last_result}] {modifiers}
        s_nop 15\n s_nop 3\n {} s_endpgm",
        each_quad(|i| format!("global_load_dwordx4 a[4*{i}:4*{i}+3], v0, s[0:1] offset:32+16*{i}\n")),
        each_quad(|i| format!("global_store_dwordx4 v0, a[4*{i}:4*{i}+3], s[0:1] offset:32+16*{i}\n")),
    );
    let device = Device::new();
    let data = device.buffer(&words(&before));
    device.run(&device.assembly(&text, &data)).unwrap();
    assert!(data.read() == words(&after), "{op} {modifiers}");
}

#[test]
fn every_shape_and_type_multiplies() {
    for (op, shape, types, layout) in [
        ("v_mfma_f32_32x32x1f32", [32, 1, 2], (F32, F32), ROWS_32),
        ("v_mfma_f32_32x32x2f32", [32, 2, 1], (F32, F32), ROWS_32),
        ("v_mfma_f32_16x16x1f32", [16, 1, 4], (F32, F32), ROWS_16),
        ("v_mfma_f32_16x16x4f32", [16, 4, 1], (F32, F32), ROWS_16),
        ("v_mfma_f32_4x4x1f32", [4, 1, 16], (F32, F32), ROWS_4),
        ("v_mfma_f32_32x32x8f16", [32, 8, 1], (F16, F32), ROWS_32),
        ("v_mfma_f32_16x16x16f16", [16, 16, 1], (F16, F32), ROWS_16),
        ("v_mfma_f32_4x4x4f16", [4, 4, 16], (F16, F32), ROWS_4),
        ("v_mfma_f32_32x32x2bf16", [32, 2, 2], (BF16, F32), ROWS_32),
        ("v_mfma_f32_16x16x16bf16_1k", [16, 16, 1], (BF16, F32), ROWS_16),
        ("v_mfma_i32_32x32x8i8", [32, 8, 1], (I8, I32), ROWS_32),
        ("v_mfma_i32_16x16x4i8", [16, 4, 4], (I8, I32), ROWS_16),
        ("v_mfma_f64_16x16x4f64", [16, 4, 1], (F64, F64), DOUBLES_16),
        ("v_mfma_f64_4x4x4f64", [4, 4, 4], (F64, F64), DOUBLES_4),
    ] {
        check(op, shape, types, layout, "", |block| (block, block));
    }
}

#[test]
fn blocks_can_share_their_sources() {
    let check =
        |modifiers, blocks_of| check("v_mfma_f32_16x16x1f32", [16, 1, 4], (F32, F32), ROWS_16, modifiers, blocks_of);
    check("cbsz:1 abid:1", |block| (block | 1, block));
    check("cbsz:2 abid:2 blgp:2", |block| (2, block | 2));
    check("blgp:3", |block| (block, (block + 1) % 4));
    check("blgp:5", |block| (block, 1));
}
