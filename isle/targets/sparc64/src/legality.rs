//! Connects the legality rules to the legalizer.

use cranelift_codegen::ir::Endianness;
use eyot_ir::policy::{Machine, Threads};
use eyot_ir::terms::*;

eyot_ir::include_rules!(mod rules = "legality.rs");

#[derive(Clone, Copy)]
pub struct Legality {
    pub has_vis3: bool,
    pub has_fma: bool,
    pub machine_nans: bool,
}

impl Legality {
    fn facts(&self) -> Machine {
        Machine { pointer: I64, byte_order: Endianness::Big, threads: Threads::Shared }
    }
}

impl rules::Context for Legality {
    eyot_ir::type_terms!();

    fn has_vis3(&mut self) -> bool {
        self.has_vis3
    }

    fn has_fma(&mut self) -> bool {
        self.has_fma
    }

    fn machine_nans(&mut self) -> bool {
        self.machine_nans
    }
}

eyot_ir::policy_from_rules!(Legality, rules);
