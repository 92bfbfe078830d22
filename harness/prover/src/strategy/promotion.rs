//! Splits the proof of an operation that is computed in a wider format into lemmas.
//!
//! One says that rounding twice does no harm. It is the hard one, and all tables share it. The others are about the
//! table's own conversions.

use super::cases::operands;
use crate::term::{FloatOp, Formula, Op, Sort, Term, Terms};

/// If `formula` has one operation at two formats, some formulas of which one is satisfiable if `formula` is.
pub(super) fn lemmas(formula: &Formula) -> Option<Vec<Formula>> {
    let terms = Terms::default();
    let mut candidates = Vec::new();
    let whole = formula.rebuild(&terms, |op, sort, args| {
        use FloatOp::{Add, Div, Fma, Mul, Sub};
        let term =
            matches!(op, Op::Float(Add | Sub | Mul | Div | Fma)).then(|| terms.make(op, sort, args))?;
        candidates.push(term);
        Some(term)
    });
    // A conversion's own arithmetic has only one of the operands.
    candidates.retain(|&term| operands(&Formula::of(term)).len() == term.args().len());
    let narrow = *candidates.iter().min_by_key(|term| term.width())?;
    let wide = *candidates.iter().find(|term| term.op() == narrow.op() && term.width() > narrow.width())?;

    let mut lemmas: Vec<Term> = narrow
        .args()
        .into_iter()
        .zip(wide.args())
        .map(|(x, extended)| !reformat(x, wide).equals(extended))
        .collect();
    let free: Vec<Term> = narrow.args().iter().map(|_| any_float(narrow)).collect();
    let extended: Vec<Term> = free.iter().map(|&x| reformat(x, wide)).collect();
    let rounded_twice = reformat(terms.make(wide.op(), wide.sort(), &extended), narrow);
    lemmas.push(!rounded_twice.equals(terms.make(narrow.op(), narrow.sort(), &free)));
    let result = any_float(wide);
    lemmas.push(whole.substitute(&[(wide, result), (narrow, reformat(result, narrow))]));
    Some(lemmas.into_iter().map(Formula::of).collect())
}

pub(super) fn reformat<'t>(x: Term<'t>, like: Term<'t>) -> Term<'t> {
    x.float(FloatOp::Reformat, like.sort())
}

pub(super) fn any_float(like: Term) -> Term {
    let Sort::Float(format) = like.sort() else { unreachable!("{like:?} is not a float") };
    like.terms().variable(format.width()).decode(format)
}
