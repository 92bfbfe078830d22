//! PTX's register classes, and how a value maps onto them.

use cranelift_codegen::ir::{Type, types};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Predicate,
    B16,
    B32,
    B64,
}

impl Class {
    /// The class of each register that holds a value of this type.
    pub fn of(ty: Type) -> Self {
        match ty {
            types::I16 | types::F16 => Self::B16,
            _ if ty.lane_bits() == 64 => Self::B64,
            _ => Self::B32,
        }
    }

    pub fn of_half(ty: Type) -> Self {
        if ty.bits() == 64 { Self::B32 } else { Self::B16 }
    }

    pub fn of_double(ty: Type) -> Self {
        if ty.bits() == 32 { Self::B64 } else { Self::B32 }
    }

    pub fn bits(self) -> u32 {
        [1, 16, 32, 64][self as usize]
    }
}

/// How many registers hold a value.
pub fn register_count(ty: Type) -> usize {
    ty.bits().div_ceil(Class::of(ty).bits()) as usize
}
