//! Random kernels whose threads cooperate, on each configuration of each GPU.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use eyot_checks::differential::{MOST_SAVED, SAMPLE_SEED, group_of, setting};
use eyot_checks::kernels::{KernelTrial, subjects};
use eyot_generator::Dice;
use eyot_generator::kernels::Kernel;
use eyot_harness::testing::{note, outside_rule_coverage};
use rayon::prelude::*;

/// Each subject takes one seed in `share`.
fn check(seeds: std::ops::Range<usize>, share: usize) -> Result<()> {
    let (subjects, passed, failed) = (subjects()?, AtomicUsize::new(0), AtomicUsize::new(0));
    seeds.into_par_iter().with_max_len(1).try_for_each(|seed| {
        let name = format!("kernel{seed}");
        let group = group_of(&name, share, &SAMPLE_SEED);
        let takers: Vec<_> = subjects.iter().skip(group).step_by(share).collect();
        if takers.is_empty() {
            return Ok(());
        }
        let trial = KernelTrial::new(Kernel::random(&mut Dice::seeded(seed as u64)));
        for subject in takers {
            let Some(fault) = trial.check(subject) else {
                passed.fetch_add(1, Relaxed);
                continue;
            };
            note(format_args!("FAIL [{}] {name}: {fault}", subject.name()));
            if failed.fetch_add(1, Relaxed) < MOST_SAVED {
                note(format_args!(
                    "  saved {}\n  rerun with EYOT_SEED={seed} EYOT_CASES=1 EYOT_TARGET='^{}$' cargo test -p eyot-checks --test kernels seeded",
                    trial.reduce_and_save(subject, &name)?,
                    subject.name()
                ));
            }
        }
        anyhow::Ok(())
    })?;
    let [passed, failed] = [passed, failed].map(AtomicUsize::into_inner);
    let sample = if share > 1 { format!(", with EYOT_SAMPLE={}", *SAMPLE_SEED) } else { String::new() };
    note(format_args!("{passed} passed, {failed} failed, on {} subjects{sample}", subjects.len()));
    ensure!(failed == 0, "{failed} kernels differ from the oracle{sample}");
    ensure!(passed > 0 || subjects.is_empty(), "no kernel was checked");
    Ok(())
}

#[test]
fn seeded_kernels() -> Result<()> {
    let first = setting("EYOT_SEED", 0);
    check(first..first + setting("EYOT_CASES", 40), 1)
}

#[test]
fn sampled_kernels() -> Result<()> {
    outside_rule_coverage(|| check(1000..9000, setting("EYOT_SHARE", 200)))
}
