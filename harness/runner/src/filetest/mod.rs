//! Filetests: `.clif` files that say how to test themselves.

mod precise;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use filecheck::{CheckerBuilder, NO_VARIABLES};

use crate::clif::{Choice, ClifFile, Line, NamedTarget, function_text};
use crate::execute::{Executor, Unavailable};
use crate::output::replace_file;
use crate::run::{self, Report};
use crate::text::{all_or_errors, legalize_all};
use crate::unit::Unit;

/// How to run filetests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Rewrite the expected output of `precise-output` tests instead of checking it.
    pub bless: bool,
    /// If an emulator is not installed, skip the run lines instead of failing them.
    pub skip_missing_emulators: bool,
}

/// The result of testing one file. The file passed if there are no errors.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub errors: Vec<String>,
    pub skipped: Vec<String>,
    /// The output of the `; print:` lines.
    pub printed: Vec<String>,
    /// As in a [`Report`].
    pub runners: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Test {
    Run,
    Interpret,
    Output { stage: Stage, is_precise: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Legalize,
    Compile,
}

/// The given files, and the `.clif` files anywhere under the given folders, in order of name.
pub fn find_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        if path.is_dir() {
            walk(path, &mut files).with_context(|| format!("cannot read {}", path.display()))?;
        } else {
            files.push(path.clone());
        }
        if files.len() == before {
            bail!("{} has no .clif files", path.display());
        }
        files[before..].sort();
    }
    Ok(files)
}

fn walk(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            walk(&entry.path(), files)?;
        } else if entry.path().extension().is_some_and(|extension| extension == "clif") {
            files.push(entry.path());
        }
    }
    Ok(())
}

/// Runs each `test` line of the file on each target that the file names.
pub fn test_file(path: &Path, options: Options, executor: &mut Executor) -> Verdict {
    let mut verdict = Verdict::default();
    if let Err(error) = run_tests(path, options, executor, &mut verdict) {
        verdict.errors.push(format!("{error:#}"));
    }
    verdict
}

fn run_tests(path: &Path, options: Options, executor: &mut Executor, verdict: &mut Verdict) -> Result<()> {
    let file = ClifFile::read(path)?;
    if file.tests().is_empty() {
        bail!("{}: the file has no `test` line", path.display());
    }
    let tests: Vec<Test> = file.tests().iter().map(|line| parse_test(&file, line)).collect::<Result<_>>()?;
    let is_for_running = tests.iter().any(|test| matches!(test, Test::Run));
    let choice =
        Choice { defaults: vec!["regalloc_checker".to_owned()], is_for_running, ..Choice::default() };
    let targets: Vec<NamedTarget> = file.targets(&choice).into_iter().collect::<Result<_>>()?;
    let precise_tests =
        tests.iter().filter(|test| matches!(test, Test::Output { is_precise: true, .. })).count();

    for (test, line) in tests.iter().zip(file.tests()) {
        let mut report = Report::default();
        match *test {
            Test::Run | Test::Interpret if run::line_count(&file) == 0 => {
                bail!(file.at_line(line.number, "the file has no run lines"));
            }
            Test::Interpret => report = run::interpret(&file, &targets[0].target),
            Test::Run => {
                for target in &targets {
                    match target.runner() {
                        Err(Unavailable::NotInstalled(reason)) if options.skip_missing_emulators => {
                            verdict.skipped.push(format!("{}: {reason}", target.name));
                        }
                        _ => report.absorb(run::run_on(&file, target, executor)),
                    }
                }
            }
            Test::Output { is_precise: true, .. } if precise_tests * targets.len() > 1 => {
                bail!(file.at_line(
                    line.number,
                    "a file has room for the precise output of one test on one target"
                ));
            }
            Test::Output { stage, is_precise: true } => {
                let outputs = outputs(&file, &targets[0], stage)?;
                if !options.bless {
                    report.errors = precise::differences(&file, &outputs);
                } else if let Some(text) = precise::blessed(&file, &outputs) {
                    replace_file(path, text.as_bytes())?;
                }
            }
            Test::Output { stage, is_precise: false } => {
                for target in &targets {
                    for (index, output) in outputs(&file, target, stage)?.iter().enumerate() {
                        report.errors.extend(check_directives(&file, index, target, output).err());
                    }
                }
            }
        }
        verdict.errors.extend(report.errors);
        verdict.printed.extend(report.printed);
        verdict.runners.extend(report.runners);
    }
    Ok(())
}

fn parse_test(file: &ClifFile, line: &Line) -> Result<Test> {
    let (command, is_precise) =
        line.text.strip_suffix(" precise-output").map_or((&*line.text, false), |rest| (rest, true));
    Ok(match (command, is_precise) {
        ("run", false) => Test::Run,
        ("interpret", false) => Test::Interpret,
        ("legalize", _) => Test::Output { stage: Stage::Legalize, is_precise },
        ("compile", _) => Test::Output { stage: Stage::Compile, is_precise },
        _ => {
            let known =
                "`run`, `interpret`, `legalize` and `compile`, the last two with or without `precise-output`";
            bail!(
                file.at_line(
                    line.number,
                    format_args!("unknown test `{}`: the tests are {known}", line.text)
                )
            )
        }
    })
}

/// The text of each function after `stage`.
fn outputs(file: &ClifFile, target: &NamedTarget, stage: Stage) -> Result<Vec<String>> {
    let (target, file) = (&target.target, file.for_target(&target.target)?);
    Ok(match stage {
        Stage::Legalize => {
            all_or_errors(&file, legalize_all(target, &file.functions))?.iter().map(function_text).collect()
        }
        Stage::Compile => {
            let units = all_or_errors(&file, Unit::compile_all(target, &file.functions, true))?;
            units.iter().map(|unit| unit.code.listing().unwrap_or_default().to_owned()).collect()
        }
    })
}

/// Matches `output` against the filecheck directives above the first function, and then those of function `index`.
fn check_directives(file: &ClifFile, index: usize, target: &NamedTarget, output: &str) -> Result<(), String> {
    let mut builder = CheckerBuilder::new();
    for comment in file.preamble().iter().chain(&file.sources[index].comments) {
        builder.directive(&comment.text).map_err(|error| file.at_line(comment.number, error))?;
    }
    let checker = builder.finish();
    let failure = match checker.check(output, NO_VARIABLES) {
        Ok(true) => return Ok(()),
        Ok(false) => checker.explain(output, NO_VARIABLES).map(|(_, explanation)| explanation),
        Err(error) => Err(error),
    };
    let explanation = failure.unwrap_or_else(|error| error.to_string());
    let message =
        format!("the output on {} does not match the directives:\n{}", target.name, explanation.trim_end());
    Err(file.at_entity(index, None, message))
}
