//! Connects the legality rules, the selector and the emitter.

use std::sync::Arc;

use eyot_ir::{Policy, Result};
use eyot_machine::backend::{Backend, Emitter, Settings};
use eyot_machine::order::Order;
use eyot_machine::uses::Uses;

use crate::legality::Legality;
use crate::locals::Locals;
use crate::select::{Options, Selector};
use crate::width::Width;
use crate::{emit, names, stack};

pub(crate) fn new(settings: &Settings) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(Options {
        legality: Legality { width: Width::of(settings.triple), has_atomics: settings.has("has_atomics") },
        has_tail_call: settings.has("has_tail_call"),
        has_exceptions: settings.has("has_exceptions"),
        is_pic: settings.flags.is_pic(),
    }))
}

impl Backend for Options {
    fn policy(&self) -> &dyn Policy {
        &self.legality
    }

    fn built_ins(&self) -> &'static [&'static str] {
        &[names::THROW]
    }

    fn emitter(self: Arc<Self>) -> Emitter {
        let (mut order, mut uses) = (Order::default(), Uses::default());
        Box::new(move |func, listing| {
            order.compute(func, func.layout.entry_block().expect("a checked function has a block"));
            let body = Selector::run(&self, func, &order, &mut uses)?;
            let tokens = stack::schedule(&body);
            let locals = Locals::assign(&body, &order, &tokens);
            emit::emit(func, &body, &order, &tokens, &locals, listing)
        })
    }
}
