//! Integer arithmetic on one lane. Operands are zero-extended; the caller drops a result's excess bits.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AtomicRmwOp, Opcode, TrapCode};

use crate::datum::ones;
use crate::{Lane, Stop};

pub fn signed(x: u128, width: u32) -> i128 {
    (x << (128 - width)) as i128 >> (128 - width)
}

pub fn signed_min(width: u32) -> i128 {
    i128::MIN >> (128 - width)
}

pub fn clamp_signed(x: i128, width: u32) -> u128 {
    x.clamp(signed_min(width), !signed_min(width)) as u128
}

pub fn sign_extend(x: Lane, width: u32) -> Lane {
    x.rearrange(|x| signed(x, width) as u128)
}

/// The high half of the product of two unsigned integers.
fn multiply_high(x: u128, y: u128, width: u32) -> u128 {
    if width < 128 { (x * y) >> width } else { x.carrying_mul(y, 0).1 }
}

fn multiply_high_signed(x: u128, y: u128, width: u32) -> u128 {
    // Read as unsigned, a negative factor is 2^width too large, which adds the other factor to the high half.
    let excess = |factor, other| if signed(factor, width) < 0 { other } else { 0 };
    multiply_high(x, y, width).wrapping_sub(excess(x, y)).wrapping_sub(excess(y, x))
}

/// A lane-wise operation that cannot trap, or `None` if `opcode` is not one. A unary one ignores `y`.
pub fn arithmetic(opcode: Opcode, x: Lane, y: Lane, width: u32) -> Option<Lane> {
    let free = x.free | y.free;
    let (x, y) = (x.bits, y.bits);
    let (signed_x, signed_y) = (signed(x, width), signed(y, width));
    let fixed_point_product = || (signed_x * signed_y + (1 << (width - 2))) >> (width - 1);
    let leading_zeros = |x: u128| u128::from((x & ones(width)).leading_zeros() - (128 - width));
    let bits = match opcode {
        Opcode::Iadd => x.wrapping_add(y),
        Opcode::Isub => x.wrapping_sub(y),
        Opcode::Imul => x.wrapping_mul(y),
        Opcode::Ineg => x.wrapping_neg(),
        Opcode::Iabs => signed_x.unsigned_abs(),
        Opcode::Umulhi => multiply_high(x, y, width),
        Opcode::Smulhi => multiply_high_signed(x, y, width),
        Opcode::Umin => x.min(y),
        Opcode::Umax => x.max(y),
        Opcode::Smin => signed_x.min(signed_y) as u128,
        Opcode::Smax => signed_x.max(signed_y) as u128,
        Opcode::AvgRound => x / 2 + y / 2 + ((x | y) & 1),
        Opcode::UaddSat => x.saturating_add(y).min(ones(width)),
        Opcode::UsubSat => x.saturating_sub(y),
        Opcode::SaddSat => clamp_signed(signed_x.saturating_add(signed_y), width),
        Opcode::SsubSat => clamp_signed(signed_x.saturating_sub(signed_y), width),
        Opcode::SqmulRoundSat => clamp_signed(fixed_point_product(), width),
        Opcode::X86Pmulhrsw => fixed_point_product() as u128,
        Opcode::Clz => leading_zeros(x),
        Opcode::Cls => leading_zeros(if signed_x < 0 { !x } else { x }) - 1,
        Opcode::Ctz => x.trailing_zeros().min(width).into(),
        Opcode::Popcnt => x.count_ones().into(),
        _ => return None,
    };
    let free = match opcode {
        _ if free == 0 => 0,
        // Carries only travel upwards.
        Opcode::Iadd | Opcode::Isub | Opcode::Imul | Opcode::Ineg => u128::MAX << free.trailing_zeros(),
        _ => u128::MAX,
    };
    Some(Lane { bits: bits & !free, free })
}

pub fn shift(opcode: Opcode, x: Lane, amount: Lane, width: u32) -> Lane {
    let Some(amount) = amount.masked(u128::from(width - 1)).known() else { return Lane::ANY };
    let (amount, rest) = (amount as u32, (width - amount as u32) % width);
    x.rearrange(|x| match opcode {
        Opcode::Ishl => x << amount,
        Opcode::Ushr => x >> amount,
        Opcode::Sshr => (signed(x, width) >> amount) as u128,
        Opcode::Rotl => x << amount | x >> rest,
        _ => x >> amount | x << rest,
    })
}

/// Whether `x < y` as unsigned integers, if that holds for all values of their free bits or for none.
fn is_below(x: Lane, y: Lane) -> Option<bool> {
    let (always, ever) = (x.bits | x.free < y.bits, x.bits < y.bits | y.free);
    (always == ever).then_some(always)
}

