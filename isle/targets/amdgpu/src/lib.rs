//! The AMDGPU backend, for gfx1100 in waves of 32 lanes. `docs/amdgpu.md` describes its conventions.
//!
//! How values are held:
//!
//! - One of up to 32 bits is in a vector register, with junk above its width. A wider one is in four, or their first two.
//! - A *shared* one, which is the same in all lanes, is in a pair of scalar registers, or its first.
//! - The lanes of a vector lie as they do in memory.
//!
//! A function passes through `flow`, and then the machine kit in lockstep. [`link`] makes the code object.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod abi;
mod constants;
mod encode;
mod encoding;
mod flow;
mod frame;
mod groups;
mod hazards;
mod legality;
pub mod link;
mod print;
mod registers;
mod scalar_spills;
mod select;
mod sequences;
mod sources;
mod table;
#[cfg(test)]
mod table_test;
mod traps;

use std::sync::Arc;

use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::Flags;
use eyot_ir::{Policy, Result};
use eyot_machine::backend::{Backend, Emitter, Settings, refusal};
use eyot_machine::code::Code;
use eyot_machine::{Scratch, gpu, lockstep};

use crate::abi::Target;
use crate::frame::WaveFrame;
use crate::legality::Legality;

/// The architecture's own flags, and their defaults.
pub const FLAGS: &[(&str, bool)] = &[("gfx1100", true)];

/// The backend, unless it cannot honour a flag.
pub fn backend(settings: &Settings) -> Result<Arc<dyn Backend>> {
    settings.check_flags()?;
    if !settings.has("gfx1100") {
        return Err(refusal("amdgcn needs `gfx1100`, its only processor".to_owned()));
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
            let code = lockstep::compile(&target, &func, &mut scratch, listing, |needs, allocation| {
                let frame = WaveFrame::new(&needs, allocation, &target);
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
        gpu::COORDINATE_NAMES
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        self.emitter_of(false)
    }

    fn kernel_emitter(self: Arc<Self>) -> Option<Emitter> {
        Some(self.emitter_of(true))
    }
}
