//! Times real programs on Eyot's code and Cranelift's in Wasmtime, with and without inlining, and on LLVM's. An argument
//! selects the programs whose names contain it.

mod build_wasm;
mod cache;
mod list;
mod wasm2c;

use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use eyot::WasmtimeEngine;
use eyot_benches::print_summary;
use nix::time::ClockId;
use wasmtime::{Config, Engine, Inlining, Linker, Module, Store};
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;

use crate::wasm2c::Executable;

const ROUNDS: usize = 11;
const SIDES: [&str; 5] = ["Eyot", "stock", "Eyot+", "stock+", "LLVM"];
const RATIOS: [&str; 4] = ["Eyot/stock", "Eyot+/stock+", "Eyot+/LLVM", "code size"];

fn main() -> Result<()> {
    let programs = build_wasm::chosen_programs()?;
    let executables = programs.iter().map(|(name, wasm)| Executable::new(name, wasm));
    let executables = executables.collect::<Result<Vec<_>>>()?;

    println!("\nMilliseconds of CPU time, the best of {ROUNDS} alternating rounds. A plus marks inlining.");
    println!("Code size is Eyot's as a share of stock's, without inlining.");
    print_row("program", SIDES, RATIOS);
    let mut rows = Vec::new();
    for ((name, wasm), executable) in programs.iter().zip(&executables) {
        let modules = compile(wasm).context(*name)?;
        let times @ [eyot, stock, eyot_inlining, stock_inlining, llvm] =
            race(&modules, executable).context(*name)?;
        let size = modules[0].text().len() as f64 / modules[1].text().len() as f64;
        let ratios = [eyot / stock, eyot_inlining / stock_inlining, eyot_inlining / llvm, size];
        print_row(name, times.map(|time| format!("{time:.0}")), ratios.map(|ratio| format!("{ratio:.3}")));
        rows.push((*name, ratios));
    }
    for (column, title) in RATIOS.into_iter().enumerate() {
        print_summary(title, rows.iter().map(|(name, ratios)| (*name, ratios[column])));
    }
    Ok(())
}

fn print_row<Cell: Display>(name: &str, times: [Cell; SIDES.len()], ratios: [Cell; RATIOS.len()]) {
    let (times, ratios) = (times.map(|cell| format!("{cell:>8}")), ratios.map(|cell| format!("{cell:>14}")));
    println!("{name:12}{}{}", times.concat(), ratios.concat());
}

/// The modules of the sides that run in Wasmtime.
fn compile(wasm: &Path) -> Result<Vec<Module>> {
    let (wasm, mut modules) = (fs::read(wasm)?, Vec::new());
    for inlining in [Inlining::No, Inlining::Yes] {
        let mut config = Config::new();
        config.compiler_inlining(inlining);
        modules.push(WasmtimeEngine::new(&config)?.compile(&wasm)?);
        modules.push(Module::new(&Engine::new(&config)?, &wasm)?);
    }
    Ok(modules)
}

/// The milliseconds that each side takes. Every run must print the same.
fn race(modules: &[Module], executable: &Executable) -> Result<[f64; SIDES.len()]> {
    let (mut best, (expected, _)) = ([f64::INFINITY; SIDES.len()], executable.run()?);
    ensure!(!expected.is_empty(), "the program prints nothing");
    for side in (0..ROUNDS).flat_map(|_| 0..SIDES.len()) {
        let (output, seconds) =
            modules.get(side).map_or_else(|| executable.run(), run).context(SIDES[side])?;
        ensure!(output == expected, "the output of {} differs from LLVM's", SIDES[side]);
        best[side] = best[side].min(1e3 * seconds);
    }
    Ok(best)
}

/// What the program prints, and the seconds of CPU time that it takes.
fn run(module: &Module) -> Result<(Vec<u8>, f64)> {
    let output = MemoryOutputPipe::new(1 << 20);
    let mut store = Store::new(module.engine(), WasiCtxBuilder::new().stdout(output.clone()).build_p1());
    let mut linker = Linker::new(module.engine());
    wasmtime_wasi::p1::add_to_linker_sync(&mut linker, |system| system)?;
    let start = linker.instantiate(&mut store, module)?.get_typed_func::<(), ()>(&mut store, "_start")?;
    let before = ClockId::CLOCK_THREAD_CPUTIME_ID.now()?;
    start.call(&mut store, ())?;
    let seconds = Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now()? - before).as_secs_f64();
    Ok((output.contents().to_vec(), seconds))
}
