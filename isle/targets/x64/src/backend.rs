//! Connects the legality rules, the selector and the emitter.

use std::sync::Arc;

use eyot_ir::tuning::{AddressingModes, Displacement, LoopAddressing, Tuning};
use eyot_ir::{Policy, Result};
use eyot_machine::abi::Conventions;
use eyot_machine::backend::{Backend, Emitter, Settings};

use crate::abi::Target;
use crate::frame::StackFrame;
use crate::legality;

pub(crate) fn new(settings: &Settings) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(Target::new(settings)))
}

impl Backend for Target {
    fn policy(&self) -> &dyn Policy {
        &legality::Legality
    }

    fn tuning(&self) -> Option<Tuning> {
        let loops = LoopAddressing {
            modes: |_| AddressingModes { index_shifts: &[0, 1, 2, 3], displacement: Displacement::Always },
            reach: i32::MAX.cast_unsigned(),
            post_increments: false,
            registers: 12,
            product_registers: 3,
        };
        Some(Tuning { registers: self.registers().counts(), loops, widens_parameters: true })
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        eyot_machine::emitter(self, |needs, target| StackFrame::new(target, needs))
    }
}
