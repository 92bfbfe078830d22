//! The C ABIs of x86-64: the System V psABI as GCC and Apple's Clang have it, and that of Windows.

use cranelift_codegen::ir::types::{F16X2, F64, F128, F128X2, I8X32, I64X2, I128, I128X2};
use cranelift_codegen::ir::{AbiParam, Type};
use cranelift_codegen::isa::CallConv;
use eyot_abi::variadic::Arguments;
use eyot_abi::{CAbi, Pairs, Parameters, Passed};
use eyot_ir::{Error, ErrorKind, Holding, Policy, Result};
use eyot_target::Triple;

pub(crate) fn of(triple: &Triple) -> &'static dyn CAbi {
    match triple.operating_system.is_like_darwin() {
        true => &SystemV { is_clangs: true },
        false => &SystemV { is_clangs: false },
    }
}

/// Whether a vector is returned in registers. Clang uses up to four, but Cranelift's backend has only `stock_registers`.
fn fits_result_registers(policy: &dyn Policy, ty: Type, stock_registers: u32) -> bool {
    let most_bytes = match ty.lane_type() {
        // Its words would need more general registers than there are for results.
        I128 => 0,
        _ if policy.holding(I8X32) != Holding::Register => stock_registers * 16,
        F128 => 4 * 16,
        _ => 4 * 32,
    };
    ty.bytes() <= most_bytes
}

struct SystemV {
    /// The two compilers differ on `f16x2`, and on vectors that need several registers.
    is_clangs: bool,
}

impl CAbi for SystemV {
    fn variant(&self, call_conv: CallConv) -> Option<&'static dyn CAbi> {
        (call_conv == CallConv::WindowsFastcall).then_some(&Windows)
    }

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

    fn vector_carrier(&self, policy: &dyn Policy, ty: Type, is_result: bool) -> Option<Type> {
        match ty.bytes() {
            ..=4 if ty == F16X2 && !self.is_clangs => Some(ty),
            ..=4 => Type::int(ty.bits() as u16),
            _ if is_result && self.is_clangs => fits_result_registers(policy, ty, 2).then_some(ty),
            _ => (policy.holding(ty) == Holding::Register).then_some(ty),
        }
    }

    /// It goes on the stack. The native backend does that itself, and aligns the stack for it.
    fn pass_wide_vector(&self, list: &mut Parameters, declared: AbiParam) -> Passed {
        // With AVX, Clang passes any 256-bit vector directly, and LLVM splits this one into words.
        if self.is_clangs && !list.is_stock() && declared.value_type == I128X2 {
            return list.in_halves(I128X2);
        }
        let bytes = declared.value_type.bytes();
        let alignment = bytes.min(if self.is_clangs { 16 } else { 64 });
        if list.is_stock() { list.stack_words(bytes / 8, alignment) } else { list.whole(declared) }
    }

    /// An `i128` takes two registers, or goes to the stack whole and leaves the last register to a later argument.
    fn pass_value(&self, list: &mut Parameters, declared: AbiParam) -> Option<Passed> {
        if declared.value_type != I128 {
            return None;
        }
        if list.holes() >= 2 {
            return Some(list.in_halves(I128));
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

    /// Clang counts a YMM register for a named vector and then passes it on the stack, which displaces later arguments.
    fn pass_named(&self, list: &mut Arguments, declared: AbiParam) -> Result<Passed> {
        let ty = declared.value_type;
        if self.is_clangs && !list.is_stock() && ty.bytes() == 32 && ty != F128X2 {
            let message = format!("on macOS, a variadic function cannot take a named {ty}: pass its address");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(list.as_fixed(declared))
    }

    /// `va_arg` finds a wide vector on the stack, by rounding an address up to the vector's alignment. No register
    /// holds an `f128x2`, so the backend puts that there.
    fn pass_unnamed(&self, list: &mut Arguments, declared: AbiParam) -> Result<Passed> {
        match declared.value_type {
            ty if ty.bytes() > 16 && list.is_stock() && !self.is_clangs => {
                let message =
                    format!("Cranelift cannot align the stack for an unnamed {ty}: use the native engine");
                Err(Error::new(ErrorKind::Unsupported, message))
            }
            ty if ty.bytes() == 32 => Ok(list.cast(F128X2)),
            _ => Ok(list.as_fixed(declared)),
        }
    }

    fn counts_vector_registers(&self) -> bool {
        true
    }
}

/// The convention `windows_fastcall`, as Clang has it. [`SystemV::pass_struct`] passes its structs too.
struct Windows;

impl CAbi for Windows {
    fn sret_alignment(&self, ty: Type) -> u32 {
        ty.bytes().min(64)
    }

    /// No vector argument goes in a register.
    fn vector_carrier(&self, policy: &dyn Policy, ty: Type, is_result: bool) -> Option<Type> {
        (is_result && fits_result_registers(policy, ty, 1)).then_some(ty)
    }

    /// The backend passes each register's worth of a wide vector by address, as Clang does. Clang splits
    /// `i128` lanes into words.
    fn pass_wide_vector(&self, list: &mut Parameters, declared: AbiParam) -> Passed {
        match declared.value_type {
            ty if ty.bytes() < 16 => list.by_address(),
            ty if ty.lane_type() == I128 => list.in_halves(ty),
            _ => list.as_accepted(declared),
        }
    }

    fn pass_value(&self, list: &mut Parameters, declared: AbiParam) -> Option<Passed> {
        (declared.value_type.bits() == 128).then(|| list.by_address())
    }

    fn scalar_result_carrier(&self, ty: Type) -> Type {
        if ty == I128 { I64X2 } else { ty }
    }

    /// `va_arg` reads up to 8 bytes from a general register or the stack, and anything larger through one address. The
    /// native backend passes an `f64` in both kinds of register.
    fn pass_unnamed(&self, list: &mut Arguments, declared: AbiParam) -> Result<Passed> {
        Ok(match declared.value_type {
            ty if ty.is_int() || ty.bytes() == 16 || (ty == F64 && !list.is_stock()) => {
                list.as_fixed(declared)
            }
            ty if ty.bytes() <= 8 => list.as_integer(ty),
            _ => list.by_address(),
        })
    }
}
