//! The calling conventions: where arguments and results go, and which registers are callee-saved.

use cranelift_codegen::ir::types::{F128, I64};
use cranelift_codegen::ir::{Signature, Type};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::Flags;
use eyot_ir::Result;
use eyot_machine::abi::{Assignment, Conventions, no_convention};
use eyot_machine::allocatable::Allocatable;
use eyot_machine::backend::Settings;
use eyot_risc::operands::{q, v, x};
use eyot_risc::slots::{self, Slots};
use regalloc2::{PReg, RegClass};

use crate::legality::Legality;
use crate::registers::PINNED;

/// The parameter save area: a variadic C function stores its register arguments there, in its caller's frame.
const SAVE_AREA_BYTES: u32 = 64;

pub struct Target {
    pub flags: Flags,
    pub legality: Legality,
    pub registers: Allocatable,
}

impl Target {
    pub fn new(settings: &Settings) -> Self {
        let flags = settings.flags.clone();
        let is_free = |&register: &PReg| register != PINNED || !flags.enable_pinned_reg();
        let volatile = (3..11).map(x).chain((0..14).map(v)).chain((0..20).map(q)).collect();
        let kept = (14..31).map(x).filter(is_free).chain((14..32).map(v)).chain((20..32).map(q)).collect();
        Self {
            flags,
            legality: Legality { power9: settings.has("power9") },
            registers: Allocatable::new(volatile, kept),
        }
    }
}

impl Conventions for Target {
    const POINTER: Type = I64;
    const EXCEPTION_PAYLOADS: &'static [PReg] = &[x(3), x(4)];

    fn class_of(ty: Type) -> RegClass {
        match ty {
            _ if ty.is_int() => RegClass::Int,
            _ if ty.is_vector() || ty == F128 => RegClass::Vector,
            _ => RegClass::Float,
        }
    }

    fn registers(&self) -> &Allocatable {
        &self.registers
    }

    fn assign(&self, signature: &Signature) -> Result<Assignment> {
        if matches!(signature.call_conv, CallConv::Winch | CallConv::Probestack) {
            return Err(no_convention("POWER", signature.call_conv));
        }
        let mut assignment = slots::assign::<Registers>(&self.legality, signature)?;
        if signature.call_conv == CallConv::SystemV {
            assignment.argument_bytes = assignment.argument_bytes.max(SAVE_AREA_BYTES);
        }
        Ok(assignment)
    }
}

/// How many float and vector registers have been taken.
#[derive(Default)]
struct Registers {
    floats: usize,
    vectors: usize,
}

impl Slots for Registers {
    const INTEGER_REGISTERS: u32 = 8;
    const HIDDEN: u32 = 0;
    const PACKS_RESULTS: bool = true;

    fn is_aligned(ty: Type) -> bool {
        Target::class_of(ty) == RegClass::Vector
    }

    fn register(&mut self, ty: Type, slot: u32) -> Option<PReg> {
        match Target::class_of(ty) {
            RegClass::Int => (slot < Self::INTEGER_REGISTERS).then(|| x(3 + slot as usize)),
            RegClass::Float => {
                self.floats += 1;
                (self.floats <= 13).then(|| v(self.floats))
            }
            RegClass::Vector => {
                self.vectors += 1;
                (self.vectors <= 12).then(|| q(1 + self.vectors))
            }
        }
    }
}
