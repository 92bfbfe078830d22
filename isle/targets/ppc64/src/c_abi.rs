//! The ELFv2 ABI.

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

    fn pass_struct(&self, list: &mut Parameters, _: AbiParam, bytes: u32) -> Passed {
        list.in_words(bytes)
    }
}