pub fn compare(condition: IntCC, x: Lane, y: Lane, width: u32) -> Option<bool> {
    let biased = |lane: Lane| lane.xor(Lane::exact(1 << (width - 1)));
    Some(match condition {
        IntCC::Equal => !x.xor(y).truth()?,
        IntCC::NotEqual => x.xor(y).truth()?,
        IntCC::SignedLessThan => is_below(biased(x), biased(y))?,
        IntCC::SignedLessThanOrEqual => !is_below(biased(y), biased(x))?,
        IntCC::SignedGreaterThan => is_below(biased(y), biased(x))?,
        IntCC::SignedGreaterThanOrEqual => !is_below(biased(x), biased(y))?,
        IntCC::UnsignedLessThan => is_below(x, y)?,
        IntCC::UnsignedLessThanOrEqual => !is_below(y, x)?,
        IntCC::UnsignedGreaterThan => is_below(y, x)?,
        IntCC::UnsignedGreaterThanOrEqual => !is_below(x, y)?,
    })
}

pub fn divide(opcode: Opcode, x: Lane, y: Lane, width: u32) -> Result<Lane, Stop> {
    if !y.truth().ok_or(Stop::Unspecified)? {
        return Err(Stop::Trap(TrapCode::INTEGER_DIVISION_BY_ZERO));
    }
    let may_overflow = opcode == Opcode::Sdiv && x.admits(1 << (width - 1)) && y.admits(ones(width));
    let (Some(x), Some(y)) = (x.known(), y.known()) else {
        return if may_overflow { Err(Stop::Unspecified) } else { Ok(Lane::ANY) };
    };
    Ok(Lane::exact(match opcode {
        _ if may_overflow => return Err(Stop::Trap(TrapCode::INTEGER_OVERFLOW)),
        Opcode::Udiv => x / y,
        Opcode::Urem => x % y,
        Opcode::Sdiv => (signed(x, width) / signed(y, width)) as u128,
        _ => signed(x, width).wrapping_rem(signed(y, width)) as u128,
    }))
}

/// The wrapped result of an operation with an overflow flag, and whether the exact one does not fit.
pub fn overflowing(opcode: Opcode, x: u128, y: u128, carry: bool, width: u32) -> (u128, bool) {
    use Opcode::*;
    // Sums are formed in two words, so that even those of i128 are exact.
    let is_signed =
        matches!(opcode, SaddOverflow | SaddOverflowCin | SsubOverflow | SsubOverflowBin | SmulOverflow);
    let extend = |x: u128| match signed(x & ones(width), width) {
        value if is_signed => (value as u128, (value >> 127) as i8),
        _ => (x & ones(width), 0),
    };
    let ((x, x_high), (y, y_high)) = (extend(x), extend(y));
    let exact = match opcode {
        UmulOverflow => (x * y, 0),
        SmulOverflow => {
            let product = x as i128 * y as i128;
            (product as u128, (product >> 127) as i8)
        }
        UsubOverflow | SsubOverflow | UsubOverflowBin | SsubOverflowBin => {
            let (low, borrow) = x.borrowing_sub(y, carry);
            (low, x_high - y_high - i8::from(borrow))
        }
        _ => {
            let (low, carry) = x.carrying_add(y, carry);
            (low, x_high + y_high + i8::from(carry))
        }
    };
    (exact.0, extend(exact.0) != exact)
}

/// Saturates a lane of `width` bits to half as many.
pub fn narrow(opcode: Opcode, x: Lane, width: u32) -> Lane {
    let Some(x) = x.known() else { return Lane::ANY };
    Lane::exact(match opcode {
        Opcode::Snarrow => clamp_signed(signed(x, width), width / 2),
        Opcode::Unarrow => (signed(x, width).max(0) as u128).min(ones(width / 2)),
        _ => x.min(ones(width / 2)),
    })
}

/// What `atomic_rmw` leaves in memory.
pub fn modify(operation: AtomicRmwOp, old: Lane, x: Lane, width: u32) -> Lane {
    let opcode = match operation {
        AtomicRmwOp::Xchg => return x,
        AtomicRmwOp::And => return old.and(x),
        AtomicRmwOp::Nand => return old.and(x).complement(),
        AtomicRmwOp::Or => return old.or(x),
        AtomicRmwOp::Xor => return old.xor(x),
        AtomicRmwOp::Add => Opcode::Iadd,
        AtomicRmwOp::Sub => Opcode::Isub,
        AtomicRmwOp::Umin => Opcode::Umin,
        AtomicRmwOp::Umax => Opcode::Umax,
        AtomicRmwOp::Smin => Opcode::Smin,
        AtomicRmwOp::Smax => Opcode::Smax,
    };
    arithmetic(opcode, old, x, width).expect("each is lane-wise arithmetic")
}
