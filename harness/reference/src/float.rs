//! IEEE 754 arithmetic on one lane. `rustc_apfloat` computes the numbers; NaNs are decided here.

use std::cmp::Ordering;

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{Opcode, TrapCode};
use rustc_apfloat::ieee::{Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

use crate::datum::ones;
use crate::{Lane, Nans, Stop};

/// Evaluates `$body` with `$F` as the format of `$width` bits.
macro_rules! with_format {
    ($width:expr, $F:ident => $body:expr) => {
        with_format!($width, $F, $body, 16 Half, 32 Single, 64 Double, 128 Quad)
    };
    ($width:expr, $F:ident, $body:expr, $($bits:literal $format:ty),*) => {
        match $width {
            $($bits => {
                type $F = $format;
                $body
            })*
            width => unreachable!("no float has {width} bits"),
        }
    };
}

fn fraction_bits(width: u32) -> u32 {
    with_format!(width, F => F::PRECISION as u32 - 1)
}

fn infinity(width: u32) -> u128 {
    ones(width - 1) & !ones(fraction_bits(width))
}

/// The bits below the quiet bit.
fn payload(width: u32) -> u128 {
    ones(fraction_bits(width) - 1)
}

/// Whether `x` is a NaN for every value of its free bits.
fn is_nan(x: Lane, width: u32) -> bool {
    x.bits & ones(width - 1) > infinity(width)
}

/// The NaN of `to` bits that an operation on `operands` of `from` bits gives.
fn nan(nans: Nans, operands: &[Lane], from: u32, to: u32) -> Lane {
    let canonical = |width| ones(width - 1) & !payload(width);
    let sign = 1 << (to - 1);
    match nans {
        Nans::Canonical => Lane::exact(canonical(to)),
        Nans::Propagated => {
            let Some(first) = operands.iter().find(|&&x| is_nan(x, from)) else {
                return Lane::exact(sign | canonical(to));
            };
            let moved = first.rearrange(|x| {
                let left_aligned = x << (128 - fraction_bits(from));
                x >> (from - 1) << (to - 1) | left_aligned >> (128 - fraction_bits(to))
            });
            moved.or(Lane::exact(canonical(to)))
        }
        Nans::Any => {
            let may_be_other_nan = |x: &Lane| {
                let magnitude = x.masked(ones(from - 1));
                magnitude.bits | magnitude.free > infinity(from) && magnitude != Lane::exact(canonical(from))
            };
            let free = if operands.iter().any(may_be_other_nan) { sign | payload(to) } else { sign };
            Lane { bits: canonical(to), free }
        }
    }
}

/// Handles NaNs and free bits, and calls `compute` only if all operands are known numbers.
fn guarded(nans: Nans, operands: &[Lane], from: u32, to: u32, compute: impl FnOnce() -> u128) -> Lane {
    if operands.iter().any(|&x| is_nan(x, from)) {
        return nan(nans, operands, from, to);
    }
    if operands.iter().any(|x| x.free != 0) {
        return Lane::ANY;
    }
    let result = Lane::exact(compute());
    if is_nan(result, to) { nan(nans, &[], from, to) } else { result }
}

/// One of the operations that [`compute`] lists.
pub fn arithmetic(opcode: Opcode, operands: &[Lane], width: u32, nans: Nans) -> Lane {
    guarded(
        nans,
        operands,
        width,
        width,
        || with_format!(width, F => compute::<F>(opcode, operands).to_bits()),
    )
}

fn compute<F: Float>(opcode: Opcode, operands: &[Lane]) -> F {
    let operand = |index: usize| F::from_bits(operands[index].bits);
    let x = operand(0);
    let is_below = |x: F, y: F| x < y || (x == y && x.is_negative());
    match opcode {
        Opcode::Fadd => (x + operand(1)).value,
        Opcode::Fsub => (x - operand(1)).value,
        Opcode::Fmul => (x * operand(1)).value,
        Opcode::Fdiv => (x / operand(1)).value,
        Opcode::Fma => x.mul_add(operand(1), operand(2)).value,
        Opcode::Fmin => operand(usize::from(!is_below(x, operand(1)))),
        Opcode::Fmax => operand(usize::from(is_below(x, operand(1)))),
        Opcode::Sqrt => square_root(x),
        Opcode::Ceil => x.round_to_integral(Round::TowardPositive).value,
        Opcode::Floor => x.round_to_integral(Round::TowardNegative).value,
        Opcode::Trunc => x.round_to_integral(Round::TowardZero).value,
        Opcode::Nearest => x.round_to_integral(Round::NearestTiesToEven).value,
        _ => unreachable!("{opcode} is not float arithmetic"),
    }
}

/// Digit-by-digit square root, to two more bits than the format has, plus a sticky bit for the remainder.
fn square_root<F: Float>(x: F) -> F {
    if x.is_zero() || x.is_pos_infinity() {
        return x;
    }
    if x.is_negative() {
        return F::NAN;
    }
    let precision = F::PRECISION as i32;
    let exponent = x.ilogb();
    let significand = x.scalbn(precision - 1 - exponent).to_u128(128).value;
    // x is `digits`, read as fixed point with two integer bits, times an even power of two.
    let mut digits = significand << (127 - precision + (exponent & 1));
    let (mut root, mut remainder) = (0_u128, 0_u128);
    for _ in 0..precision + 2 {
        remainder = remainder << 2 | digits >> 126;
        digits <<= 2;
        let trial = root << 2 | 1;
        root <<= 1;
        if remainder >= trial {
            remainder -= trial;
            root |= 1;
        }
    }
    F::from_u128(root << 1 | u128::from(remainder != 0)).value.scalbn((exponent >> 1) - precision - 2)
}

pub fn compare(condition: FloatCC, x: Lane, y: Lane, width: u32) -> Option<bool> {
    use Ordering::{Equal, Greater, Less};
    let relation = if is_nan(x, width) || is_nan(y, width) {
        None
    } else {
        with_format!(width, F => F::from_bits(x.known()?).partial_cmp(&F::from_bits(y.known()?)))
    };
    Some(match condition {
        FloatCC::Ordered => relation.is_some(),
        FloatCC::Unordered => relation.is_none(),
        FloatCC::Equal => matches!(relation, Some(Equal)),
        FloatCC::NotEqual => matches!(relation, None | Some(Less | Greater)),
        FloatCC::OrderedNotEqual => matches!(relation, Some(Less | Greater)),
        FloatCC::UnorderedOrEqual => matches!(relation, None | Some(Equal)),
        FloatCC::LessThan => matches!(relation, Some(Less)),
        FloatCC::LessThanOrEqual => matches!(relation, Some(Less | Equal)),
        FloatCC::GreaterThan => matches!(relation, Some(Greater)),
        FloatCC::GreaterThanOrEqual => matches!(relation, Some(Greater | Equal)),
        FloatCC::UnorderedOrLessThan => matches!(relation, None | Some(Less)),
        FloatCC::UnorderedOrLessThanOrEqual => matches!(relation, None | Some(Less | Equal)),
        FloatCC::UnorderedOrGreaterThan => matches!(relation, None | Some(Greater)),
        FloatCC::UnorderedOrGreaterThanOrEqual => matches!(relation, None | Some(Greater | Equal)),
    })
}

/// Converts between two formats.
pub fn reformat(x: Lane, from: u32, to: u32, nans: Nans) -> Lane {
    guarded(nans, &[x], from, to, || {
        with_format!(from, From => with_format!(to, To => {
            FloatConvert::<To>::convert(From::from_bits(x.bits), &mut false).value.to_bits()
        }))
    })
}

pub fn from_integer(magnitude: u128, negative: bool, width: u32) -> u128 {
    with_format!(width, F => F::from_u128(magnitude).value.to_bits()) | u128::from(negative) << (width - 1)
}

/// Converts a float of `from` bits to an integer of `to` bits, as any of the five opcodes that do so.
pub fn to_integer(opcode: Opcode, x: Lane, from: u32, to: u32) -> Result<Lane, Stop> {
    let traps = matches!(opcode, Opcode::FcvtToUint | Opcode::FcvtToSint);
    let is_unsigned = matches!(opcode, Opcode::FcvtToUint | Opcode::FcvtToUintSat);
    let invalid = |code, saturated| match opcode {
        _ if traps => Err(Stop::Trap(code)),
        Opcode::X86Cvtt2dq => Ok(Lane::exact(1 << (to - 1))),
        _ => Ok(Lane::exact(saturated)),
    };
    if is_nan(x, from) {
        return invalid(TrapCode::BAD_CONVERSION_TO_INTEGER, 0);
    }
    let Some(bits) = x.known() else { return if traps { Err(Stop::Unspecified) } else { Ok(Lane::ANY) } };
    let negative = bits >> (from - 1) != 0;
    let with_sign = |magnitude: u128| if negative { magnitude.wrapping_neg() } else { magnitude };
    let limit = match (is_unsigned, negative) {
        (true, true) => 0,
        (true, false) => ones(to),
        (false, true) => 1 << (to - 1),
        (false, false) => ones(to - 1),
    };
    let magnitude = with_format!(from, F => F::from_bits(bits).abs().to_u128(128));
    if magnitude.status.contains(Status::INVALID_OP) || magnitude.value > limit {
        return invalid(TrapCode::INTEGER_OVERFLOW, with_sign(limit));
    }
    Ok(Lane::exact(with_sign(magnitude.value)))
}
