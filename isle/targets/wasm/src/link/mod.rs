//! Joins compiled functions into a module that runs as it is, or into an object for `wasm-ld`.

mod module;
mod object;
mod symbols;

use eyot_ir::Result;
use eyot_machine::definition::Definition;
pub use module::{Memory, module};

/// The shadow stack of a module that is written to a file.
const STACK_BYTES: u32 = 1 << 20;

/// A module of `definitions`, or an object if `flags`, the architecture's own that are on, ask for one. `optional`
/// names the imports that an object may leave undefined.
pub fn write(definitions: &[Definition], flags: &[&str], optional: &[&str]) -> Result<Vec<u8>> {
    match flags.contains(&"relocatable") {
        true => object::object(definitions, flags, optional),
        false => module(
            definitions,
            &Memory { stack_bytes: STACK_BYTES, is_shared: flags.contains(&"has_atomics") },
        ),
    }
}
