//! The legality rules that a target gives the legalizer.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{AtomicRmwOp, Endianness, Opcode, Type};
use smallvec::{SmallVec, smallvec};

use crate::working::{half, resized};

/// How a target holds the values of a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    /// In one register, whose upper bits are undefined.
    Register,
    /// As a low and a high half. The halves of a two-lane vector are scalars.
    Split,
    /// In the low lanes of a wider vector.
    Widen {
        /// The width of that vector.
        bits: u32,
    },
    /// A float, or a vector of them, as integers of the same width.
    Bits,
}

/// What to do with an opcode at a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The backend selects it as it is.
    Legal,
    /// Compute with wider lanes, and convert the result back.
    Promote {
        /// The wider lane type.
        lane: Type,
    },
    /// Compute with more lanes, and drop the extra ones.
    Widen {
        /// The new width of the operation's widest vector.
        bits: u32,
    },
    /// Compute each half of the vector or integer.
    Split,
    /// Use a sequence of other operations. A vector operation with no expansion is scalarized.
    Expand,
    /// Compute lane by lane.
    Scalarize,
}

/// How the legalizer implements an atomic access that the target has no instruction for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    /// With a compare-and-swap loop, or with a lock if there is no suitable compare-and-swap.
    Shared,
    /// The target has no threads, so plain accesses suffice and a `fence` is dropped.
    Single,
}

/// Whether a machine produces *strays*: non-canonical quiet NaNs where CLIF requires a canonical one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StrayNans {
    /// It produces none, or the user has asked to keep the machine's NaNs.
    None,
    /// Its non-canonical NaNs are positive, and floats share the integer registers, so a signed minimum
    /// canonicalizes them.
    Positive,
    /// Its non-canonical NaNs may have either sign, so detecting them takes a comparison.
    OfEitherSign,
}

/// Which NaN a legalized operation returns, on a machine that has [non-canonical NaNs](StrayNans).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NanResult {
    /// A NaN that CLIF allows, provided that the operands have been canonicalized.
    AsClif,
    /// A canonical NaN, whatever the operands are.
    Canonical,
    /// A non-canonical NaN only if an operand is one.
    Propagated,
    /// Possibly a non-canonical NaN, whatever the operands are.
    Stray,
    /// Like `Stray`, and the NaN may be negative if an operand is.
    StrayWithSign,
}

/// The facts about a machine that do not depend on an opcode.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The type of an address.
    pub pointer: Type,
    /// The byte order of an access whose flags specify none.
    pub byte_order: Endianness,
    /// Whether other threads can observe atomic accesses.
    pub threads: Threads,
}

/// A target's legality rules. Targets write them in ISLE, and implement this with [`policy_from_rules!`].
///
/// [`policy_from_rules!`]: crate::policy_from_rules
pub trait Policy {
    /// The facts that do not depend on an opcode.
    fn machine(&self) -> Machine;

    /// How values of `ty` are held. Without a rule, a scalar float is [`Holding::Bits`] and all else is split.
    ///
    /// Every target holds `i8`, `i16` and `i32` in registers.
    fn holding(&self, ty: Type) -> Holding;

    /// What to do with `opcode`, or `None` to let the legalizer choose. The legalizer asks only about types that are
    /// held in registers, and about atomic accesses of any type.
    ///
    /// | Operation | `ty` | `from` |
    /// | --- | --- | --- |
    /// | shift, rotate | result | amount |
    /// | `icmp`, `fcmp` | operand | operand |
    /// | load, constant, atomic access | result | result |
    /// | store, `brif`, `trapz`, `trapnz` | the value or condition | the same |
    /// | any other | first result | first operand |
    ///
    /// Calls, jumps, `br_table`, `trap`, `fence` and the instructions that yield an address are always legal.
    fn action(&self, opcode: Opcode, ty: Type, from: Type) -> Option<Action>;

    /// Whether a legal `icmp` of `ty` supports this condition. Defaults to true.
    fn has_int_condition(&self, condition: IntCC, ty: Type) -> bool;

    /// Whether a legal `fcmp` of `ty` supports this condition. Defaults to true.
    fn has_float_condition(&self, condition: FloatCC, ty: Type) -> bool;

    /// Whether a legal `atomic_rmw` of `ty` supports this operation. Defaults to true.
    fn has_atomic_operation(&self, operation: AtomicRmwOp, ty: Type) -> bool;

