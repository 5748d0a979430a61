//! Sparse, scaled and RDNA matrix products, against a plain product. The layouts are those that AMD's Matrix Instruction
//! Calculator prints, and for gfx950 those of AMD's emulator.

use half::f16;
use hiptracer_exec::Target::{Gfx942, Gfx950, Gfx1100, Gfx1201};
use hiptracer_isa::Isa;

use crate::device::{Device, Random};

/// The width of an element, and the bits of a small integer in it.
type Element = (usize, fn(i32) -> u32);

const I4: Element = (4, |value| value as u32);
const I8: Element = (8, |value| value as u32);
const I32: Element = (32, |value| value as u32);
const F16: Element = (16, |value| f16::from_f32(value as f32).to_bits().into());
/// A half in the high end of a register, whose low end stays zero.
const HIGH_F16: Element = (32, |value| F16.1(value) << 16);
const F32: Element = (32, |value| (value as f32).to_bits());
const FP4: Element = (4, |value| [0, 2, 4, 5][value.unsigned_abs() as usize] | u32::from(value < 0) << 3);
const FP6: Element = (6, |value| [0, 8, 16, 20][value.unsigned_abs() as usize] | u32::from(value < 0) << 5);
const FP8: Element = (8, |value| [0, 0x38, 0x40, 0x44][value.unsigned_abs() as usize] | u32::from(value < 0) << 7);
const FNUZ_BF8: Element = (8, |value| [0, 0x40, 0x44, 0x46][value.unsigned_abs() as usize] | u32::from(value < 0) << 7);

/// An operand: its elements, its registers, and from a lane and an element's number to a position along the sum, or to a
/// row of the result. For a sparse A, that is the position of the element's group of four.
type Operand = (Element, usize, fn(usize, usize) -> usize);

/// The instruction has A at v8, B at v16, C and D at v24, sparse indices or A's scales in v40, and B's scales in v41.
fn check(isa: impl Into<Isa>, op: &str, rest: &str, [size, depth]: [usize; 2], [a, b, d]: [Operand; 3]) {
    let device = Device::with(isa, |_| {});
    let is_sparse = op.starts_with("v_s");
    let is_scaled = op.contains("scale");
    let mut random = Random(5);
    let mut matrix = |count| -> Vec<i32> { (0..count).map(|_| random.below(7) as i32 - 3).collect() };
    let [mut left, right, addend] = [size * depth, size * depth, size * size].map(&mut matrix);
    let kept = |row: usize, group: usize| [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]][(5 * row + group / 4) % 6];
    for at in (0..left.len()).filter(|at| is_sparse && !kept(at / depth, at % depth / 4 * 4).contains(&(at % 4))) {
        left[at] = 0;
    }
    let scale = |line: usize, k: usize| if is_scaled { (line + k / 32) % 3 } else { 0 };
    let product = |row: usize, column: usize| {
        let term =
            |k: usize| (left[row * depth + k] * right[column * depth + k]) << (scale(row, k) + scale(column + 1, k));
        addend[row * size + column] + (0..depth).map(term).sum::<i32>()
    };

    // Each lane has 64 words, which are its registers from v8 on.
    let mut before = vec![0_u32; 64 * device.isa.lanes() as usize];
    let mut after = before.clone();
    for (lane, (before, after)) in before.chunks_mut(64).zip(after.chunks_mut(64)).enumerate() {
        let line = lane % size;
        let put =
            |words: &mut [u32], first: usize, ((bits, encode), registers, _): Operand, value: &dyn Fn(usize) -> i32| {
                for bit in 0..32 * registers {
                    words[first + bit / 32] |= (encode(value(bit / bits)) >> (bit % bits) & 1) << (bit % 32);
                }
            };
        let index = |element: usize| if is_sparse { kept(line, a.2(lane, element))[element % 2] } else { 0 };
        put(before, 0, a, &|element| left[line * depth + a.2(lane, element) + index(element)]);
        put(before, 8, b, &|element| right[line * depth + b.2(lane, element)]);
        if is_sparse {
            before[32] = (0..32 * a.1 / a.0.0).map(|element| (index(element) as u32) << (2 * element)).sum();
        } else if is_scaled {
            before[32] = 127 + scale(line, 32 * (lane / size)) as u32;
            before[33] = (127 + scale(line + 1, 32 * (lane / size)) as u32) << 16;
        }
        after.copy_from_slice(before);
        put(before, 16, d, &|element| addend[d.2(lane, element) * size + line]);
        put(after, 16, d, &|element| product(d.2(lane, element), line));
    }

    let range = |first: usize, count: usize| format!("v[{first}:{}]", first + count - 1);
    let third = if is_sparse { "v40".into() } else { range(24, d.1) };
    let each_quad = |text: fn(usize) -> String| (0..9).map(text).collect::<String>();
    let text = format!(
        "v_lshlrev_b32 v0, 8, v0\n {} s_waitcnt 0\n {op} {}, {}, {}, {third}{rest}\n s_nop 15\n s_nop 7\n {} s_endpgm",
        each_quad(|i| format!("global_load_dwordx4 v[8+4*{i}:11+4*{i}], v0, s[0:1] offset:16*{i}\n")),
        range(24, d.1),
        range(8, a.1),
        range(16, b.1),
        each_quad(|i| format!("global_store_dwordx4 v0, v[8+4*{i}:11+4*{i}], s[0:1] offset:16*{i}\n")),
    );
    let data = device.buffer(&before);
    device.run(&device.assembly(&text, &data)).unwrap();
    assert!(data.read() == after, "{op} on {:?}", device.isa);
}

