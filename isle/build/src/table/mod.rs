//! Instruction tables: one row declares an instruction, and its ISLE constructor and Rust description follow.
//!
//! Nothing here knows a target. `docs/machine-kit.md` describes the format.

mod generate;
mod parse;

pub(crate) use parse::Table;
