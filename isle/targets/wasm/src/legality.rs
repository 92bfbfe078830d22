//! Connects the legality rules to the legalizer.

use cranelift_codegen::ir::Endianness;
use eyot_ir::policy::{Machine, Threads};
use eyot_ir::terms::*;

use crate::width::Width;

eyot_ir::include_rules!(mod rules = "legality.rs");

#[derive(Clone, Copy, Default)]
pub struct Legality {
    pub width: Width,
    pub has_atomics: bool,
}

impl Legality {
    fn facts(&self) -> Machine {
        let threads = if self.has_atomics { Threads::Shared } else { Threads::Single };
        Machine { pointer: self.width.pointer(), byte_order: Endianness::Little, threads }
    }
}

impl rules::Context for Legality {
    eyot_ir::type_terms!();

    fn has_atomics(&mut self) -> bool {
        self.has_atomics
    }
}

eyot_ir::policy_from_rules!(Legality, rules);
