//! A function as machine instructions over virtual registers.

use std::ops::{Index, Range};
use std::sync::Arc;

use cranelift_codegen::ir::{ExternalName, Inst, SourceLoc, TrapCode, Type, ValueLabel};
use cranelift_codegen::isa::CallConv;
use regalloc2::{PRegSet, RegClass, VReg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::abi::Assignment;
use crate::operand::{Address, Base, Label, Operand, Symbol, SymbolUse};
use crate::table::Row;
use crate::usage::Usage;

/// What a target needs in order to emit a call.
#[derive(Clone, Debug)]
pub struct Call {
    /// The function, if the call is direct.
    pub symbol: Option<Symbol>,
    /// The bytes of stack arguments that the callee pops.
    pub popped_bytes: u32,
    pub callee: Arc<Assignment>,
    pub convention: CallConv,
    /// Whether an embedder may overwrite the call with no-ops.
    pub patchable: bool,
    pub(crate) inst: Inst,
}

pub(crate) enum Action<E: 'static> {
    Row {
        row: &'static Row<E>,
        ty: Type,
        /// The index of its first operand in [`VCode::operands`]. It has one for each slot.
        operands: u32,
        calls: bool,
    },
    /// Defines the arguments that came in registers.
    Entry,
    /// Its constraints start with the callee if it is indirect, and end with the contexts of its handlers.
    Call(Box<Call>),
    TailCall(Box<Call>),
    Return,
    Jump,
}

impl<E> Action<E> {
    /// Whether it calls a function that returns here.
    pub fn calls(&self) -> bool {
        matches!(self, Self::Call(_) | Self::Row { calls: true, .. })
    }
}

/// How the last instruction of a block leaves it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Branch,
    Exit,
}

/// What register allocation may do with an instruction.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traits {
    /// The positions of two constraints whose registers may swap.
    pub commutes: Option<[u8; 2]>,
    /// Whether it reads no register and always gives the same result, so that it can be rematerialized.
    pub is_constant: bool,
    /// Whether an earlier instruction has written flags that this one or a later one reads.
    pub flags_are_live: bool,
}

pub(crate) struct MachineInst<E: 'static> {
    pub action: Action<E>,
    constraints: Range<u32>,
    /// An index into [`VCode::clobbers`], since few instructions have any.
    pub clobbers: u32,
    pub ends: Option<Ending>,
    pub traits: Traits,
    pub location: SourceLoc,
}

impl<E> MachineInst<E> {
    pub fn new(action: Action<E>, constraints: Range<usize>, traits: Traits, location: SourceLoc) -> Self {
        let constraints = constraints.start as u32..constraints.end as u32;
        Self { action, constraints, clobbers: 0, ends: None, traits, location }
    }

    pub fn constraints(&self) -> Range<usize> {
        self.constraints.start as usize..self.constraints.end as usize
    }
}

#[derive(Clone, Default)]
pub(crate) struct MachineBlock {
    pub insts: Range<usize>,
    pub parameters: Range<usize>,
    /// The block arguments that its jump passes.
    pub arguments: Range<usize>,
    /// Whether it could run before the frame is built, if it used no callee-saved register or spill slot.
    pub is_early: bool,
}

/// A value label takes a value before an instruction, and before the moves that lead up to it.
#[derive(Clone, Copy)]
pub(crate) struct LabelAssignment {
    pub inst: u32,
    pub label: ValueLabel,
    /// `None` if no register has the value.
    pub value: Option<(VReg, Type)>,
}

/// More bytes than any register has.
pub(crate) const WHOLE: u32 = 128;

pub(crate) type ConstantBytes = SmallVec<[u8; 32]>;

/// What the code refers to, besides its blocks.
#[derive(Default)]
pub struct Pool {
    pub(crate) labels: u32,
    pub(crate) symbols: Vec<SymbolUse>,
    pub(crate) constants: FxHashMap<ConstantBytes, Label>,
    /// The symbols whose addresses are constants, by name and offset.
    pub(crate) addresses: FxHashMap<(ExternalName, i64), (Label, Symbol)>,
    pub(crate) traps: Vec<(Label, TrapCode, SourceLoc)>,
    /// Each jump table, and the block that ends in its `br_table`.
    pub(crate) tables: Vec<(Label, Label)>,
}

impl Pool {
    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub fn symbol(&mut self, symbol: SymbolUse) -> Symbol {
        self.symbols.push(symbol);
        Symbol(self.symbols.len() as u32 - 1)
    }

    /// The address of these bytes in the constant pool. Their length is a power of two, and is also their alignment.
    pub fn constant(&mut self, bytes: &[u8]) -> Address {
        let label = self.constants.get(bytes).copied().unwrap_or_else(|| {
            let label = self.label();
            self.constants.insert(bytes.into(), label);
            label
        });
        Address::new(Base::Label(label), 0)
    }

    /// The label of 64 bits in the constant pool that the symbol's relocation fills.
    pub fn address_of(&mut self, symbol: Symbol) -> Label {
        let (key, fresh) = ((self[symbol].name.clone(), self[symbol].offset), self.label());
        self.addresses.entry(key).or_insert((fresh, symbol)).0
    }

    /// The label of an out-of-line trap with this code.
    pub fn trap(&mut self, code: TrapCode, location: SourceLoc) -> Label {
        match self.traps.last() {
            Some(&(label, last_code, last_location)) if (last_code, last_location) == (code, location) => {
                label
            }
            _ => {
                let label = self.label();
                self.traps.push((label, code, location));
                label
            }
        }
    }

