//! Connects the legality rules, the selector and the emitter.

use std::sync::Arc;

use eyot_ir::{Error, Policy, Result};
use eyot_machine::backend::{Backend, Emitter, Settings};
use eyot_neon::frame::LinkFrame;

use crate::abi::Target;

/// Says why the backend is not for this machine, if it is not.
pub(crate) fn serves(settings: &Settings) -> Result<()> {
    settings.require_elf()?;
    match ["sign_return_address", "use_bti"].into_iter().find(|name| settings.has(name)) {
        Some(name) => Err(Error::settings(format!("the native AArch64 backend does not have `{name}`"))),
        None => Ok(()),
    }
}

pub(crate) fn new(settings: &Settings) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(Target::new(settings)))
}

impl Backend for Target {
    fn policy(&self) -> &dyn Policy {
        &self.legality
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        eyot_machine::emitter(self, LinkFrame::new)
    }
}
