//! Every listed case agrees with the reference evaluator, on every target.

use anyhow::Result;
use cranelift_codegen::ir::{Type, types};
use eyot_checks::differential::Differential;
use eyot_checks::{Subject, targets};
use eyot_generator::{Case, cases};
use eyot_harness::clif::ClifFile;
use eyot_harness::testing::in_shared;

fn subjects() -> Result<Vec<Subject>> {
    Ok(targets::compiled()?.into_iter().chain(targets::minimal()?).collect())
}

fn check(share: usize, list: impl Fn(Type) -> Vec<Case>) -> Result<()> {
    Differential { random_inputs: 24, extremes: true, share }.run(subjects()?, list)
}

#[test]
fn operations() -> Result<()> {
    check(4, cases::operations)
}

#[test]
fn constants() -> Result<()> {
    check(8, cases::constants)
}

#[test]
fn shapes() -> Result<()> {
    Differential { random_inputs: 4, extremes: false, share: 600 }.run(targets::compiled()?, cases::shapes)
}

#[test]
fn conversions() -> Result<()> {
    check(2, cases::conversions)
}

#[test]
fn control() -> Result<()> {
    check(4, cases::control)
}

#[test]
fn shared_files() -> Result<()> {
    let Some(folder) = in_shared("coverage") else { return Ok(()) };
    check(1, |pointer| {
        let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
        let mut optimizer = read("optimizer.clif");
        if pointer == types::I32 {
            optimizer = optimizer.replace("(i64) {", "(i32) {").replace("(v0: i64)", "(v0: i32)");
        }
        let texts = [read(&format!("cases{}.clif", pointer.bits())), optimizer];
        let functions = texts.iter().flat_map(|text| ClifFile::parse("coverage", text).unwrap().functions);
        functions.map(|function| Case::adopt(function, 512)).collect()
    })
}
