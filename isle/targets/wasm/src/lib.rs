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
mod width;
mod writer;

use eyot_target::{Architecture, Assembly, Description, Flags, Native, Output};

pub use crate::names::{STACK_POINTER, TABLE, TRAP_CODE, is_supplied};
pub use crate::width::Width;

pub static DESCRIPTION: Description =
    describe(&["wasm32"], &["wasm32", "wasm32 has_atomics"], |machine| machine == Architecture::Wasm32);

/// The same backend, with a 64-bit memory and table.
pub mod wasm64 {
    use super::{Architecture, Description, describe};

    pub static DESCRIPTION: Description =
        describe(&["wasm64"], &["wasm64"], |machine| machine == Architecture::Wasm64);
}

const fn describe(
    names: &'static [&'static str],
    variants: &'static [&'static str],
    is_for: fn(Architecture) -> bool,
) -> Description {
    Description {
        variants,
        flags: Flags::Own(&[
            ("has_tail_call", false),
            ("has_exceptions", false),
            ("has_atomics", false),
            ("relocatable", false),
        ]),
        c_abi: Some(|_| &c_abi::BasicCAbi),
        native: Some(Native { serves: |_| Ok(()), new: backend::new }),
        assembly: Assembly::Wat,
        ..Description::new(names, is_for, Output::Own(link::write))
    }
}
