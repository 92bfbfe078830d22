//! Integer operations on one lane. A result that may not fit is computed exactly in more bits, and then reduced.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AtomicRmwOp, Opcode, TrapCode};
use eyot_ir::working::low_bits;

use super::Effects;
use crate::term::{Op, Term};

/// An operation whose operands and result have one type, or `None` if `opcode` is not one.
pub fn plain<'t>(opcode: Opcode, operands: &[Term<'t>]) -> Option<Term<'t>> {
    use Opcode::*;
    let (terms, width) = (operands[0].terms(), operands[0].width());
    let is_signed = matches!(opcode, Smulhi | SaddSat | SsubSat | SqmulRoundSat | X86Pmulhrsw);
    let wide = |x: Term<'t>, added| x.extend(is_signed, width + added);
    Some(match (opcode, operands) {
        (Bnot, &[x]) => !x,
        (Ineg, &[x]) => -x,
        (Iabs, &[x]) => x.sign().select(-x, x),
        (Bitrev, &[x]) => terms.concat(x.parts(1).rev()),
        (Bswap, &[x]) => terms.concat(x.parts(8).rev()),
        (Popcnt, &[x]) => count_ones(x).resize(width),
        (Clz, &[x]) => count_zeros(x.parts(1).rev(), width),
        (Ctz, &[x]) => count_zeros(x.parts(1), width),
        (Cls, &[x]) => count_zeros(x.parts(1).rev().skip(1).map(|bit| bit ^ x.sign()), width),
        (Band, &[x, y]) => x & y,
        (Bor, &[x, y]) => x | y,
        (Bxor, &[x, y]) => x ^ y,
        (Iadd, &[x, y]) => x + y,
        (Isub, &[x, y]) => x - y,
        (Imul, &[x, y]) => x * y,
        (Umulhi | Smulhi, &[x, y]) => (wide(x, width) * wide(y, width)).extract(width, width),
        (Umin, &[x, y]) => x.is_below(y).select(x, y),
        (Umax, &[x, y]) => x.is_below(y).select(y, x),
        (Smin, &[x, y]) => x.is_less(y).select(x, y),
        (Smax, &[x, y]) => x.is_less(y).select(y, x),
        (AvgRound, &[x, y]) => (wide(x, 1) + wide(y, 1) + terms.constant(width + 1, 1)).extract(1, width),
        (UaddSat | SaddSat, &[x, y]) => saturate(wide(x, 2) + wide(y, 2), is_signed, width),
        (UsubSat | SsubSat, &[x, y]) => saturate(wide(x, 2) - wide(y, 2), is_signed, width),
        (SqmulRoundSat | X86Pmulhrsw, &[x, y]) => {
            let product = wide(x, width) * wide(y, width);
            let rounded = (product + product.like(1 << (width - 2))).extract(width - 1, width + 1);
            if opcode == SqmulRoundSat { saturate(rounded, true, width) } else { rounded.resize(width) }
        }
        (Bitselect, &[mask, x, y]) => (mask & x) | (!mask & y),
        (Blendv, &[mask, x, y]) => mask.sign().select(x, y),
        _ => return None,
    })
}

fn count_ones(x: Term) -> Term {
    match x.width() / 2 {
        0 => x,
        half => {
            let [low, high] = [0, half].map(|start| count_ones(x.extract(start, half)));
            low.resize(low.width() + 1) + high.resize(low.width() + 1)
        }
    }
}

/// The number of zeros that `bits` starts with, as an integer of `width` bits.
fn count_zeros<'t>(bits: impl Iterator<Item = Term<'t>>, width: u32) -> Term<'t> {
    let bits: Vec<Term> = bits.collect();
    let count = |count: usize| bits[0].terms().constant(8, count as u128);
    let first_one = |later, (index, bit): (usize, &Term<'t>)| bit.select(count(index), later);
    bits.iter().enumerate().rev().fold(count(bits.len()), first_one).resize(width)
}

/// Whether the signed integer `x` lies in the range of a narrower type.
fn fits(x: Term, is_signed: bool, width: u32) -> Term {
    x.resize(width).extend(is_signed, x.width()).equals(x)
}

/// The value nearest to the signed integer `x` in the range of a narrower type.
pub fn saturate(x: Term, is_signed: bool, width: u32) -> Term {
    let narrow = x.resize(width);
    let greatest = narrow.like(low_bits(width - u32::from(is_signed)));
    fits(x, is_signed, width).select(narrow, x.sign().select(!greatest, greatest))
}

