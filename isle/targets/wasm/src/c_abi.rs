//! Clang's C ABI, as far as the backend does not implement it itself.

use cranelift_codegen::ir::Type;
use cranelift_codegen::isa::CallConv;
use eyot_abi::CAbi;
use eyot_ir::Policy;

pub(crate) struct BasicCAbi;

impl CAbi for BasicCAbi {
    fn is_backends_own(&self) -> bool {
        true
    }

    fn variant(&self, _: CallConv) -> Option<&'static dyn CAbi> {
        Some(&Self)
    }

    fn vector_carrier(&self, _: &dyn Policy, ty: Type, _: bool) -> Option<Type> {
        Some(ty)
    }

    fn has_argument_buffer(&self) -> bool {
        true
    }
}
