//! Runs the suites that are kept outside the repository, where the `shared` folder is beside it.

use std::collections::HashSet;

use eyot_harness::clif::{Choice, ClifFile, NamedTarget};
use eyot_harness::execute::{Executor, Runner, Unavailable};
use eyot_harness::filetest::find_files;
use eyot_harness::run::{Report, run_on};
use eyot_harness::testing::{in_shared, note, skip};
use rayon::prelude::*;

/// Each native target, and how Cranelift's run tests name one like it.
const NATIVE: &[(&str, &str)] = &[
    ("x86_64 x86-64-v3", "x86_64"),
    ("aarch64", "aarch64"),
    ("aarch64 has_fp16", "aarch64"),
    ("armv7", "pulley32"),
    ("armv7 has_fp16", "pulley32"),
    ("powerpc64le", "pulley64"),
    ("powerpc64le power9", "pulley64"),
    ("sparc64", "pulley64be"),
    ("wasm32 has_tail_call", "pulley32"),
    ("nvptx64 sm_90", "pulley64"),
    ("nvptx64 sm_70", "pulley64"),
    ("amdgcn gfx1100", "pulley64"),
];

/// Runs each file in `folder` on the targets that `choose` gives for it.
fn check(folder: &str, choose: impl Fn(&ClifFile) -> Vec<NamedTarget> + Sync) {
    let Some(folder) = in_shared(folder) else { return };
    let run = |executor: &mut Executor, path| {
        let file = ClifFile::read(path).unwrap();
        let run =
            |target: NamedTarget| Runner::find(&target.target).map(|_| run_on(&file, &target, executor));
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

fn natively(file: &ClifFile, target: &str) -> Vec<NamedTarget> {
    let choices = ["opt_level=none", "opt_level=speed"]
        .map(|level| Choice::of(target).with(level).with("regalloc_checker"));
    choices.iter().flat_map(|choice| file.targets(choice)).map(Result::unwrap).collect()
}

fn as_named(file: &ClifFile) -> Vec<NamedTarget> {
    file.targets(&Choice::default()).into_iter().map(Result::unwrap).collect()
}

#[test]
fn conformance_on_the_native_engine() {
    check("conformance", |file| NATIVE.iter().flat_map(|(target, _)| natively(file, target)).collect());
}

#[test]
fn cranelift_run_tests_on_the_native_engine() {
    check("upstream/runtests", |file| {
        let named = as_named(file);
        let wanted =
            NATIVE.iter().filter(|(_, like)| named.iter().any(|target| target.name.starts_with(like)));
        wanted.flat_map(|(target, _)| natively(file, target)).collect()
    });
}

#[test]
fn cranelift_run_tests_on_their_own_targets() {
    check("upstream/runtests", as_named);
}