    fn reset(&mut self, blocks: usize) {
        self.labels = blocks as u32;
        self.symbols.clear();
        self.constants.clear();
        self.addresses.clear();
        self.traps.clear();
        self.tables.clear();
    }
}

impl Index<Symbol> for Pool {
    type Output = SymbolUse;

    fn index(&self, symbol: Symbol) -> &SymbolUse {
        &self.symbols[symbol.0 as usize]
    }
}

pub(crate) struct VCode<E: 'static> {
    pub insts: Vec<MachineInst<E>>,
    pub blocks: Vec<MachineBlock>,
    pub operands: Vec<Operand>,
    pub constraints: Vec<regalloc2::Operand>,
    /// The parameters and arguments of blocks.
    pub block_registers: Vec<VReg>,
    /// For each virtual register, the one that it is an alias of, if any.
    pub aliases: Vec<Option<VReg>>,
    /// The clobber sets of calls. The first is empty.
    pub clobbers: Vec<PRegSet>,
    /// For each virtual register, the most bytes that anything reads of it.
    pub bytes: Vec<u8>,
    pub usage: Usage,
    /// In the order of the instructions.
    pub labels: Vec<LabelAssignment>,
}

impl<E> Default for VCode<E> {
    fn default() -> Self {
        let (insts, blocks, operands, constraints, block_registers, aliases, clobbers, bytes, usage, labels) =
            Default::default();
        Self {
            insts,
            blocks,
            operands,
            constraints,
            block_registers,
            aliases,
            clobbers,
            bytes,
            usage,
            labels,
        }
    }
}

impl<E> VCode<E> {
    /// Starts a function. Its first virtual registers have the numbers of its values, and its first labels those of
    /// its blocks.
    pub fn reset(&mut self, pool: &mut Pool, blocks: usize, values: usize) {
        pool.reset(blocks);
        self.insts.clear();
        self.blocks.clear();
        self.blocks.resize(blocks, MachineBlock::default());
        self.operands.clear();
        self.constraints.clear();
        self.block_registers.clear();
        self.aliases.clear();
        self.aliases.resize(values, None);
        self.bytes.clear();
        self.bytes.resize(values, 0);
        self.clobbers.clear();
        self.clobbers.push(PRegSet::empty());
        self.usage = Usage::default();
        self.labels.clear();
    }

    pub fn register(&mut self, class: RegClass) -> VReg {
        self.aliases.push(None);
        self.bytes.push(0);
        VReg::new(self.aliases.len() - 1, class)
    }

    /// Notes that this many bytes of a register are read.
    #[inline]
    pub fn read(&mut self, register: VReg, bytes: u32) {
        let most = &mut self.bytes[register.vreg()];
        *most = bytes.clamp(4, WHOLE).next_power_of_two().max((*most).into()) as u8;
    }

    /// Reverses the instructions into program order, resolves aliases, and renumbers the virtual registers densely.
    pub fn finish(&mut self) {
        self.insts.reverse();
        let count = self.insts.len();
        for block in &mut self.blocks {
            block.insts = count - block.insts.end..count - block.insts.start;
        }
        // Most values have no register of their own, and allocation's time and memory grow with the highest number.
        let mut aliases = std::mem::take(&mut self.aliases);
        let mut needs_number = vec![false; aliases.len()];
        for register in
            self.constraints.iter().map(|own| own.vreg()).chain(self.block_registers.iter().copied())
        {
            needs_number[resolve(&mut aliases, register).vreg()] = true;
        }
        self.labels.reverse();
        for own in &mut self.labels {
            own.inst = count as u32 - own.inst;
            own.value = own.value.map(|(register, ty)| (resolve(&mut aliases, register), ty));
            own.value.take_if(|(register, _)| !needs_number[register.vreg()]);
        }
        // A block's parameters are live together, and the allocator's sets are smallest for neighbouring numbers.
        let parameters = self.blocks.iter().flat_map(|block| &self.block_registers[block.parameters.clone()]);
        let (mut numbers, mut count) = (vec![0_u32; aliases.len()], 0);
        for register in parameters.map(|parameter| parameter.vreg()).chain(0..aliases.len()) {
            if std::mem::take(&mut needs_number[register]) {
                numbers[register] = count;
                count += 1;
            }
        }
        let read = std::mem::replace(&mut self.bytes, vec![0; count as usize]);
        let renumbered = |register: VReg| {
            let own = aliases[register.vreg()].unwrap_or(register);
            VReg::new(numbers[own.vreg()] as usize, register.class())
        };
        for (register, _) in self.labels.iter_mut().filter_map(|own| own.value.as_mut()) {
            *register = renumbered(*register);
        }
        let mut renumbered = |register: VReg| {
            let new = renumbered(register);
            self.bytes[new.vreg()] = self.bytes[new.vreg()].max(read[register.vreg()]);
            new
        };
        for own in &mut self.constraints {
            *own = regalloc2::Operand::new(renumbered(own.vreg()), own.constraint(), own.kind(), own.pos());
        }
        for register in &mut self.block_registers {
            *register = renumbered(*register);
        }
    }
}

/// Resolves an alias, with path compression so that long chains take linear time.
fn resolve(aliases: &mut [Option<VReg>], mut register: VReg) -> VReg {
    let mut end = register;
    while let Some(next) = aliases[end.vreg()] {
        end = next;
    }
    while let Some(next) = &mut aliases[register.vreg()] {
        register = std::mem::replace(next, end);
    }
    end
}
