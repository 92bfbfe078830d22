//! A function as Wasm instructions on SSA variables.

use std::ops::Range;

use cranelift_codegen::entity::{PrimaryMap, entity_impl};
use cranelift_codegen::ir::{ExternalName, Signature, SourceLoc, TrapCode};
use wasm_encoder::ValType;

use crate::table::{Effect, Row};
use crate::width::Width;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Var(u32);
entity_impl!(Var);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Symbol(u32);
entity_impl!(Symbol);

pub enum Referent {
    /// A symbol, and the type of its relocation.
    Name(ExternalName, u8),
    Type(Signature),
}

#[derive(Clone, Copy)]
pub struct Address {
    pub base: Var,
    pub offset: u64,
    pub is_aligned: bool,
    pub trap: Option<TrapCode>,
}

#[derive(Clone, Copy)]
pub enum Operand {
    Var(Var),
    Bits(u128),
    Address(Address),
    Symbol(Symbol),
    /// The label of one of the block's destinations.
    Destination(usize),
}

impl Operand {
    /// What it takes from the operand stack.
    pub fn var(mut self) -> Option<Var> {
        self.var_mut().copied()
    }

    pub fn var_mut(&mut self) -> Option<&mut Var> {
        match self {
            Self::Var(var) | Self::Address(Address { base: var, .. }) => Some(var),
            _ => None,
        }
    }
}

eyot_machine::operands_from! {
    Var => Self::Var,
    u128 => Self::Bits,
    u32 => |bits: u32| Self::Bits(bits.into()),
    Address => Self::Address,
    Symbol => Self::Symbol,
}

#[derive(Clone, Copy)]
pub enum Action {
    Instruction(&'static Row),
    /// A parallel move of the operands to the next block's parameters.
    Move,
    /// Leaves its operands on the stack for the block's exit, or takes its results from there.
    Boundary,
}

pub struct Op {
    pub action: Action,
    pub effect: Effect,
    pub operands: Range<usize>,
    pub results: Range<usize>,
    pub location: SourceLoc,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// To the last destination.
    Jump,
    /// To this destination if the condition is not zero, and else to the other.
    Branch(usize),
    /// The first destination is the default.
    Table,
    Return,
    /// A trap or a tail call has left the function.
    Gone,
}

pub struct Block {
    pub parameters: Range<usize>,
    pub ops: Range<usize>,
    pub exit: Exit,
}

/// The blocks are those of the function's `Order`, so each comes after those that dominate it.
#[derive(Default)]
pub struct Body {
    pub width: Width,
    pub blocks: Vec<Block>,
    /// How many of the entry block's parameters are the function's. Any other is a local that is never set.
    pub arity: usize,
    pub ops: Vec<Op>,
    pub operands: Vec<Operand>,
    /// The results of operations, and the parameters of blocks.
    pub defined: Vec<Var>,
    pub types: PrimaryMap<Var, ValType>,
    pub symbols: PrimaryMap<Symbol, Referent>,
}

impl Body {
    pub fn inputs(&self, op: &Op) -> impl DoubleEndedIterator<Item = Var> {
        self.operands[op.operands.clone()].iter().filter_map(|operand| operand.var())
    }

    pub fn results(&self, op: &Op) -> &[Var] {
        &self.defined[op.results.clone()]
    }

    pub fn parameters(&self, block: usize) -> &[Var] {
        &self.defined[self.blocks[block].parameters.clone()]
    }
}
