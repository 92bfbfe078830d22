//! What the benchmarks share: their data, their statistics, and functions of any size.

mod native;
mod operands;
mod processes;
mod shapes;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use eyot::Target;
use eyot_harness::clif::ClifFile;
use eyot_harness::text::all_or_errors;
use eyot_harness::unit::Unit;
pub use native::libraries;
pub use operands::{KERNEL_SIZES, KERNELS, LOOP_SIZES, operand};
pub use processes::{eyot_command, milliseconds_of_children};
pub use shapes::Shape;

/// The target whose code is compared with LLVM's.
pub const NATIVE: &str = "x86_64 x86-64-v3";
/// The command that compiles LLVM IR for that target.
pub const LLC: &str = "llc-22 -O2 -mcpu=x86-64-v3 -relocation-model=pic -filetype=obj";

/// A row of a table, keyed by column name.
pub type Row = HashMap<String, String>;

pub fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("data").join(name)
}

/// The rows of a tab-separated file under `data`.
pub fn table(name: &str) -> Result<Vec<Row>> {
    let text = std::fs::read_to_string(data(name)).with_context(|| format!("cannot read {name}"))?;
    let mut lines = text.lines().map(|line| line.split('\t').map(str::to_owned));
    let columns: Vec<String> = lines.next().with_context(|| format!("{name} is empty"))?.collect();
    Ok(lines.map(|cells| columns.iter().cloned().zip(cells).collect()).collect())
}

pub fn geometric_mean(ratios: impl IntoIterator<Item = f64>) -> f64 {
    let logarithms: Vec<f64> = ratios.into_iter().map(f64::ln).collect();
    (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
}

/// Prints the geometric mean of named ratios, and the largest of them.
pub fn print_summary<'a>(title: &str, ratios: impl IntoIterator<Item = (&'a str, f64)>) {
    let ratios: Vec<_> = ratios.into_iter().collect();
    if let Some((name, worst)) = ratios.iter().max_by(|a, b| a.1.total_cmp(&b.1)) {
        let mean = geometric_mean(ratios.iter().map(|named| named.1));
        println!("{title}: geometric mean {mean:.3}, worst {worst:.3} ({name})");
    }
}

/// What `work` returns, and the seconds that it takes.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}

/// Whether to run the part called `name`: the command line has no filter, or has a word that `name` contains.
pub fn is_chosen(name: &str) -> bool {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    words.is_empty() || words.iter().any(|word| name.contains(word))
}

/// Compiles a file to an object with Eyot.
pub fn compile(target: &Target, file: &ClifFile) -> Result<Vec<u8>> {
    eyot_harness::object::write(
        target,
        &all_or_errors(file, Unit::compile_all(target, &file.functions, false))?,
    )
}

pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("the benchmark needs `{program}`"))?;
    ensure!(status.success(), "`{program}` failed");
    Ok(())
}

/// What a command writes to its standard output.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("the benchmark needs `{program}`"))?;
    ensure!(output.status.success(), "`{program}` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

/// Runs the compiler or linker command `line`. Its options go after the inputs, as libraries must.
pub fn build(line: &str, inputs: &[impl AsRef<OsStr>], output: &Path) -> Result<()> {
    let (program, options) = line.split_once(' ').context("a command has options")?;
    run(Command::new(program).args(inputs).args(options.split_whitespace()).arg("-o").arg(output))
}
