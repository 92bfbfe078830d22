//! Turns a goal that can be violated into a filetest.

use anyhow::{Context, Result, ensure};
use cranelift_codegen::ir::{Endianness, TrapCode};
use eyot_checks::{Outcome, Trial};
use eyot_generator::Operand;

use crate::goal::{Claim, Goal, Kind};
use crate::solver::{Answer, Solver};
use crate::term::{Formula, Op, Term, Terms};

/// A filetest for the goal of `claim` that has the formula `refuted`.
pub fn filetest(claim: &Claim, refuted: &Formula, solver: &Solver, limit: u32) -> Result<String> {
    let terms = Terms::default();
    let (start, goals) = claim.goals(&terms)?;
    let Goal { violation, kind } = goals
        .into_iter()
        .find(|goal| Formula::of(goal.violation) == *refuted)
        .context("the goal has gone")?;
    let actual = match kind {
        Kind::Result { actual, .. } | Kind::Ending { actual } => actual,
        Kind::Fault(_) => violation,
    };
    let probe = terms.variable(actual.width());
    let (formula, variables) = Formula::with_variables(violation & probe.equals(actual));
    let reply = solver.solve(&formula, limit)?;
    ensure!(reply.answer == Answer::Satisfiable, "the solver did not find the counterexample again");
    let value = |variable: Term| {
        variables.iter().position(|other| variable == *other).map_or(0, |at| reply.model[at])
    };
    let byte = |&byte: &Term| match byte.op() {
        Op::Extract { low } => (value(byte.args()[0]) >> low) as u8,
        _ => value(byte) as u8,
    };
    let input = start.buffer.bytes[claim.skew..][..claim.case.len].iter().map(byte).collect();

    let model = claim.table.subject.model();
    let trial = Trial::new(claim.case.clone(), model, vec![input])?;
    let mut actual = trial.calls.first().context("the source's result is unspecified")?.expected.clone();
    match (kind, &mut actual) {
        (
            Kind::Result { lane: Operand { offset, ty }, .. },
            Outcome::Returned(bytes) | Outcome::Trapped(_, Some(bytes)),
        ) if (claim.skew..claim.skew + claim.case.len).contains(&offset) => {
            let lane = &mut bytes.bits[offset - claim.skew..][..ty.bytes() as usize];
            lane.copy_from_slice(&value(probe).to_le_bytes()[..lane.len()]);
            if model.byte_order == Endianness::Big {
                lane.reverse();
            }
        }
        (Kind::Result { .. }, _) => actual = Outcome::Broke("a store outside the buffer".into()),
        (Kind::Ending { .. }, _) => {
            actual = match (value(probe) as u8).try_into() {
                Ok(code) => Outcome::Trapped(TrapCode::from_raw(code), None),
                Err(_) => Outcome::Returned(eyot_reference::Bytes::exact(&trial.calls[0].input)),
            }
        }
        (Kind::Fault(kind), _) => actual = Outcome::Broke(kind.into()),
    }
    let finding = trial.judge([actual]).context("the reference evaluator allows what the prover refutes")?;
    let text = claim.table.subject.filetest(&trial, &finding);
    Ok(match claim.skew {
        0 => text,
        skew => format!("; This fails once the buffer starts {skew} bytes past an aligned address.\n{text}"),
    })
}
