//! Connects the legality rules, the selector and the emitter.

use std::sync::Arc;

use cranelift_codegen::ir::Type;
use eyot_ir::tuning::{AddressingModes, Displacement, LoopAddressing, Tuning};
use eyot_ir::{Policy, Result};
use eyot_machine::abi::Conventions;
use eyot_machine::backend::{Backend, Emitter, Settings};

use crate::abi::Target;
use crate::frame::ChainFrame;

pub(crate) fn new(settings: &Settings) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(Target::new(settings)))
}

impl Backend for Target {
    fn policy(&self) -> &dyn Policy {
        &self.legality
    }

    fn tuning(&self) -> Option<Tuning> {
        let modes = if self.legality.power9 { |ty| modes(ty, true) } else { |ty| modes(ty, false) };
        let loops = LoopAddressing {
            modes,
            reach: 0x7fff,
            post_increments: false,
            registers: 18,
            product_registers: 3,
        };
        Some(Tuning { registers: self.registers().counts(), loops, widens_parameters: false })
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        eyot_machine::emitter(self, ChainFrame::new)
    }
}

/// Among the VSX loads and stores, only POWER9's of a whole register take a displacement.
fn modes(ty: Type, power9: bool) -> AddressingModes {
    let displaces = match ty.bytes() {
        16 => power9,
        2 => ty.is_int() || !power9,
        _ => !ty.is_vector(),
    };
    let displacement = if displaces { Displacement::WithoutIndex } else { Displacement::Never };
    AddressingModes { index_shifts: &[0], displacement }
}
