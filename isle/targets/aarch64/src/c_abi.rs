//! The AAPCS64, with the variants of Apple and Windows.

use cranelift_codegen::ir::types::{I32, I64, I128};
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, Type};
use cranelift_codegen::isa::CallConv;
use eyot_abi::variadic::Arguments;
use eyot_abi::{CAbi, Pairs, Parameters, Passed};
use eyot_ir::calls::struct_bytes;
use eyot_ir::{Policy, Result};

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

    fn vector_part_bits(&self) -> Option<u32> {
        Some(128)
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

    /// On Windows, a variadic function takes even its named floats in general registers.
    fn pass_named(&self, list: &mut Arguments, declared: AbiParam) -> Result<Passed> {
        let ty = declared.value_type;
        Ok(match list.call_conv() == CallConv::WindowsFastcall && ty.is_float() {
            true => list.as_integer(ty),
            false => list.as_fixed(declared),
        })
    }

    fn pass_unnamed(&self, list: &mut Arguments, declared: AbiParam) -> Result<Passed> {
        Ok(match list.call_conv() {
            CallConv::AppleAarch64 => pass_unnamed_for_apple(list, declared),
            CallConv::WindowsFastcall => pass_unnamed_for_windows(list, declared),
            _ => list.as_fixed(declared),
        })
    }

    fn promotes_f16(&self, call_conv: CallConv) -> bool {
        call_conv == CallConv::AppleAarch64
    }
}

/// Everything goes on the stack, in slots of 8 bytes, or aligned ones of 16.
fn pass_unnamed_for_apple(list: &mut Arguments, declared: AbiParam) -> Passed {
    list.pad(I64, list.free_registers());
    match (struct_bytes(&declared), declared.value_type.bytes()) {
        (None, ..=8) => list.cast(I64),
        (None, 16) => list.cast(I128),
        _ => list.as_fixed(declared),
    }
}

/// The callee stores the general registers just below the stack arguments, and Clang's `va_arg` reads consecutive
/// words from there. So nothing is aligned, no vector goes by address, and a value may be split between X7 and the stack.
fn pass_unnamed_for_windows(list: &mut Arguments, declared: AbiParam) -> Passed {
    let ty = declared.value_type;
    match (struct_bytes(&declared), ty.bytes()) {
        (Some(bytes @ ..=16), _) | (None, bytes @ 16..) => list.in_words(bytes),
        (None, ..=8) if !ty.is_int() => list.as_integer(ty),
        _ => list.as_fixed(declared),
    }
}
