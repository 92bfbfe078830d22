//! Shared by Eyot's legalizer and backends: the working IR, the `Policy` that states a target's legality, and the Rust
//! side of the ISLE preludes.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

pub mod calls;
pub mod coverage;
mod error;
pub mod labels;
pub mod partition;
pub mod policy;
pub mod stock;
pub mod terms;
pub mod tuning;
pub mod verify;
pub mod working;

pub use error::{Error, ErrorKind, Result};
pub use policy::{Action, Holding, Policy};

include!(concat!(env!("OUT_DIR"), "/isle_numerics.rs"));
