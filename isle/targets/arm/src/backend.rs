//! Connects the legality rules, the selector and the emitter.

use std::sync::Arc;

use eyot_ir::{Policy, Result};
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

    fn emitter(self: Arc<Self>) -> Emitter {
        eyot_machine::emitter(self, |needs, target| LinkFrame::new(needs, target, Unprotected))
    }
}
