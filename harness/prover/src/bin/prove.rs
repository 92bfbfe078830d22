//! The prover, as a command.

use std::fs;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use eyot_checks::targets::passes;
use eyot_harness::testing::in_repository;
use eyot_prover::catalog::catalog;
use eyot_prover::page;
use eyot_prover::report::Report;
use eyot_prover::solver::Solver;
use eyot_prover::survey::survey;
use eyot_prover::table::Table;
use indicatif::ProgressBar;

/// How many counterexamples are printed.
const MOST_SHOWN: usize = 4;

/// Proves the legalizer's expansions. With no filter, it writes docs/proofs.md.
#[derive(Parser)]
struct Arguments {
    /// Only tables whose name contains one of these phrases, given between commas
    #[arg(long)]
    target: Option<String>,
    /// Only cases whose name contains one of these phrases, such as fdemote or fcvt_to_sint_sat_i32x4
    #[arg(long)]
    case: Option<String>,
}

fn main() -> Result<ExitCode> {
    let Arguments { target, case } = Arguments::parse();
    let (mut entries, mut tables) = (catalog()?, Table::all()?);
    entries.retain(|entry| passes(case.as_deref(), &entry.case.name()));
    tables.retain(|table| passes(target.as_deref(), &table.name));
    let folder = in_repository("target/proofs");
    fs::create_dir_all(&folder)?;
    let solver = Solver::with_cache(&folder.join("cache.jsonl"))?;

    let survey = survey(&entries, &tables, &ProgressBar::new(entries.len() as u64))?;
    ensure!(!survey.expansions.is_empty(), "nothing passes the filters");
    let has_rules = survey.expansions.iter().any(|expansion| !expansion.rules.is_empty());
    ensure!(
        has_rules,
        "no rule was recorded: build with `--features eyot-ir/rule-coverage`, as scripts/prove does"
    );
    let progress = ProgressBar::new(survey.formulas.len() as u64);
    let report = Report::new(survey, &solver, &progress)?;
    progress.finish_and_clear();

    fs::write(folder.join("expansions.tsv"), page::list(&report))?;
    let mut has_failed = false;
    for counterexample in report.counterexamples(&solver).take(MOST_SHOWN) {
        let (expansion, filetest) = counterexample?;
        println!("; REFUTED [{}] {}\n{filetest}", expansion.tables[0].name, expansion.entry.case.name());
        has_failed = true;
    }
    for expansion in report.timed_out() {
        println!("TIMED OUT [{}] {}", expansion.tables[0].name, expansion.entry.case.name());
        has_failed = true;
    }
    if !has_failed && target.is_none() && case.is_none() {
        fs::write(in_repository("docs/proofs.md"), page::page(&report, &solver.version)?)?;
    }
    eprintln!("{}", page::summary(&report)?);
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
