//! The operations that depend on their operands alone. The caller truncates each result.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{AtomicRmwOp, Opcode};

use super::{Invalid, Result};
use crate::kernels::program::{Expr, Kind, Op};

fn signed(kind: Kind, x: u128) -> i128 {
    (x << (128 - kind.bits())) as i128 >> (128 - kind.bits())
}

fn extended(kind: Kind, is_signed: bool, x: u128) -> u128 {
    if is_signed { signed(kind, x) as u128 } else { kind.truncate(x) }
}

fn half(bits: u16) -> f32 {
    let (exponent, fraction) = (u32::from(bits >> 10 & 31), bits & 1023);
    let magnitude = match (exponent, fraction) {
        (31, 0) => f32::INFINITY,
        (31, _) => f32::NAN,
        (0, _) => f32::from(fraction) / (1 << 24) as f32,
        _ => f32::from(1024 + fraction) * (1 << exponent) as f32 / (1 << 25) as f32,
    };
    if bits >> 15 == 1 { -magnitude } else { magnitude }
}

fn float(kind: Kind, bits: u128) -> f64 {
    match kind {
        Kind::I16 => half(bits as u16).into(),
        Kind::I32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits as u64),
    }
}

pub fn evaluate(expr: &Expr, [x, y, z]: [u128; 3]) -> Result<u128> {
    let from = expr.operands.first().map_or(expr.kind, |first| first.kind);
    Ok(match expr.op {
        Op::Constant(value) => value,
        Op::Integer(Opcode::Select) => [z, y][usize::from(x != 0)],
        Op::Integer(Opcode::Urem) => x.checked_rem(y).ok_or(Invalid::DivisionByZero)?,
        Op::Integer(opcode) => integer(opcode, from, x, y),
        Op::Resize { signed } => extended(from, signed, x),
        Op::Compare(condition) => compare(condition, from, x, y).into(),
        Op::CompareFloats(condition) => holds(condition, float(from, x).partial_cmp(&float(from, y))).into(),
        Op::HalfFma(lanes) => {
            let [a, b] = [x >> (16 * lanes[0]), y >> (16 * lanes[1])].map(|bits| half(bits as u16));
            let sum = a.mul_add(b, f32::from_bits(z as u32));
            if sum.is_nan() { 0 } else { sum.to_bits().into() }
        }
        Op::Pack => y << 64 | x,
        Op::Extract(lane) => x >> (u32::from(lane) * expr.kind.bits()),
        Op::Dot([x_is_signed, y_is_signed, product_is_signed]) => {
            let product = |byte: u32| {
                let a = extended(Kind::I8, x_is_signed, x >> (8 * byte));
                let b = extended(Kind::I8, y_is_signed, y >> (8 * byte));
                extended(Kind::I16, product_is_signed, a.wrapping_mul(b))
            };
            let sum =
                |word: u32| (4 * word..4 * word + 4).map(product).fold(z >> (32 * word), u128::wrapping_add);
            (0..4).map(|word| Kind::I32.truncate(sum(word)) << (32 * word)).sum()
        }
        Op::Detour => y,
        op => unreachable!("{op:?} depends on more than its operands"),
    })
}

fn integer(opcode: Opcode, kind: Kind, x: u128, y: u128) -> u128 {
    let (bits, amount) = (kind.bits(), y as u32 % kind.bits());
    match opcode {
        Opcode::Iadd => x + y,
        Opcode::Isub => x.wrapping_sub(y),
        Opcode::Imul => x * y,
        Opcode::Umulhi => (x * y) >> bits,
        Opcode::Band => x & y,
        Opcode::Bor => x | y,
        Opcode::Bxor => x ^ y,
        Opcode::Ishl => x << amount,
        Opcode::Ushr => x >> amount,
        Opcode::Sshr => (signed(kind, x) >> amount) as u128,
        Opcode::Rotl => x << amount | x >> (bits - amount),
        Opcode::Umin => x.min(y),
        Opcode::Umax => x.max(y),
        Opcode::Smin => signed(kind, x).min(signed(kind, y)) as u128,
        Opcode::Smax => signed(kind, x).max(signed(kind, y)) as u128,
        Opcode::Bnot => !x,
        Opcode::Ineg => x.wrapping_neg(),
        Opcode::Popcnt => x.count_ones().into(),
        Opcode::Ctz => x.trailing_zeros().min(bits).into(),
        Opcode::Clz => (x.leading_zeros() - (128 - bits)).into(),
        _ => unreachable!("no kernel has {opcode}"),
    }
}

/// What `atomic_rmw` stores.
pub fn update(op: AtomicRmwOp, kind: Kind, old: u128, operand: u128) -> u128 {
    let opcode = match op {
        AtomicRmwOp::Xchg => return operand,
        AtomicRmwOp::Nand => return !(old & operand),
        AtomicRmwOp::Add => Opcode::Iadd,
        AtomicRmwOp::Sub => Opcode::Isub,
        AtomicRmwOp::And => Opcode::Band,
        AtomicRmwOp::Or => Opcode::Bor,
        AtomicRmwOp::Xor => Opcode::Bxor,
        AtomicRmwOp::Umin => Opcode::Umin,
        AtomicRmwOp::Umax => Opcode::Umax,
        AtomicRmwOp::Smin => Opcode::Smin,
        AtomicRmwOp::Smax => Opcode::Smax,
    };
    integer(opcode, kind, old, operand)
}

fn compare(condition: IntCC, kind: Kind, x: u128, y: u128) -> bool {
    let order =
        if condition.unsigned() == condition { x.cmp(&y) } else { signed(kind, x).cmp(&signed(kind, y)) };
    match condition {
        IntCC::Equal => order.is_eq(),
        IntCC::NotEqual => order.is_ne(),
        IntCC::SignedLessThan | IntCC::UnsignedLessThan => order.is_lt(),
        IntCC::SignedLessThanOrEqual | IntCC::UnsignedLessThanOrEqual => order.is_le(),
        IntCC::SignedGreaterThan | IntCC::UnsignedGreaterThan => order.is_gt(),
        IntCC::SignedGreaterThanOrEqual | IntCC::UnsignedGreaterThanOrEqual => order.is_ge(),
    }
}

fn holds(condition: FloatCC, order: Option<Ordering>) -> bool {
    match condition {
        FloatCC::Ordered => order.is_some(),
        FloatCC::Unordered => order.is_none(),
        FloatCC::Equal => order == Some(Equal),
        FloatCC::NotEqual => order != Some(Equal),
        FloatCC::OrderedNotEqual => order.is_some_and(Ordering::is_ne),
        FloatCC::UnorderedOrEqual => order.is_none_or(Ordering::is_eq),
        FloatCC::LessThan => order == Some(Less),
        FloatCC::LessThanOrEqual => order.is_some_and(Ordering::is_le),
        FloatCC::GreaterThan => order == Some(Greater),
        FloatCC::GreaterThanOrEqual => order.is_some_and(Ordering::is_ge),
        FloatCC::UnorderedOrLessThan => order.is_none_or(Ordering::is_lt),
        FloatCC::UnorderedOrLessThanOrEqual => order != Some(Greater),
        FloatCC::UnorderedOrGreaterThan => order.is_none_or(Ordering::is_gt),
        FloatCC::UnorderedOrGreaterThanOrEqual => order != Some(Less),
    }
}
