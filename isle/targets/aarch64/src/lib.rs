//! The AArch64 backend. `docs/arm.md` describes its conventions and flags, and `eyot-neon` has most of its rules.
//!
//! How values are held:
//!
//! - `i8` to `i64` are in general registers, with junk above their width.
//! - Floats, and vectors of up to 128 bits, are in the low bytes of vector registers, with junk above. An operation
//!   on up to 64 bits uses the D form of its instruction.
//! - X16 and X17 are never allocated, and may change in any instruction.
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
use eyot_machine::backend::{Backend, Emitter, Settings, refusal};
use eyot_neon::frame::LinkFrame;

use crate::abi::Target;

/// Says why the backend is not for this machine, if it is not.
pub fn serves(settings: &Settings) -> Result<()> {
    settings.require_elf()?;
    match ["sign_return_address", "use_bti"].into_iter().find(|name| settings.has(name)) {
        Some(name) => Err(refusal(format!("the native AArch64 backend does not have `{name}`"))),
        None => Ok(()),
    }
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