pub fn shift<'t>(opcode: Opcode, x: Term<'t>, amount: Term<'t>) -> Term<'t> {
    let count = amount.resize(x.width().ilog2());
    let (count, rest) = (count.resize(x.width()), (-count).resize(x.width()));
    match opcode {
        Opcode::Ishl => x << count,
        Opcode::Ushr => x >> count,
        Opcode::Sshr => x.binary(Op::Sshr, count),
        Opcode::Rotl => (x << count) | (x >> rest),
        _ => (x >> count) | (x << rest),
    }
}

pub fn compare<'t>(condition: IntCC, x: Term<'t>, y: Term<'t>) -> Term<'t> {
    match condition {
        IntCC::Equal => x.equals(y),
        IntCC::NotEqual => !x.equals(y),
        IntCC::SignedLessThan => x.is_less(y),
        IntCC::SignedLessThanOrEqual => !y.is_less(x),
        IntCC::SignedGreaterThan => y.is_less(x),
        IntCC::SignedGreaterThanOrEqual => !x.is_less(y),
        IntCC::UnsignedLessThan => x.is_below(y),
        IntCC::UnsignedLessThanOrEqual => !y.is_below(x),
        IntCC::UnsignedGreaterThan => y.is_below(x),
        IntCC::UnsignedGreaterThanOrEqual => !x.is_below(y),
    }
}

pub fn divide<'t>(opcode: Opcode, x: Term<'t>, y: Term<'t>, effects: &mut Effects<'t>) -> Term<'t> {
    effects.trap_if(y.is_zero(), TrapCode::INTEGER_DIVISION_BY_ZERO);
    if opcode == Opcode::Sdiv {
        let least = x.like(1 << (x.width() - 1));
        effects.trap_if(x.equals(least) & (!y).is_zero(), TrapCode::INTEGER_OVERFLOW);
    }
    let op = match opcode {
        Opcode::Udiv => Op::Udiv,
        Opcode::Urem => Op::Urem,
        Opcode::Sdiv => Op::Sdiv,
        _ => Op::Srem,
    };
    x.binary(op, y)
}

/// The working IR's `wide_udiv`.
pub fn divide_wide<'t>([high, low, divisor]: [Term<'t>; 3], effects: &mut Effects<'t>) -> Term<'t> {
    effects.fault_if(!high.is_below(divisor), "a `wide_udiv` whose quotient does not fit");
    let dividend = low.terms().concat([low, high]);
    dividend.binary(Op::Udiv, divisor.resize(dividend.width())).resize(low.width())
}

/// The wrapped result of an operation with an overflow flag, and that flag. `None` if `opcode` has no such flag.
pub fn overflowing<'t>(opcode: Opcode, operands: &[Term<'t>]) -> Option<(Term<'t>, Term<'t>)> {
    use Opcode::*;
    let is_signed =
        matches!(opcode, SaddOverflow | SaddOverflowCin | SsubOverflow | SsubOverflowBin | SmulOverflow);
    let width = operands[0].width();
    let exact_width = if matches!(opcode, UmulOverflow | SmulOverflow) { 2 * width } else { width + 2 };
    let [x, y] = [*operands.first()?, *operands.get(1)?].map(|x| x.extend(is_signed, exact_width));
    let carry = operands.get(2).map_or(x.like(0), |carry| (!carry.is_zero()).resize(exact_width));
    let exact = match opcode {
        UaddOverflow | SaddOverflow | UaddOverflowCin | SaddOverflowCin => x + y + carry,
        UsubOverflow | SsubOverflow | UsubOverflowBin | SsubOverflowBin => x - y - carry,
        UmulOverflow | SmulOverflow => x * y,
        _ => return None,
    };
    Some((exact.resize(width), !fits(exact, is_signed, width)))
}

/// What `atomic_rmw` leaves in memory.
pub fn modify<'t>(operation: AtomicRmwOp, old: Term<'t>, x: Term<'t>) -> Term<'t> {
    let opcode = match operation {
        AtomicRmwOp::Xchg => return x,
        AtomicRmwOp::Nand => return !(old & x),
        AtomicRmwOp::And => Opcode::Band,
        AtomicRmwOp::Or => Opcode::Bor,
        AtomicRmwOp::Xor => Opcode::Bxor,
        AtomicRmwOp::Add => Opcode::Iadd,
        AtomicRmwOp::Sub => Opcode::Isub,
        AtomicRmwOp::Umin => Opcode::Umin,
        AtomicRmwOp::Umax => Opcode::Umax,
        AtomicRmwOp::Smin => Opcode::Smin,
        AtomicRmwOp::Smax => Opcode::Smax,
    };
    plain(opcode, &[old, x]).expect("each is a plain operation")
}
