//! The System V psABI for x86-64, and how Windows passes structs.

use cranelift_codegen::ir::types::{F16X2, I128};
use cranelift_codegen::ir::{AbiParam, Type};
use cranelift_codegen::isa::CallConv;
use eyot_abi::{CAbi, Pairs, Parameters, Passed};
use eyot_ir::{Holding, Policy};

pub(crate) struct SystemV;

impl CAbi for SystemV {
    fn argument_registers(&self) -> u32 {
        6
    }

    fn pairs(&self, _: CallConv) -> Pairs {
        Pairs::Whole
    }

    /// With AVX, C stores a vector result with aligned instructions.
    fn sret_alignment(&self, ty: Type) -> u32 {
        ty.bytes().min(64)
    }

    fn vector_carrier(&self, policy: &dyn Policy, ty: Type, _: bool) -> Option<Type> {
        match ty.bytes() {
            ..=4 if ty == F16X2 => Some(ty),
            ..=4 => Type::int(ty.bits() as u16),
            _ => (policy.holding(ty) == Holding::Register).then_some(ty),
        }
    }

    /// It goes on the stack. The native backend does that itself, and aligns the stack for it.
    fn pass_wide_vector(&self, list: &mut Parameters, declared: AbiParam) -> Passed {
        let bytes = declared.value_type.bytes();
        if list.is_stock() { list.stack_words(bytes / 8, bytes.min(64)) } else { list.whole(declared) }
    }

    /// An `i128` takes two registers, or goes to the stack whole and leaves the last register to a later argument.
    fn pass_value(&self, list: &mut Parameters, declared: AbiParam) -> Option<Passed> {
        if declared.value_type != I128 {
            return None;
        }
        if list.holes() >= 2 {
            return Some(list.in_halves());
        }
        if list.free_registers() < 2 {
            list.leave_holes();
            if !list.is_accepted(declared) {
                list.align_stack(16);
            }
        }
        Some(list.as_accepted(declared))
    }

    /// System V front ends classify structs themselves, and use `sarg` for those of class MEMORY.
    fn pass_struct(&self, list: &mut Parameters, declared: AbiParam, bytes: u32) -> Passed {
        match list.call_conv() {
            CallConv::WindowsFastcall => list.as_scalar_or_by_address(bytes),
            _ => list.on_stack(declared, bytes),
        }
    }

    /// Cranelift copies whole words.
    fn pads_stack_struct(&self, is_stock: bool, bytes: u32) -> bool {
        is_stock && !bytes.is_multiple_of(8)
    }
}
