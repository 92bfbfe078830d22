//! Dynamic vectors agree with the reference evaluator, at each target's own scale and at the others.

use anyhow::Result;
use eyot_checks::differential::{Differential, setting};
use eyot_checks::{Subject, targets};
use eyot_generator::{Dice, cases, random};

fn sampled(share: usize) -> Differential {
    Differential { random_inputs: 4, extremes: false, share }
}

fn check_listed(subjects: Vec<Subject>, share: usize) -> Result<()> {
    sampled(share).run_by_model(subjects, |model| cases::dynamic(model.pointer, model.vector_scale))
}

#[test]
fn listed_at_each_targets_scale() -> Result<()> {
    check_listed(targets::compiled()?, 40)
}

#[test]
fn listed_at_other_scales() -> Result<()> {
    check_listed(targets::rescaled()?, 60)
}

#[test]
fn random() -> Result<()> {
    let first = setting("EYOT_SEED", 0) as u64;
    let seeds = first..first + setting("EYOT_CASES", 60) as u64;
    let mut subjects: Vec<_> = [targets::compiled()?, targets::rescaled()?].into_iter().flatten().collect();
    while let Some(lacks) = subjects.first().map(Subject::lacks) {
        let alike = subjects.extract_if(.., |subject| subject.lacks() == lacks).collect();
        sampled(20).run_by_model(alike, |model| {
            let case = |seed| {
                let (name, dice) = (format!("dynamic_seed{seed}"), &mut Dice::seeded(seed));
                random::dynamic_case(lacks, &name, model.pointer, model.vector_scale, dice)
            };
            seeds.clone().map(case).collect()
        })?;
    }
    Ok(())
}
