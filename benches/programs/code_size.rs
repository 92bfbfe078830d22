//! Compares the size of Eyot's RISC-V code for the real programs with stock Cranelift's, as Wasmtime compiles each. An
//! argument selects the programs whose names contain it.

mod build_wasm;
mod cache;
mod list;

use std::fs;

use anyhow::{Result, ensure};
use eyot::WasmtimeEngine;
use eyot_benches::print_summary;
use object::{Object, ObjectSymbol};
use wasmtime::{Config, Engine};

/// The programs use SIMD, which Cranelift compiles only with V.
const CPUS: [(&str, &[&str]); 2] = [
    ("RV64GV", &["has_v"]),
    ("RV64GCV with Zba, Zbb and Zbs", &["has_v", "has_zca", "has_zcd", "has_zba", "has_zbb", "has_zbs"]),
];

fn main() -> Result<()> {
    let programs = build_wasm::chosen_programs()?;
    for (cpu, flags) in CPUS {
        let config = config(flags)?;
        let (eyot, stock) = (WasmtimeEngine::new(&config)?, Engine::new(&config)?);
        println!("\nBytes of code for {cpu}\n{:12}{:>10}{:>10}{:>8}", "program", "Eyot", "stock", "ratio");
        let mut ratios = Vec::new();
        for (name, path) in &programs {
            let wasm = fs::read(path)?;
            let ours = text_bytes(&eyot.precompile(&wasm)?)?;
            let theirs = text_bytes(&stock.precompile_module(&wasm)?)?;
            println!("{name:12}{ours:10}{theirs:10}{:8.3}", ours / theirs);
            ratios.push((*name, ours / theirs));
        }
        print_summary("Eyot/stock", ratios);
    }
    Ok(())
}

#[expect(
    unsafe_code,
    reason = "Wasmtime takes a target's flags only on trust, since code that it calls depends on them"
)]
fn config(flags: &[&str]) -> Result<Config> {
    let mut config = Config::new();
    config.target("riscv64-unknown-linux-gnu")?;
    for flag in flags {
        // SAFETY: the code is only measured.
        unsafe { config.cranelift_flag_enable(flag) };
    }
    Ok(config)
}

/// The size of the Wasm functions, without the trampolines and padding that both compilers' modules have.
fn text_bytes(module: &[u8]) -> Result<f64> {
    let file = object::File::parse(module)?;
    let is_wasm = |symbol: &object::Symbol| symbol.name().is_ok_and(|name| name.contains("]::function["));
    let bytes: u64 = file.symbols().filter(is_wasm).map(|symbol| symbol.size()).sum();
    ensure!(bytes > 0, "the module names no function");
    Ok(bytes as f64)
}
