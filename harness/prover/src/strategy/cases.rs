//! Splits a formula into cases, by giving values to some bits of its operands.

use cranelift_codegen::ir::{Type, types};

use super::{Part, arithmetic, count};
use crate::term::{Format, Formula, Op, Term, Terms};

/// The types of the operand lanes in `formula`.
pub(super) fn operands(formula: &Formula) -> Vec<Type> {
    let operand = |(op, _)| if let Op::Variable { operand, .. } = op { operand } else { None };
    formula.operations().filter_map(operand).collect()
}

/// `formula`, with what `replace` gives for each operand, by its position and type.
fn with_operands<'t>(
    formula: &Formula,
    terms: &'t Terms,
    replace: impl Fn(usize, Type) -> Option<Term<'t>>,
) -> Term<'t> {
    let mut positions = 0..;
    formula.rebuild(terms, |op, _, _| match op {
        Op::Variable { operand: Some(ty), .. } => replace(positions.next()?, ty),
        _ => None,
    })
}

/// Every value of a lone f16 that goes through multiplications, which the solver would only enumerate more slowly.
pub fn each_input(formula: &Formula) -> Option<Vec<Formula>> {
    let batch = |high: u128| {
        let terms = Terms::default();
        let case = |low| with_operands(formula, &terms, |_, _| Some(terms.constant(16, high << 8 | low)));
        Formula::of(terms.any((0..256).map(case)))
    };
    (operands(formula) == [types::F16] && count(formula, &[Op::Mul]) > 0)
        .then(|| (0..256).map(batch).collect())
}

/// Some inputs for which a formula that is out of reach can be settled, and a formula for each case of them.
pub fn part(formula: &Formula) -> Option<(Part, Vec<Formula>)> {
    let operands = operands(formula);
    if operands.iter().all(|ty| ty.is_float()) {
        let cases = (0..operands.len()).flat_map(|position| [false, true].map(|is_zero| (position, is_zero)));
        let cases = cases.map(|(position, is_zero)| with_special_operand(formula, position, is_zero));
        return Some((Part::SpecialOperand, cases.collect()));
    }
    // With only the source's division, the expansion is a loop over bits, which narrow operands do not shorten.
    let divides = count(formula, &arithmetic::DIVISIONS) > 1;
    (divides && operands.iter().all(|ty| ty.bits() > 32)).then(|| {
        let terms = Terms::default();
        let narrow = with_operands(formula, &terms, |_, ty| Some(terms.variable(32).resize(ty.bits())));
        (Part::NarrowOperands, vec![arithmetic::with_identities(&Formula::of(narrow))])
    })
}

/// The operand at `position` is a zero, or else an infinity or a NaN.
fn with_special_operand(formula: &Formula, position: usize, is_zero: bool) -> Formula {
    let terms = Terms::default();
    let special = |ty: Type| {
        let Format { exponent, fraction } = Format::of(ty.bits());
        let magnitude = match is_zero {
            true => terms.constant(exponent + fraction, 0),
            false => terms.concat([terms.variable(fraction), !terms.constant(exponent, 0)]),
        };
        terms.concat([magnitude, terms.variable(1)])
    };
    Formula::of(with_operands(formula, &terms, |at, ty| (at == position).then(|| special(ty))))
}
