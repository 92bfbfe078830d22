//! What the stock engine promises besides right results, and the settings that only its rules read.

use std::collections::HashSet;

use anyhow::{Result, anyhow, ensure};
use cranelift_codegen::ir::{ExternalName, Function, types};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_codegen::{Context, FinalizedRelocTarget, isa};
use eyot::{Compiler, Target};
use eyot_checks::differential::Differential;
use eyot_checks::{Subject, is_refused, targets};
use eyot_generator::{Case, Dice, cases, random};
use eyot_harness::clif::Choice;
use eyot_harness::testing::note;
use rayon::prelude::*;

/// The columns of `stock.tsv`, and the targets that they were measured on. That file says what unmodified Cranelift
/// 0.135 does with each basic operation. Its `ok` rests on a few values, and on Pulley only on compiling.
const MEASURED: [(&str, &str); 5] = [
    ("x86_64", "x86_64 x86-64-v3 has_avx"),
    ("aarch64", "aarch64 has_fp16"),
    ("riscv64", "riscv64 has_v has_zfh has_zfhmin has_zvfh"),
    ("s390x", "s390x"),
    ("pulley64", "pulley64"),
];

/// The cases that `stock.tsv` calls `ok` and that legalizing changes, as filters, by column.
const REWRITTEN: &[(&str, &str)] = &[
    // It has only lane 0.
    ("x86_64", "extractlane_i8x2,extractlane_i8x4,extractlane_i8x8,extractlane_i16x2,extractlane_i16x4"),
    ("x86_64", "extractlane_i32x2"),
    // It tests the whole register, junk included.
    (
        "x86_64",
        "vany_true_i8x2,vany_true_i8x4,vany_true_i8x8,vany_true_i16x2,vany_true_i16x4,vany_true_i32x2",
    ),
    ("x86_64", "vany_true_f16x2,vany_true_f16x4,vany_true_f32x2"),
    // It loses a half if both are the same SSA value.
    ("x86_64", "atomic_store_i128"),
    // It writes.
    ("x86_64", "atomic_load_i128"),
    // It fails a debug assertion.
    ("aarch64", "fcvt_from_uint_f32x2,fcvt_from_sint_f32x2"),
    // Its swap loses updates, and its other loops may never succeed.
    ("riscv64", "atomic_cas_i8,atomic_cas_i16,atomic_rmw_i8,atomic_rmw_i16"),
    // Its constant may misalign the code.
    ("riscv64", "const_i8x2$"),
    // Its gathers read past the vector on a longer machine.
    ("riscv64", "^shuffle,^swizzle"),
    // It takes 256 to 0.
    ("s390x", "fcvt_to_uint_sat_i8_"),
    // It does not trap on the minimum over -1.
    ("pulley64", "sdiv_i8,sdiv_i16"),
    // Each of these loads or stores an i128, and it ignores the offset.
    ("pulley64", "i128,iconcat"),
];

fn stock(line: &str) -> Result<Target> {
    Ok(Choice::of(&format!("{line} engine=stock")).resolve()?.target)
}

fn legalized(target: &Target, function: &Function) -> Result<Function> {
    let mut function = function.clone();
    Compiler::new(target).legalize(&mut function)?;
    Ok(function)
}

fn one_in(share: u32, mut cases: Vec<Case>) -> Vec<Case> {
    cases.retain(|case| Dice::named(&case.name()).below(share) == 0);
    cases
}

fn accepted<'a>(target: &'a Target, cases: &'a [Case]) -> impl Iterator<Item = &'a Function> {
    cases.iter().flat_map(|case| &case.functions).filter(|function| !is_refused(target, function))
}

fn seeded(pointer: types::Type, count: u64) -> impl Iterator<Item = Case> {
    (0..count).map(move |seed| random::case(&format!("seed{seed}"), pointer, &mut Dice::seeded(seed)))
}

#[test]
fn what_stock_gets_right_is_unchanged() -> Result<()> {
    let functions: Vec<Function> =
        cases::basic(types::I64).into_iter().flat_map(|case| case.functions).collect();
    let table = include_str!("stock.tsv");
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split('\t').collect()).collect();
    let names: HashSet<String> = functions.iter().map(|function| function.name.to_string()).collect();
    let unknown: Vec<_> =
        rows[1..].iter().map(|row| row[0]).filter(|name| !names.contains(&format!("%{name}"))).collect();
    ensure!(unknown.is_empty(), "`stock.tsv` has rows for no case: {unknown:?}");
    let mut surprises = Vec::new();
    for (column, line) in MEASURED {
        let (target, index) =
            (stock(line)?, rows[0].iter().position(|&head| head == column).expect("a column"));
        let right: HashSet<&str> = rows.iter().filter(|row| row[index] == "ok").map(|row| row[0]).collect();
        let mut unchanged = 0;
        for function in &functions {
            let name = &function.name.to_string()[1..];
            if right.contains(name) {
                let is_unchanged = legalized(&target, function)? == *function;
                let names_it =
                    |&(other, filter): &(&str, &str)| other == column && targets::passes(Some(filter), name);
                unchanged += usize::from(is_unchanged);
                surprises.extend(
                    (is_unchanged == REWRITTEN.iter().any(names_it)).then(|| format!("{column}: {name}")),
                );
            }
        }
        note(format_args!("{column}: {unchanged} of {} cases are unchanged", right.len()));
    }
    ensure!(surprises.is_empty(), "`REWRITTEN` is wrong about {}", surprises.join(", "));
    Ok(())
}

