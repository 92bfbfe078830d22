//! Connects the legality rules, the selector and the emitter.

use std::sync::Arc;

use cranelift_codegen::ir::Type;
use eyot_ir::tuning::{AddressingModes, Displacement, LoopAddressing, Tuning};
use eyot_ir::{Policy, Result};
use eyot_machine::abi::Conventions;
use eyot_machine::backend::{Backend, Emitter, Settings};

use crate::abi::Target;
use crate::frame::RecordFrame;

pub(crate) fn new(settings: &Settings) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(Target::new(settings)))
}

impl Backend for Target {
    fn policy(&self) -> &dyn Policy {
        &self.extensions
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        eyot_machine::emitter(self, RecordFrame::new)
    }

    fn tuning(&self) -> Option<Tuning> {
        let loops = LoopAddressing {
            modes,
            reach: 2040,
            post_increments: false,
            registers: 16,
            product_registers: 4,
        };
        Some(Tuning { registers: self.registers().counts(), loops, widens_parameters: false })
    }
}

fn modes(ty: Type) -> AddressingModes {
    let displacement = if ty.is_vector() { Displacement::Never } else { Displacement::WithoutIndex };
    AddressingModes { index_shifts: &[], displacement }
}
