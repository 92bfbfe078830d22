//! What the rules for one of Cranelift's own backends state in addition to their [`Policy`].

use cranelift_codegen::ir::{Opcode, Type};
use cranelift_codegen::isa::CallConv;

use crate::Policy;

/// An optimization barrier: the part of a legal operation to hide from Cranelift's optimizer, which would otherwise
/// panic, fold the operation wrongly, or turn it into one that the backend lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    /// Hide the definition of the first operand.
    FirstOperand,
    /// Hide the definitions of both operands, and whether they are equal.
    Operands,
    /// Hide the operation from the users of its result.
    Result,
    /// Zero the *junk*, or undefined upper bits, of the `i32` second operand, for a backend that reads
    /// the whole register.
    JunkAboveSecond,
}

/// Legality rules for code that then goes through Cranelift's optimizer and one of its backends.
pub trait StockPolicy: Policy {
    /// The barrier that a legal operation needs. The types are those of [`Policy::action`].
    fn barrier(&self, opcode: Opcode, ty: Type, from: Type) -> Option<Barrier>;

    /// The calling convention to use for `declared`: the same one, unless the backend implements it wrongly.
    fn convention(&self, declared: CallConv) -> CallConv;

    /// Whether the backend can pass `ty` in a parameter or result list that has `lanes` lanes in total. `ty` is never a
    /// vector of 128-bit lanes.
    fn passes(&self, convention: CallConv, ty: Type, lanes: u32) -> bool;

    /// Whether the backend can return this list of types, all of which it holds in registers.
    fn returns(&self, convention: CallConv, types: &mut dyn Iterator<Item = Type>) -> bool;
}
