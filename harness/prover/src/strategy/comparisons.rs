//! The comparison lemma, which states SMT-LIB's comparisons of floats in terms of their bits.
//!
//! The solver normalizes a float before it compares it, and takes seconds to see that this keeps the order. With the
//! lemma it does so once for each format.

use eyot_ir::working::low_bits;

use super::has_floats;
use crate::term::{FloatOp, Format, Formula, Op, Sort, Term, Terms};

/// If `formula` does nothing with floats but compare those of one wide format: the negated lemma for that format, and
/// the formula without floats.
pub fn on_bits(formula: &Formula) -> Option<(Formula, Formula)> {
    let mut formats = formula.operations().filter_map(|(_, sort)| match sort {
        Sort::Float(format) => Some(format),
        Sort::Bits(_) => None,
    });
    let format =
        formats.next().filter(|&first| first.width() >= 64 && formats.all(|other| other == first))?;
    let terms = Terms::default();
    let rest = Formula::of(formula.rebuild(&terms, |op, _, args| {
        let bits: Option<Vec<Term>> =
            args.iter().map(|float| Some(float.matching::<1>(Op::Decode)?[0])).collect();
        if let Op::Float(op) = op { compare(op, format, &bits?) } else { None }
    }));
    (!has_floats(&rest)).then(|| (negated_lemma(format), rest))
}

fn negated_lemma(format: Format) -> Formula {
    let terms = Terms::default();
    let bits = [(); 2].map(|()| terms.variable(format.width()));
    let floats = bits.map(|bits| bits.decode(format));
    let differs = |(op, count): (FloatOp, usize)| {
        terms.make(Op::Float(op), Sort::Bits(1), &floats[..count])
            ^ compare(op, format, &bits).expect("a comparison")
    };
    Formula::of(terms.any([(FloatOp::IsNan, 1), (FloatOp::Equal, 2), (FloatOp::Less, 2)].map(differs)))
}

fn compare<'t>(op: FloatOp, format: Format, operands: &[Term<'t>]) -> Option<Term<'t>> {
    let (x, y) = (operands[0], operands[operands.len().min(2) - 1]);
    let [a, b] = [x, y].map(|bits| bits.resize(format.width() - 1));
    let infinity = a.like(low_bits(format.exponent) << format.fraction);
    let are_ordered = !infinity.is_below(a) & !infinity.is_below(b);
    let are_zeros = (a | b).is_zero();
    Some(match op {
        FloatOp::IsNan => infinity.is_below(a),
        FloatOp::Equal => are_ordered & (are_zeros | x.equals(y)),
        FloatOp::Less => {
            are_ordered & !are_zeros & x.sign().select(!y.sign() | b.is_below(a), !y.sign() & a.is_below(b))
        }
        _ => return None,
    })
}
