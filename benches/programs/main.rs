//! Times real programs in Wasmtime, on its own code and on Eyot's. An argument filters the programs by name.

mod build_wasm;

use std::time::Duration;

use anyhow::{Result, ensure};
use eyot::WasmtimeEngine;
use eyot_benches::{geometric_mean, is_chosen};
use nix::time::ClockId;
use wasmtime::{Config, Engine, Linker, Module, Store};
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;

const ROUNDS: usize = 11;

fn main() -> Result<()> {
    let (eyot, stock, mut ratios) = (WasmtimeEngine::new(&Config::new())?, Engine::default(), Vec::new());
    println!("\nMilliseconds of CPU time in Wasmtime, the best of {ROUNDS} alternating rounds");
    println!("{:12}{:>8}{:>8}{:>8}{:>16}", "program", "Eyot", "stock", "ratio", "code size ratio");
    for program in build_wasm::PROGRAMS.iter().filter(|program| is_chosen(program.name)) {
        let wasm = program.wasm()?;
        let modules = [eyot.compile(&wasm)?, Module::new(&stock, &wasm)?];
        let (mut best, mut outputs) = ([f64::INFINITY; 2], [Vec::new(), Vec::new()]);
        for side in (0..2 * ROUNDS).map(|round| round % 2) {
            let seconds;
            (outputs[side], seconds) = run(&modules[side])?;
            best[side] = best[side].min(1e3 * seconds);
        }
        ensure!(outputs[0] == outputs[1] && !outputs[0].is_empty(), "{}: the outputs differ", program.name);
        let ([ours, theirs], size) = (best, modules[0].text().len() as f64 / modules[1].text().len() as f64);
        println!("{:12}{ours:8.0}{theirs:8.0}{:8.3}{size:16.2}", program.name, ours / theirs);
        ratios.push(ours / theirs);
    }
    println!("geometric mean {:.3}", geometric_mean(ratios));
    Ok(())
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
