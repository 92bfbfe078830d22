//! The little-endian POWER backend, for ELFv2. `docs/power.md` describes its conventions and flags, and `eyot-risc`
//! has many of its rules.
//!
//! How values are held:
//!
//! - `i8` to `i64` are in general registers, with junk above their width.
//! - `f32` and `f64` are in float registers, both in the format of an f64. An `f16` is the low bits of one.
//! - `f128` and vectors are in vector registers. One of up to 64 bits is at the low end of the left doubleword.
//! - R0, R11 and R12 are never allocated, and may change in any instruction.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod abi;
mod encode;
mod encoding;
mod frame;
mod legality;
mod print;
mod registers;
mod select;
mod sequences;
mod shuffle;
mod table;
#[cfg(test)]
mod table_test;

use std::sync::Arc;

use eyot_ir::{Policy, Result};
use eyot_machine::backend::{Backend, Emitter, Settings};

use crate::abi::Target;
use crate::frame::ChainFrame;

/// The architecture's own flags, and their defaults.
pub const FLAGS: &[(&str, bool)] = &[("power9", false)];

/// The backend, unless it cannot honour a flag.
pub fn backend(settings: &Settings) -> Result<Arc<dyn Backend>> {
    settings.require_elf()?;
    settings.check_flags()?;
    Ok(Arc::new(Target::new(settings)))
}

impl Backend for Target {
    fn policy(&self) -> &dyn Policy {
        &self.legality
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        eyot_machine::emitter(self, ChainFrame::new)
    }
}
