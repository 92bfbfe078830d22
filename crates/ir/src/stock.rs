//! What the rules for one of Cranelift's own backends say besides their [`Policy`].

use cranelift_codegen::ir::{Opcode, Type};
use cranelift_codegen::isa::CallConv;

use crate::Policy;

/// What Cranelift's optimizer must not see of a legal operation, because it would panic, fold it wrongly, or turn it
/// into one that the backend lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    /// Where its first operand comes from.
    FirstOperand,
    /// Where its two operands come from, and whether they are equal.
    Operands,
    /// That its result comes from it.
    Result,
    /// The junk above its second operand, an `i32`. This one is for a backend that reads the whole register.
    JunkAboveSecond,
}

/// Legality rules for code that goes on through Cranelift's optimizer and one of its backends.
pub trait StockPolicy: Policy {
    /// The barrier that a legal operation needs. The types are those of [`Policy::action`].
    fn barrier(&self, opcode: Opcode, ty: Type, from: Type) -> Option<Barrier>;

    /// The convention that stands in for this one, which is itself unless the backend gets it wrong.
    fn convention(&self, declared: CallConv) -> CallConv;

    /// Whether parameters, or results, of so many lanes in all may include this type. It is no vector of 128-bit lanes.
    fn passes(&self, convention: CallConv, ty: Type, lanes: u32) -> bool;

    /// Whether a function may return these types, which the backend holds in registers.
    fn returns(&self, convention: CallConv, types: &mut dyn Iterator<Item = Type>) -> bool;
}
