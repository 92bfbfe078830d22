//! The machine kit: what Eyot's register backends share. `docs/machine-kit.md` is its guide.
//!
//! A function passes through [`select`], register allocation and [`emit`]; an [`emitter`] runs the three.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

pub mod abi;
pub mod allocatable;
mod allocate;
pub mod assembler;
pub mod backend;
pub mod buffer;
pub mod code;
pub mod definition;
mod early_exits;
pub mod emit;
pub mod gpu;
pub mod kinds;
mod layout;
pub mod listing;
mod locations;
pub mod lockstep;
pub mod mask;
pub mod modes;
pub mod operand;
pub mod order;
mod pipeline;
mod placement;
pub mod probes;
pub mod select;
pub mod stack_limit;
pub mod table;
pub mod unwind;
mod usage;
pub mod uses;
mod vcode;

pub use pipeline::{Scratch, emitter};
pub use usage::Usage;
pub use vcode::{Call, Pool};
