//! The LP64D ABI.

use cranelift_codegen::ir::types::{F16, F128, I32, I64, I128};
use cranelift_codegen::ir::{AbiParam, Type};
use eyot_abi::variadic::Arguments;
use eyot_abi::{CAbi, Parameters, Passed};
use eyot_ir::{Policy, Result};

const FLOAT_ARGUMENT_REGISTERS: u32 = 8;

pub(crate) struct Lp64d;

impl CAbi for Lp64d {
    fn rewrites_plain_scalars(&self) -> bool {
        true
    }

    fn general_registers(&self, ty: Type) -> u32 {
        if ty.is_int() || ty == F128 { ty.bytes().div_ceil(8) } else { 0 }
    }

    /// Every 32-bit integer is sign-extended, an unsigned one too.
    fn extended(&self, param: AbiParam) -> AbiParam {
        if param.value_type == I32 { param.sext() } else { param }
    }

    fn vector_carrier(&self, _: &dyn Policy, ty: Type, _: bool) -> Option<Type> {
        Type::int(ty.bits() as u16)
    }

    fn pass_value(&self, list: &mut Parameters, declared: AbiParam) -> Option<Passed> {
        let ty = declared.value_type;
        if matches!(ty, I128 | F128) {
            if list.free_registers() == 0 {
                list.align_stack(16);
            }
            return Some(list.whole(declared));
        }
        // Once the float registers run out, a float is passed as an integer. Cranelift cannot always
        // store an f16 on the stack.
        let overflows = ty.is_float() && list.floats() >= FLOAT_ARGUMENT_REGISTERS;
        (overflows && (list.free_registers() > 0 || ty == F16)).then(|| list.as_integer(ty))
    }

    /// No float register is used, and a value that is aligned to 16 bytes starts at an even register.
    fn pass_unnamed(&self, list: &mut Arguments, declared: AbiParam) -> Result<Passed> {
        let ty = declared.value_type;
        if ty.bytes() == 16 {
            list.pad(I64, list.free_registers() % 2);
        }
        Ok(if ty.is_float() { list.as_integer(ty) } else { list.as_fixed(declared) })
    }
}
