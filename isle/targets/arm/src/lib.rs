//! The ARMv7 backend: A32 with VFPv4, NEON and hardware division. `docs/arm.md` describes its conventions and flags,
//! and `eyot-neon` has most of its rules.
//!
//! How values are held:
//!
//! - `i8` to `i32` are in general registers, with junk above their width.
//! - Each float, and each vector of up to 128 bits, has a Q register to itself. It is in the low bytes, with junk above.
//! - IP is never allocated, and may change in any instruction.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod abi;
mod encode;
mod encoding;
mod immediates;
mod legality;
mod print;
mod registers;
mod select;
mod sequences;
mod table;
#[cfg(test)]
mod table_test;

use std::sync::Arc;

use eyot_ir::{Policy, Result};
use eyot_machine::abi::Conventions;
use eyot_machine::backend::{Backend, Emitter, Settings};
use eyot_neon::frame::LinkFrame;

use crate::abi::Target;

/// The architecture's own flags, and their defaults.
pub const FLAGS: &[(&str, bool)] = &[("has_fp16", false), ("flush_subnormals", false)];

/// Says why the backend is not for this machine, if it is not.
pub fn serves(settings: &Settings) -> Result<()> {
    settings.require_elf()
}

/// The backend, unless it cannot honour a flag.
pub fn backend(settings: &Settings) -> Result<Arc<dyn Backend>> {
    settings.check_flags()?;
    Ok(Arc::new(Target::new(settings)))
}

impl Backend for Target {
    fn policy(&self) -> &dyn Policy {
        &self.legality
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        eyot_machine::emitter(self, |needs, target| {
            let own = needs.func.signature.call_conv;
            let preserved = target.registers.preserved(own);
            LinkFrame::new(needs, &target.flags, &target.legality, preserved, Self::preserved_bytes(own))
        })
    }
}
