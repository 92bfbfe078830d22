//! The SPARC V9 backend. `docs/sparc.md` describes its conventions and flags, and `eyot-risc` has many of its rules.
//!
//! How values are held:
//!
//! - `i8` to `i64` are in general registers, with junk above their width. An `f16` is its bits.
//! - An `f64` is in one of `%d0` to `%d30`, and an `f32` in the odd half of one.
//! - An `f128` is in one of `%q32` to `%q60`, which overlap nothing else.
//! - `%g1` and `%g5` are never allocated, and may change in any instruction.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod abi;
mod conditions;
mod delay;
mod encode;
mod encoding;
mod frame;
mod legality;
mod print;
mod quads;
mod registers;
mod select;
mod sequences;
mod table;
#[cfg(test)]
mod table_test;

use std::sync::Arc;

use eyot_ir::{Policy, Result};
use eyot_machine::backend::{Backend, Emitter, Settings};

use crate::abi::Target;
use crate::frame::WindowFrame;

/// The architecture's own flags, and their defaults.
pub const FLAGS: &[(&str, bool)] = &[("has_vis3", false), ("has_fma", false), ("machine_nans", false)];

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
        eyot_machine::emitter(self, WindowFrame::new)
    }
}
