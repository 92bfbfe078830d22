//! Connects the legality rules, the selector and the emitter.

use std::sync::Arc;

use eyot_ir::tuning::LoopAddressing;
use eyot_ir::{Policy, Result};
use eyot_machine::backend::{Backend, Emitter, Settings};

use crate::abi::Target;
use crate::frame::StackFrame;
use crate::{legality, select};

pub(crate) fn new(settings: &Settings) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(Target::new(settings)))
}

impl Backend for Target {
    fn policy(&self) -> &dyn Policy {
        &legality::Legality
    }

    fn loop_addressing(&self) -> Option<LoopAddressing> {
        Some(LoopAddressing {
            max_index_shift: select::MAX_INDEX_SHIFT,
            displacements: i32::MIN.into()..=i32::MAX.into(),
            registers: 12,
            product_registers: 3,
        })
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        eyot_machine::emitter(self, |needs, target| StackFrame::new(target, needs))
    }
}
