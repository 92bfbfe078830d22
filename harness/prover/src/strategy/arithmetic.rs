//! Identities of integer arithmetic, which a solver that works bit by bit cannot find.
//!
//! They are taken as known. `tests/soundness.rs` has the solver prove each at a small width.

use eyot_ir::working::low_bits;

use super::{count, has_floats};
use crate::term::{Formula, Op, Sort, Term, Terms};

pub(super) const DIVISIONS: [Op; 4] = [Op::Udiv, Op::Urem, Op::Sdiv, Op::Srem];

/// The solver cannot reorder a sum of more products than this.
const MOST_PRODUCTS: usize = 4;

/// For each size of digit that is worth trying, a formula with uninterpreted products that is satisfiable if `formula` is.
pub(super) fn abstractions(formula: &Formula) -> impl Iterator<Item = (u32, Formula)> {
    let is_wide = formula.operations().any(|(op, sort)| op == Op::Mul && matches!(sort, Sort::Bits(64..)));
    let applies = is_wide && !has_floats(formula) && count(formula, &DIVISIONS) == 0;
    let digits = [64, 32, 16].into_iter().filter(move |_| applies);
    let abstractions = digits.map(|digit| (digit, with_digits(formula, digit, uninterpreted_product)));
    abstractions
        .filter(|(_, abstraction)| (1..=MOST_PRODUCTS).contains(&count(abstraction, &[Op::Uninterpreted])))
}

/// If the source and the expansion divide in different ways, an equivalent formula in which they divide alike.
pub(super) fn by_one_division(formula: &Formula) -> Option<Formula> {
    let applies = !has_floats(formula) && count(formula, &DIVISIONS) == 2;
    applies.then(|| with_identities(formula)).filter(|rewritten| rewritten != formula)
}

/// States remainders and signed division by unsigned division, at the narrowest width that holds its operands.
pub fn with_identities(formula: &Formula) -> Formula {
    let divides_signed = count(formula, &[Op::Sdiv]) > 0 && count(formula, &[Op::Udiv]) == 0;
    let terms = Terms::default();
    Formula::of(formula.rebuild(&terms, |op, _, args| match *args {
        [x, y] if op == Op::Srem && divides_signed => Some(x - x.binary(Op::Sdiv, y) * y),
        [_, _] if op == Op::Sdiv && divides_signed => None,
        [x, y] => by_unsigned_division(op, x, y),
        _ => None,
    }))
}

fn by_unsigned_division<'t>(op: Op, x: Term<'t>, y: Term<'t>) -> Option<Term<'t>> {
    let negated_if = |condition: Term<'t>, x: Term<'t>| condition.select(-x, x);
    let of_magnitudes = |op| by_unsigned_division(op, negated_if(x.sign(), x), negated_if(y.sign(), y));
    if !DIVISIONS.contains(&op) {
        return None;
    }
    let half = x.width() / 2;
    let are_narrow = half > 0 && [x, y].iter().all(|x| x.extract(half, x.width() - half).value() == Some(0));
    Some(match op {
        Op::Sdiv => negated_if(x.sign() ^ y.sign(), of_magnitudes(Op::Udiv)?),
        Op::Srem => negated_if(x.sign(), of_magnitudes(Op::Urem)?),
        _ if are_narrow => {
            let narrow = by_unsigned_division(op, x.resize(half), y.resize(half))?.resize(x.width());
            // SMT-LIB's quotient for a zero divisor is all ones.
            if op == Op::Udiv { y.is_zero().select(!x.like(0), narrow) } else { narrow }
        }
        Op::Udiv => x.binary(Op::Udiv, y),
        _ => x - x.binary(Op::Udiv, y) * y,
    })
}

/// Multiplies two digits, giving twice their width.
pub type DigitProduct = for<'t> fn(Term<'t>, Term<'t>) -> Term<'t>;

/// All that is known of it is that it is a function of the digits, and at most the square of the greatest.
pub(super) fn uninterpreted_product<'t>(x: Term<'t>, y: Term<'t>) -> Term<'t> {
    let product = x.terms().make(Op::Uninterpreted, Sort::Bits(2 * x.width()), &[x, y]);
    let greatest = product.like(low_bits(x.width()).pow(2));
    greatest.is_below(product).select(greatest, product)
}

/// Writes each product as the long multiplication of digits of `digit` bits.
pub fn with_digits(formula: &Formula, digit: u32, product: DigitProduct) -> Formula {
    let terms = Terms::default();
    Formula::of(formula.rebuild(&terms, |op, _, args| match *args {
        [x, y] if op == Op::Mul && x.width().is_multiple_of(digit) => {
            Some(long_product(x, y, digit, product))
        }
        _ => None,
    }))
}

fn long_product<'t>(x: Term<'t>, y: Term<'t>, digit: u32, product: DigitProduct) -> Term<'t> {
    let (terms, width) = (x.terms(), x.width());
    let shifted = |x: Term<'t>, count| {
        if count == 0 { x } else { terms.concat([terms.constant(count, 0), x]) }.resize(width)
    };
    // Read as unsigned, a negative factor is too large by 2^n, which adds 2^n times the other factor.
    if let (Some([x]), Some([y])) = (x.matching(Op::SignExtend), y.matching(Op::SignExtend))
        && 2 * x.width() == width
        && 2 * y.width() == width
    {
        let excess = |x: Term<'t>, y: Term<'t>| shifted(x.sign().sign_extend(y.width()) & y, y.width());
        return long_product(x.resize(width), y.resize(width), digit, product) - excess(x, y) - excess(y, x);
    }
    let mut sum = x.like(0);
    for (x, x_low) in x.parts(digit).zip((0..).step_by(digit as usize)) {
        for (y, low) in y.parts(digit).zip((x_low..width).step_by(digit as usize)) {
            let is_linear = x.value().is_some() || y.value().is_some();
            sum = sum
                + shifted(
                    if is_linear { x.resize(2 * digit) * y.resize(2 * digit) } else { product(x, y) },
                    low,
                );
        }
    }
    sum
}
