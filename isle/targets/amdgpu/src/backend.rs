//! Connects the legality rules, the selector and the emitter.

use std::sync::Arc;

use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::Flags;
use eyot_ir::{Error, Policy, Result};
use eyot_machine::backend::{Backend, Emitter, Settings};
use eyot_machine::code::Code;
use eyot_machine::{Scratch, gpu, lockstep};

use crate::abi::Target;
use crate::frame::WaveFrame;
use crate::legality::Legality;
use crate::{flow, link};

pub(crate) fn new(settings: &Settings) -> Result<Arc<dyn Backend>> {
    if !settings.has("gfx1100") {
        return Err(Error::settings("amdgcn needs `gfx1100`, its only processor".to_owned()));
    }
    Ok(Arc::new(Gfx1100 { flags: settings.flags.clone() }))
}

struct Gfx1100 {
    flags: Flags,
}

impl Gfx1100 {
    fn emitter_of(&self, is_kernel: bool) -> Emitter {
        let (mut target, mut scratch) = (Target::new(self.flags.clone(), is_kernel), Scratch::default());
        Box::new(move |func, listing| {
            let func = flow::prepare(func, &mut target);
            let mut resources = None;
            let code = lockstep::compile(&target, &func, &target.path, &mut scratch, listing, |needs| {
                let frame = WaveFrame::new(&needs, &target);
                resources = is_kernel.then(|| frame.resources(&needs)).transpose()?;
                Ok(frame)
            })?;
            let alignment = code.alignment.max(if is_kernel { link::KERNEL_ALIGNMENT } else { 1 });
            Ok(Code { alignment, resources, unwind: None, call_sites: Vec::new(), ..code })
        })
    }
}

impl Backend for Gfx1100 {
    fn policy(&self) -> &dyn Policy {
        &Legality
    }

    fn check(&self, func: &Function) -> Result<()> {
        gpu::check(func)
    }

    fn built_ins(&self) -> &'static [&'static str] {
        gpu::INTRINSIC_NAMES
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        self.emitter_of(false)
    }

    fn kernel_emitter(self: Arc<Self>) -> Option<Emitter> {
        Some(self.emitter_of(true))
    }
}
