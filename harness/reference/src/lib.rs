//! Internal to Eyot: a reference evaluator for CLIF.
//!
//! It follows CLIF's documentation and shares no logic with the legalizer or the backends, so that it can judge
//! them. Where CLIF allows several results (the sign and payload of a NaN, a stack slot that was never written), a
//! [`Datum`] or [`Bytes`] marks the bits in question as *free*, and admits any value for them.

mod datum;
mod evaluator;
mod float;
mod integer;
mod libcall;
mod memory;
mod operation;

use std::fmt;

use cranelift_codegen::ir::{Endianness, TrapCode, Type, types};

pub use datum::{Datum, Lane};
pub use evaluator::Evaluator;
pub use memory::Bytes;

/// The machine that an [`Evaluator`] stands for.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The type of an address.
    pub pointer: Type,
    /// The order of an access that does not name one.
    pub byte_order: Endianness,
    /// Which NaN arithmetic gives.
    pub nans: Nans,
    /// How many instructions one call may execute.
    pub fuel: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { pointer: types::I64, byte_order: Endianness::Little, nans: Nans::Any, fuel: 1 << 28 }
    }
}

/// Which NaN an arithmetic instruction gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nans {
    /// Any that CLIF allows: quiet, of either sign, and canonical if its NaN operands were.
    Any,
    /// Any quiet one, since SPARC's own has every bit of the payload set.
    Quiet,
    /// The positive canonical one, as under `enable_nan_canonicalization`.
    Canonical,
    /// One of those allowed, as x86 chooses it: the first NaN operand made quiet, or else the negative canonical one.
    Propagated,
}

/// Why a call did not return.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It trapped.
    Trap(TrapCode),
    /// It reached a `debugtrap`.
    Breakpoint,
    /// A branch, an address or a trap depends on free bits, so several behaviours are right.
    Unspecified,
    /// It did something that has no meaning, such as a `notrap` access out of bounds.
    Undefined(String),
    /// It uses something that the evaluator does not model.
    Unsupported(String),
    /// It ran for longer than [`Config::fuel`].
    OutOfFuel,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Trap(code) => write!(f, "trap {code}"),
            Self::Breakpoint => f.write_str("debugtrap"),
            Self::Unspecified => f.write_str("a branch, address or trap depends on unspecified bits"),
            Self::Undefined(what) => write!(f, "undefined behaviour: {what}"),
            Self::Unsupported(what) => write!(f, "not supported: {what}"),
            Self::OutOfFuel => f.write_str("out of fuel"),
        }
    }
}

impl std::error::Error for Stop {}
