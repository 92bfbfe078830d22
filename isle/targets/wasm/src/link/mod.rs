//! Links compiled functions into a standalone module, or writes them as an object for `wasm-ld`.

mod module;
mod object;
mod symbols;

use eyot_ir::Result;
use eyot_machine::definition::Definition;
pub use module::{Memory, module};

/// The size of the shadow stack in a module that is written to a file.
const STACK_BYTES: u32 = 1 << 20;

/// Writes `definitions` as a module, or as an object if `flags`, the enabled architecture-specific flags, include
/// `relocatable`. `optional` names an object's weak imports.
pub fn write(definitions: &[Definition], flags: &[&str], optional: &[&str]) -> Result<Vec<u8>> {
    match flags.contains(&"relocatable") {
        true => object::object(definitions, flags, optional),
        false => module(
            definitions,
            &Memory { stack_bytes: STACK_BYTES, is_shared: flags.contains(&"has_atomics") },
        ),
    }
}
