//! Legalizes each case for each table, and collects the distinct expansions and their formulas.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use cranelift_codegen::ir::Function;
use eyot_checks::is_refused;
use eyot_ir::working::instructions;
use indicatif::ProgressBar;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::catalog::Entry;
use crate::goal::Claim;
use crate::table::Table;
use crate::term::{Formula, Terms};

/// The code that one or more tables make of a case.
pub struct Expansion<'a> {
    pub entry: &'a Entry,
    pub tables: Vec<&'a Table>,
    /// Whether the code has other operations than the case.
    pub is_rewritten: bool,
    /// The `FILE:LINE` of each rule that fired, if the feature `rule-coverage` is on.
    pub rules: Vec<&'static str>,
    /// What has to be unsatisfiable, as indices into the survey's formulas. Each has a skew at which it arises.
    pub formulas: Vec<(usize, usize)>,
}

pub struct Survey<'a> {
    pub expansions: Vec<Expansion<'a>>,
    pub formulas: Vec<Arc<Formula>>,
}

type Numbers = Mutex<FxHashMap<Arc<Formula>, usize>>;

pub fn survey<'a>(entries: &'a [Entry], tables: &'a [Table], progress: &ProgressBar) -> Result<Survey<'a>> {
    let numbers = Numbers::default();
    let of_entry = |entry| expansions(entry, tables, &numbers).inspect(|_| progress.inc(1));
    let expansions: Vec<_> = entries.par_iter().with_max_len(1).map(of_entry).collect::<Result<_>>()?;
    let mut formulas: Vec<_> = numbers.into_inner().expect("no thread has panicked").into_iter().collect();
    formulas.sort_by_key(|&(_, number)| number);
    Ok(Survey {
        expansions: expansions.into_iter().flatten().collect(),
        formulas: formulas.into_iter().map(|(formula, _)| formula).collect(),
    })
}

fn expansions<'a>(entry: &'a Entry, tables: &'a [Table], numbers: &Numbers) -> Result<Vec<Expansion<'a>>> {
    let (case, source) = (&entry.case, &entry.case.functions[0]);
    let applies = |table: &&Table| {
        table.subject.model().pointer == source.signature.params[0].value_type
            && !table.subject.compiles_for().is_some_and(|target| is_refused(target, source))
    };
    let mut found: Vec<(Function, Expansion)> = Vec::new();
    for table in tables.iter().filter(applies) {
        let place = || format!("{} on {}", case.name(), table.name);
        let (legalized, rules) = eyot_ir::coverage::record(|| table.subject.for_backend(source));
        let legalized = legalized.with_context(place)?;
        let is_same = |(code, other): &&mut (Function, Expansion)| {
            other.tables[0].runs_like(table) && *code == legalized
        };
        if let Some((_, same)) = found.iter_mut().find(is_same) {
            same.tables.push(table);
            same.rules.extend(rules);
            same.rules.sort_unstable_by_key(|rule| rule.as_ptr());
            same.rules.dedup_by_key(|rule| rule.as_ptr());
            continue;
        }
        let mut formulas = Vec::new();
        for skew in entry.skews() {
            let terms = Terms::default();
            let (_, goals) =
                Claim { case, table, legalized: &legalized, skew }.goals(&terms).with_context(place)?;
            for formula in goals.iter().map(|goal| Arc::new(Formula::of(goal.violation))) {
                let mut numbers = numbers.lock().expect("no thread has panicked");
                let next = numbers.len();
                formulas.push((*numbers.entry(formula).or_insert(next), skew));
            }
        }
        formulas.sort_unstable();
        formulas.dedup_by_key(|&mut (formula, _)| formula);
        let is_rewritten = !opcodes(source).eq(opcodes(&legalized));
        found.push((legalized, Expansion { entry, tables: vec![table], is_rewritten, rules, formulas }));
    }
    Ok(found.into_iter().map(|(_, expansion)| expansion).collect())
}

fn opcodes(function: &Function) -> impl Iterator<Item = cranelift_codegen::ir::Opcode> {
    instructions(function).map(|inst| function.dfg.insts[inst].opcode())
}
