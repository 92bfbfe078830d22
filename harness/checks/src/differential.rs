//! Runs many cases on many subjects, and reports what differs.

use std::cell::OnceCell;
use std::env;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use cranelift_codegen::ir::Type;
use eyot_generator::{Case, Dice};
use eyot_harness::clif::function_text;
use eyot_harness::testing::{in_repository, note, outside_rule_coverage};
use rayon::prelude::*;

use crate::{Finding, Model, Subject, Trial, filetest, reduce, targets};

/// Findings beyond this many in one run are listed, but neither reduced nor written out.
pub const MOST_SAVED: usize = 8;
/// The cases of a batch are loaded together, which matters under an emulator.
const MOST_IN_A_BATCH: usize = 64;

/// The number in an environment variable, or `default` where it is not set.
pub fn setting(name: &str, default: usize) -> usize {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Chooses the cases of a sampled run. It is `EYOT_SAMPLE`, or else the commit's hash, so that over time every subject
/// sees every case.
pub static SAMPLE_SEED: LazyLock<String> = LazyLock::new(|| {
    env::var("EYOT_SAMPLE").unwrap_or_else(|_| {
        let git = Command::new("git")
            .args(["rev-parse", "--short=8", "HEAD"])
            .current_dir(in_repository(""))
            .output();
        git.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned()).unwrap_or_default()
    })
});

/// Which of `share` groups of subjects takes a case.
pub fn group_of(case: &str, share: usize, seed: &str) -> usize {
    Dice::named(&format!("{seed} {case}")).below(share as u32) as usize
}

/// Reduces a finding, writes it out, and returns a description of it.
pub fn reduce_and_save(subject: &Subject, trial: &Trial, finding: &Finding) -> String {
    let (reduced, finding) = reduce::reduce(trial, finding, |candidate| subject.check(candidate));
    format!(
        "{}: {}",
        filetest::save(subject.name(), subject.header(), &reduced, &finding),
        reduced.describe(&finding)
    )
}

/// One run. `EYOT_TARGET` and `EYOT_CASE` filter it, and `EYOT_INPUTS` and `EYOT_SHARE` override its sizes.
pub struct Differential {
    /// How many random inputs each case gets.
    pub random_inputs: usize,
    /// Whether each case also gets every pairing of extreme values.
    pub extremes: bool,
    /// Each subject takes one case in this many, and neighbouring subjects take different ones. Above 1, the sample
    /// changes with the commit, and the run does not count for rule coverage.
    pub share: usize,
}

impl Differential {
    /// Checks the cases that `list` gives for a pointer type on each subject that can run here.
    pub fn run(&self, subjects: Vec<Subject>, list: impl Fn(Type) -> Vec<Case> + Send) -> Result<()> {
        self.run_by_model(subjects, move |model| list(model.pointer))
    }

    /// As [`Self::run`], for cases that depend on more than the pointer type.
    pub fn run_by_model(
        &self,
        subjects: Vec<Subject>,
        list: impl Fn(Model) -> Vec<Case> + Send,
    ) -> Result<()> {
        if self.share > 1 {
            outside_rule_coverage(|| self.run_here(subjects, list))
        } else {
            self.run_here(subjects, list)
        }
    }

    fn run_here(&self, subjects: Vec<Subject>, list: impl Fn(Model) -> Vec<Case>) -> Result<()> {
        let subjects = targets::runnable(subjects, env::var("EYOT_TARGET").ok().as_deref())?;
        let filter = env::var("EYOT_CASE").ok();
        let share = setting("EYOT_SHARE", if filter.is_some() { 1 } else { self.share });
        let sample = if share > 1 { format!(", with EYOT_SAMPLE={}", *SAMPLE_SEED) } else { String::new() };
        let mut models: Vec<Model> = Vec::new();
        for subject in &subjects {
            models.extend(Some(subject.model()).filter(|model| !models.contains(model)));
        }
        let tally = Tally::default();
        for model in models {
            let mut cases = list(model);
            cases.retain(|case| targets::passes(filter.as_deref(), &case.name()));
            // Each batch is a job of its own, so that one which panics does not keep the rest from running.
            let batch_len = (cases.len() / 16).clamp(1, MOST_IN_A_BATCH);
            cases.par_chunks(batch_len).with_max_len(1).for_each(|batch| {
                let trials: Vec<OnceCell<Trial>> = vec![OnceCell::new(); batch.len()];
                let groups: Vec<_> =
                    batch.iter().map(|case| group_of(&case.name(), share, &SAMPLE_SEED)).collect();
                for (index, subject) in
                    subjects.iter().enumerate().filter(|(_, subject)| subject.model() == model)
                {
                    let sampled =
                        batch.iter().zip(&trials).zip(&groups).filter(|(_, group)| **group == index % share);
                    let taken = sampled.map(|(pair, _)| pair).filter(|(case, _)| subject.accepts(case));
                    let trials = taken.map(|(case, trial)| trial.get_or_init(|| self.trial(case, model)));
                    tally.check(subject, &trials.collect::<Vec<_>>());
                }
            });
        }
        let [passed, failed, calls] = [tally.passed, tally.failed, tally.calls].map(AtomicUsize::into_inner);
        note(format_args!(
            "{passed} passed, {failed} failed, in {calls} calls on {} subjects{sample}",
            subjects.len()
        ));
        ensure!(failed == 0, "{failed} cases differ from the reference evaluator{sample}");
        ensure!(passed > 0 || subjects.is_empty() || filter.is_some(), "no case was checked");
        Ok(())
    }

    fn trial(&self, case: &Case, model: Model) -> Trial {
        let (count, name) = (setting("EYOT_INPUTS", self.random_inputs), case.name());
        let dice = &mut Dice::named(&name);
        let inputs = match self.extremes {
            true => case.inputs(count, model.byte_order, dice),
            false => (0..count).map(|_| case.random_input(model.byte_order, dice)).collect(),
        };
        Trial::new(case.clone(), model, inputs).unwrap_or_else(|stop| panic!("{name} has no meaning: {stop}"))
    }
}

#[derive(Default)]
struct Tally {
    passed: AtomicUsize,
    failed: AtomicUsize,
    calls: AtomicUsize,
}

impl Tally {
    fn check(&self, subject: &Subject, trials: &[&Trial]) {
        if trials.is_empty() {
            return;
        }
        for trial in trials.iter().filter(|_| env::var_os("EYOT_SHOW").is_some()) {
            let functions = subject.prepare(&trial.case.functions).unwrap_or(trial.case.functions.clone());
            note(format_args!(
                "; {}\n{}",
                subject.name(),
                functions.iter().map(function_text).collect::<String>()
            ));
        }
        for (trial, finding) in trials.iter().zip(subject.check_all(trials)) {
            self.calls.fetch_add(trial.calls.len(), Relaxed);
            let Some(finding) = finding else {
                self.passed.fetch_add(1, Relaxed);
                continue;
            };
            note(format_args!(
                "FAIL [{}] {}: {}",
                subject.name(),
                trial.case.name(),
                trial.describe(&finding)
            ));
            if self.failed.fetch_add(1, Relaxed) < MOST_SAVED {
                note(format_args!("  saved {}", reduce_and_save(subject, trial, &finding)));
            }
        }
    }
}

#[test]
fn a_few_commits_take_a_case_to_every_group() {
    let groups: std::collections::HashSet<_> =
        (0..32).map(|commit| group_of("fadd_f16", 4, &commit.to_string())).collect();
    assert_eq!(groups.len(), 4);
}