const ROWS_16: Operand = (F32, 4, |lane, item| lane / 16 * 4 + item);
const ROWS_32: Operand = (F32, 16, |lane, item| item / 4 * 8 + lane / 32 * 4 + item % 4);

#[test]
#[ignore = "needs LLVM 22"]
fn cdna_multiplies_sparse_matrices_and_small_floats() {
    let a: Operand = (F16, 2, |lane, element| lane / 16 * 8 + element / 2 * 4);
    check(Gfx942, "v_smfmac_f32_16x16x32_f16", "", [16, 32], [a, (F16, 4, |lane, e| lane / 16 * 8 + e), ROWS_16]);
    let a: Operand = (FNUZ_BF8, 2, |lane, element| lane / 32 * 16 + element / 2 * 4);
    check(
        Gfx942,
        "v_smfmac_f32_32x32x32_bf8_bf8",
        "",
        [32, 32],
        [a, (FNUZ_BF8, 4, |lane, e| lane / 32 * 16 + e), ROWS_32],
    );
    let factor: Operand = (FNUZ_BF8, 2, |lane, element| lane / 16 * 8 + element);
    check(Gfx942, "v_mfma_f32_16x16x32_bf8_bf8", "", [16, 32], [factor, factor, ROWS_16]);

    let bytes: Operand = (FP8, 8, |lane, element| element / 16 * 64 + lane / 16 * 16 + element % 16);
    let a: Operand = (FP8, 4, |lane, element| lane / 16 * 32 + element / 2 * 4);
    check(Gfx950, "v_smfmac_f32_16x16x128_fp8_fp8", "", [16, 128], [a, bytes, ROWS_16]);
    let nibbles: Operand = (FP4, 4, |lane, element| lane / 16 * 32 + element);
    check(Gfx950, "v_mfma_f32_16x16x128_f8f6f4", " blgp:4", [16, 128], [bytes, nibbles, ROWS_16]);
    let [a, b]: [Operand; 2] = [(FP6, 6, |lane, e| lane / 32 * 32 + e), (FP4, 4, |lane, e| lane / 32 * 32 + e)];
    check(
        Gfx950,
        "v_mfma_scale_f32_32x32x64_f8f6f4",
        ", v40, v41 op_sel_hi:[0,1,0] cbsz:2 blgp:4",
        [32, 64],
        [a, b, ROWS_32],
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn rdna_multiplies_in_both_sizes_of_wave() {
    let wave64 = |target| Isa { target, wave32: false };
    let whole: Operand = (F16, 8, |_, element| element);
    check(
        Gfx1100,
        "v_wmma_f32_16x16x16_f16",
        "",
        [16, 16],
        [whole, whole, (F32, 8, |lane, item| 2 * item + lane / 16)],
    );
    let high: Operand = (HIGH_F16, 4, |lane, item| 4 * item + lane / 16);
    check(wave64(Gfx1100), "v_wmma_f16_16x16x16_f16", " op_sel:[0,0,1]", [16, 16], [whole, whole, high]);

    let halves: Operand = (F16, 4, |lane, element| element / 4 * 8 + lane / 16 * 4 + element % 4);
    check(
        Gfx1201,
        "v_wmma_f16_16x16x16_f16",
        "",
        [16, 16],
        [halves, halves, (F16, 4, |lane, item| lane / 16 * 8 + item)],
    );
    let rows: Operand = (I32, 4, |lane, item| lane / 16 % 2 * 8 + lane / 32 * 4 + item);
    let bytes: Operand = (I8, 1, |lane, element| lane / 16 % 2 * 8 + lane / 32 * 4 + element);
    check(wave64(Gfx1201), "v_wmma_i32_16x16x16_iu8", " neg_lo:[1,1,0] clamp", [16, 16], [bytes, bytes, rows]);
    let a: Operand = (F16, 4, |lane, element| element / 4 * 16 + lane / 16 * 8 + element % 4 / 2 * 4);
    let b: Operand = (F16, 8, |lane, element| element / 8 * 16 + lane / 16 * 8 + element % 8);
    check(Gfx1201, "v_swmmac_f32_16x16x32_f16", "", [16, 32], [a, b, (F32, 8, |lane, item| lane / 16 * 8 + item)]);
    let a: Operand = (I4, 1, |lane, element| lane / 16 % 2 * 16 + element / 2 * 4);
    let b: Operand = (I4, 1, |lane, element| lane / 16 % 2 * 16 + lane / 32 * 8 + element);
    check(wave64(Gfx1201), "v_swmmac_i32_16x16x32_iu4", " neg_lo:[1,1,0]", [16, 32], [a, b, rows]);
}
