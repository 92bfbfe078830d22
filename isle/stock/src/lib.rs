//! The stock engine: Cranelift's own backends, given only the CLIF that they compile correctly.
//!
//! `rules/` defines that subset, `engine` works around the backends' other bugs, and [`targets`] describes the
//! architectures that have no native backend.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

mod engine;
mod policy;
pub mod targets;

pub use engine::{Compiled, Stock, required_flag, with_flags};
