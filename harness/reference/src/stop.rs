//! The ways in which evaluation ends early.

use std::fmt;

use cranelift_codegen::ir::TrapCode;

/// Why a call did not return.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The call trapped.
    Trap(TrapCode),
    /// The call reached a `debugtrap`.
    Breakpoint,
    /// A branch, an address or a trap depends on free bits, so several behaviours are right.
    Unspecified,
    /// The call has undefined behaviour, such as a `notrap` access out of bounds.
    Undefined(String),
    /// The call uses something that the evaluator does not model.
    Unsupported(String),
    /// The call executed more instructions than [`Config::fuel`](crate::Config::fuel).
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