#[test]
fn legalizing_again_changes_nothing() -> Result<()> {
    let cases: Vec<Case> =
        one_in(24, cases::operations(types::I64)).into_iter().chain(seeded(types::I64, 12)).collect();
    MEASURED.par_iter().try_for_each(|&(machine, line)| {
        let target = stock(line)?;
        // On RISC-V, `legalize` refuses a frame that Cranelift would probe in a loop.
        let is_legalizable = |function: &&Function| {
            machine != "riscv64" || function.sized_stack_slots.values().all(|slot| slot.size < 8192)
        };
        for function in accepted(&target, &cases).filter(is_legalizable) {
            let once = legalized(&target, function)?;
            ensure!(legalized(&target, &once)? == once, "{} on {line} changes again", function.name);
        }
        Ok(())
    })
}

/// Cranelift's default flags lack two that Eyot's have, and its x86-64 has only SSE2.
#[test]
fn a_users_own_context_compiles_legalized_code_with_no_library() -> Result<()> {
    ["x86_64", "aarch64-apple-darwin", "riscv64", "s390x", "pulley32", "pulley64be"].par_iter().try_for_each(
        |name| {
            let mut flags = settings::builder();
            flags.set("opt_level", "speed")?;
            flags.enable("preserve_frame_pointers")?;
            let mut isa = isa::lookup_by_name(name)?;
            if *name == "x86_64" {
                isa.enable("has_cmpxchg16b")?;
            }
            let isa = isa.finish(Flags::new(flags))?;
            let (target, pointer) = (Target::from_isa(isa.clone())?, isa.pointer_type());
            let cases = [one_in(24, cases::operations(pointer)), one_in(6, cases::control(pointer))].concat();
            for function in accepted(&target, &cases) {
                let mut context = Context::for_function(legalized(&target, function)?);
                let code = context.compile(&*isa, &mut Default::default());
                let code = code.map_err(|error| anyhow!("{} on {name}: {}", function.name, error.inner))?;
                let is_libcall =
                    |to: &_| matches!(to, FinalizedRelocTarget::ExternalName(ExternalName::LibCall(_)));
                let calls_library =
                    code.buffer.relocs().iter().any(|relocation| is_libcall(&relocation.target));
                ensure!(!calls_library, "{} on {name} calls a library", function.name);
            }
            Ok(())
        },
    )
}

fn subjects(lines: &[&str], settings: &str) -> Result<Vec<Subject>> {
    lines
        .iter()
        .map(|line| Subject::compiled(&format!("{line} {settings} engine=stock opt_level=speed")))
        .collect()
}

#[test]
fn signatures_that_cranelift_refuses() -> Result<()> {
    let lines = ["x86_64", "aarch64", "riscv64", "riscv64 has_v", "s390x", "pulley64"];
    let subjects = subjects(&lines, "enable_llvm_abi_extensions=false enable_multi_ret_implicit_sret=false")?;
    Differential { random_inputs: 4, extremes: false, share: 4 }
        .run(subjects, |pointer| cases::control(pointer).into_iter().chain(seeded(pointer, 60)).collect())
}

#[test]
fn canonical_nans() -> Result<()> {
    let lines = ["aarch64", "riscv64 has_zfhmin", MEASURED[2].1, "s390x", "pulley64"];
    let has_nans = |case: &Case| targets::passes(Some("^f,^sqrt,^ceil,^trunc,^nearest"), &case.name());
    Differential { random_inputs: 8, extremes: true, share: 5 }
        .run(subjects(&lines, "enable_nan_canonicalization")?, |pointer| {
            cases::operations(pointer).into_iter().filter(has_nans).collect()
        })
}

#[test]
fn half_vectors_without_half_scalars() -> Result<()> {
    let has_halves = |case: &Case| case.name().contains("f16x");
    Differential { random_inputs: 4, extremes: false, share: 8 }.run(
        subjects(&["riscv64 has_v has_zvfh"], "")?,
        |pointer| {
            cases::operations(pointer).into_iter().chain(cases::shapes(pointer)).filter(has_halves).collect()
        },
    )
}

/// No rule reads these flags, but the backends select other instructions with them.
#[test]
fn optional_extensions() -> Result<()> {
    let lines = [
        "riscv64 has_v has_zvl256b has_zfh has_zfa has_zba has_zbb has_zbc has_zbs has_zbkb has_zicond has_zca has_zcb has_zcd",
        "s390x z15",
    ];
    Differential { random_inputs: 8, extremes: true, share: 8 }.run(subjects(&lines, "")?, |pointer| {
        cases::operations(pointer).into_iter().chain(seeded(pointer, 80)).collect()
    })
}
