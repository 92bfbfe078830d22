//! Internal to Eyot: a reference evaluator for CLIF.
//!
//! It follows CLIF's documentation and shares no logic with the legalizer or the backends, so that it can judge
//! them. Where CLIF allows several results (the sign and payload of a NaN, a stack slot that was never written), a
//! [`Datum`] or [`Bytes`] marks the bits in question as *free*, and admits any value for them.

mod bytes;
mod config;
mod datum;
mod evaluator;
mod float;
mod integer;
mod libcall;
mod memory;
mod operation;
mod stop;

pub use bytes::Bytes;
pub use config::{Config, Nans};
pub use datum::{Datum, Lane};
pub use evaluator::Evaluator;
pub use stop::Stop;
