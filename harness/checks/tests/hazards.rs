//! The faults that backends keep repeating, on every target.

use anyhow::Result;
use cranelift_codegen::ir::Type;
use eyot::{CompiledFunction, Compiler};
use eyot_checks::differential::Differential;
use eyot_checks::targets;
use eyot_generator::cases::hazards;
use eyot_generator::{Case, Dice, colocate_callees, random};
use eyot_harness::unit::Unit;

fn check(random_inputs: usize, share: usize, list: impl Fn(Type) -> Vec<Case> + Send) -> Result<()> {
    Differential { random_inputs, extremes: false, share }.run(targets::compiled()?, list)
}

#[test]
fn operands_before_an_unmapped_page() -> Result<()> {
    check(2, 12, hazards::buffer_ends)
}

#[test]
fn junk_in_unused_lanes_and_high_bits() -> Result<()> {
    check(16, 12, hazards::junk)
}

#[test]
fn spills_and_saved_registers_keep_every_bit() -> Result<()> {
    check(8, 12, hazards::spills)
}

#[test]
fn constants_that_a_loop_keeps() -> Result<()> {
    let mut subjects = targets::compiled()?;
    let keepers = "^x86_64 x86-64-v3 regalloc_checker,^aarch64 regalloc_checker opt_level=speed,\
                   ^armv7 regalloc_checker opt_level=speed,^powerpc64le regalloc_checker opt_level=speed";
    subjects.retain(|subject| targets::passes(Some(keepers), subject.name()));
    Differential { random_inputs: 8, extremes: true, share: 2 }.run(subjects, hazards::loops)
}

#[test]
fn far_branches_and_large_frames() -> Result<()> {
    check(8, 1, hazards::distances)
}

#[test]
fn extreme_offsets() -> Result<()> {
    check(2, 24, hazards::offsets)
}

#[test]
fn the_same_bytes_at_any_thread_count() -> Result<()> {
    let image = |code: &CompiledFunction| {
        (code.bytes().to_vec(), format!("{:?} {:?}", code.relocations(), code.traps()))
    };
    for subject in targets::compiled()? {
        let Some(target) = subject.target() else { continue };
        let case = |seed| {
            random::case_without(
                subject.lacks(),
                &format!("seed{seed}"),
                target.pointer_type(),
                &mut Dice::seeded(seed),
            )
        };
        let mut functions: Vec<_> = (0..5).flat_map(|seed| case(seed).functions).collect();
        functions.iter_mut().for_each(colocate_callees);
        // A compiler that has seen no other function is the yardstick for those that are reused.
        let fresh = functions.iter().map(|function| Ok(image(&Compiler::new(target).compile(function)?)));
        let fresh = fresh.collect::<Result<Vec<_>>>()?;
        for threads in [1, 3] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
            for (unit, fresh) in
                pool.install(|| Unit::compile_all(target, &functions, false)).into_iter().zip(&fresh)
            {
                let unit = unit?;
                assert!(
                    image(&unit.code) == *fresh,
                    "{} on {} with {threads} threads",
                    unit.symbol,
                    subject.name()
                );
            }
        }
    }
    Ok(())
}
