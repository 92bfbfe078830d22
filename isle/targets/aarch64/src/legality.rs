//! Connects the legality rules to the legalizer.

use cranelift_codegen::ir::Endianness;
use eyot_ir::policy::{Machine, Threads};
use eyot_ir::terms::*;

eyot_ir::include_rules!(mod rules = "legality.rs");

#[derive(Clone, Copy)]
pub struct Legality {
    pub has_fp16: bool,
    pub has_lse: bool,
    pub has_sve2: bool,
    /// The vector length that is guaranteed, or 0 without SVE.
    pub sve_bits: u32,
}

impl Legality {
    fn facts(&self) -> Machine {
        Machine { pointer: I64, byte_order: Endianness::Little, threads: Threads::Shared }
    }
}

impl rules::Context for Legality {
    eyot_ir::type_terms!();

    fn has_fp16(&mut self) -> bool {
        self.has_fp16
    }

    fn has_lse(&mut self) -> bool {
        self.has_lse
    }

    fn has_sve2(&mut self) -> bool {
        self.has_sve2
    }

    fn sve_bits(&mut self) -> u32 {
        self.sve_bits
    }
}

eyot_ir::policy_from_rules!(Legality, rules);
