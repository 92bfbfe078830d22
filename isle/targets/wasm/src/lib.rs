//! The WebAssembly backend. `docs/wasm.md` describes its conventions and flags.
//!
//! How values are held:
//!
//! - `i8` and `i16` are in an `i32`, with undefined upper bits. An `f16` is held as an `i16`.
//! - A vector of up to 128 bits is in the low bytes of a `v128`, with undefined upper bits.
//!
//! A function passes through `select`, `stack`, `locals` and `emit`. [`link`] joins functions into a module or an
//! object.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod abi;
mod backend;
mod body;
mod c_abi;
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

use eyot_target::{Architecture, Assembly, Description, Flags, Native, Output};

pub use crate::names::{STACK_POINTER, TABLE, TRAP_CODE, is_supplied};

pub static DESCRIPTION: Description = Description {
    variants: &["wasm32", "wasm32 has_atomics"],
    flags: Flags::Own(&[
        ("has_tail_call", false),
        ("has_exceptions", false),
        ("has_atomics", false),
        ("relocatable", false),
    ]),
    c_abi: Some(|_| &c_abi::BasicCAbi),
    native: Some(Native { serves: |_| Ok(()), new: backend::new }),
    assembly: Assembly::Wat,
    ..Description::new(
        &["wasm32"],
        |machine| machine == Architecture::Wasm32,
        Output::Own(|file| link::write(&file.definitions, file.features, file.optional)),
    )
};
