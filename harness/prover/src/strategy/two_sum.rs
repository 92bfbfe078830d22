//! Splits the proof of an `fma` of f16 that is computed by a two-sum in f32.
//!
//! Two lemmas, which all tables share, say that rounding the sum to odd and then to f16 gives the `fma`. They meet at
//! the sum in f64, so that the hard one has no multiplier. The others are about the table's own code around the two-sum.

use super::cases::operands;
use super::promotion::{any_float, reformat};
use crate::term::{FloatOp, Format, Formula, Op, Sort, Term, Terms};

/// If `formula` has such an `fma` and an f32 sum of a product, some formulas of which one is satisfiable if `formula` is.
pub(super) fn lemmas(formula: &Formula) -> Option<Vec<Formula>> {
    let terms = Terms::default();
    let (mut fused, mut sums) = (None, Vec::new());
    let whole = formula.rebuild(&terms, |op, sort, args| {
        let term =
            matches!(op, Op::Float(FloatOp::Fma | FloatOp::Add)).then(|| terms.make(op, sort, args))?;
        match (op, term.width()) {
            (Op::Float(FloatOp::Fma), 16) => fused = Some(term),
            (Op::Float(FloatOp::Add), 32) => sums.push(term),
            _ => {}
        }
        Some(term)
    });
    let fused = fused?;
    // A conversion's own arithmetic has only one of the operands.
    let is_product =
        |term: Term| term.op() == Op::Float(FloatOp::Mul) && operands(&Formula::of(term)).len() == 2;
    let mut orders = sums.iter().filter_map(|sum| sum.matching(sum.op())).flat_map(|[x, y]| [(x, y), (y, x)]);
    let (product, addend) = orders.find(|&(product, _)| is_product(product))?;

    let extended = product.args().into_iter().chain([addend]);
    let mut lemmas: Vec<Term> =
        fused.args().into_iter().zip(extended).map(|(x, wide)| !reformat(x, wide).equals(wide)).collect();
    let (own, free) =
        (TwoSum::of(product, addend), TwoSum { sum: any_float(product), error: any_float(product) });
    let result = reformat(free.rounded_to_odd(), fused);
    let rest = whole.substitute(&[(own.sum, free.sum), (own.error, free.error), (fused, result)]);
    lemmas.push(rest & free.is_consistent());
    lemmas.extend(shared_lemmas(fused, product));
    Some(lemmas.into_iter().map(Formula::of).collect())
}

/// The negated lemmas, for the formats of `narrow` and `wide`.
fn shared_lemmas<'t>(narrow: Term<'t>, wide: Term<'t>) -> [Term<'t>; 2] {
    let [x, y, z] = [(); 3].map(|()| any_float(narrow));
    let by_double = |product: Term<'t>| {
        let [product, z] = [product, z].map(|x| x.float(FloatOp::Reformat, Sort::Float(Format::of(64))));
        reformat(product.binary(Op::Float(FloatOp::Add), z), narrow)
    };
    let fused = x.terms().make(narrow.op(), narrow.sort(), &[x, y, z]);
    let exact_product = reformat(x, wide).binary(Op::Float(FloatOp::Mul), reformat(y, wide));
    let product = any_float(wide);
    let parts = TwoSum::of(product, reformat(z, wide));
    [
        !fused.equals(by_double(exact_product)),
        !reformat(parts.rounded_to_odd(), narrow).equals(by_double(product)) | !parts.is_consistent(),
    ]
}

/// A rounded sum, and what the exact one exceeds it by.
#[derive(Clone, Copy)]
struct TwoSum<'t> {
    sum: Term<'t>,
    error: Term<'t>,
}

impl<'t> TwoSum<'t> {
    fn of(x: Term<'t>, y: Term<'t>) -> Self {
        let add = |x: Term<'t>, y| x.binary(Op::Float(FloatOp::Add), y);
        let sub = |x: Term<'t>, y| x.binary(Op::Float(FloatOp::Sub), y);
        let sum = add(x, y);
        let added = sub(sum, x);
        Self { sum, error: add(sub(x, sub(sum, added)), sub(y, added)) }
    }

    fn is_inexact(self) -> Term<'t> {
        !self.error.test(FloatOp::IsNan) & !self.error.test(FloatOp::IsZero)
    }

    /// Whether the sum, if it is inexact, has a float on either side.
    fn is_consistent(self) -> Term<'t> {
        let classes =
            [FloatOp::IsNan, FloatOp::IsInfinite, FloatOp::IsZero].map(|class| self.sum.test(class));
        !(self.is_inexact() & self.sum.terms().any(classes))
    }

    fn rounded_to_odd(self) -> Term<'t> {
        let width = self.sum.width();
        let bits = self.sum.encode(!self.sum.terms().constant(width, 0));
        let is_too_far = self.sum.test(FloatOp::IsNegative) ^ self.error.test(FloatOp::IsNegative);
        let odd = (bits - is_too_far.resize(width)) | bits.like(1);
        self.is_inexact().select(odd, bits).decode(Format::of(width))
    }
}
