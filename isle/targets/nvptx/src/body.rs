//! A function as rows of the instruction tables.

use std::ops::{Deref, Range};

use cranelift_codegen::entity::{EntitySet, PrimaryMap, entity_impl};
use cranelift_codegen::ir::{ExternalName, SourceLoc, StackSlot, TrapCode, Type};
use eyot_machine::gpu::Space;
use eyot_machine::operand::Label;
use eyot_machine::table::Role;

use crate::class::Class;
use crate::table::{Effect, Row};

/// A register or a literal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var(u32);
entity_impl!(Var);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol(u32);
entity_impl!(Symbol);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Text(u32);
entity_impl!(Text);

pub type Test = &'static str;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct VarData {
    pub class: Class,
    pub literal: Option<u64>,
}

/// The registers or literals that hold a value, lowest part first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Regs {
    vars: [Var; 4],
    len: u8,
}

impl Deref for Regs {
    type Target = [Var];

    fn deref(&self) -> &[Var] {
        &self.vars[..self.len.into()]
    }
}

impl FromIterator<Var> for Regs {
    fn from_iter<I: IntoIterator<Item = Var>>(vars: I) -> Self {
        vars.into_iter().fold(Self::default(), |mut regs, var| {
            regs.vars[usize::from(regs.len)] = var;
            Self { len: regs.len + 1, ..regs }
        })
    }
}

impl From<Var> for Regs {
    fn from(var: Var) -> Self {
        Self::from_iter([var])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Base,
    pub offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Register(Var, Space),
    Slot(StackSlot),
    /// The function's own copy of the `sarg` that is this parameter.
    Copy(usize),
    Global(Symbol),
    Shared(Symbol),
    /// The `.param` variables: first the function's own, then those of the call that is being made.
    Parameter(usize),
    Result,
    Argument(usize),
    Returned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Regs(Regs),
    Address(Address),
    Label(Label),
    Number(u32),
    Test(Test),
    Text(Text),
}

eyot_machine::operands_from! {
    Regs => Self::Regs,
    Address => Self::Address,
    Label => Self::Label,
    u32 => Self::Number,
    Test => Self::Test,
    Text => Self::Text,
}

impl Operand {
    pub fn vars(&self) -> &[Var] {
        match self {
            Self::Regs(regs) => regs,
            Self::Address(Address { base: Base::Register(var, _), .. }) => std::slice::from_ref(var),
            _ => &[],
        }
    }
}

pub struct Op {
    pub row: &'static Row,
    pub ty: Type,
    /// One for each slot of the row.
    pub operands: Range<usize>,
    pub location: SourceLoc,
}

pub struct Block {
    pub label: Label,
    pub ops: Range<usize>,
    /// The trap code, if this is a trap block.
    pub trap: Option<TrapCode>,
}

#[derive(Default)]
pub struct Body {
    pub vars: PrimaryMap<Var, VarData>,
    pub symbols: PrimaryMap<Symbol, ExternalName>,
    pub texts: PrimaryMap<Text, String>,
    pub operands: Vec<Operand>,
    pub ops: Vec<Op>,
    /// In the order of the text.
    pub blocks: Vec<Block>,
    /// The labels that branches name, by their numbers.
    pub targets: Vec<bool>,
}

impl Body {
    pub fn registers(&mut self, class: Class, count: usize) -> Regs {
        (0..count).map(|_| self.vars.push(VarData { class, literal: None })).collect()
    }

    pub fn add(&mut self, row: &'static Row, ty: Type, operands: &[Operand], location: SourceLoc) {
        let start = self.operands.len();
        self.operands.extend(operands);
        self.ops.push(Op { row, ty, operands: start..self.operands.len(), location });
    }

    /// The registers that an operation writes if `written`, and otherwise those that it reads.
    fn vars_of(&self, op: &Op, written: bool) -> impl Iterator<Item = Var> {
        let operands = op.row.slots.iter().zip(&self.operands[op.operands.clone()]);
        let chosen = operands.filter(move |(slot, _)| (slot.role == Role::Out) == written);
        chosen.flat_map(|(_, operand)| operand.vars()).copied()
    }

    /// Dead-code elimination: for each operation, whether it has an effect or feeds one that does.
    pub fn needed(&self) -> Vec<bool> {
        let writes = self.ops.iter().enumerate();
        let mut writers: Vec<(Var, usize)> =
            writes.flat_map(|(index, op)| self.vars_of(op, true).map(move |var| (var, index))).collect();
        writers.sort_unstable();
        let has_effect = |op: &Op| matches!(op.row.encoding.effect, Effect::Any | Effect::Directive);
        let mut needed: Vec<bool> = self.ops.iter().map(has_effect).collect();
        let mut pending: Vec<usize> = (0..needed.len()).filter(|&index| needed[index]).collect();
        let mut read = EntitySet::new();
        while let Some(index) = pending.pop() {
            for var in self.vars_of(&self.ops[index], false).filter(|&var| read.insert(var)) {
                let own = &writers[writers.partition_point(|&(other, _)| other < var)..];
                for &(_, writer) in own.iter().take_while(|&&(other, _)| other == var) {
                    if !std::mem::replace(&mut needed[writer], true) {
                        pending.push(writer);
                    }
                }
            }
        }
        needed
    }
}
