//! Lane values that are likely to expose a bug.

use cranelift_codegen::ir::Type;

use crate::Dice;

/// The fraction widths of f16, f32, f64 and f128.
const FRACTIONS: [u32; 4] = [10, 23, 52, 112];
/// The exponents of powers of two at the limits of an integer type's range, or of a float format's range or precision.
const LIMITS: [i32; 30] = [
    7, 8, 15, 16, 31, 32, 63, 64, 127, 128, 10, 11, 23, 24, 52, 53, 112, 1023, 1024, 0, -1, -14, -24, -25,
    -126, -149, -150, -1022, -1074, -1075,
];

pub fn ones(width: u32) -> u128 {
    u128::MAX.unbounded_shr(128 - width)
}

fn fraction_bits(float: Type) -> u32 {
    FRACTIONS[float.bytes().ilog2() as usize - 1]
}

/// The bits of the float 2^`exponent`, which must be a normal number.
pub fn power_of_two(float: Type, exponent: u32) -> u128 {
    (ones(float.bits() - fraction_bits(float) - 2) + u128::from(exponent)) << fraction_bits(float)
}

/// A lane type's extreme values. A case's inputs try every pair of them.
pub fn extremes(lane: Type) -> [u128; 6] {
    let sign = 1 << (lane.bits() - 1);
    if lane.is_int() {
        return [0, 1, ones(lane.bits()), sign, sign - 1, lane.bits().into()];
    }
    let infinity = (sign - 1) & !ones(fraction_bits(lane));
    let quiet = 1 << (fraction_bits(lane) - 1);
    [0, sign, infinity, sign | infinity, infinity | quiet, infinity | 1]
}

/// `width` bits whose low part makes rounding or carry propagation hard.
fn pattern(width: u32, dice: &mut Dice) -> u128 {
    let position = dice.below(width);
    let bits = match dice.below(8) {
        0 => 0,
        1 => u128::MAX,
        2 => (1_u128 << position).wrapping_add_signed(i128::from(dice.below(3)) - 1),
        3 => u128::MAX << position,
        4 | 5 => {
            // A rounding tie for a narrower format, or a value next to one. Double rounding gets these wrong.
            let tie = width.checked_sub(dice.pick(&FRACTIONS) + 1).unwrap_or(position);
            let nudge = dice.pick(&[0, 1, -1]) << if dice.one_in(2) { 0 } else { dice.below(tie.max(1)) };
            ((dice.bits() | 1) << tie).wrapping_add_signed(nudge)
        }
        _ => dice.bits(),
    };
    bits & ones(width)
}

fn integer(width: u32, dice: &mut Dice) -> u128 {
    let magnitude = match dice.below(6) {
        0 => dice.below(2 * width + 2).into(),
        1 => pattern(width, dice),
        2 => dice.bits(),
        3 => (1_u128 << (dice.pick(&LIMITS[..9]) as u32 % width)) + 1 - u128::from(dice.below(3)),
        _ => {
            let top = 1 + dice.below(width - 1);
            1 << top | pattern(top, dice)
        }
    };
    if dice.one_in(3) { magnitude.wrapping_neg() } else { magnitude }
}

fn float(lane: Type, dice: &mut Dice) -> u128 {
    let fraction = fraction_bits(lane);
    let top = ones(lane.bits() - fraction - 1) as i32;
    let bias = top / 2;
    let exponent = match dice.below(12) {
        0..=3 => bias + dice.below(12) as i32 - 3,
        4 | 5 => bias + dice.pick(&LIMITS) - dice.below(2) as i32,
        6 => bias + dice.below(160) as i32 - 30,
        7 => dice.pick(&[0, 0, 1, 2, top - 1]),
        8 => top,
        // Products of these underflow or overflow.
        9 => dice.pick(&[bias / 2, bias + bias / 2]) - dice.below(fraction / 2) as i32 + 1,
        _ => dice.below(top as u32) as i32,
    };
    let exponent = if (0..=top).contains(&exponent) { exponent as u32 } else { dice.below(top as u32) };
    u128::from(dice.below(2)) << (lane.bits() - 1)
        | u128::from(exponent) << fraction
        | pattern(fraction, dice)
}

pub fn lane(lane: Type, dice: &mut Dice) -> u128 {
    let bits = match () {
        () if dice.one_in(12) => dice.pick(&extremes(lane)),
        () if lane.is_float() => float(lane, dice),
        () => integer(lane.bits(), dice),
    };
    bits & ones(lane.bits())
}

/// A value close to `other` or to its negation, so that comparisons tie and sums cancel.
pub fn relative(lane: Type, other: u128, dice: &mut Dice) -> u128 {
    let negated = if lane.is_float() { other ^ 1 << (lane.bits() - 1) } else { other.wrapping_neg() };
    let near = dice.pick(&[other, other, negated]);
    let bits = match dice.below(4) {
        0 | 1 => near,
        2 => near.wrapping_add_signed(dice.pick(&[1, -1])),
        _ => near ^ 1 << dice.below(lane.bits()),
    };
    bits & ones(lane.bits())
}

/// The lanes of a constant. Backends have shortcuts for zero, all ones, and vectors of equal lanes.
pub fn constant(ty: Type, dice: &mut Dice) -> Vec<u128> {
    let (lane_type, count) = (ty.lane_type(), ty.lane_count() as usize);
    match dice.below(8) {
        0 => vec![0; count],
        1 => vec![ones(ty.lane_bits()); count],
        2 if lane_type.is_float() => vec![power_of_two(lane_type, dice.below(2)); count],
        2 => vec![1 << dice.below(ty.lane_bits()); count],
        3 | 4 => vec![lane(lane_type, dice); count],
        _ => (0..count).map(|_| lane(lane_type, dice)).collect(),
    }
}

/// A shuffle mask, often a regular pattern that has a dedicated instruction.
pub fn shuffle_mask(dice: &mut Dice) -> [u8; 16] {
    let size = 1 << dice.below(4);
    let count = 16 / size;
    let (kind, start, flip) = (dice.below(8), dice.below(2 * count), dice.below(2 * count));
    let sources: Vec<u32> = (0..count)
        .map(|i| match kind {
            0 => start,
            1 => start + i,
            2 => i ^ flip,
            3 => 2 * i + start % 2,
            4 => i / 2 + i % 2 * count + start % 2 * count / 2,
            5 => i + count * dice.below(2),
            6 => dice.below(count) + start % 2 * count,
            _ => dice.below(2 * count),
        })
        .collect();
    std::array::from_fn(|byte| ((sources[byte / size as usize] * size + byte as u32 % size) % 32) as u8)
}
