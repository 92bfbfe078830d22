//! What the proofs rest on: the symbolic semantics, the simplifier and the identities of arithmetic.

use anyhow::{Context, Result, ensure};
use cranelift_codegen::ir::{Endianness, types};
use eyot_checks::{Model, Outcome, Trial};
use eyot_generator::{Case, Dice, Operand};
use eyot_harness::testing::skip;
use eyot_prover::catalog::{Family, catalog};
use eyot_prover::goal::{allowed, start};
use eyot_prover::semantics::to_lanes;
use eyot_prover::solver::{Answer, Solver};
use eyot_prover::strategy::arithmetic::{with_digits, with_identities};
use eyot_prover::strategy::significands::in_integers;
use eyot_prover::term::{FloatOp, Format, Formula, Op, Sort, Term, Terms};
use eyot_reference::Nans;
use rayon::prelude::*;

const LIMIT: u32 = 120;

fn solver() -> Option<Solver> {
    Solver::new().inspect_err(|error| skip(error)).ok()
}

fn is_impossible(solver: &Solver, condition: Term) -> Result<bool> {
    Ok(solver.check(&Formula::of(condition), LIMIT)?.0 == Answer::Unsatisfiable)
}

/// Executes the case on variables, so that it is the solver that evaluates it for each of the trial's inputs.
///
/// The reference frees every bit that it computes from a free bit, so only a lone operation `frees_the_same_bits`.
fn agrees_with_the_reference(trial: &Trial, frees_the_same_bits: bool, solver: &Solver) -> Result<bool> {
    let (terms, order) = (Terms::default(), trial.model.byte_order);
    let constants =
        |bytes: &[u8]| bytes.iter().map(|&byte| terms.constant(8, byte.into())).collect::<Vec<_>>();
    let (mut are_inputs, mut differs) = (terms.truth(true), terms.truth(false));
    for call in &trial.calls {
        let (mut start, input) = (start(&terms, &trial.case, trial.model, 0), constants(&call.input));
        let variables = std::mem::replace(&mut start.buffer.bytes, input.clone());
        for &Operand { offset, ty } in &trial.case.operands {
            let range = offset..offset + ty.bytes() as usize;
            start.buffer.bytes[range.clone()].copy_from_slice(&variables[range.clone()]);
            let [lanes, values] =
                [&variables, &input].map(|bytes| to_lanes(&bytes[range.clone()], ty, order));
            are_inputs =
                lanes.iter().zip(values).fold(are_inputs, |all, (lane, value)| all & lane.equals(value));
        }
        let [least, greatest] = allowed(&trial.case.functions[0], &start, false)?;
        let (code, expected) = match &call.expected {
            Outcome::Returned(bytes) => (0, bytes),
            Outcome::Trapped(code, Some(bytes)) => (code.as_raw().get(), bytes),
            other => panic!("the reference ends with {other}"),
        };
        differs = differs | !least.effects.trap.equals(terms.constant(8, code.into()));
        let expected = constants(&expected.bits).into_iter().zip(constants(&expected.free));
        for ((&least, &greatest), (bits, free)) in
            least.buffer.bytes.iter().zip(&greatest.buffer.bytes).zip(expected)
        {
            let wrong = ((least & greatest) ^ bits) | (least ^ greatest ^ free);
            differs = differs | !(if frees_the_same_bits { wrong } else { wrong & !free }).is_zero();
        }
    }
    is_impossible(solver, are_inputs & differs)
}

fn trial(case: &Case, index: usize) -> Result<Trial> {
    let byte_order = [Endianness::Little, Endianness::Big][index % 2];
    let model = Model { pointer: types::I64, byte_order, nans: Nans::Any, vector_scale: 1 };
    let inputs = case.inputs(4, byte_order, &mut Dice::named(&case.name()));
    Ok(Trial::new(case.clone(), model, inputs)?)
}

