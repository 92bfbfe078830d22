//! The quick part of the proofs, and that the prover refutes wrong code. `scripts/prove` runs all the proofs.

use std::fs;

use anyhow::{Context, Result};
use cranelift_codegen::ir::{Function, InstructionData, Opcode, types};
use eyot_checks::targets::passes;
use eyot_generator::Case;
use eyot_harness::clif::{Choice, ClifFile};
use eyot_harness::testing::skip;
use eyot_ir::working::instructions;
use eyot_prover::catalog::catalog;
use eyot_prover::counterexample::filetest;
use eyot_prover::goal::Claim;
use eyot_prover::report::{Report, Status};
use eyot_prover::solver::{Answer, Solver};
use eyot_prover::strategy::{Reach, Verdict, settle};
use eyot_prover::survey::survey;
use eyot_prover::table::Table;
use eyot_prover::term::{Formula, Terms};
use indicatif::ProgressBar;

const QUICK_TABLES: &str = "^x86_64 x86-64-v3$,^armv7$,^sparc64$,^nvptx64 sm_90$,^pulley64$,^sparse32be$";
const QUICK_CASES: &str =
    "widen_,narrow_,extend_,fpromote,fdemote,^fcvt_,^load_i64,^atomic_cas_i16,^umulhi_i32$";

fn solver() -> Option<Solver> {
    Solver::new().inspect_err(|error| skip(error)).ok()
}

#[test]
fn the_conversions_of_up_to_64_bits_are_proved_for_six_tables() -> Result<()> {
    let Some(solver) = solver() else { return Ok(()) };
    let (mut entries, mut tables) = (catalog()?, Table::all()?);
    entries.retain(|entry| {
        let name = entry.case.name();
        let is_small = entry
            .case
            .operands
            .iter()
            .all(|operand| operand.ty.lane_count() <= 4 || operand.ty.bits() == 128);
        passes(Some(QUICK_CASES), &name) && is_small && !name.contains("128") && !name.starts_with("fold_")
    });
    tables.retain(|table| passes(Some(QUICK_TABLES), &table.name));
    assert_eq!(tables.len(), 6);
    let hidden = ProgressBar::hidden();
    let report = Report::new(survey(&entries, &tables, &hidden)?, &solver, &hidden)?;
    if let Some(counterexample) = report.counterexamples(&solver).next() {
        panic!("an expansion is refuted:\n{}", counterexample?.1);
    }
    for (expansion, status) in report.expansions() {
        assert!(matches!(status, Status::Proved(_)), "{}: {status:?}", expansion.entry.case.name());
    }
    assert!(report.survey.formulas.len() > 100, "the filters have left too little");
    Ok(())
}

/// A case that loads `v0` and `v1`, and stores `v9`.
fn case(operand: &str, result: &str, body: &str) -> Result<Case> {
    let text = format!(
        "function %f({operand}, {operand}) -> {result} {{\nblock0(v0: {operand}, v1: {operand}):\n{}\nreturn v9\n}}",
        body.replace("; ", "\n")
    );
    Ok(Case::wrap(ClifFile::parse("case.clif", &text)?.functions.remove(0), types::I64))
}

/// The filetest for the first goal that the solver refutes, with `legalized` as the expansion of `case`.
fn refutation(solver: &Solver, case: &Case, legalized: &Function) -> Result<Option<String>> {
    let tables = Table::all()?;
    let table = tables.iter().find(|table| table.name == "minimal64").context("no such table")?;
    let (claim, terms) = (Claim { case, table, legalized, skew: 0 }, Terms::default());
    for goal in claim.goals(&terms)?.1 {
        let formula = Formula::of(goal.violation);
        match settle(&formula, Reach::Within, solver)?.0 {
            Verdict::Proved(_) => {}
            Verdict::Refuted => return filetest(&claim, &formula, solver, Reach::Within.limit()).map(Some),
            timed_out => panic!("{timed_out:?}"),
        }
    }
    Ok(None)
}

