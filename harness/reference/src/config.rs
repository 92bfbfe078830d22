//! The properties of the machine that the evaluator models.

use cranelift_codegen::ir::{Endianness, Type, types};

/// The machine that an [`Evaluator`](crate::Evaluator) models.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The type of an address.
    pub pointer: Type,
    /// The byte order of an access whose flags name none.
    pub byte_order: Endianness,
    /// Which NaN arithmetic gives.
    pub nans: Nans,
    /// How many of its base vector a dynamic vector holds.
    pub vector_scale: u32,
    /// How many instructions one call may execute.
    pub fuel: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            pointer: types::I64,
            byte_order: Endianness::Little,
            nans: Nans::Any,
            vector_scale: 1,
            fuel: 1 << 28,
        }
    }
}

impl Config {
    /// The type that a value of type `ty` has on this machine, or `None` if it would have more lanes than CLIF allows.
    pub fn actual_type(&self, ty: Type) -> Option<Type> {
        if ty.is_dynamic_vector() { ty.dynamic_to_vector()?.by(self.vector_scale) } else { Some(ty) }
    }
}

/// Which NaN an arithmetic instruction gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nans {
    /// Any NaN that CLIF allows: quiet, of either sign, and canonical if its NaN operands were.
    Any,
    /// The positive canonical NaN, as under `enable_nan_canonicalization`.
    Canonical,
    /// The NaN that x86 gives: the first NaN operand, quieted, or else the negative canonical NaN.
    Propagated,
}
