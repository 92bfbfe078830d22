//! What an instruction does, and what its formula is given.

use super::types::Type;
use crate::float::Round;

/// One lane of an instruction's sources.
pub struct Inputs<'a> {
    pub values: [u64; 4],
    pub ty: Type,
    pub meaning: &'a Meaning,
    pub carry: i128,
}

pub type Formula = fn(&mut Inputs) -> i128;

#[derive(Clone, Copy)]
pub enum Action {
    /// Applies to each lane of a packed type.
    Compute(Formula),
    ConvertPair,
    Compare,
    Move,
    Load,
    Store,
    /// The formula takes the old value and then the operands.
    Atomic(Formula),
    Exchange,
    Barrier,
    Collective(Collective),
    Branch,
    BranchIndexed,
    Call,
    Return,
    Exit,
    Trap,
    Nothing,
    Unknown,
}

/// An instruction that the threads of a mask execute together.
#[derive(Clone, Copy)]
pub enum Collective {
    Shuffle(Shuffle),
    Ballot,
}

#[derive(Clone, Copy)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
    Parameter,
}

#[derive(Clone, Copy)]
pub struct Meaning {
    pub action: Action,
    pub signature: &'static str,
    /// The first type that the opcode names.
    pub ty: Type,
    /// The second type, or else the first.
    pub from: Type,
    pub space: Space,
    pub lanes: u32,
    /// Whether a load or store is atomic.
    pub is_strong: bool,
    pub round: Round,
    pub rounds_to_integer: bool,
    pub saturates: bool,
    pub flushes: bool,
    pub sets_carry: bool,
    pub keeps_nan: bool,
    /// The orderings that satisfy a comparison: less, equal, greater and unordered, from the lowest bit.
    pub condition: u8,
    pub combine: Option<fn(bool, bool) -> bool>,
}
