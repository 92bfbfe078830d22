//! Compiled functions as a file: a relocatable object, a Wasm module or PTX.

use anyhow::Result;
use eyot::{Target, internals};

use crate::machines::{Execution, Machine};
use crate::unit::Unit;

/// An object that exports each of `units` under its symbol, and imports whatever else they refer to.
pub fn write(target: &Target, units: &[Unit]) -> Result<Vec<u8>> {
    Ok(internals::write_object(target, units.iter().map(|unit| unit.definition.clone()).collect())?)
}

pub fn is_gpu(target: &Target) -> bool {
    matches!(Machine::of(target).execution, Execution::Ptx | Execution::Rdna)
}

pub fn is_ptx(target: &Target) -> bool {
    matches!(Machine::of(target).execution, Execution::Ptx)
}

pub fn is_wasm(target: &Target) -> bool {
    matches!(Machine::of(target).execution, Execution::Wasmtime)
}
