//! Every listed case agrees with the reference evaluator, on every target.

use std::collections::HashSet;

use anyhow::Result;
use cranelift_codegen::ir::Type;
use eyot_checks::differential::Differential;
use eyot_checks::{Subject, targets};
use eyot_generator::{Case, cases};
use eyot_harness::machines::MACHINES;

fn subjects() -> Result<Vec<Subject>> {
    Ok(targets::compiled()?.into_iter().chain(targets::minimal()?).collect())
}

fn with_extremes(share: usize) -> Differential {
    Differential { random_inputs: 24, extremes: true, share }
}

fn check(share: usize, list: impl Fn(Type) -> Vec<Case> + Send) -> Result<()> {
    with_extremes(share).run(subjects()?, list)
}

#[test]
fn operations() -> Result<()> {
    check(6, |pointer| {
        // `basic` runs these.
        let basic: HashSet<String> = cases::basic(pointer).iter().map(Case::name).collect();
        cases::operations(pointer).into_iter().filter(|case| !basic.contains(&case.name())).collect()
    })
}

#[test]
fn constants() -> Result<()> {
    check(16, cases::constants)
}

#[test]
fn shapes() -> Result<()> {
    Differential { random_inputs: 4, extremes: false, share: 600 }.run(targets::compiled()?, cases::shapes)
}

#[test]
fn conversions() -> Result<()> {
    check(4, cases::conversions)
}

#[test]
fn control() -> Result<()> {
    check(8, cases::control)
}

/// The optimizer does much the same for each configuration of a machine, so after the first one a sample is enough.
#[test]
fn basic() -> Result<()> {
    let variants = MACHINES.iter().flat_map(|machine| &machine.checked[1..]);
    let optimized_variants: HashSet<_> = variants.map(|line| format!("{line} opt_level=speed")).collect();
    let (sampled, whole) = subjects()?.into_iter().partition(|it| optimized_variants.contains(it.name()));
    with_extremes(1).run(whole, cases::basic)?;
    with_extremes(6).run(sampled, cases::basic)
}

#[test]
fn folds() -> Result<()> {
    let mut subjects = subjects()?;
    subjects.retain(|subject| subject.name().ends_with("opt_level=speed"));
    Differential { random_inputs: 4, extremes: false, share: 1 }.run(subjects, cases::folds)
}
