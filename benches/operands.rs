//! Random operands for the benchmarks.

use std::ops::Range;

use cranelift_codegen::ir::{Type, types};
use fastrand::Rng;

/// Odd integers of mixed bit lengths, or floats of magnitudes near `sizes`, so that no NaN enters the comparison.
pub fn operand(lane: Type, bytes: usize, sizes: Range<f64>, is_signed: bool, random: &mut Rng) -> Vec<u8> {
    let width = lane.bits();
    let mut next = || {
        let exponent_bits = match lane {
            types::F16 => 5,
            types::F32 => 8,
            types::F64 => 11,
            types::F128 => 15,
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
