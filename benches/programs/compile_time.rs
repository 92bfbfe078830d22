//! Times Eyot and stock Cranelift on the CLIF of real programs. An argument selects the programs whose names contain it.

mod build_wasm;
mod cache;
mod clif;
mod list;

use std::time::Duration;

use anyhow::Result;
use cranelift_codegen::ir::Function;
use eyot_benches::print_summary;
use nix::time::ClockId;

use crate::clif::{Setup, Side};

const ROUNDS: usize = 5;

fn main() -> Result<()> {
    let programs = build_wasm::chosen_programs()?;
    let (setup, mut ratios) = (Setup::new()?, [("speed", Vec::new()), ("none", Vec::new())]);
    println!(
        "\nMilliseconds of CPU time to compile, with each function's best of {ROUNDS} alternating rounds"
    );
    println!(
        "{:12}{:10}{:>10}{:>8}{:>8}{:>8}",
        "program", "opt_level", "functions", "Eyot", "stock", "ratio"
    );
    for (name, wasm) in programs {
        let functions = setup.functions(&wasm)?;
        for (level, ratios) in &mut ratios {
            let [eyot, stock] = milliseconds(setup.sides(level)?, &functions)?;
            println!("{name:12}{level:10}{:10}{eyot:8.0}{stock:8.0}{:8.3}", functions.len(), eyot / stock);
            ratios.push((name, eyot / stock));
        }
    }
    for (level, ratios) in ratios {
        print_summary(&format!("opt_level={level}"), ratios);
    }
    Ok(())
}

fn milliseconds(mut sides: [Side; 2], functions: &[Function]) -> Result<[f64; 2]> {
    let now = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
    let mut best = [(); 2].map(|()| vec![Duration::MAX; functions.len()]);
    for side in (0..2 * ROUNDS).map(|round| round % 2) {
        for (function, best) in functions.iter().zip(&mut best[side]) {
            let (function, start) = (function.clone(), now()?);
            sides[side].compile(function)?;
            *best = (now()? - start).min(*best);
        }
    }
    Ok(best.map(|times| 1e3 * times.iter().sum::<Duration>().as_secs_f64()))
}
