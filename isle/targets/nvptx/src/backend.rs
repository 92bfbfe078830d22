//! Connects the legality rules, the selector and the emitter.

use std::borrow::Cow;
use std::sync::Arc;

use cranelift_codegen::ir::Function;
use eyot_ir::working::instructions;
use eyot_ir::{Policy, Result};
use eyot_machine::backend::{Backend, Emitter, Settings};
use eyot_machine::gpu::{self, Start, is_wave_operation};
use eyot_machine::order::Order;
use eyot_machine::uses::Uses;

use crate::legality::Legality;
use crate::select::Selector;
use crate::votes::{self, Votes};
use crate::{abi, version, writer};

pub(crate) fn new(settings: &Settings) -> Result<Arc<dyn Backend>> {
    let version = version(settings.features.iter().copied());
    Ok(Arc::new(Legality { version, machine_nans: settings.has("machine_nans") }))
}

impl Legality {
    fn emitter_of(self, is_kernel: bool) -> Emitter {
        let (mut order, mut uses) = (Order::default(), Uses::default());
        Box::new(move |func, listing| {
            let mut func = Cow::Borrowed(func);
            let mut spaces = gpu::find_spaces(&func, is_kernel);
            gpu::use_offsets(&mut func, &mut spaces, Start::Symbolic);
            let (path, votes);
            let order = if instructions(&func).any(|inst| is_wave_operation(&func, inst)) {
                (path, votes) = votes::plan(func.to_mut(), is_kernel, &spaces);
                &path.order
            } else {
                order.compute(&func, func.layout.entry_block().expect("a checked function has a block"));
                votes = Votes::default();
                &order
            };
            uses.count(&func, order);
            let body = Selector::run(self, &func, order, &uses, &spaces, &votes)?;
            Ok(writer::write(&func, is_kernel, &body, &body.needed(), listing))
        })
    }
}

impl Backend for Legality {
    fn policy(&self) -> &dyn Policy {
        self
    }

    fn check(&self, func: &Function) -> Result<()> {
        gpu::check(func)?;
        abi::check(func)
    }

    fn built_ins(&self) -> &'static [&'static str] {
        gpu::INTRINSIC_NAMES
    }

    fn needs_member_mask(&self) -> bool {
        true
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        self.emitter_of(false)
    }

    fn kernel_emitter(self: Arc<Self>) -> Option<Emitter> {
        Some(self.emitter_of(true))
    }
}