#[test]
fn wrong_expansions_are_refuted_with_a_filetest() -> Result<()> {
    let Some(solver) = solver() else { return Ok(()) };
    let rare = "v2 = iconst.i64 0x1234_5678_9abc_def0; v3 = icmp eq v0, v2";
    let rows = [
        (
            "f64",
            "f16",
            "v9 = fdemote.f16 v0",
            "v2 = fdemote.f32 v0; v9 = fdemote.f16 v2",
            "f16 at +32: expected",
        ),
        (
            "f32",
            "f32",
            "v2 = fpromote.f64 v0; v9 = fdemote.f32 v2",
            "v9 = bitcast.f32 v0",
            "f32 at +32: expected",
        ),
        ("f32", "f32", "v9 = fneg v0", "v2 = f32const -0.0; v9 = fsub v2, v0", "f32 at +32: expected"),
        (
            "f64",
            "f64",
            "v9 = fmin v0, v1",
            "v2 = fcmp lt v0, v1; v9 = select v2, v0, v1",
            "f64 at +32: expected",
        ),
        ("f32", "i8", "v9 = fcvt_to_uint.i8 v0", "v9 = fcvt_to_uint_sat.i8 v0", "expected trap"),
        (
            "i64",
            "i64",
            "v9 = bnot v0",
            &format!("{rare}; trapnz v3, user1; v9 = bnot v0"),
            "a trap, from 0x123456789abcdef0",
        ),
        (
            "i64",
            "i64",
            "v9 = bnot v0",
            &format!("{rare}; jump block1; block1:; brif v3, block1, block2; block2:; v9 = bnot v0"),
            "a loop that does not end, from 0x123456789abcdef0",
        ),
        ("i32", "i32", "v9 = umulhi v0, v1", "v9 = smulhi v0, v1", "i32 at +32: expected"),
    ];
    for (operand, result, right, wrong, message) in rows {
        let (right, wrong) = (case(operand, result, right)?, case(operand, result, wrong)?);
        assert_eq!(refutation(&solver, &right, &right.functions[0])?, None);
        let text = refutation(&solver, &right, &wrong.functions[0])?
            .with_context(|| format!("nothing gives {message}"))?;
        assert!(text.contains(message), "{text}");
        // The filetest states the source's result, so the reference evaluator passes it.
        let file = ClifFile::parse("counterexample.clif", &text)?;
        let report = eyot_harness::run::interpret(&file, &Choice::of("pulley64").resolve()?.target);
        assert!(report.failed == 0 || message.contains("expected trap"), "{text}");
    }
    Ok(())
}

#[test]
fn undefined_lanes_and_neighbouring_bytes_must_not_be_used() -> Result<()> {
    let Some(solver) = solver() else { return Ok(()) };
    let source = case("i32x2", "i8", "v9 = vany_true v0")?;
    let change = |wanted: Opcode, change: &dyn Fn(&mut Function, _)| {
        let mut function = source.functions[0].clone();
        let inst = instructions(&function).find(|&inst| function.dfg.insts[inst].opcode() == wanted);
        change(&mut function, inst.expect("the case has it"));
        refutation(&solver, &source, &function)?.context("it is not refuted")
    };
    let padded = change(Opcode::VanyTrue, &|function, inst| {
        let arg = function.dfg.inst_args(inst)[0];
        let subvector = InstructionData::BinaryImm8 { opcode: Opcode::ExtractVector, arg, imm: 0 };
        let wide = eyot_ir::working::make_value(&mut function.dfg, subvector, types::I32X4);
        let definition = function.dfg.value_def(wide).unwrap_inst();
        function.layout.insert_inst(definition, inst);
        function.dfg.inst_args_mut(inst)[0] = wide;
    })?;
    assert!(padded.contains("expected 0x00, got 0x01"), "{padded}");
    let too_wide = change(Opcode::Load, &|function, inst| {
        let extra = eyot_ir::working::make_value(
            &mut function.stencil.dfg,
            source.functions[0].dfg.insts[inst],
            types::I32X4,
        );
        let definition = function.dfg.value_def(extra).unwrap_inst();
        function.layout.insert_inst(definition, inst);
    })?;
    assert!(too_wide.contains("an access to other bytes"), "{too_wide}");
    Ok(())
}

#[test]
fn the_cache_answers_only_for_the_same_formula() -> Result<()> {
    let Some(_) = solver() else { return Ok(()) };
    let (folder, terms) = (tempfile::tempdir()?, Terms::default());
    let path = folder.path().join("cache.jsonl");
    let square_is = |value| {
        let x = terms.variable(8);
        Formula::of((x * x).equals(x.like(value)))
    };
    let answer = |value| Ok::<_, anyhow::Error>(Solver::with_cache(&path)?.check(&square_is(value), 60)?.0);
    assert_eq!(answer(2)?, Answer::Unsatisfiable);
    // A changed record shows where the next answer comes from. Half a line follows it, as after an interruption.
    fs::write(&path, fs::read_to_string(&path)?.replace("Unsatisfiable", "TimedOut") + "{\"hash")?;
    assert_eq!(answer(2)?, Answer::TimedOut);
    assert_eq!(answer(4)?, Answer::Satisfiable);
    assert_eq!(Solver::with_cache(&path)?.check(&square_is(2), 61)?.0, Answer::Unsatisfiable);
    assert_eq!(answer(2)?, Answer::Unsatisfiable);
    assert_eq!(fs::read_to_string(&path)?.lines().count(), 4);
    Ok(())
}
