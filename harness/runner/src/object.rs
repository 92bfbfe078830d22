//! Compiled functions as a file: a relocatable object, a Wasm module or PTX.

use anyhow::Result;
use eyot::{Target, internals};
use target_lexicon::Architecture;

use crate::unit::Unit;

/// An object that exports each of `units` under its symbol, and imports whatever else they refer to.
pub fn write(target: &Target, units: &[Unit]) -> Result<Vec<u8>> {
    Ok(internals::write_object(target, units.iter().map(|unit| unit.definition.clone()).collect())?)
}

pub fn is_gpu(target: &Target) -> bool {
    matches!(target.triple().architecture, Architecture::Nvptx64 | Architecture::AmdGcn)
}

pub fn is_ptx(target: &Target) -> bool {
    target.triple().architecture == Architecture::Nvptx64
}

pub fn is_wasm(target: &Target) -> bool {
    target.triple().architecture == Architecture::Wasm32
}
