//! The ways to show that a formula is unsatisfiable, and the order in which they are tried.

pub mod arithmetic;
mod cases;
mod comparisons;
mod promotion;
pub mod significands;
mod two_sum;

use std::fmt;

use anyhow::Result;

use crate::solver::{Answer, Solver};
use crate::term::{Formula, Op, Sort};

/// How likely the solver is to settle a whole formula. That decides how long it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// It is asked only in case the formula is easy, or has a counterexample that is easy to find.
    Beyond,
    Doubtful,
    /// A time-out is a failure.
    Within,
}

impl Reach {
    /// The time limit in seconds.
    pub fn limit(self) -> u32 {
        match self {
            Self::Beyond => 2,
            Self::Doubtful => 30,
            Self::Within => 600,
        }
    }
}

/// The time limits in seconds for a formula with uninterpreted products, and for one case of a partial proof.
const ABSTRACTION_LIMIT: u32 = 40;
const CASE_LIMIT: u32 = 5;

/// How a formula was proved for all inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    Whole,
    Comparisons,
    Promotion,
    TwoSum,
    EachInput,
    Identities,
    Digits(u32),
    Significands,
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Whole => f.write_str("whole"),
            Self::Comparisons => f.write_str("by the comparison lemma"),
            Self::Promotion => f.write_str("by the double-rounding lemma"),
            Self::TwoSum => f.write_str("by the two-sum lemmas"),
            Self::EachInput => f.write_str("by cases"),
            Self::Identities => f.write_str("by identities"),
            Self::Digits(bits) => write!(f, "with uninterpreted products of {bits}-bit digits"),
            Self::Significands => f.write_str("with an uninterpreted product or quotient of significands"),
        }
    }
}

/// The inputs for which a formula was proved, if not for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    SpecialOperand,
    NarrowOperands,
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::SpecialOperand => "where an operand is zero, infinite or NaN",
            Self::NarrowOperands => "where both operands are below 2^32",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Proved(Method),
    /// The solver found no answer for the whole formula in `limit` seconds.
    TimedOut {
        limit: u32,
        part: Option<Part>,
    },
    /// The formula is satisfiable.
    Refuted,
}

/// The verdict on `formula`, and the seconds that the solver needed for it.
pub fn settle(formula: &Formula, reach: Reach, solver: &Solver) -> Result<(Verdict, f32)> {
    let mut attempts = Attempts { solver, seconds: 0.0 };
    Ok((attempts.settle(formula, reach.limit())?, attempts.seconds))
}

struct Attempts<'a> {
    solver: &'a Solver,
    seconds: f32,
}

impl Attempts<'_> {
    fn settle(&mut self, formula: &Formula, limit: u32) -> Result<Verdict> {
        if let Some((lemma, rest)) = comparisons::on_bits(formula)
            && self.holds(&rest, limit)?
            && self.holds(&lemma, Reach::Within.limit())?
        {
            return Ok(Verdict::Proved(Method::Comparisons));
        }
        if let Some(lemmas) = promotion::lemmas(formula)
            && self.all_hold(&lemmas, Reach::Within.limit())?
        {
            return Ok(Verdict::Proved(Method::Promotion));
        }
        if let Some(lemmas) = two_sum::lemmas(formula)
            && self.all_hold(&lemmas, Reach::Within.limit())?
        {
            return Ok(Verdict::Proved(Method::TwoSum));
        }
        if let Some(cases) = cases::each_input(formula)
            && self.all_hold(&cases, limit)?
        {
            return Ok(Verdict::Proved(Method::EachInput));
        }
        if let Some(rewritten) = arithmetic::by_one_division(formula)
            && self.holds(&rewritten, limit)?
        {
            return Ok(Verdict::Proved(Method::Identities));
        }
        // A satisfiable abstraction shows nothing, since an uninterpreted product may take values that no product does.
        for (digit, abstraction) in arithmetic::abstractions(formula) {
            if self.holds(&abstraction, ABSTRACTION_LIMIT)? {
                return Ok(Verdict::Proved(Method::Digits(digit)));
            }
        }
        if let Some(abstraction) = significands::abstraction(formula)
            && self.holds(&abstraction, ABSTRACTION_LIMIT)?
        {
            return Ok(Verdict::Proved(Method::Significands));
        }
        Ok(match self.check(formula, limit)? {
            Answer::Unsatisfiable => Verdict::Proved(Method::Whole),
            Answer::Satisfiable => Verdict::Refuted,
            Answer::TimedOut => return self.in_part(formula, limit),
        })
    }

    fn in_part(&mut self, formula: &Formula, limit: u32) -> Result<Verdict> {
        let Some((part, cases)) = cases::part(formula) else {
            return Ok(Verdict::TimedOut { limit, part: None });
        };
        for case in &cases {
            match self.check(case, CASE_LIMIT)? {
                Answer::Unsatisfiable => {}
                Answer::Satisfiable => return Ok(Verdict::Refuted),
                Answer::TimedOut => return Ok(Verdict::TimedOut { limit, part: None }),
            }
        }
        Ok(Verdict::TimedOut { limit, part: Some(part) })
    }

    fn all_hold(&mut self, formulas: &[Formula], limit: u32) -> Result<bool> {
        formulas.iter().try_fold(true, |all, formula| Ok(all && self.holds(formula, limit)?))
    }

    fn holds(&mut self, formula: &Formula, limit: u32) -> Result<bool> {
        Ok(self.check(formula, limit)? == Answer::Unsatisfiable)
    }

    fn check(&mut self, formula: &Formula, limit: u32) -> Result<Answer> {
        let (answer, seconds) = self.solver.check(formula, limit)?;
        self.seconds += seconds;
        Ok(answer)
    }
}

/// How many of the formula's terms are one of `ops`.
fn count(formula: &Formula, ops: &[Op]) -> usize {
    formula.operations().filter(|(op, _)| ops.contains(op)).count()
}

fn has_floats(formula: &Formula) -> bool {
    formula.operations().any(|(_, sort)| matches!(sort, Sort::Float(_)))
}
