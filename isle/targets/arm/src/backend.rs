//! Connects the legality rules, the selector and the emitter.

use std::sync::Arc;

use cranelift_codegen::ir::Type;
use eyot_ir::tuning::{AddressingModes, Displacement, LoopAddressing, Tuning};
use eyot_ir::{Policy, Result};
use eyot_machine::abi::Conventions;
use eyot_machine::backend::{Backend, Emitter, Settings};
use eyot_neon::Unprotected;
use eyot_neon::frame::LinkFrame;

use crate::abi::Target;

pub(crate) fn new(settings: &Settings) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(Target::new(settings)))
}

impl Backend for Target {
    fn policy(&self) -> &dyn Policy {
        &self.legality
    }

    fn tuning(&self) -> Option<Tuning> {
        let loops =
            LoopAddressing { modes, reach: 255, post_increments: false, registers: 8, product_registers: 1 };
        Some(Tuning { registers: self.registers().counts(), loops, widens_parameters: false })
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        eyot_machine::emitter(self, |needs, target| LinkFrame::new(needs, target, Unprotected))
    }
}

fn modes(ty: Type) -> AddressingModes {
    match (ty.is_int(), ty.bytes()) {
        (true, 4) => AddressingModes { index_shifts: &[0, 1, 2], displacement: Displacement::WithoutIndex },
        (true, _) => AddressingModes { index_shifts: &[0], displacement: Displacement::WithoutIndex },
        (false, _) => AddressingModes { index_shifts: &[], displacement: Displacement::Never },
    }
}
