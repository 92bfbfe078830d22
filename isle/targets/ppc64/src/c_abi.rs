//! The ELFv2 ABI.

use cranelift_codegen::ir::types::{F16, I16};
use cranelift_codegen::ir::{AbiParam, Type};
use eyot_abi::{CAbi, Parameters, Passed};
use eyot_ir::Policy;

pub(crate) struct ElfV2;

impl CAbi for ElfV2 {
    fn vector_carrier(&self, _: &dyn Policy, ty: Type, _: bool) -> Option<Type> {
        match ty.bytes() {
            ..=8 => Type::int(ty.bits() as u16),
            bytes => (bytes <= 16).then_some(ty),
        }
    }

    /// ELFv2 has no `f16`. LLVM, and so Rust's support library, passes it as an integer.
    fn scalar_result_carrier(&self, ty: Type) -> Type {
        if ty == F16 { I16 } else { ty }
    }

    fn pass_value(&self, list: &mut Parameters, declared: AbiParam) -> Option<Passed> {
        (declared.value_type == F16).then(|| list.as_integer(F16))
    }

    fn pass_struct(&self, list: &mut Parameters, _: AbiParam, bytes: u32) -> Passed {
        list.in_words(bytes)
    }
}
