//! The AAPCS64, with the variants of Apple and Windows.

use cranelift_codegen::ir::types::{I32, I128};
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, Type};
use cranelift_codegen::isa::CallConv;
use eyot_abi::{CAbi, Pairs, Parameters, Passed};
use eyot_ir::Policy;

pub(crate) struct Aapcs64 {
    /// The two compilers return a vector of up to 32 bits differently.
    is_clangs: bool,
}

impl Aapcs64 {
    pub const GCC: Self = Self { is_clangs: false };
}

impl CAbi for Aapcs64 {
    fn variant(&self, call_conv: CallConv) -> Option<&'static dyn CAbi> {
        matches!(call_conv, CallConv::AppleAarch64 | CallConv::WindowsFastcall)
            .then_some(&Self { is_clangs: true })
    }

    fn pairs(&self, call_conv: CallConv) -> Pairs {
        if call_conv == CallConv::AppleAarch64 { Pairs::Split } else { Pairs::EvenAligned }
    }

    fn has_sret_register(&self) -> bool {
        true
    }

    fn vector_carrier(&self, _: &dyn Policy, ty: Type, is_result: bool) -> Option<Type> {
        match ty.bytes() {
            // Integer lanes are widened until they fill a D register.
            ..=4 if is_result && self.is_clangs => match ty.lane_type().is_int() {
                true => Type::int(64 / ty.lane_count() as u16)?.by(ty.lane_count()),
                false => Some(ty),
            },
            ..=4 => Some(I32),
            bytes => (bytes <= 16).then_some(ty),
        }
    }

    fn pass_value(&self, list: &mut Parameters, declared: AbiParam) -> Option<Passed> {
        if declared.value_type == I128 {
            if list.free_registers() == 1 {
                list.skip_registers();
            }
            return Some(list.whole(declared));
        }
        // Apple packs stack arguments at their own sizes, unextended.
        let is_packed = list.call_conv() == CallConv::AppleAarch64 && list.free_registers() == 0;
        is_packed.then(|| list.as_accepted(AbiParam { extension: ArgumentExtension::None, ..declared }))
    }

    /// A small struct is never split between registers and the stack.
    fn pass_struct(&self, list: &mut Parameters, _: AbiParam, bytes: u32) -> Passed {
        if bytes <= 16 && bytes.div_ceil(8) > list.free_registers() {
            list.skip_registers();
        }
        list.in_two_words_or_by_address(bytes)
    }
}
