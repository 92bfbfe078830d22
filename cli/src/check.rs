//! `eyot run` and `eyot test`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use eyot_harness::clif::{Choice, ClifFile};
use eyot_harness::execute::Executor;
use eyot_harness::filetest::{self, Options};
use eyot_harness::run::{self, Report};
use indicatif::{ProgressBar, ProgressFinish};
use rayon::prelude::*;

/// `eyot run`, whose totals count run lines. Returns whether there were no errors.
pub fn run(files: &[PathBuf], choice: &Choice) -> Result<bool> {
    check_files(files, |executor, path| {
        let error = match ClifFile::read(path) {
            Ok(file) if run::line_count(&file) > 0 => return run::run_file(&file, choice, executor),
            Ok(_) => format!("{}: the file has no run lines", path.display()),
            Err(error) => format!("{error:#}"),
        };
        Report { errors: vec![error], ..Report::default() }
    })
}

/// `eyot test`, whose totals count files. Returns whether there were no errors.
pub fn test(paths: &[PathBuf], bless: bool) -> Result<bool> {
    check_files(&filetest::find_files(paths)?, |executor, path| {
        let verdict = filetest::test_file(path, Options { bless, ..Options::default() }, executor);
        let passed = verdict.errors.is_empty();
        Report {
            passed: passed.into(),
            failed: (!passed).into(),
            errors: verdict.errors,
            printed: verdict.printed,
            runners: verdict.runners,
        }
    })
}

/// Checks files in parallel, and reports on them in order.
fn check_files(files: &[PathBuf], check: impl Fn(&mut Executor, &Path) -> Report + Sync) -> Result<bool> {
    let progress = ProgressBar::new(files.len() as u64).with_finish(ProgressFinish::AndClear);
    let check = |executor: &mut Executor, path: &PathBuf| {
        let report = check(executor, path);
        progress.inc(1);
        report
    };
    let reports: Vec<Report> = files.par_iter().map_init(Executor::default, check).collect();
    drop(progress);

    let mut total = Report::default();
    reports.into_iter().for_each(|report| total.absorb(report));
    // A bad `--target` or `--set` gives every file the same error.
    total.errors.dedup();
    total.printed.iter().try_for_each(|line| crate::print(format!("{line}\n")))?;
    total.errors.iter().chain(&total.runners).for_each(|line| crate::complain(line));
    crate::print(format!("{} passed, {} failed\n", total.passed, total.failed))?;
    Ok(total.errors.is_empty())
}
