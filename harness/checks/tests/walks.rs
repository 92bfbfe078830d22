//! Random loops that step through memory, on the backends that rewrite their addresses.

use anyhow::Result;
use eyot_checks::differential::{Differential, setting};
use eyot_checks::targets;
use eyot_generator::Dice;
use eyot_generator::cases::walks;

/// The other machines' addressing modes. POWER has two sets.
const RISC: &str = "^aarch64 regalloc_checker opt_level=speed,^armv7 regalloc_checker opt_level=speed,^powerpc64le regalloc_checker opt_level=speed,\
                    ^powerpc64le power9 regalloc_checker opt_level=speed,^sparc64 regalloc_checker opt_level=speed,\
                    ^riscv64 has_v has_zfh has_zvfh has_c has_zcb has_zba has_zbb has_zbs regalloc_checker opt_level=speed";

#[test]
fn rewritten_loops_touch_the_same_memory() -> Result<()> {
    let mut subjects = targets::compiled()?;
    subjects.retain(|subject| {
        subject.name().starts_with("x86_64 x86-64-v3 regalloc_checker")
            || targets::passes(Some(RISC), subject.name())
    });
    let first = setting("EYOT_SEED", 0) as u64;
    let seeds = first..first + setting("EYOT_CASES", 300) as u64;
    Differential { random_inputs: 12, extremes: false, share: 1 }.run(subjects, |pointer| {
        seeds
            .clone()
            .map(|seed| walks::case(&format!("walk{seed}"), pointer, &mut Dice::seeded(seed)))
            .collect()
    })
}
