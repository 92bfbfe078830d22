//! Compares the CPU time of `eyot compile` with that of `llc -O2`, on the operations that LLVM inlines for x86-64.
//!
//! It runs the command that `cargo build --release` left in the target folder.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use eyot_benches::{LLC, NATIVE, build, data, eyot_command, milliseconds_of_children, run, table, timed};

const ROUNDS: usize = 21;

fn main() -> Result<()> {
    let eyot = eyot_command()?;
    let counts = table("llvm.tsv")?;
    let inlined = counts.iter().filter(|row| row["x86_64"].parse::<usize>().is_ok());
    let inlined: HashSet<&str> = inlined.map(|row| row["name"].as_str()).collect();

    let folder = tempfile::tempdir()?;
    let clif = keep("ops64.clif", "function %", &inlined, folder.path())?;
    let llvm = keep("ops.ll", "define void @", &inlined, folder.path())?;
    let (object, mut ours) = (folder.path().join("ops.o"), Command::new(eyot));
    ours.args(["compile", "--target", NATIVE]).arg(clif).arg("-o").arg(&object);

    let (mut cpu, mut elapsed) = ([f64::INFINITY; 2], [f64::INFINITY; 2]);
    for side in (0..2 * ROUNDS).map(|round| round % 2) {
        let before = milliseconds_of_children()?;
        let (outcome, seconds) =
            timed(|| if side == 0 { run(&mut ours) } else { build(LLC, &[&llvm], &object) });
        outcome?;
        cpu[side] = cpu[side].min(milliseconds_of_children()? - before);
        elapsed[side] = elapsed[side].min(1e3 * seconds);
    }
    println!(
        "\nMilliseconds to compile {} operations, the best of {ROUNDS} alternating rounds",
        inlined.len()
    );
    println!("{:12}{:>8}{:>8}{:>8}{:>16}", "", "Eyot", "LLVM", "ratio", "times as fast");
    for (name, [eyot, llvm]) in [("CPU time", cpu), ("elapsed", elapsed)] {
        println!("{name:12}{eyot:8.1}{llvm:8.1}{:8.3}{:16.1}", eyot / llvm, llvm / eyot);
    }
    Ok(())
}

/// Copies the functions with these names from a data file, in which each name follows `opening`.
fn keep(file: &str, opening: &str, names: &HashSet<&str>, folder: &Path) -> Result<PathBuf> {
    let text = fs::read_to_string(data(file))?;
    let is_kept = |function: &&str| function.split_once('(').is_some_and(|(name, _)| names.contains(name));
    let kept: Vec<&str> = text.split(opening).filter(is_kept).collect();
    ensure!(kept.len() == names.len(), "{file} lacks some of the operations");
    let path = folder.join(file);
    fs::write(&path, opening.to_owned() + &kept.join(opening))?;
    Ok(path)
}
