//! The NVPTX backend, which writes PTX text. `docs/nvptx.md` describes its conventions.
//!
//! How values are held:
//!
//! - Registers have a width and no type. `i16` and `f16` are in one of 16 bits.
//! - `i8` and `i8x2` are in one of 32 bits, with junk above their width.
//! - A vector of up to 128 bits is a list of registers: one for each lane of 32 or 64 bits, and else one for every
//!   32 bits, with the first lane lowest.
//!
//! A function passes through `select` and `writer`. `ptxas` allocates the registers. [`link`] joins functions and
//! data into a module.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod abi;
mod body;
mod class;
mod legality;
pub mod link;
mod names;
mod select;
mod table;
#[cfg(test)]
mod table_test;
mod writer;

use std::sync::Arc;

use cranelift_codegen::ir::Function;
use eyot_ir::{Policy, Result};
use eyot_machine::backend::{Backend, Emitter, Settings};
use eyot_machine::gpu;
use eyot_machine::order::Order;
use eyot_machine::uses::Uses;

use crate::legality::Legality;
pub use crate::names::spelled;
use crate::select::Selector;

/// The architecture's own flags, and their defaults. The latest version that is on is the target.
pub const FLAGS: &[(&str, bool)] = &[
    ("sm_70", false),
    ("sm_75", false),
    ("sm_80", false),
    ("sm_86", false),
    ("sm_89", false),
    ("sm_90", false),
    ("sm_100", false),
    ("sm_120", false),
    ("machine_nans", false),
];

/// The number of the `sm_` version that these features choose. The earliest is the first to order its memory.
pub fn version<'a>(features: impl IntoIterator<Item = &'a str>) -> u32 {
    features.into_iter().filter_map(|name| name.strip_prefix("sm_")?.parse().ok()).max().unwrap_or(70)
}

/// The backend, unless it cannot honour a flag.
pub fn backend(settings: &Settings) -> Result<Arc<dyn Backend>> {
    settings.check_flags()?;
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
