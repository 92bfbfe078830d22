//! The two legality tables that belong to no backend.

use cranelift_codegen::ir::Endianness;
use eyot_ir::policy::{Machine, Threads};
use eyot_ir::terms::*;

eyot_ir::include_rules!(mod minimal = "minimal.rs");
eyot_ir::include_rules!(mod portable = "portable.rs");

/// A machine with only a small integer core, on which every rewrite runs to completion.
#[derive(Clone, Copy, Debug)]
pub struct Minimal {
    /// `I32`, or `I64` for a machine whose core works at that width too.
    pub pointer: Type,
    pub byte_order: Endianness,
    pub extras: Extras,
}

/// What a [`Minimal`] machine has beyond its core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extras {
    None,
    /// `udiv` and `sdiv`, from which wider division is built.
    Divider,
    /// Float and vector units with few operations, to exercise the rewrites that neither a bare core nor
    /// a rich target uses.
    SparseUnits,
}

impl Minimal {
    fn facts(&self) -> Machine {
        Machine { pointer: self.pointer, byte_order: self.byte_order, threads: Threads::Shared }
    }
}

impl minimal::Context for Minimal {
    eyot_ir::type_terms!();

    fn wide_pointers(&mut self) -> bool {
        self.pointer == I64
    }
    fn divides(&mut self) -> bool {
        self.extras == Extras::Divider
    }
    fn has_units(&mut self) -> bool {
        self.extras == Extras::SparseUnits
    }
}

eyot_ir::policy_from_rules!(Minimal, minimal);

/// A policy that accepts all of plain CLIF, and none of the working IR's extra operations.
#[derive(Clone, Copy)]
pub(crate) struct Portable(pub Machine);

impl Portable {
    fn facts(&self) -> Machine {
        self.0
    }
}

impl portable::Context for Portable {
    eyot_ir::type_terms!();
}

eyot_ir::policy_from_rules!(Portable, portable);
