//! Expected results for a block of inputs, far faster than the reference evaluator gives them. They come from the
//! host's f32 arithmetic and Rust's casts, and from two conversion tables that the evaluator fills in.

use std::sync::LazyLock;

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::types::{F16, F32};
use eyot_reference::{Bytes, Config, Nans};

use super::operation::{BLOCK, Operation};
use crate::trial::evaluate;

const QUIET: u16 = 0x7e00;

/// The reference evaluator's results for a block of operands.
fn evaluate_block(operation: Operation, mut operands: Vec<u8>, nans: Nans) -> Bytes {
    let config = Config { nans, ..Config::default() };
    let kernel = operation.kernel(1, config.pointer);
    operands.resize(kernel.len, 0);
    let all = evaluate(&kernel.functions, config, Bytes::exact(&operands)).expect("a kernel returns");
    let [bits, free] =
        [all.bits, all.free].map(|all| all[operation.results_offset()..][..operation.results_len()].to_vec());
    Bytes { bits, free }
}

/// The value of each f16.
static WIDENED: LazyLock<Vec<f32>> = LazyLock::new(|| {
    let halves = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
    let singles =
        evaluate_block(Operation { opcode: Opcode::Fpromote, from: F16, to: F32 }, halves, Nans::Canonical);
    singles.bits.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
});

/// The f16 nearest to each f32. Rounding depends only on the top 20 bits and a sticky bit, so those are the index.
static NARROWED: LazyLock<Vec<u16>> = LazyLock::new(|| {
    let block = |block: u32| {
        let keys = (0..BLOCK as u32).map(|index| block << 16 | index);
        let singles = keys.flat_map(|key| (key >> 1 << 12 | key & 1).to_le_bytes()).collect();
        let halves = evaluate_block(
            Operation { opcode: Opcode::Fdemote, from: F32, to: F16 },
            singles,
            Nans::Canonical,
        );
        halves.bits.as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes)).collect::<Vec<_>>()
    };
    (0..32).map(block).collect::<Vec<_>>().concat()
});

/// Writes the operands of block number `block`. That number is the upper half of an f32 operand, or the second of two
/// f16 operands.
pub fn write_operands(operation: Operation, block: u16, buffer: &mut [u8]) {
    if operation.from == F32 {
        return write_each(buffer, |index| (u32::from(block) << 16 | u32::from(index)).to_le_bytes());
    }
    write_each(buffer, u16::to_le_bytes);
    write_each(&mut buffer[2 * BLOCK..], |_| block.to_le_bytes());
}

fn write_each<const N: usize>(buffer: &mut [u8], element: impl Fn(u16) -> [u8; N]) {
    for (index, bytes) in buffer.as_chunks_mut().0[..BLOCK].iter_mut().enumerate() {
        *bytes = element(index as u16);
    }
}

/// Rounds each `value` to f16. Double rounding of an f32 sum, product or quotient is harmless, as 24 >= 2 * 11 + 2.
fn write_halves(expected: &mut Bytes, value: impl Fn(u16) -> f32, has_payload: impl Fn(u16) -> bool) {
    let narrowed = &NARROWED[..];
    let (bits, free) = (expected.bits.as_chunks_mut().0, expected.free.as_chunks_mut().0);
    for (index, (bits, free)) in bits.iter_mut().zip(free).enumerate() {
        let single = value(index as u16).to_bits();
        let half = narrowed[(single >> 12 << 1 | u32::from(single & 0xfff != 0)) as usize];
        let open: u16 = match half {
            QUIET if has_payload(index as u16) => 0x81ff,
            QUIET => 0x8000,
            _ => 0,
        };
        (*bits, *free) = (half.to_le_bytes(), open.to_le_bytes());
    }
}

fn write_arithmetic(expected: &mut Bytes, y: u16, operation: impl Fn(f32, f32) -> f32) {
    let widened = &WIDENED[..];
    let has_payload = |half: u16| half & 0x7fff > 0x7c00 && half & 0x7fff != QUIET;
    write_halves(
        expected,
        |x| operation(widened[usize::from(x)], widened[usize::from(y)]),
        |x| has_payload(x) || has_payload(y),
    );
}

/// Fills `expected`, which starts with no free bit, with the results for block number `block`.
pub fn write_results(operation: Operation, block: u16, expected: &mut Bytes) {
    use Opcode::*;
    let single = |index: u16| f32::from_bits(u32::from(block) << 16 | u32::from(index));
    let unless_nan = |x: f32, y: f32, result: f32| if x.is_nan() || y.is_nan() { f32::NAN } else { result };
    macro_rules! cast {
        ($($opcode:ident $int:ty),*) => {
            match operation.opcode {
                $($opcode if operation.to.bits() == <$int>::BITS => {
                    write_each(&mut expected.bits, |index| (single(index) as $int).to_le_bytes())
                })*
                opcode => unreachable!("no oracle for {opcode}"),
            }
        };
    }
    match operation.opcode {
        Fdemote => write_halves(expected, single, |index| single(index).abs().to_bits() != 0x7fc0_0000),
        Fadd => write_arithmetic(expected, block, |x, y| x + y),
        Fsub => write_arithmetic(expected, block, |x, y| x - y),
        Fmul => write_arithmetic(expected, block, |x, y| x * y),
        Fdiv => write_arithmetic(expected, block, |x, y| x / y),
        Fmin => {
            write_arithmetic(expected, block, |x, y| unless_nan(x, y, std::cmp::min_by(x, y, f32::total_cmp)))
        }
        Fmax => {
            write_arithmetic(expected, block, |x, y| unless_nan(x, y, std::cmp::max_by(x, y, f32::total_cmp)))
        }
        _ => cast!(
            FcvtToSintSat i8, FcvtToSintSat i16, FcvtToSintSat i32, FcvtToSintSat i64, FcvtToSintSat i128,
            FcvtToUintSat u8, FcvtToUintSat u16, FcvtToUintSat u32, FcvtToUintSat u64, FcvtToUintSat u128
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_reference_evaluator() {
        for operation in crate::sweep::operation::host_operations() {
            for block in
                if operation.to == F16 { &[0x3380, 0x7fc0, 0x8001][..] } else { &[0xcf00] }.iter().copied()
            {
                let mut operands = vec![0; operation.results_offset()];
                write_operands(operation, block, &mut operands);
                let mut expected = Bytes::exact(&vec![0; operation.results_len()]);
                write_results(operation, block, &mut expected);
                assert!(
                    expected == evaluate_block(operation, operands, Nans::Any),
                    "{operation:?}, block {block:#x}"
                );
            }
        }
    }
}
