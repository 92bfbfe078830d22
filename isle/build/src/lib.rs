//! Compiles ISLE rules and instruction tables for the build scripts of Eyot's crates.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod alternatives;
mod rules;
mod table;

pub use anyhow::Result;
pub use rules::{Dialect, Rules, compile_legality, share_rules, write_numerics};
