//! The fuzzers' generator, seeded. `EYOT_SEED` is the first seed, and `EYOT_CASES` how many follow.

use anyhow::Result;
use eyot_checks::differential::{Differential, setting};
use eyot_checks::{Subject, targets};
use eyot_generator::{Dice, random};

fn check(mut subjects: Vec<Subject>, count: usize, share: usize) -> Result<()> {
    let first = setting("EYOT_SEED", 0) as u64;
    let seeds = first..first + setting("EYOT_CASES", count) as u64;
    while let Some(lacks) = subjects.first().map(Subject::lacks) {
        let alike = subjects.extract_if(.., |subject| subject.lacks() == lacks).collect();
        Differential { random_inputs: 6, extremes: false, share }.run(alike, |pointer| {
            let case =
                |seed| random::case_without(lacks, &format!("seed{seed}"), pointer, &mut Dice::seeded(seed));
            seeds.clone().map(case).collect()
        })?;
    }
    Ok(())
}

#[test]
fn compiled() -> Result<()> {
    check(targets::compiled()?, 500, 10)
}

#[test]
fn legalized() -> Result<()> {
    check(targets::legalized()?, 160, 16)
}

#[test]
fn minimal() -> Result<()> {
    check(targets::minimal()?, 210, 7)
}

#[test]
fn interpreted() -> Result<()> {
    check(vec![Subject::interpreted()?], 60, 1)
}
