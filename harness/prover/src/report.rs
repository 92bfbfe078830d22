//! What a run has shown of each expansion and each rule.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;

use anyhow::Result;
use eyot_harness::testing::in_repository;
use indicatif::ProgressBar;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::counterexample;
use crate::goal::Claim;
use crate::solver::Solver;
use crate::strategy::{Method, Part, Reach, Verdict, settle};
use crate::survey::{Expansion, Survey};
use crate::term::Formula;

/// A formula that takes the solver this long is named as the run goes.
const NOTABLE_SECONDS: f32 = 20.0;

/// What is known of an expansion, from the best to the worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// The method is the least direct of those that its formulas needed.
    Proved(Method),
    Unsettled {
        limit: u32,
        part: Option<Part>,
        /// Whether each of its rules has a proof at another type, and its operation has one at a narrower type.
        in_smaller_format: bool,
    },
    Refuted,
}

impl Status {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Proved(_) => "proved",
            Self::Unsettled { part: None, in_smaller_format: false, .. } => "open",
            Self::Unsettled { .. } => "proved in part",
            Self::Refuted => "refuted",
        }
    }
}

pub struct Report<'a> {
    pub survey: Survey<'a>,
    /// For each formula, its verdict and the solver's time.
    pub verdicts: Vec<(Verdict, f32)>,
    /// For each expansion.
    pub statuses: Vec<Status>,
    /// The rules that fired for a proved expansion.
    pub exercised: FxHashSet<&'static str>,
}

impl<'a> Report<'a> {
    pub fn new(survey: Survey<'a>, solver: &Solver, progress: &ProgressBar) -> Result<Self> {
        // Of the expansions that share a formula, the easiest says how long the solver gets.
        let mut owners: Vec<Option<(Reach, &Expansion)>> = vec![None; survey.formulas.len()];
        for expansion in &survey.expansions {
            let reach = expansion.entry.reach();
            for &(formula, _) in &expansion.formulas {
                if owners[formula].is_none_or(|(other, _)| other < reach) {
                    owners[formula] = Some((reach, expansion));
                }
            }
        }
        let verdict = |(formula, owner): (&Arc<Formula>, Option<(Reach, &Expansion)>)| {
            let (reach, Expansion { entry, tables, .. }) =
                owner.expect("each formula comes from an expansion");
            let (verdict, seconds) = settle(formula, reach, solver)?;
            if seconds >= NOTABLE_SECONDS {
                progress.suspend(|| {
                    eprintln!("{seconds:5.0} s [{}] {}: {verdict:?}", tables[0].name, entry.case.name())
                });
            }
            progress.inc(1);
            Ok((verdict, seconds))
        };
        let verdicts: Vec<_> =
            survey.formulas.par_iter().zip(owners).with_max_len(1).map(verdict).collect::<Result<_>>()?;
        let statuses = survey.expansions.iter().map(|expansion| status(expansion, &verdicts)).collect();
        let mut report = Self { survey, verdicts, statuses, exercised: FxHashSet::default() };
        report.exercised = report.proved().flat_map(|expansion| &expansion.rules).copied().collect();
        report.find_smaller_formats();
        Ok(report)
    }

    pub fn expansions(&self) -> impl Iterator<Item = (&Expansion<'a>, &Status)> {
        self.survey.expansions.iter().zip(&self.statuses)
    }

    fn proved(&self) -> impl Iterator<Item = &Expansion<'a>> {
        self.expansions()
            .filter(|(_, status)| matches!(status, Status::Proved(_)))
            .map(|(expansion, _)| expansion)
    }

    fn find_smaller_formats(&mut self) {
        let width = |expansion: &Expansion| expansion.entry.lane_types().first().map(|ty| ty.bits());
        let mut narrowest = BTreeMap::new();
        for expansion in self.proved().filter(|expansion| expansion.is_rewritten) {
            let least = narrowest.entry(expansion.entry.operation()).or_insert(width(expansion));
            *least = width(expansion).min(*least);
        }
        for (expansion, status) in self.survey.expansions.iter().zip(&mut self.statuses) {
            if let Status::Unsettled { in_smaller_format, .. } = status {
                *in_smaller_format = expansion.rules.iter().all(|rule| self.exercised.contains(rule))
                    && narrowest
                        .get(&expansion.entry.operation())
                        .is_some_and(|&least| least < width(expansion));
            }
        }
    }

    /// The expansions that the solver should have settled and did not.
    pub fn timed_out(&self) -> impl Iterator<Item = &Expansion<'a>> {
        let is_unsettled = |(_, status): &(_, &Status)| matches!(status, Status::Unsettled { .. });
        let unsettled = self.expansions().filter(is_unsettled).map(|(expansion, _)| expansion);
        unsettled.filter(|expansion| expansion.entry.reach() == Reach::Within)
    }

    /// For each refuted formula, the first expansion that has it and a filetest.
    pub fn counterexamples(&self, solver: &Solver) -> impl Iterator<Item = Result<(&Expansion<'a>, String)>> {
        let mut seen = BTreeSet::new();
        let formulas = self
            .survey
            .expansions
            .iter()
            .flat_map(|of| of.formulas.iter().map(move |&formula| (of, formula)));
        let refuted = formulas.filter(move |&(_, (formula, _))| {
            self.verdicts[formula].0 == Verdict::Refuted && seen.insert(formula)
        });
        refuted.map(move |(expansion, (formula, skew))| {
            let (case, table) = (&expansion.entry.case, expansion.tables[0]);
            let legalized = &table.subject.for_backend(&case.functions[0])?;
            let claim = Claim { case, table, legalized, skew };
            Ok((
                expansion,
                counterexample::filetest(
                    &claim,
                    &self.survey.formulas[formula],
                    solver,
                    Reach::Within.limit(),
                )?,
            ))
        })
    }

    /// The place and the first line of each of the legalizer's rules, with whether a proof exercises it.
    pub fn rules(&self) -> Result<Vec<(String, String, bool)>> {
        let mut paths: Vec<_> =
            fs::read_dir(in_repository("isle/legalize/rules"))?.collect::<Result<_, _>>()?;
        paths.sort_by_key(|entry| entry.file_name());
        let mut rules = Vec::new();
        for entry in paths {
            let text = fs::read_to_string(entry.path())?;
            for (line, number) in text.lines().zip(1..).filter(|(line, _)| line.starts_with("(rule")) {
                let place = format!("{}:{number}", entry.file_name().display());
                let is_exercised = self.exercised.contains(format!("legalize/rules/{place}").as_str());
                rules.push((place, line.to_owned(), is_exercised));
            }
        }
        Ok(rules)
    }
}

fn status(expansion: &Expansion, verdicts: &[(Verdict, f32)]) -> Status {
    let verdicts = || expansion.formulas.iter().map(|&(formula, _)| verdicts[formula].0);
    let worst = |status, verdict| match (status, verdict) {
        (Status::Refuted, _) | (_, Verdict::Refuted) => Status::Refuted,
        (Status::Proved(method), Verdict::Proved(other)) => Status::Proved(method.max(other)),
        (Status::Proved(_), Verdict::TimedOut { limit, part }) => {
            Status::Unsettled { limit, part, in_smaller_format: false }
        }
        (Status::Unsettled { limit, part, .. }, Verdict::TimedOut { part: other, .. }) => {
            Status::Unsettled { limit, part: part.filter(|_| part == other), in_smaller_format: false }
        }
        (unsettled, Verdict::Proved(_)) => unsettled,
    };
    verdicts().fold(Status::Proved(Method::Whole), worst)
}
