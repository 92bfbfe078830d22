//! Target-specific parameters of the optimization passes.

use cranelift_codegen::ir::Type;

/// What the optimization passes need to know of a CPU.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// The allocatable registers.
    pub registers: Registers,
    /// Its addressing modes.
    pub loops: LoopAddressing,
    /// Whether 32-bit operations clear the upper half of a register, and no addressing mode extends an index.
    pub widens_parameters: bool,
}

/// How many registers of each kind there are.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// The general-purpose ones.
    pub integers: u32,
    /// Those for floats and vectors.
    pub vectors: u32,
}

/// What loop strength reduction needs to know of a target.
#[derive(Clone, Debug)]
pub struct LoopAddressing {
    /// The addressing modes of a load or a store of this type.
    pub modes: fn(Type) -> AddressingModes,
    /// The largest displacement that is worth sharing a base register for.
    pub reach: u32,
    /// Whether a vector access can also advance its pointer, if the increment comes straight after it.
    pub post_increments: bool,
    /// The register budget for a loop's bases and indices.
    pub registers: usize,
    /// The additional budget for induction variables that replace multiplications.
    pub product_registers: usize,
}

/// The forms of `base + (index << shift) + displacement` that an access takes at no extra cost.
#[derive(Clone, Copy, Debug)]
pub struct AddressingModes {
    /// Empty if the access takes no index.
    pub index_shifts: &'static [u32],
    pub displacement: Displacement,
}

/// When an address may have a displacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Displacement {
    Never,
    WithoutIndex,
    Always,
}
