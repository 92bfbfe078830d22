//! Times Eyot's code for 30 loops against that of `llc -O2`, on the same data in the same process: for x86-64, and for
//! Wasm in Wasmtime. An argument selects the targets whose names contain it.

mod native;
mod wasm;

use anyhow::{Context, Result, ensure};
use cranelift_codegen::ir::Type;
use eyot_benches::{LOOP_SIZES, NATIVE, geometric_mean, is_chosen, operand, table};
use eyot_harness::clif::value;
use fastrand::Rng;

/// Small enough that a loop's operands and results stay in the first-level cache.
const OPERAND_BYTES: usize = 4096;
/// No loop's result is more than four times as wide as its operand.
const RESULT_BYTES: usize = 4 * OPERAND_BYTES;
/// Where the results and the three operands are in a side's memory.
const OFFSETS: [usize; 4] = [0, RESULT_BYTES, RESULT_BYTES + OPERAND_BYTES, RESULT_BYTES + 2 * OPERAND_BYTES];
const MEMORY_BYTES: usize = RESULT_BYTES + 3 * OPERAND_BYTES;
const ROUNDS: usize = 31;
const CALLS_PER_ROUND: usize = 200;

/// One compiler's loops. Each takes the four addresses, and the number of iterations.
trait Side {
    fn memory(&mut self) -> &mut [u8];
    /// The seconds that a round of calls takes.
    fn round(&mut self, name: &str, iterations: usize) -> Result<f64>;
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    if is_chosen(NATIVE) {
        report(NATIVE, "x86_64", native::sides(folder.path())?)?;
    }
    if is_chosen("wasm32") {
        report("wasm32", "wasm32", wasm::sides(folder.path())?)?;
    }
    Ok(())
}

/// Prints the times for `target`, whose column in `llvm.tsv` is `column`. Eyot's side comes first.
fn report(target: &str, column: &str, mut sides: [impl Side; 2]) -> Result<()> {
    let counts = table("llvm.tsv")?;
    let (mut all, mut inline) = (Vec::new(), Vec::new());
    println!("\nNanoseconds per iteration on {target}, the best of {ROUNDS} alternating rounds");
    println!("{:32}{:>8}{:>8}{:>8}", "loop", "Eyot", "LLVM", "ratio");
    for row in table("loops.tsv")? {
        let (name, ty) = (&row["name"], value::parse_type(&row["operand"]).context("an unknown type")?);
        let [eyot, llvm] = race(&mut sides, name, ty)?;
        let calls_library = counts.iter().any(|row| row["name"] == *name && row[column] == "call");
        let remark = if calls_library { "  LLVM calls a library" } else { "" };
        println!("{name:32}{eyot:8.2}{llvm:8.2}{:8.2}{remark}", eyot / llvm);
        all.push(eyot / llvm);
        inline.extend((!calls_library).then_some(eyot / llvm));
    }
    let worst = all.iter().copied().fold(0.0, f64::max);
    let (all, inline) = (geometric_mean(all), geometric_mean(inline));
    println!("geometric mean {all:.2}; where LLVM calls no library {inline:.2}; worst {worst:.2}");
    Ok(())
}

/// The nanoseconds per iteration of each side's loop. Their results must be the same.
fn race(sides: &mut [impl Side; 2], name: &str, ty: Type) -> Result<[f64; 2]> {
    let mut random = Rng::with_seed(1);
    let operands = [(); 3]
        .map(|()| operand(ty.lane_type(), OPERAND_BYTES, LOOP_SIZES, !name.starts_with("sqrt"), &mut random));
    let memory = [vec![0; RESULT_BYTES], operands.concat()].concat();
    let (iterations, mut best) = (OPERAND_BYTES / ty.bytes() as usize, [f64::INFINITY; 2]);
    for side in (0..2 * ROUNDS).map(|round| round % 2) {
        sides[side].memory().copy_from_slice(&memory);
        best[side] = best[side].min(sides[side].round(name, iterations)?);
    }
    let [eyot, llvm] = sides.each_mut().map(Side::memory);
    ensure!(eyot == llvm, "{name}: Eyot's results differ from LLVM's");
    Ok(best.map(|seconds| seconds * 1e9 / (CALLS_PER_ROUND * iterations) as f64))
}
