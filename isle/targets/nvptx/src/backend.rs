//! Connects the legality rules, the selector and the emitter.

use std::sync::Arc;

use cranelift_codegen::ir::Function;
use eyot_ir::{Policy, Result};
use eyot_machine::backend::{Backend, Emitter, Settings};
use eyot_machine::gpu;
use eyot_machine::order::Order;
use eyot_machine::uses::Uses;

use crate::legality::Legality;
use crate::select::Selector;
use crate::{abi, version, writer};

pub(crate) fn new(settings: &Settings) -> Result<Arc<dyn Backend>> {
    let version = version(settings.features.iter().copied());
    Ok(Arc::new(Legality { version, machine_nans: settings.has("machine_nans") }))
}

impl Legality {
    fn emitter_of(self, is_kernel: bool) -> Emitter {
        let (mut order, mut uses) = (Order::default(), Uses::default());
        Box::new(move |func, listing| {
            order.compute(func, func.layout.entry_block().expect("a checked function has a block"));
            uses.count(func, &order);
            let body = Selector::run(self, func, &order, &uses)?;
            Ok(writer::write(func, is_kernel, &body, &body.needed(), listing))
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
        gpu::COORDINATE_NAMES
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        self.emitter_of(false)
    }

    fn kernel_emitter(self: Arc<Self>) -> Option<Emitter> {
        Some(self.emitter_of(true))
    }
}
