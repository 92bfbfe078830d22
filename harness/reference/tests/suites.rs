//! The evaluator agrees with the `test interpret` files among Cranelift's run tests, where those are present.

use std::fs;
use std::path::Path;

use cranelift_codegen::ir::types;
use cranelift_reader::{Comparison, ParseOptions, RunCommand, parse_run_command, parse_test};
use eyot_reference::{Config, Datum, Evaluator};

/// Checks every run line of `text`, and returns how many there are.
fn check_file(path: &Path, text: &str, failures: &mut Vec<String>) -> usize {
    let file =
        parse_test(text, ParseOptions::default()).unwrap_or_else(|e| panic!("{}: {e}", path.display()));
    let targets: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("target ")).collect();
    let is_32_bit = !targets.is_empty() && targets.iter().all(|target| target.starts_with("pulley32"));
    let pointer = if is_32_bit { types::I32 } else { types::I64 };
    let functions = file.functions.iter().map(|(function, _)| function);
    let mut evaluator = Evaluator::new(functions, Config { pointer, ..Config::default() });
    let mut lines = 0;
    for (index, (function, details)) in file.functions.iter().enumerate() {
        for comment in &details.comments {
            let Some(RunCommand::Run(call, comparison, expected)) =
                parse_run_command(comment.text, &function.signature).unwrap()
            else {
                continue;
            };
            let parameters = function.signature.params.iter().zip(&call.args);
            let arguments: Vec<_> =
                parameters.map(|(p, x)| Datum::from_data_value(p.value_type, x)).collect();
            let passed = evaluator.call(index, &arguments).map(|results| {
                let equal = results.iter().zip(&expected).all(|(result, expected)| result.admits(expected));
                // Only a NaN may have free bits.
                let vague = results.iter().any(|result| {
                    let may_be_free = result.ty().lane_type().is_float();
                    result.lanes().iter().any(|lane| lane.free != 0 && (!may_be_free || lane.bits == 0))
                });
                (equal == (comparison == Comparison::Equals) && !vague, results)
            });
            lines += 1;
            match passed {
                Ok((true, _)) => {}
                Ok((false, results)) => {
                    failures.push(format!("{}: {}: {}", path.display(), comment.text, results[0]))
                }
                Err(stop) => failures.push(format!("{}: {}: {stop}", path.display(), comment.text)),
            }
        }
    }
    lines
}

#[test]
fn cranelift_run_tests() {
    const FOLDER: &str = "../shared/upstream/runtests";
    let Ok(entries) = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(FOLDER)) else {
        return eprintln!("skipped: Cranelift's run tests are not in {FOLDER}");
    };
    let (mut lines, mut failures) = (0, Vec::new());
    for path in entries.map(|entry| entry.unwrap().path()) {
        let text = fs::read_to_string(&path).unwrap();
        if text.lines().any(|line| line == "test interpret") {
            lines += check_file(&path, &text, &mut failures);
        }
    }
    assert!(
        lines > 0 && failures.is_empty(),
        "{} of {lines} failed:\n{}",
        failures.len(),
        failures.join("\n")
    );
}
