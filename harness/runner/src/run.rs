//! Executes a file's `; run:` and `; print:` lines.

use std::collections::BTreeSet;

use anyhow::Result;
use cranelift_codegen::ir::{AbiParam, Endianness, Signature};
use eyot::Target;
use eyot_reference::{Config, Datum, Evaluator, Nans};

use crate::clif::{Choice, ClifFile, Expectation, NamedTarget, RunLine, value};
use crate::execute::{Argument, Executor, Outcome, Program};
use crate::object::is_gpu;
use crate::unit::{Failure, verify};

/// The results of a set of run lines.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub passed: usize,
    pub failed: usize,
    /// Each error starts with its file and line. One error may cover many failed lines, or none.
    pub errors: Vec<String>,
    /// The output of the `; print:` lines.
    pub printed: Vec<String>,
    /// What ran each GPU target's code, since that may be hardware or a simulator.
    pub runners: BTreeSet<String>,
}

impl Report {
    pub fn absorb(&mut self, other: Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.errors.extend(other.errors);
        self.printed.extend(other.printed);
        self.runners.extend(other.runners);
    }

    fn of_error(error: impl ToString, failed: usize) -> Self {
        Self { failed, errors: vec![error.to_string()], ..Self::default() }
    }
}

/// How many `; run:` and `; print:` lines the file has.
pub fn line_count(file: &ClifFile) -> usize {
    (0..file.functions.len()).map(|index| file.run_lines(index).count()).sum()
}

/// Runs the file's lines on each target that `choice` and the file select.
pub fn run_file(file: &ClifFile, choice: &Choice, executor: &mut Executor) -> Report {
    let mut report = Report::default();
    for target in file.targets(&Choice { is_for_running: true, ..choice.clone() }) {
        report.absorb(match target {
            Ok(target) => run_on(file, &target, executor),
            Err(error) => Report::of_error(error, line_count(file)),
        });
    }
    report
}

/// Compiles the file for `target`, and runs its lines on that code.
pub fn run_on(file: &ClifFile, target: &NamedTarget, executor: &mut Executor) -> Report {
    let name = &target.name;
    let mut run = || -> Result<Report> {
        let file = file.for_target(&target.target)?;
        let program = Program::compile(&target.target, &file.functions);
        let (runner, mut report) = (target.runner()?.careful(), Report::default());
        if is_gpu(&target.target) {
            report.runners.insert(format!("{} ran on {runner}", target.target.triple().architecture));
        }
        let mut loaded = executor.load_on(runner, &program)?;
        for index in 0..file.functions.len() {
            if let Some(failure) = program.failure(index) {
                let error = file.at_entity(index, failure.entity, format_args!("{failure} (on {name})"));
                report.absorb(Report::of_error(error, file.run_lines(index).count()));
                continue;
            }
            check_lines(&file, index, name, &mut report, |line| {
                let arguments: Vec<_> = line.arguments.iter().map(|bytes| Argument::Bytes(bytes)).collect();
                match loaded.call(index, &arguments, &mut []).map_err(|error| format!("{error:#}"))? {
                    Outcome::Returned(results) => Ok(results),
                    other => Err(other.to_string()),
                }
            });
        }
        Ok(report)
    };
    run().unwrap_or_else(|error| {
        Report::of_error(
            format!("{}: cannot run on {name}: {error:#}", file.path().display()),
            line_count(file),
        )
    })
}

/// The NaNs that CLIF allows under a target's flags.
pub fn allowed_nans(target: &Target) -> Nans {
    if target.flags().enable_nan_canonicalization() { Nans::Canonical } else { Nans::Any }
}

/// Runs the file's lines on the reference evaluator, as a machine with the pointers, byte order and NaNs of `target`.
pub fn interpret(file: &ClifFile, target: &Target) -> Report {
    for (index, function) in file.functions.iter().enumerate() {
        let check = |()| {
            eyot_legalize::check(function)
                .map_err(|error| Failure { entity: error.entity(), message: error.to_string() })
        };
        if let Err(failure) = verify(target, function).and_then(check) {
            return Report::of_error(file.at_entity(index, failure.entity, &failure), line_count(file));
        }
    }
    let is_big = target.triple().endianness() == Ok(target_lexicon::Endianness::Big);
    let config = Config {
        pointer: target.pointer_type(),
        byte_order: if is_big { Endianness::Big } else { Endianness::Little },
        nans: allowed_nans(target),
        ..Config::default()
    };
    let mut evaluator = Evaluator::new(&file.functions, config);
    let mut report = Report::default();
    for (index, function) in file.functions.iter().enumerate() {
        check_lines(file, index, "the reference evaluator", &mut report, |line| {
            let params = function.signature.params.iter().zip(&line.arguments);
            let arguments: Vec<_> =
                params.map(|(param, bytes)| Datum::from_le_bytes(param.value_type, bytes)).collect();
            let results = evaluator.call(index, &arguments).map_err(|stop| format!("stopped: {stop}"))?;
            let results: Vec<_> = results.iter().map(Datum::to_le_bytes).collect();
            // Where CLIF allows several results, the expected one is right if it is among them.
            match &line.expectation {
                Expectation::Equal(expected) | Expectation::Different(expected)
                    if results
                        .iter()
                        .zip(expected)
                        .all(|(allowed, bytes)| allowed.first_difference(bytes).is_none()) =>
                {
                    Ok(expected.clone())
                }
                _ => Ok(results.into_iter().map(|result| result.bits).collect()),
            }
        });
    }
    report
}

/// Checks the lines under function `index`, getting the results of each from `call`.
fn check_lines(
    file: &ClifFile,
    index: usize,
    machine: &str,
    report: &mut Report,
    mut call: impl FnMut(&RunLine) -> Result<Vec<Vec<u8>>, String>,
) {
    let function = &file.functions[index];
    let Signature { params, returns, .. } = &function.signature;
    let show = |results: &[Vec<u8>]| match list(results, returns) {
        text if returns.len() == 1 => text,
        text => format!("[{text}]"),
    };
    for (comment, line) in file.run_lines(index) {
        let verdict = line.and_then(|line| {
            let invocation = || format!("{}({})", function.name, list(&line.arguments, params));
            let fail = |what: String| format!("{} {what} (on {machine})", invocation());
            let results = call(&line).map_err(fail)?;
            match &line.expectation {
                Expectation::Print => report.printed.push(format!("{} -> {}", invocation(), show(&results))),
                Expectation::Equal(expected) if results != *expected => {
                    return Err(fail(format!("returned {}, and not {}", show(&results), show(expected))));
                }
                Expectation::Different(excluded) if results == *excluded => {
                    return Err(fail(format!("returned {}, which it should not", show(&results))));
                }
                _ => report.passed += 1,
            }
            Ok(())
        });
        if let Err(message) = verdict {
            report.absorb(Report::of_error(file.at_line(comment.number, message), 1));
        }
    }
}

fn list(values: &[Vec<u8>], params: &[AbiParam]) -> String {
    let values = values.iter().zip(params).map(|(bytes, param)| value::display(bytes, param.value_type));
    values.collect::<Vec<_>>().join(", ")
}
