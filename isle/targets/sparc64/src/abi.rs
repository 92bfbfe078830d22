//! The calling conventions: where arguments and results go, and which registers are callee-saved.

use cranelift_codegen::ir::types::{F128, I64, I128};
use cranelift_codegen::ir::{Signature, Type};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::Flags;
use eyot_ir::Result;
use eyot_machine::abi::{Assignment, Conventions, Passing, Place, no_convention};
use eyot_machine::allocatable::Allocatable;
use eyot_machine::backend::Settings;
use eyot_risc::operands::{q, v, x};
use eyot_risc::slots::{self, Slots};
use regalloc2::{PReg, PRegSet, RegClass};

use crate::legality::Legality;
use crate::registers::{INS, LOCALS, OUTS, inside};

pub struct Target {
    pub flags: Flags,
    pub legality: Legality,
    pub registers: Allocatable,
}

impl Target {
    pub fn new(settings: &Settings) -> Self {
        let six = |first| (first..first + 6).map(x).collect::<PRegSet>();
        let outside_windows: PRegSet =
            (2..5).map(x).chain((0..32).step_by(2).map(v)).chain((32..64).step_by(4).map(q)).collect();
        let kept = six(INS) | (LOCALS..INS).map(x).collect();
        Self {
            flags: settings.flags.clone(),
            legality: Legality {
                has_vis3: settings.has("has_vis3"),
                has_fma: settings.has("has_fma"),
                machine_nans: settings.has("machine_nans"),
            },
            // A leaf that uses only the preferred registers needs no register window.
            registers: Allocatable::preferring(outside_windows | six(INS), outside_windows | six(OUTS), kept),
        }
    }
}

impl Conventions for Target {
    const POINTER: Type = I64;
    const EXCEPTION_PAYLOADS: &'static [PReg] = &[x(OUTS), x(OUTS + 1)];
    /// An unwinder can set only the registers that a window saves.
    const C_EXCEPTION_PAYLOADS: &'static [PReg] = &[x(INS), x(INS + 1)];

    fn class_of(ty: Type) -> RegClass {
        match ty {
            F128 => RegClass::Vector,
            _ if ty.is_int() => RegClass::Int,
            _ => RegClass::Float,
        }
    }

    fn registers(&self) -> &Allocatable {
        &self.registers
    }

    fn assign(&self, signature: &Signature) -> Result<Assignment> {
        if matches!(signature.call_conv, CallConv::Winch | CallConv::Probestack) {
            return Err(no_convention("SPARC", signature.call_conv));
        }
        slots::assign::<Registers>(&self.legality, signature)
    }

    fn as_seen_by_callee(assignment: &mut Assignment) {
        let places =
            assignment.parameters.iter_mut().chain(&mut assignment.results).filter_map(
                |passing| match passing {
                    Passing::Direct { place, .. } => Some(place),
                    _ => None,
                },
            );
        for place in places.chain(&mut assignment.return_area) {
            if let Place::Register(register) = place {
                *register = inside(*register);
            }
        }
    }
}

/// An f128 is assigned the register 32 above the ABI's, and the frame code copies between the two.
#[derive(Default)]
struct Registers;

impl Slots for Registers {
    const INTEGER_REGISTERS: u32 = 6;
    const HIDDEN: u32 = 6;

    fn is_aligned(ty: Type) -> bool {
        matches!(ty.lane_type(), I128 | F128)
    }

    fn register(&mut self, ty: Type, slot: u32) -> Option<PReg> {
        match (Target::class_of(ty), slot as usize) {
            (RegClass::Int, slot @ ..6) => Some(x(OUTS + slot)),
            (RegClass::Float, slot @ ..16) => Some(v(2 * slot)),
            (RegClass::Vector, slot @ ..16) => Some(q(32 + 2 * slot)),
            _ => None,
        }
    }
}
