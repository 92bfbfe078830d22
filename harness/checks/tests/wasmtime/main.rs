//! Eyot's code in Wasmtime, beside Wasmtime's own.

mod inlining;
mod reader;
mod runtime;
mod specification;

use eyot_checks::differential::setting;
use eyot_checks::smith;
use eyot_generator::Dice;
use eyot_harness::testing::host_is_native;
use rayon::prelude::*;

fn random_bytes(seed: usize) -> Vec<u8> {
    let mut dice = Dice::seeded(seed as u64);
    (0..3000).map(|_| dice.below(256) as u8).collect()
}

#[test]
fn random_modules_do_the_same() {
    if !host_is_native() {
        return;
    }
    let (first, count) = (setting("EYOT_SEED", 0), setting("EYOT_CASES", 60));
    let compare = |seed| smith::compare(&random_bytes(seed));
    assert!((first..first + count).into_par_iter().map(compare).sum::<usize>() > count);
}
