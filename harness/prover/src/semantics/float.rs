//! Float operations on the bits of one lane, defined by SMT-LIB's floating-point theory.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{Opcode, TrapCode};
use eyot_ir::working::low_bits;

use super::{Effects, Nans};
use crate::term::{FloatOp, Format, Op, Sort, Term};

pub fn decode(bits: Term) -> Term {
    bits.decode(Format::of(bits.width()))
}

/// An operation that gives a float of `width` bits, or `None` if `opcode` is not one.
pub fn operation<'t>(opcode: Opcode, operands: &[Term<'t>], width: u32, nans: Nans) -> Option<Term<'t>> {
    let (x, terms, sort) = (operands[0], operands[0].terms(), Sort::Float(Format::of(width)));
    let with_sign = |sign| Some(terms.concat([x.extract(0, width - 1), sign]));
    let from_integer = |op| Some(x.float(op, sort).encode(terms.constant(width, 0)));
    let op = match opcode {
        Opcode::Fneg => return with_sign(!x.sign()),
        Opcode::Fabs => return with_sign(terms.truth(false)),
        Opcode::Fcopysign => return with_sign(operands[1].sign()),
        Opcode::FcvtFromSint => return from_integer(FloatOp::FromSigned),
        Opcode::FcvtFromUint => return from_integer(FloatOp::FromUnsigned),
        Opcode::Fmin | Opcode::Fmax => {
            return Some(extreme(
                opcode == Opcode::Fmin,
                x,
                operands[1],
                nans.result(opcode, operands, width),
            ));
        }
        Opcode::Fadd => FloatOp::Add,
        Opcode::Fsub => FloatOp::Sub,
        Opcode::Fmul => FloatOp::Mul,
        Opcode::Fdiv => FloatOp::Div,
        Opcode::Fma => FloatOp::Fma,
        Opcode::Sqrt => FloatOp::Sqrt,
        Opcode::Ceil => FloatOp::Ceil,
        Opcode::Floor => FloatOp::Floor,
        Opcode::Trunc => FloatOp::Trunc,
        Opcode::Nearest => FloatOp::Nearest,
        Opcode::Fpromote | Opcode::Fdemote => FloatOp::Reformat,
        _ => return None,
    };
    let floats: Vec<Term> = operands.iter().copied().map(decode).collect();
    Some(terms.make(Op::Float(op), sort, &floats).encode(nans.result(opcode, operands, width)))
}

/// SMT-LIB's `fp.min` and `fp.max` ignore a NaN and do not order the zeros, so they are not CLIF's.
fn extreme<'t>(is_minimum: bool, x: Term<'t>, y: Term<'t>, nan: Term<'t>) -> Term<'t> {
    let is_lower = compare(FloatCC::LessThan, x, y) | (compare(FloatCC::Equal, x, y) & x.sign());
    let number = if is_minimum { is_lower.select(x, y) } else { is_lower.select(y, x) };
    compare(FloatCC::Unordered, x, y).select(nan, number)
}

pub fn compare<'t>(condition: FloatCC, x: Term<'t>, y: Term<'t>) -> Term<'t> {
    let (x, y) = (decode(x), decode(y));
    let (less, greater) = (x.relates(FloatOp::Less, y), y.relates(FloatOp::Less, x));
    let (equal, unordered) = (x.relates(FloatOp::Equal, y), x.test(FloatOp::IsNan) | y.test(FloatOp::IsNan));
    match condition {
        FloatCC::Ordered => !unordered,
        FloatCC::Unordered => unordered,
        FloatCC::Equal => equal,
        FloatCC::NotEqual => !equal,
        FloatCC::OrderedNotEqual => less | greater,
        FloatCC::UnorderedOrEqual => unordered | equal,
        FloatCC::LessThan => less,
        FloatCC::LessThanOrEqual => less | equal,
        FloatCC::GreaterThan => greater,
        FloatCC::GreaterThanOrEqual => greater | equal,
        FloatCC::UnorderedOrLessThan => unordered | less,
        FloatCC::UnorderedOrLessThanOrEqual => unordered | less | equal,
        FloatCC::UnorderedOrGreaterThan => unordered | greater,
        FloatCC::UnorderedOrGreaterThanOrEqual => unordered | greater | equal,
    }
}

/// Converts to an integer of `width` bits, as any of the five opcodes that do so.
pub fn to_integer<'t>(opcode: Opcode, x: Term<'t>, width: u32, effects: &mut Effects<'t>) -> Term<'t> {
    let (terms, x) = (x.terms(), decode(x));
    let is_signed = !matches!(opcode, Opcode::FcvtToUint | Opcode::FcvtToUintSat);
    let greatest = terms.constant(width, low_bits(width - u32::from(is_signed)));
    // Both bounds are zero or a power of two, so they are exact unless they overflow to an infinity.
    let bound = |integer: Term<'t>| integer.float(FloatOp::FromSigned, x.sort());
    let least = bound((!greatest).extend(is_signed, width + 2));
    let beyond = bound(greatest.resize(width + 2) + terms.constant(width + 2, 1));
    let whole = x.float(FloatOp::Trunc, x.sort());
    let fits = !x.test(FloatOp::IsInfinite)
        & !whole.relates(FloatOp::Less, least)
        & whole.relates(FloatOp::Less, beyond);
    let exact = x.float(if is_signed { FloatOp::ToSigned } else { FloatOp::ToUnsigned }, Sort::Bits(width));
    let is_nan = x.test(FloatOp::IsNan);
    if opcode.can_trap() {
        effects.trap_if(is_nan, TrapCode::BAD_CONVERSION_TO_INTEGER);
        effects.trap_if(!fits, TrapCode::INTEGER_OVERFLOW);
    }
    let saturated = is_nan.select(exact.like(0), x.test(FloatOp::IsNegative).select(!greatest, greatest));
    fits.select(exact, if opcode == Opcode::X86Cvtt2dq { !greatest } else { saturated })
}
