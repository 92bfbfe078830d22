//! Connects the legality rules to the legalizer.

use cranelift_codegen::ir::Endianness;
use eyot_ir::policy::{Machine, Threads};
use eyot_ir::terms::*;

use crate::extensions::{Extension, Extensions};

eyot_ir::include_rules!(mod rules = "legality.rs");

impl Extensions {
    fn facts(&self) -> Machine {
        Machine { pointer: I64, byte_order: Endianness::Little, threads: Threads::Shared }
    }
}

impl rules::Context for Extensions {
    eyot_ir::type_terms!();

    fn has(&mut self, extension: &Extension) -> bool {
        Extensions::has(*self, *extension)
    }

    fn vector_bits(&mut self) -> u32 {
        8 * self.vector_bytes()
    }
}

eyot_ir::policy_from_rules!(Extensions, rules);
