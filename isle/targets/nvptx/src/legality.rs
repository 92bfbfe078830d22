//! Connects the legality rules to the legalizer.

use cranelift_codegen::ir::Endianness;
use eyot_ir::policy::{Machine, Threads};
use eyot_ir::terms::*;

eyot_ir::include_rules!(mod rules = "legality.rs");

#[derive(Clone, Copy, Default)]
pub struct Legality {
    /// The number in the target's `sm_` name.
    pub version: u32,
    pub machine_nans: bool,
}

impl Legality {
    fn facts(&self) -> Machine {
        Machine { pointer: I64, byte_order: Endianness::Little, threads: Threads::Shared }
    }
}

impl rules::Context for Legality {
    eyot_ir::type_terms!();

    fn at_least(&mut self, version: u32) -> bool {
        self.version >= version
    }

    fn machine_nans(&mut self) -> bool {
        self.machine_nans
    }
}

eyot_ir::policy_from_rules!(Legality, rules);
