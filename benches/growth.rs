//! Measures how compile time and peak memory grow from 10,000 to 100,000 instructions.

use anyhow::Result;
use cranelift_codegen::ir::Function;
use eyot::{Compiler, ErrorKind, Target};
use eyot_benches::{NATIVE, Shape, timed};
use eyot_harness::clif::Choice;
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const SIZES: [usize; 2] = [10_000, 100_000];
const ROUNDS: usize = 5;

fn main() -> Result<()> {
    println!(
        "\nCompiling {} and {} instructions for {NATIVE}, the best of {ROUNDS} rounds",
        SIZES[0], SIZES[1]
    );
    println!(
        "{:17}{:8}{:>20}{:>8}{:>20}{:>8}",
        "shape", "engine", "milliseconds", "growth", "peak heap, MiB", "growth"
    );
    for shape in [Shape::StraightLine, Shape::ManyBlocks, Shape::ConditionalSums, Shape::F16Vectors] {
        let functions = SIZES.map(|size| shape.function(size, 1));
        for engine in ["native", "stock"] {
            let target = Choice::of(&format!("{NATIVE} engine={engine}")).resolve()?.target;
            let row = match growth(&target, &functions) {
                // Without F16C, the stock engine needs dozens of instructions for each f16 operation.
                Err(error) if error.kind() == ErrorKind::Limit => format!("  {error}"),
                row => row?,
            };
            println!("{:17}{engine:8}{row}", format!("{shape:?}"));
        }
    }
    Ok(())
}

fn growth(target: &Target, functions: &[Function; 2]) -> eyot::Result<String> {
    let mut compilers = [(); 2].map(|()| Compiler::new(target));
    let (mut mebibytes, mut milliseconds) = ([0.0; 2], [f64::INFINITY; 2]);
    for size in [0, 1] {
        HEAP.reset_peak_usage();
        let before = HEAP.current_usage();
        compilers[size].compile(&functions[size])?;
        mebibytes[size] = (HEAP.peak_usage() - before) as f64 / f64::from(1 << 20);
    }
    // The sizes alternate and their rounds take about equally long, so that a busy machine slows both alike.
    for size in (0..2 * ROUNDS).map(|round| round % 2) {
        let repeats = SIZES[1] / SIZES[size];
        let (result, seconds) =
            timed(|| (0..repeats).try_for_each(|_| compilers[size].compile(&functions[size]).map(drop)));
        result?;
        milliseconds[size] = milliseconds[size].min(seconds * 1e3 / repeats as f64);
    }
    let columns = |[small, large]: [f64; 2]| format!("{small:10.1}{large:10.1}{:7.1}x", large / small);
    Ok(columns(milliseconds) + &columns(mebibytes))
}
