//! Target-specific parameters of the optimization passes.

use std::ops::RangeInclusive;

/// What loop strength reduction needs to know of a target with 64-bit `base + (index << shift) + displacement` addresses.
#[derive(Clone, Debug)]
pub struct LoopAddressing {
    /// The largest shift that an addressing mode applies to its index for free.
    pub max_index_shift: u32,
    /// The displacements that an addressing mode encodes.
    pub displacements: RangeInclusive<i64>,
    /// The register budget for a loop's bases and indices.
    pub registers: usize,
    /// The additional budget for induction variables that replace multiplications.
    pub product_registers: usize,
}
