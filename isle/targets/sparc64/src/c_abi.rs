//! The SPARC V9 ABI.

use cranelift_codegen::ir::types::{F32, F64, F128, F128X2};
use cranelift_codegen::ir::{AbiParam, Type};
use eyot_abi::variadic::Arguments;
use eyot_abi::{CAbi, Passed};
use eyot_ir::{Policy, Result};

pub(crate) struct V9;

impl CAbi for V9 {
    fn argument_registers(&self) -> u32 {
        6
    }

    fn aligns_wide_vectors(&self) -> bool {
        true
    }

    /// Vectors travel in float registers.
    fn vector_carrier(&self, _: &dyn Policy, ty: Type, is_result: bool) -> Option<Type> {
        match ty.bytes() {
            ..=4 => Some(F32),
            8 => Some(F64),
            16 => Some(F128),
            32 if is_result => Some(F128X2),
            _ => None,
        }
    }

    /// The backend copies aligned words.
    fn pads_stack_struct(&self, _: bool, _: u32) -> bool {
        true
    }

    /// `va_arg` reads the general registers, to which the backend copies only the floats that fill their slots.
    fn pass_unnamed(&self, list: &mut Arguments, declared: AbiParam) -> Result<Passed> {
        let ty = declared.value_type;
        Ok(if ty.bytes() < 8 && !ty.is_int() { list.as_integer(ty) } else { list.as_fixed(declared) })
    }
}
