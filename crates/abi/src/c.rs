//! The trait through which a target describes its C ABI.

use cranelift_codegen::ir::{AbiParam, Type};
use cranelift_codegen::isa::CallConv;
use eyot_ir::{Policy, Result};

use crate::variadic::Arguments;
use crate::{Parameters, Passed};

/// Where a backend puts an integer that needs two general registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pairs {
    /// In the next two registers, or split between the last register and the stack.
    Split,
    /// In an even-numbered register and the next.
    EvenAligned,
    /// In the next two registers, or else wholly on the stack.
    Whole,
}

/// A platform's C ABI, which is the same for both engines. The defaults suit most 64-bit RISC ABIs.
pub trait CAbi: Sync {
    /// Whether the native backend passes every fixed parameter and result as C does, so that no signature is rewritten.
    fn is_backends_own(&self) -> bool {
        false
    }

    /// Whether a `system_v` signature may change even if it has only integers, `f32`s and `f64`s of up to 64 bits.
    fn rewrites_plain_scalars(&self) -> bool {
        false
    }

    /// The number of general-purpose argument registers.
    fn argument_registers(&self) -> u32 {
        8
    }

    fn stack_alignment(&self) -> u32 {
        16
    }

    /// The other C ABI that `call_conv` selects on this machine, if it selects one. Otherwise `system_v` selects this one.
    fn variant(&self, _: CallConv) -> Option<&'static dyn CAbi> {
        None
    }

    /// How many general registers the backend gives an argument of this type.
    fn general_registers(&self, ty: Type) -> u32 {
        if ty.is_int() { ty.bytes().div_ceil(8) } else { 0 }
    }

    fn pairs(&self, _: CallConv) -> Pairs {
        Pairs::Split
    }

    /// How much a float or vector argument adds to [`Parameters::floats`].
    fn float_units(&self, _: Type) -> u32 {
        1
    }

    /// The parameter or result with the sign or zero extension that the ABI requires.
    fn extended(&self, param: AbiParam) -> AbiParam {
        param
    }

    /// Whether `sret` has a register of its own, outside the argument registers.
    fn has_sret_register(&self) -> bool {
        false
    }

    /// Whether the backend itself adds an `sret` parameter to return this type.
    fn has_implicit_sret(&self, _: Type) -> bool {
        false
    }

    /// The alignment that a C callee assumes for a result in memory, where that exceeds the stack's.
    fn sret_alignment(&self, _: Type) -> u32 {
        1
    }

    /// Whether an access to a vector wider than the stack alignment may be marked `aligned`. That is safe on a target
    /// that accesses vectors one lane at a time.
    fn aligns_wide_vectors(&self) -> bool {
        false
    }

    /// The type that C passes or returns a vector as, or `None` if it goes through memory. A result's carrier may have
    /// the same lanes, widened. Where GCC and Clang differ, follow GCC, except on Apple's systems and Windows.
    fn vector_carrier(&self, policy: &dyn Policy, ty: Type, is_result: bool) -> Option<Type>;

    /// The width of the parts in which the other conventions pass a vector that is held in a wider register, so that
    /// they do not depend on the length of the registers.
    fn vector_part_bits(&self) -> Option<u32> {
        None
    }

    /// The type that C returns a scalar as.
    fn scalar_result_carrier(&self, ty: Type) -> Type {
        ty
    }

    /// The order in which C assigns the vector argument registers, if it differs from the backend's order.
    fn vector_register_order(&self) -> &'static [usize] {
        &[]
    }

    /// Passes a vector that has no [carrier](Self::vector_carrier).
    fn pass_wide_vector(&self, list: &mut Parameters, _: AbiParam) -> Passed {
        list.by_address()
    }

    /// Passes a scalar, or a vector that goes in a vector register. Returns `None` if the backend already matches C.
    fn pass_value(&self, _: &mut Parameters, _: AbiParam) -> Option<Passed> {
        None
    }

    /// Passes an `sarg` struct of this size, in any convention but `tail`.
    fn pass_struct(&self, list: &mut Parameters, _: AbiParam, bytes: u32) -> Passed {
        list.in_two_words_or_by_address(bytes)
    }

    /// Whether a stack `sarg` of this size needs a padded copy, because the backend would read past its end or make a
    /// misaligned access.
    fn pads_stack_struct(&self, _is_stock: bool, _bytes: u32) -> bool {
        false
    }

    /// Passes a named argument of a variadic function.
    fn pass_named(&self, list: &mut Arguments, declared: AbiParam) -> Result<Passed> {
        Ok(list.as_fixed(declared))
    }

    /// Passes an unnamed argument, after its promotion, to where `va_arg` reads it.
    fn pass_unnamed(&self, list: &mut Arguments, declared: AbiParam) -> Result<Passed> {
        self.pass_named(list, declared)
    }

    /// Whether an unnamed `f16` is promoted to `f64`, which C itself does not do.
    fn promotes_f16(&self, _: CallConv) -> bool {
        false
    }

    /// The type that a variadic function returns a value as, if other functions do not.
    fn variadic_result_carrier(&self, _: Type) -> Option<Type> {
        None
    }

    /// Whether a variadic function is told how many vector registers hold arguments.
    fn counts_vector_registers(&self) -> bool {
        false
    }

    /// Whether the unnamed arguments go in a buffer, whose address is the last argument.
    fn has_argument_buffer(&self) -> bool {
        false
    }
}
