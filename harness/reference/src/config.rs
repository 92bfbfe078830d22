//! The machine that is evaluated.

use cranelift_codegen::ir::{Endianness, Type, types};

/// The machine that an [`Evaluator`](crate::Evaluator) stands for.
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
    /// The positive canonical one, as under `enable_nan_canonicalization`.
    Canonical,
    /// One of those allowed, as x86 chooses it: the first NaN operand made quiet, or else the negative canonical one.
    Propagated,
}
