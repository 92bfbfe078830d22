//! Random operands for the benchmarks.

use std::ops::Range;

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F16, F32, F64, F128, I8, I32};
use fastrand::Rng;

/// Each kernel, with the lane types of its operands.
pub const KERNELS: [(&str, [Type; 2]); 8] = [
    ("matvec_f16", [F16, F16]),
    ("quantize_i8", [F32, F32]),
    ("dequantize_i8", [I8, F32]),
    ("resize_rgba", [I32, I32]),
    ("pcm_to_i16", [F32, F32]),
    ("softmax", [F32, F32]),
    ("gemm_tile", [F16, F16]),
    // The scales are f16, and the bytes of the others serve as the quantized values.
    ("q8_dot", [F16, F16]),
];
/// Floats of these magnitudes keep every sum finite, and make some samples clip.
pub const KERNEL_SIZES: Range<f64> = 0.01..1.5;
pub const LOOP_SIZES: Range<f64> = 0.5..200.0;

/// Odd integers of mixed bit lengths, or floats of magnitudes near `sizes`, so that no NaN enters the comparison.
pub fn operand(lane: Type, bytes: usize, sizes: Range<f64>, is_signed: bool, random: &mut Rng) -> Vec<u8> {
    let width = lane.bits();
    let mut next = || {
        let exponent_bits = match lane {
            F16 => 5,
            F32 => 8,
            F64 => 11,
            F128 => 15,
            _ => return random.u128(..) >> (128 - random.u32(width / 2..=width)) | 1,
        };
        let fraction_bits = width - 1 - exponent_bits;
        let exponent = (sizes.start + (sizes.end - sizes.start) * random.f64()).log2().floor() as i32
            + (1 << (exponent_bits - 1))
            - 1;
        let sign = u128::from(is_signed && random.bool());
        sign << (width - 1) | (exponent as u128) << fraction_bits | random.u128(..1 << fraction_bits)
    };
    let size = lane.bytes() as usize;
    (0..bytes / size).flat_map(|_| next().to_le_bytes().into_iter().take(size)).collect()
}
