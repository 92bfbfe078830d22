//! Connects the legality rules to the legalizer.

use cranelift_codegen::ir::Endianness;
use eyot_ir::policy::{Machine, Threads};
use eyot_ir::terms::*;

eyot_ir::include_rules!(mod rules = "legality.rs");

#[derive(Clone, Copy)]
pub struct Legality;

impl Legality {
    fn facts(&self) -> Machine {
        Machine { pointer: I64, byte_order: Endianness::Little, threads: Threads::Shared }
    }
}

impl rules::Context for Legality {
    eyot_ir::type_terms!();
}

eyot_ir::policy_from_rules!(Legality, rules);

pub fn has_scalar_form(opcode: Opcode, ty: Type, from: Type) -> bool {
    rules::constructor_has_scalar_form(&mut Legality, &opcode, ty, from).is_some()
}
