//! Connects the legality rules, the selector and the emitter.

use std::sync::Arc;

use eyot_ir::{Policy, Result};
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

    fn emitter(self: Arc<Self>) -> Emitter {
        eyot_machine::emitter(self, ChainFrame::new)
    }
}
