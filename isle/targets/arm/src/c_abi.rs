//! The AAPCS, in its VFP variant.

use cranelift_codegen::ir::types::{F128, I32, I64, I128};
use cranelift_codegen::ir::{AbiParam, Type};
use cranelift_codegen::isa::CallConv;
use eyot_abi::variadic::Arguments;
use eyot_abi::{CAbi, Pairs, Parameters, Passed};
use eyot_ir::{Policy, Result};

/// The argument registers S0 to S15.
const VFP_BYTES: u32 = 64;

pub(crate) struct Aapcs;

impl CAbi for Aapcs {
    fn argument_registers(&self) -> u32 {
        4
    }

    fn stack_alignment(&self) -> u32 {
        8
    }

    fn general_registers(&self, ty: Type) -> u32 {
        if ty.is_int() { ty.bytes().div_ceil(4) } else { 0 }
    }

    fn pairs(&self, _: CallConv) -> Pairs {
        Pairs::EvenAligned
    }

    /// The VFP registers overlap, so they are counted in bytes.
    fn float_units(&self, ty: Type) -> u32 {
        ty.bytes().max(4)
    }

    fn vector_carrier(&self, _: &dyn Policy, ty: Type, _: bool) -> Option<Type> {
        match ty.bytes() {
            ..=4 => Type::int(ty.bits() as u16),
            bytes => (bytes <= 16).then_some(ty),
        }
    }

    /// The AAPCS has no `f128`. LLVM, and so Rust's support library, passes it as four unaligned words.
    fn scalar_result_carrier(&self, ty: Type) -> Type {
        if ty == F128 { I128 } else { ty }
    }

    fn pass_value(&self, list: &mut Parameters, declared: AbiParam) -> Option<Passed> {
        (declared.value_type == F128).then(|| list.words(I32, 4))
    }

    fn pass_wide_vector(&self, list: &mut Parameters, declared: AbiParam) -> Passed {
        let bytes = declared.value_type.bytes();
        forbid_late_split(list, bytes);
        list.words(I64, bytes / 8)
    }

    fn pass_struct(&self, list: &mut Parameters, _: AbiParam, bytes: u32) -> Passed {
        forbid_late_split(list, bytes);
        list.in_words(bytes)
    }

    /// A variadic function follows the base AAPCS, which uses no VFP register, even for named arguments.
    fn pass_named(&self, list: &mut Arguments, declared: AbiParam) -> Result<Passed> {
        Ok(match declared.value_type {
            ty if ty.bytes() == 16 => list.in_words(16),
            ty if ty.bytes() <= 8 && !ty.is_int() => list.as_integer(ty),
            _ => list.as_fixed(declared),
        })
    }

    /// The result is in R0 to R3 as well.
    fn variadic_result_carrier(&self, ty: Type) -> Option<Type> {
        Type::int(ty.bits() as u16).filter(|_| !ty.is_int())
    }
}

/// A value is split between registers and the stack only while nothing else is on the stack.
fn forbid_late_split(list: &mut Parameters, bytes: u32) {
    if bytes.div_ceil(4) > list.free_registers() && list.floats() > VFP_BYTES {
        list.skip_registers();
    }
}
