//! The x86-64-v3 backend. `docs/x86-64.md` describes its conventions and flags.
//!
//! How values are held:
//!
//! - `i8` to `i64` are in general registers, with junk above their width.
//! - Floats, and vectors of up to 256 bits, are in the low bytes of vector registers, with junk above.
//! - All vector instructions are VEX-encoded, so no memory operand needs alignment.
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
mod settings;
mod shuffle;
mod table;
#[cfg(test)]
mod table_test;

use std::sync::Arc;

use eyot_ir::{Policy, Result};
use eyot_machine::backend::{Backend, Emitter, Settings};

use crate::abi::Target;
use crate::frame::StackFrame;
pub use crate::settings::serves;

/// The backend, unless it cannot honour a flag.
pub fn backend(settings: &Settings) -> Result<Arc<dyn Backend>> {
    settings.check_flags()?;
    Ok(Arc::new(Target::new(settings.flags.clone())))
}

impl Backend for Target {
    fn policy(&self) -> &dyn Policy {
        &legality::Legality
    }

    fn free_index_shift(&self) -> Option<u32> {
        Some(select::MAX_INDEX_SHIFT)
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        eyot_machine::emitter(self, |needs, target| StackFrame::new(target, needs))
    }
}
