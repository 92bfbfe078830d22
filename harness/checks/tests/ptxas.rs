//! NVIDIA's assembler accepts the PTX, which the simulator alone cannot vouch for.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use cranelift_codegen::ir::{Function, types};
use eyot_checks::targets::OPT_LEVELS;
use eyot_checks::{Subject, kernels};
use eyot_generator::kernels::Kernel;
use eyot_generator::{Case, Dice, cases, random};
use eyot_harness::object;
use eyot_harness::testing::has_program;
use eyot_harness::unit::Unit;
use rayon::prelude::*;

const CASES_IN_A_MODULE: usize = 100;

fn accept(version: &str, ptx: &[u8]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("cases.ptx"), ptx)?;
    let arguments = ["-c", "-O0", "-arch", version, "cases.ptx"];
    let output = Command::new("ptxas").args(arguments).current_dir(&folder).output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success() && errors.is_empty(), "in {}: {errors}", folder.keep().display());
    Ok(())
}

fn assemble(version: &str, cases: impl Fn(&Subject) -> Vec<Case>) -> Result<()> {
    if !has_program("ptxas") {
        return Ok(());
    }
    let subject = Subject::compiled(&format!("nvptx64 {version}"))?;
    let (target, cases) = (subject.target().expect("it is compiled"), cases(&subject));
    ensure!(!cases.is_empty());
    cases.par_chunks(CASES_IN_A_MODULE).try_for_each(|cases| {
        let functions: Vec<Function> = cases.iter().flat_map(|case| case.functions.clone()).collect();
        let units: Vec<Unit> =
            Unit::compile_all(target, &functions, false).into_iter().collect::<Result<_, _>>()?;
        accept(version, &object::write(target, &units)?)
    })
}

#[test]
fn basic_operations() -> Result<()> {
    assemble("sm_90", |_| cases::basic(types::I64))
}

#[test]
fn calls_and_branches_at_each_type() -> Result<()> {
    assemble("sm_90", |_| cases::control(types::I64).into_iter().step_by(7).collect())
}

#[test]
fn random_functions_for_the_earliest_version() -> Result<()> {
    assemble("sm_70", |subject| {
        let case = |seed| {
            random::case_without(subject.lacks(), &format!("seed{seed}"), types::I64, &mut Dice::seeded(seed))
        };
        (0..30).map(case).collect()
    })
}

#[test]
fn cooperative_kernels() -> Result<()> {
    if !has_program("ptxas") {
        return Ok(());
    }
    (0..24).into_par_iter().try_for_each(|seed| {
        let (version, level) = (["sm_70", "sm_90"][seed % 2], OPT_LEVELS[seed / 2 % 2]);
        let kernel = Kernel::random(&mut Dice::seeded(seed as u64));
        accept(version, &kernels::compile(&format!("nvptx64 {version} {level}").parse()?, &kernel)?)
    })
}
