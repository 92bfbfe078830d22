//! Compares the CPU time of `eyot wasm compile` with that of a process in which plain Wasmtime precompiles the same
//! module. An argument selects the programs whose names contain it.
//!
//! It runs the command that `cargo build --release` left in the target folder. The plain process is this benchmark's own
//! executable, which has the command's allocator, compiles on as many threads, and installs no logger.

mod build_wasm;
mod cache;
mod list;

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use eyot_benches::{eyot_command, milliseconds_of_children, print_summary, run};
use wasmtime::{Engine, Precompiled};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 5;
/// The first argument of the plain process. The module and the output follow.
const PLAIN: &str = "--plain-wasmtime";

fn main() -> Result<()> {
    match &env::args_os().collect::<Vec<OsString>>()[..] {
        [_, mode, wasm, output] if mode == PLAIN => {
            Ok(fs::write(output, Engine::default().precompile_module(&fs::read(wasm)?)?)?)
        }
        _ => compare(),
    }
}

fn compare() -> Result<()> {
    let (eyot, programs, mut ratios) = (eyot_command()?, build_wasm::chosen_programs()?, Vec::new());
    println!("\nMilliseconds of CPU time over all threads, the best of {ROUNDS} alternating rounds");
    println!("{:12}{:>8}{:>10}{:>8}", "program", "Eyot", "Wasmtime", "ratio");
    for (name, wasm) in programs {
        let [ours, plain] = race(&eyot, &wasm)?;
        println!("{name:12}{ours:8.0}{plain:10.0}{:8.3}", ours / plain);
        ratios.push((name, ours / plain));
    }
    print_summary("Eyot/Wasmtime", ratios);
    Ok(())
}

fn race(eyot: &Path, wasm: &Path) -> Result<[f64; 2]> {
    let folder = tempfile::tempdir()?;
    let output = folder.path().join("module.cwasm");
    let mut sides = [Command::new(eyot), Command::new(env::current_exe()?)];
    sides[0].args(["wasm", "compile"]).arg(wasm).arg("-o").arg(&output);
    sides[1].arg(PLAIN).arg(wasm).arg(&output);
    let mut best = [f64::INFINITY; 2];
    for side in (0..2 * ROUNDS).map(|round| round % 2) {
        let before = milliseconds_of_children()?;
        run(&mut sides[side])?;
        best[side] = best[side].min(milliseconds_of_children()? - before);
        let written = Engine::detect_precompiled_file(&output)?;
        ensure!(written == Some(Precompiled::Module), "{:?} wrote no compiled module", sides[side]);
        fs::remove_file(&output)?;
    }
    Ok(best)
}
