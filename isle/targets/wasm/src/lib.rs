//! The WebAssembly backend. `docs/wasm.md` describes its conventions and flags.
//!
//! How values are held:
//!
//! - `i8` and `i16` are in an `i32`, with junk above their width. An `f16` is its bits, as an `i16`.
//! - A vector of up to 128 bits is in the low bytes of a `v128`, with junk above.
//!
//! A function passes through `select`, `stack`, `locals` and `emit`. [`link`] joins functions into a module or an
//! object.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod abi;
mod body;
mod emit;
mod legality;
pub mod link;
mod locals;
mod names;
mod select;
mod stack;
mod table;
#[cfg(test)]
mod table_test;
mod writer;

use std::sync::Arc;

use eyot_ir::{Policy, Result};
use eyot_machine::backend::{Backend, Emitter, Settings};
use eyot_machine::order::Order;
use eyot_machine::uses::Uses;

use crate::legality::Legality;
use crate::locals::Locals;
pub use crate::names::{STACK_POINTER, TABLE, TRAP_CODE, is_supplied};
use crate::select::{Options, Selector};

/// The architecture's own flags, and their defaults.
pub const FLAGS: &[(&str, bool)] =
    &[("has_tail_call", false), ("has_exceptions", false), ("has_atomics", false), ("relocatable", false)];

/// The backend, unless it cannot honour a flag.
pub fn backend(settings: &Settings) -> Result<Arc<dyn Backend>> {
    settings.check_flags()?;
    Ok(Arc::new(Options {
        legality: Legality { has_atomics: settings.has("has_atomics") },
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
