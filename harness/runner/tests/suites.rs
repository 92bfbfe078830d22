//! Runs the conformance values and Cranelift's run tests on every target.

use std::collections::HashSet;
use std::path::PathBuf;

use eyot::Engine;
use eyot_harness::clif::{Choice, ClifFile, NamedTarget};
use eyot_harness::execute::{Executor, Unavailable};
use eyot_harness::filetest::find_files;
use eyot_harness::machines::MACHINES;
use eyot_harness::run::{Report, run_on};
use eyot_harness::testing::{in_repository, note, outside_rule_coverage, skip};
use rayon::prelude::*;

/// Runs each file in `folder` on the targets that `choose` gives for it.
fn check(folder: PathBuf, choose: impl Fn(&ClifFile) -> Vec<NamedTarget> + Sync) {
    let run = |executor: &mut Executor, path| {
        let file = ClifFile::read(path).unwrap();
        let run = |target: NamedTarget| target.runner().map(|_| run_on(&file, &target, executor));
        choose(&file).into_iter().map(run).collect::<Vec<_>>()
    };
    let results: Vec<_> =
        find_files(&[folder]).unwrap().par_iter().map_init(Executor::default, run).collect();

    let (mut total, mut unavailable) = (Report::default(), HashSet::new());
    for result in results.into_iter().flatten() {
        match result {
            Ok(report) => total.absorb(without_gpu_refusals(report)),
            Err(why) => _ = unavailable.insert(why),
        }
    }
    let Report { passed, errors, .. } = total;
    assert!(errors.is_empty(), "{} errors:\n{}", errors.len(), errors[..errors.len().min(50)].join("\n"));
    assert!(passed > 0 || !unavailable.is_empty());
    for why in unavailable {
        match why {
            Unavailable::NotInstalled(reason) => skip(reason),
            Unavailable::OtherMachine(reason) => note(format_args!("left out: {reason}")),
        }
    }
}

/// Some of Cranelift's tests are of what no GPU can do. That spoils a function and its callers.
fn without_gpu_refusals(mut report: Report) -> Report {
    let is_refusal = |error: &String| error.contains("this GPU has no ");
    if report.errors.iter().any(is_refusal) {
        report.errors.retain(|error| !is_refusal(error) && !error.contains("which cannot run"));
    }
    report
}

fn is_native(line: &str) -> bool {
    Choice::of(line).resolve().unwrap().target.engine() == Engine::Native
}

/// A native backend runs at both levels, with regalloc2's checker.
fn configurations(file: &ClifFile, line: &str) -> Vec<NamedTarget> {
    let at = |level| Choice::of(line).with(level).with("regalloc_checker");
    let choices = if is_native(line) {
        vec![at("opt_level=none"), at("opt_level=speed")]
    } else {
        vec![Choice::of(line)]
    };
    choices.iter().flat_map(|choice| file.targets(choice)).map(Result::unwrap).collect()
}

fn as_named(file: &ClifFile) -> Vec<NamedTarget> {
    file.targets(&Choice::default()).into_iter().map(Result::unwrap).collect()
}

/// They are Cranelift's own files, so the repository has no copy.
fn check_upstream(choose: impl Fn(&ClifFile) -> Vec<NamedTarget> + Send + Sync) {
    const FOLDER: &str = "../shared/upstream/runtests";
    match in_repository(FOLDER) {
        folder if folder.exists() => outside_rule_coverage(|| check(folder, choose)),
        _ => note(format_args!("skipped: Cranelift's run tests are not in {FOLDER}")),
    }
}

#[test]
fn conformance() {
    check(in_repository("filetests/conformance"), |file| {
        let lines = MACHINES.iter().flat_map(|machine| machine.conformance);
        lines.flat_map(|line| configurations(file, line)).collect()
    });
}

#[test]
fn cranelift_run_tests_on_the_native_engine() {
    check_upstream(|file| {
        let named = as_named(file);
        let is_named = |like| named.iter().any(|target| target.name.starts_with(like));
        let machines = MACHINES.iter().filter(|machine| machine.upstream.is_some_and(is_named));
        let lines = machines.flat_map(|machine| machine.conformance).filter(|line| is_native(line));
        lines.flat_map(|line| configurations(file, line)).collect()
    });
}

#[test]
fn cranelift_run_tests_on_their_own_targets() {
    check_upstream(as_named);
}
