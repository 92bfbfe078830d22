//! Links compiled functions into a standalone module, or writes them as an object for `wasm-ld`.

mod module;
mod object;
mod symbols;

use eyot_ir::Result;
use eyot_target::Contents;
pub use module::{Memory, module};

use crate::width::Width;

/// The size of the shadow stack in a module that is written to a file.
const STACK_BYTES: u32 = 1 << 20;

/// Writes a module, or an object if the flag `relocatable` is on.
pub fn write(Contents { triple, features, definitions, optional, .. }: Contents) -> Result<Vec<u8>> {
    let (width, is_shared) = (Width::of(triple), features.contains(&"has_atomics"));
    match features.contains(&"relocatable") {
        true => object::object(&definitions, width, features, optional),
        false => module(&definitions, &Memory { width, stack_bytes: STACK_BYTES, is_shared }),
    }
}
