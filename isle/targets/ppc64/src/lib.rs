//! The little-endian POWER backend, for ELFv2. `docs/power.md` describes its conventions and flags, and `eyot-risc`
//! has many of its rules.
//!
//! How values are held:
//!
//! - `i8` to `i64` are in general registers, with undefined upper bits.
//! - `f32` and `f64` are in float registers, both in double format. An `f16` is in the low bits of a float register.
//! - `f128` and vectors are in vector registers. A vector of up to 64 bits is at the low end of the left doubleword.
//! - R0, R11 and R12 are scratch registers: they are never allocated, and any instruction may clobber them.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod abi;
mod backend;
mod c_abi;
mod caches;
mod encode;
mod encoding;
mod frame;
mod legality;
mod link;
mod print;
mod registers;
mod select;
mod sequences;
mod shuffle;
mod swapped;
mod table;
#[cfg(test)]
mod table_test;

use eyot_target::{Architecture, Assembly, Description, Flags, Host, Native, Output};

pub static DESCRIPTION: Description = Description {
    variants: &["powerpc64le", "powerpc64le power9"],
    flags: Flags::Own(&[("power9", false)]),
    c_abi: Some(|_| &c_abi::ElfV2),
    native: Some(Native { serves: |settings| settings.require_elf(), new: backend::new }),
    assembly: Assembly::gnu(|features| {
        vec![
            ".abiversion 2",
            if features.contains(&"power9") { ".machine power9" } else { ".machine power8" },
        ]
    }),
    host: Host { flush_caches: caches::flush, ..Host::DEFAULT },
    ..Description::new(
        &["powerpc64le"],
        |machine| machine == Architecture::Powerpc64le,
        Output::Object(&link::LINKING),
    )
};
