//! Connects the legality rules, the selector and the emitter.

use std::sync::Arc;

use eyot_ir::tuning::{AddressingModes, Displacement, LoopAddressing, Tuning};
use eyot_ir::{Policy, Result};
use eyot_machine::abi::Conventions;
use eyot_machine::backend::{Backend, Emitter, Settings};

use crate::abi::Target;
use crate::frame::WindowFrame;

pub(crate) fn new(settings: &Settings) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(Target::new(settings)))
}

impl Backend for Target {
    fn policy(&self) -> &dyn Policy {
        &self.legality
    }

    fn tuning(&self) -> Option<Tuning> {
        let modes = |_| AddressingModes { index_shifts: &[0], displacement: Displacement::WithoutIndex };
        let loops = LoopAddressing {
            modes,
            reach: 0xfff,
            post_increments: false,
            registers: 14,
            product_registers: 3,
        };
        Some(Tuning { registers: self.registers().counts(), loops, widens_parameters: false })
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        eyot_machine::emitter(self, WindowFrame::new)
    }
}
