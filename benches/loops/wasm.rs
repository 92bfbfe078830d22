//! The loops as Wasm, with 32-bit pointers, in a stock Wasmtime.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use eyot_benches::{build, compile, data, timed};
use eyot_harness::clif::ClifFile;
use wasmtime::{Engine, Instance, Memory, Module, Store};

use crate::{CALLS_PER_ROUND, MEMORY_BYTES, OFFSETS, Side};

/// The pointer-sized types in each file, which are narrowed to i32. No operation's own type matches these patterns.
const CLIF_POINTERS: [&str; 3] = ["(i64, i64, i64, i64, i64)", ": i64", "iconst.i64 "];
const LLVM_POINTERS: [&str; 4] = ["i64 %n)", "phi i64", "i64 %i", "i64 %next"];
/// LLVM 22 folds this into its load and emits invalid Wasm. A `freeze` between them prevents that, and generates no
/// code.
const MISCOMPILED: &str = "%t3 = fpext <4 x half> %t2 to <4 x double>";
const FROZEN: &str = "%same = freeze <4 x half> %t2\n%t3 = fpext <4 x half> %same to <4 x double>";

pub struct Loaded {
    store: Store<()>,
    instance: Instance,
    memory: Memory,
    start: usize,
}

fn narrowed(name: &str, pointers: &[&str]) -> Result<String> {
    let text = fs::read_to_string(data(name))?;
    Ok(pointers.iter().fold(text, |text, wide| text.replace(wide, &wide.replace("i64", "i32"))))
}

pub fn sides(folder: &Path) -> Result<[Loaded; 2]> {
    let eyot = compile(
        &"wasm32".parse()?,
        &ClifFile::parse("loops.clif", &narrowed("loops.clif", &CLIF_POINTERS)?)?,
    )?;
    let [source, object, llvm] =
        ["ll", "o", "wasm"].map(|extension| folder.join("narrow").with_extension(extension));
    fs::write(&source, narrowed("loops.ll", &LLVM_POINTERS)?.replace(MISCOMPILED, FROZEN))?;
    build("llc-22 -O2 -mtriple=wasm32-wasip1 -mattr=+simd128 -filetype=obj", &[source], &object)?;
    build(
        "clang-22 --target=wasm32-wasi -Wno-deprecated -nostartfiles -Wl,--no-entry,--export-dynamic",
        &[object],
        &llvm,
    )?;
    Ok([load(&eyot)?, load(&fs::read(llvm)?)?])
}

fn load(wasm: &[u8]) -> Result<Loaded> {
    let mut store = Store::new(&Engine::default(), ());
    let module = Module::new(store.engine(), wasm)?;
    let instance = Instance::new(&mut store, &module, &[])?;
    let memory = instance.get_memory(&mut store, "memory").context("the module has no memory")?;
    let start = memory.data_size(&store);
    memory.grow(&mut store, 1)?;
    Ok(Loaded { store, instance, memory, start })
}

impl Side for Loaded {
    fn memory(&mut self) -> &mut [u8] {
        &mut self.memory.data_mut(&mut self.store)[self.start..][..MEMORY_BYTES]
    }

    fn round(&mut self, name: &str, iterations: usize) -> Result<f64> {
        let function = self.instance.get_typed_func::<_, ()>(&mut self.store, name)?;
        let [results, x, y, z] = OFFSETS.map(|offset| (self.start + offset) as u32);
        let call = |_| function.call(&mut self.store, (results, x, y, z, iterations as u32));
        let (outcome, seconds) = timed(|| (0..CALLS_PER_ROUND).try_for_each(call));
        Ok(outcome.map(|()| seconds)?)
    }
}
