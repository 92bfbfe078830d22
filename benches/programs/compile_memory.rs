//! Measures the peak heap of Eyot and of stock Cranelift on the CLIF of real programs. An argument selects the programs
//! whose names contain it. Counting allocations is slow, so compile time has its own benchmark.

mod build_wasm;
mod cache;
mod clif;
mod list;

use anyhow::Result;
use cranelift_codegen::ir::Function;
use eyot_benches::print_summary;
use peak_alloc::PeakAlloc;

use crate::clif::{Setup, Side};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

fn main() -> Result<()> {
    let programs = build_wasm::chosen_programs()?;
    let (setup, mut ratios) = (Setup::new()?, [("speed", Vec::new()), ("none", Vec::new())]);
    println!("\nPeak heap in MiB, as one compiler takes a program's functions in turn");
    println!("{:12}{:10}{:>8}{:>8}{:>8}", "program", "opt_level", "Eyot", "stock", "ratio");
    for (name, wasm) in programs {
        let functions = setup.functions(&wasm)?;
        for (level, ratios) in &mut ratios {
            let [eyot, stock] = setup.sides(level)?.map(|side| mebibytes(side, &functions));
            let (eyot, stock) = (eyot?, stock?);
            println!("{name:12}{level:10}{eyot:8.1}{stock:8.1}{:8.3}", eyot / stock);
            ratios.push((name, eyot / stock));
        }
    }
    for (level, ratios) in ratios {
        print_summary(&format!("opt_level={level}"), ratios);
    }
    Ok(())
}

/// The peak heap in MiB while compiling `functions`, including the copy of the current function.
fn mebibytes(mut side: Side, functions: &[Function]) -> Result<f64> {
    HEAP.reset_peak_usage();
    let before = HEAP.current_usage();
    functions.iter().try_for_each(|function| side.compile(function.clone()))?;
    Ok((HEAP.peak_usage() - before) as f64 / f64::from(1 << 20))
}