#[test]
fn the_semantics_agree_with_the_reference_evaluator() -> Result<()> {
    let Some(solver) = solver() else { return Ok(()) };
    let mut entries = catalog()?;
    entries.retain(|entry| {
        let is_small = entry
            .case
            .operands
            .iter()
            .all(|operand| operand.ty.lane_count() <= 2 || operand.ty.bits() == 128);
        let is_wanted = matches!(entry.family, Family::Operation | Family::Control | Family::Idiom);
        is_small && is_wanted && entry.case.functions[0].signature.params[0].value_type == types::I64
    });
    entries.par_iter().enumerate().try_for_each(|(index, entry)| {
        let agrees =
            agrees_with_the_reference(&trial(&entry.case, index)?, entry.family != Family::Idiom, &solver)
                .with_context(|| entry.case.name())?;
        ensure!(
            agrees,
            "the symbolic semantics of {} differ from the reference evaluator's",
            entry.case.name()
        );
        Ok(())
    })
}

/// A random term, with the shapes and the shared subterms that the simplifier looks for.
fn random_term<'t>(terms: &'t Terms, dice: &mut Dice) -> Term<'t> {
    use Op::*;
    let mut pool = vec![terms.variable(8), terms.variable(8), terms.variable(1)];
    for _ in 0..10 {
        let recent = |dice: &mut Dice| pool[pool.len() - 1 - dice.below(pool.len().min(4) as u32) as usize];
        let x = recent(dice);
        let (width, bits) = (x.width(), dice.bits());
        let constant = x.like(dice.pick(&[0, 0, 1, 3, 4, 15, u128::MAX, bits]));
        let other = recent(dice).resize(width);
        let y = dice.pick(&[x, !x, other, other, constant, constant, constant]);
        let (x, y) = if dice.one_in(4) { (y, x) } else { (x, y) };
        let (low, bit) = (dice.below(width), recent(dice).sign());
        pool.push(match dice.below(12) {
            0..4 => x.binary(
                dice.pick(&[And, And, Or, Or, Xor, Add, Add, Sub, Mul, Udiv, Urem, Shl, Ushr, Sshr]),
                y,
            ),
            4 => dice.pick(&[x.equals(y), x.is_below(y), x.is_less(y), (bit & x.sign()) | (bit & !x.sign())]),
            5 => dice
                .pick(&[bit, !bit])
                .select(dice.pick(&[x, bit.select(x, y)]), dice.pick(&[y, bit.select(other, x)])),
            6 => x.extract(low, 1 + dice.below(width - low)),
            7 if width < 10 => x.extend(dice.one_in(2), width + dice.below(5)),
            8 if width < 10 => terms.concat([x, dice.pick(&[y, x.sign().sign_extend(3)])]),
            9 if low > 0 => terms.concat([x.extract(0, low), dice.pick(&[x, y]).extract(low, width - low)]),
            10 if width < 10 => {
                let (address, index) = (terms.concat([constant, x]), other.resize(low + 1).resize(2 * width));
                dice.pick(&[address + index, address | index, address + address.like(bits & 7)])
            }
            _ => !x,
        });
    }
    terms.concat(pool.split_off(3))
}

#[test]
fn the_simplifier_keeps_the_meaning_of_a_term() -> Result<()> {
    let Some(solver) = solver() else { return Ok(()) };
    (0..3000).into_par_iter().try_for_each(|seed| {
        let (verbatim, simplifying) = (Terms::verbatim(), Terms::default());
        let term = random_term(&verbatim, &mut Dice::seeded(seed));
        // Both copies keep the numbers of the variables, since each of those is in the copy that comes first.
        let (formula, variables) = Formula::with_variables(term);
        let copies: Vec<Term> =
            variables.iter().map(|variable| simplifying.variable(variable.width())).collect();
        let copy = |op, _, _: &[_]| {
            if let Op::Variable { index, .. } = op { Some(copies[index as usize]) } else { None }
        };
        let (simple, remaining) = Formula::with_variables(formula.rebuild(&simplifying, copy));
        let original = |op, _, _: &[_]| {
            let Op::Variable { index, .. } = op else { return None };
            Some(variables[copies.iter().position(|copy| *copy == remaining[index as usize])?])
        };
        let differs = !simple.rebuild(&verbatim, original).equals(term);
        ensure!(is_impossible(&solver, differs)?, "the simplifier changes the term of seed {seed}");
        Ok(())
    })
}

