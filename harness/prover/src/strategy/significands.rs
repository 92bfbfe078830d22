//! States a float product or quotient by the integer product or quotient of the significands, as IEEE 754 does.
//!
//! Software arithmetic computes that same integer, so it can be left uninterpreted, and the solver is spared two
//! multipliers that it could not compare. `tests/soundness.rs` checks the statement on short significands.

use eyot_ir::working::low_bits;

use super::arithmetic::{uninterpreted_product, with_digits};
use super::count;
use crate::term::{FloatOp, Format, Formula, Op, Sort, Term, Terms};

/// The word in which the expansions align an f16 or f32 significand. Another choice would be as true, but of no use.
const WORD: u32 = 32;

/// If `formula` compares a float operation with one integer multiplication or division, a formula in which those are
/// uninterpreted, and that is satisfiable if `formula` is.
pub(super) fn abstraction(formula: &Formula) -> Option<Formula> {
    let is_operation = |op| matches!(op, Op::Float(FloatOp::Mul | FloatOp::Div));
    let operations: Vec<_> = formula.operations().filter(|&(op, _)| is_operation(op)).collect();
    let [(_, Sort::Float(format))] = operations[..] else { return None };
    if format.width() > WORD || count(formula, &[Op::Mul, Op::Udiv]) != 2 {
        return None;
    }
    let terms = Terms::default();
    let with_products = with_digits(&in_integers(formula), WORD, uninterpreted_product);
    let quotient = |op, sort, args: &[_]| (op == Op::Udiv).then(|| terms.make(Op::Uninterpreted, sort, args));
    Some(Formula::of(with_products.rebuild(&terms, quotient)))
}

/// An equivalent formula with no product or quotient of f16 or f32.
pub fn in_integers(formula: &Formula) -> Formula {
    let terms = Terms::default();
    let mut facts = terms.truth(true);
    let rebuilt = formula.rebuild(&terms, |op, sort, args| match (op, sort, args) {
        (Op::Float(op @ (FloatOp::Mul | FloatOp::Div)), Sort::Float(format), &[x, y]) => {
            let (result, fact) = operation(op, format, x, y);
            facts = facts & fact;
            Some(result)
        }
        _ => None,
    });
    Formula::of(rebuilt & facts)
}

/// `op` of `x` and `y`, and a fact about where the integer has its leading one, which an abstraction would lose.
fn operation<'t>(op: FloatOp, format: Format, x: Term<'t>, y: Term<'t>) -> (Term<'t>, Term<'t>) {
    let terms = x.terms();
    // In f128, neither an operand nor the exact result is subnormal or overflows.
    let quad = Format::of(128);
    let [(x_exponent, a), (y_exponent, b)] = [x, y].map(|x| {
        let bits = x.float(FloatOp::Reformat, Sort::Float(quad)).encode(!terms.constant(quad.width(), 0));
        let padding = terms.constant(WORD - 1 - format.fraction, 0);
        let significand = terms.concat([
            padding,
            bits.extract(quad.fraction - format.fraction, format.fraction),
            terms.truth(true),
        ]);
        (bits.extract(quad.fraction, quad.exponent), significand)
    });
    let bias = x_exponent.like(low_bits(quad.exponent - 1));
    // `exponent` is the result's if `exact` has its leading one in the second bit from the top, and not in the third.
    let (exact, exponent) = if op == FloatOp::Mul {
        (
            a.resize(2 * WORD) * (b >> b.like(1)).resize(2 * WORD),
            x_exponent + y_exponent - bias + bias.like(1),
        )
    } else {
        let dividend = terms.concat([a.like(0), a >> a.like(2)]);
        let quotient = dividend.binary(Op::Udiv, b.resize(2 * WORD)).resize(WORD);
        // The dividend's low word is zero. A sticky bit for the remainder makes the quotient round as the exact one.
        (terms.concat([!(quotient * b).is_zero(), quotient]), x_exponent - y_exponent + bias)
    };
    let top = exact.width() - 2;
    let is_high = exact.extract(top, 1);
    let fact = !exact.sign() & (is_high | exact.extract(top - 1, 1));
    let sign = x.test(FloatOp::IsNegative) ^ y.test(FloatOp::IsNegative);
    let fraction = is_high.select(exact, exact << exact.like(1)).resize(top);
    let bits = terms.concat([
        terms.constant(quad.fraction - top, 0),
        fraction,
        is_high.select(exponent, exponent - bias.like(1)),
        sign,
    ]);
    let rounded = bits.decode(quad).float(FloatOp::Reformat, Sort::Float(format));

    let [zeroing, overflowing] = if op == FloatOp::Mul {
        [FloatOp::IsZero, FloatOp::IsInfinite]
    } else {
        [FloatOp::IsInfinite, FloatOp::IsZero]
    };
    let is_zero = x.test(FloatOp::IsZero) | y.test(zeroing);
    let is_infinite = x.test(FloatOp::IsInfinite) | y.test(overflowing);
    let is_nan = x.test(FloatOp::IsNan) | y.test(FloatOp::IsNan) | (is_zero & is_infinite);
    let special = [is_nan.resize(format.fraction), (is_nan | is_infinite).sign_extend(format.exponent), sign];
    ((is_nan | is_zero | is_infinite).select(terms.concat(special).decode(format), rounded), fact)
}
