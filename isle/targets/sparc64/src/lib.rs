//! The SPARC V9 backend. `docs/sparc.md` describes its conventions and flags, and `eyot-risc` has many of its rules.
//!
//! How values are held:
//!
//! - `i8` to `i64` are in general registers, with undefined upper bits. An `f16` is held as an `i16`.
//! - An `f64` is in one of `%d0` to `%d30`, and an `f32` is in the odd half of such a register.
//! - An `f128` is in one of `%q32` to `%q60`, which overlap nothing else.
//! - `%g1` and `%g5` are scratch registers: they are never allocated, and any instruction may clobber them.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod abi;
mod backend;
mod c_abi;
mod caches;
mod conditions;
mod delay;
mod encode;
mod encoding;
mod frame;
mod legality;
mod link;
mod print;
mod quads;
mod registers;
mod select;
mod sequences;
mod table;
#[cfg(test)]
mod table_test;

use eyot_target::{Architecture, Assembly, Description, Flags, Host, Native, Output};

pub static DESCRIPTION: Description = Description {
    variants: &["sparc64", "sparc64 has_vis3 has_fma"],
    flags: Flags::Own(&[("has_vis3", false), ("has_fma", false), ("machine_nans", false)]),
    c_abi: Some(|_| &c_abi::V9),
    native: Some(Native { serves: |settings| settings.require_elf(), new: backend::new }),
    assembly: Assembly::gnu(|_| vec![".register %g2, #scratch", ".register %g3, #scratch"]),
    host: Host { flush_caches: caches::flush, ..Host::DEFAULT },
    ..Description::new(
        &["sparc64"],
        |machine| matches!(machine, Architecture::Sparc64 | Architecture::Sparcv9),
        Output::Object(&link::LINKING),
    )
};