/// Whether `rewrite` leaves `operation` the same function of two integers of `width` bits.
fn keeps_meaning(
    solver: &Solver,
    width: u32,
    operation: for<'t> fn(Term<'t>, Term<'t>) -> Term<'t>,
    rewrite: fn(&Formula) -> Formula,
) -> Result<bool> {
    let terms = Terms::default();
    let [x, y] = [(); 2].map(|()| terms.variable(width));
    let (exact, result) = (operation(x, y), terms.variable(operation(x, y).width()));
    // The first term fixes the order of the variables.
    let pinned = terms.make(Op::Concat, Sort::Bits(2 * width + result.width()), &[x, y, result]).is_zero();
    let formula = Formula::of(pinned ^ exact.equals(result));
    let rewritten = rewrite(&formula);
    ensure!(rewritten != formula, "the identity does not apply");
    let variable = |op, _, _: &[_]| {
        if let Op::Variable { index, .. } = op { Some([x, y, result][index as usize]) } else { None }
    };
    is_impossible(solver, formula.rebuild(&terms, variable) ^ rewritten.rebuild(&terms, variable))
}

#[test]
fn the_identities_hold_at_a_small_width() -> Result<()> {
    let Some(solver) = solver() else { return Ok(()) };
    let in_digits = |formula: &Formula| with_digits(formula, 2, |x, y| x.resize(4) * y.resize(4));
    assert!(keeps_meaning(&solver, 6, |x, y| x * y, in_digits)?);
    assert!(keeps_meaning(&solver, 6, |x, y| x.resize(12) * y.resize(12), in_digits)?);
    assert!(keeps_meaning(&solver, 6, |x, y| x.sign_extend(12) * y.sign_extend(12), in_digits)?);
    assert!(keeps_meaning(&solver, 6, |x, y| x.binary(Op::Urem, y), with_identities)?);
    assert!(keeps_meaning(&solver, 6, |x, y| x.binary(Op::Srem, y), with_identities)?);
    assert!(keeps_meaning(
        &solver,
        6,
        |x, y| x.binary(Op::Sdiv, y) ^ x.binary(Op::Udiv, y),
        with_identities
    )?);
    assert!(keeps_meaning(
        &solver,
        6,
        |x, y| x.binary(Op::Sdiv, y) ^ x.binary(Op::Srem, y),
        with_identities
    )?);
    assert!(keeps_meaning(&solver, 6, |x, y| x.resize(12).binary(Op::Udiv, y.resize(12)), with_identities)?);
    assert!(keeps_meaning(&solver, 6, |x, y| x.resize(12).binary(Op::Urem, y.resize(12)), with_identities)?);
    Ok(())
}

#[test]
fn float_products_and_quotients_are_those_of_the_significands() -> Result<()> {
    fn apply<'t>(op: FloatOp, x: Term<'t>, y: Term<'t>) -> Term<'t> {
        // Any sign and exponent, and a fraction of two high bits and a low one.
        let float = |x: Term<'t>| x.terms().concat([x.resize(8) & x.terms().constant(8, 1), x.extract(1, 8)]);
        let [x, y] = [x, y].map(float);
        x.decode(Format::of(16)).binary(Op::Float(op), y.decode(Format::of(16))).encode(!x.like(0))
    }
    let Some(solver) = solver() else { return Ok(()) };
    assert!(keeps_meaning(&solver, 9, |x, y| apply(FloatOp::Mul, x, y), in_integers)?);
    assert!(keeps_meaning(&solver, 9, |x, y| apply(FloatOp::Div, x, y), in_integers)?);
    Ok(())
}