    /// Whether a legal access of `ty` supports the native byte order. Defaults to true.
    fn has_own_byte_order(&self, opcode: Opcode, ty: Type) -> bool;

    /// Whether a legal access of `ty` supports the non-native byte order, or a legal `bitcast` to `ty` supports `big`.
    /// Defaults to false.
    fn has_other_byte_order(&self, opcode: Opcode, ty: Type) -> bool;

    /// Whether a legal load or store of `ty` supports unaligned addresses. Defaults to true.
    fn has_unaligned_access(&self, ty: Type) -> bool;

    /// Whether the working IR's `wide_udiv` is legal at `ty`. Defaults to false.
    fn has_wide_division(&self, ty: Type) -> bool;

    /// Which non-canonical NaNs the legalizer must canonicalize. Defaults to none.
    fn stray_nans(&self) -> StrayNans;

    /// On a target with non-canonical NaNs, the NaN that arithmetic or a float conversion returns, given the lane types
    /// of its result and operand. Defaults to [`NanResult::AsClif`].
    fn nan_result(&self, opcode: Opcode, lane: Type, from: Type) -> NanResult;
}

/// The register types that carry a value of `ty`, low half first.
pub fn pieces(policy: &dyn Policy, ty: Type) -> SmallVec<[Type; 4]> {
    match policy.holding(ty) {
        Holding::Register => smallvec![ty],
        Holding::Split => {
            let half = pieces(policy, half(ty));
            half.iter().chain(&half).copied().collect()
        }
        Holding::Widen { bits } => pieces(policy, resized(ty, bits)),
        Holding::Bits => pieces(policy, ty.as_int()),
    }
}

/// The answer of [`Policy::holding`] when no rule matches.
pub fn default_holding(ty: Type) -> Holding {
    if ty.is_float() { Holding::Bits } else { Holding::Split }
}

/// Implements [`Policy`] for `$target`, a `Copy` type that implements the `Context` of the legality rules in
/// module `$rules` and has a method `facts(&self) -> Machine`.
#[macro_export]
macro_rules! policy_from_rules {
    ($target:ty, $rules:ident) => {
        impl $crate::Policy for $target {
            fn machine(&self) -> $crate::policy::Machine {
                self.facts()
            }
            fn holding(&self, ty: Type) -> Holding {
                $rules::constructor_holding(&mut { *self }, ty).unwrap_or($crate::policy::default_holding(ty))
            }
            fn action(&self, opcode: Opcode, ty: Type, from: Type) -> Option<Action> {
                $rules::constructor_action(&mut { *self }, &opcode, ty, from)
            }
            fn has_int_condition(&self, condition: IntCC, ty: Type) -> bool {
                $rules::constructor_has_int_condition(&mut { *self }, &condition, ty) == Some(true)
            }
            fn has_float_condition(&self, condition: FloatCC, ty: Type) -> bool {
                $rules::constructor_has_float_condition(&mut { *self }, &condition, ty) == Some(true)
            }
            fn has_atomic_operation(&self, operation: AtomicRmwOp, ty: Type) -> bool {
                $rules::constructor_has_atomic_operation(&mut { *self }, &operation, ty) == Some(true)
            }
            fn has_own_byte_order(&self, opcode: Opcode, ty: Type) -> bool {
                $rules::constructor_has_own_byte_order(&mut { *self }, &opcode, ty) == Some(true)
            }
            fn has_other_byte_order(&self, opcode: Opcode, ty: Type) -> bool {
                $rules::constructor_has_other_byte_order(&mut { *self }, &opcode, ty) == Some(true)
            }
            fn has_unaligned_access(&self, ty: Type) -> bool {
                $rules::constructor_has_unaligned_access(&mut { *self }, ty) == Some(true)
            }
            fn has_wide_division(&self, ty: Type) -> bool {
                $rules::constructor_has_wide_division(&mut { *self }, ty) == Some(true)
            }
            fn stray_nans(&self) -> StrayNans {
                $rules::constructor_stray_nans(&mut { *self }).unwrap_or(StrayNans::None)
            }
            fn nan_result(&self, opcode: Opcode, lane: Type, from: Type) -> NanResult {
                $rules::constructor_nan_result(&mut { *self }, &opcode, lane, from)
                    .unwrap_or(NanResult::AsClif)
            }
        }
    };
}
