//! Internal to Eyot: differential tests and exhaustive sweeps against the reference evaluator.
//!
//! A [`Trial`] is a generated case with the results that the evaluator expects. A [`Subject`] must produce the same
//! results: it is compiled code on one of the [`targets`], or legalized CLIF.

pub mod differential;
mod filetest;
pub mod fuzz;
mod interpreter;
pub mod kernels;
mod machine;
mod reduce;
pub mod smith;
mod subject;
pub mod sweep;
pub mod targets;
mod trial;

pub use subject::{Subject, is_refused};
pub use trial::{Finding, Model, Outcome, Trial};
