//! Random GPU kernels whose threads cooperate through shared memory, barriers, locks and wave operations.
//!
//! A [`Kernel`] is a control-flow graph over mutable variables. [`Kernel::functions`] gives its CLIF, and
//! [`Kernel::evaluate`] gives the memory that it must leave, without looking at that CLIF.

mod clif;
mod oracle;
mod program;
mod random;
mod shrink;

pub use oracle::{Expected, Invalid};
pub use program::Kernel;
