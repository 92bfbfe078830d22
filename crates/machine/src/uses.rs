//! Use counts during selection, and how far each load can be moved.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstructionData, Opcode, Value};
use cranelift_codegen::packed_option::PackedOption;
use eyot_ir::working::{for_each_operand, is_pure};

use crate::order::{Order, Origin};

#[derive(Clone, Copy, Default)]
struct ValueState {
    /// The uses by instructions that have been neither selected nor folded into another.
    remaining: u32,
    /// The last instruction of the function that reads it from a register.
    last_reader: PackedOption<Inst>,
    /// The instruction that defines it. This caches `DataFlowGraph::value_def`, which is not inlined and is needed
    /// often.
    source: PackedOption<Inst>,
}

#[derive(Clone, Copy, Default)]
struct InstState {
    block: u32,
    /// How many instructions before it may write memory, and how many have any effect. A new block counts as both.
    writes: u32,
    effects: u32,
    is_pure: bool,
    has_effect: bool,
    /// How many of its results have uses remaining, and whether any is needed in a register.
    used_results: u16,
    is_demanded: bool,
    /// Whether its operands' counts no longer include it.
    released: bool,
    /// Whether it has been folded into another instruction.
    absorbed: bool,
}

impl InstState {
    fn is_needed(self) -> bool {
        !self.absorbed && (self.has_effect || self.is_demanded)
    }
}

#[derive(Default)]
pub struct Uses {
    values: SecondaryMap<Value, ValueState>,
    insts: SecondaryMap<Inst, InstState>,
    worklist: Vec<Inst>,
}

/// Whether this is a plain load that cannot trap.
pub fn is_safe_load(dfg: &DataFlowGraph, inst: Inst) -> bool {
    matches!(dfg.insts[inst], InstructionData::Load { opcode: Opcode::Load, flags, .. } if dfg.mem_flags[flags].notrap())
}

impl Uses {
    pub fn count(&mut self, func: &Function, order: &Order) {
        self.values.clear();
        self.values.resize(func.dfg.num_values());
        self.insts.clear();
        self.insts.resize(func.dfg.num_insts());
        let mut state = InstState::default();
        for node in &order.nodes {
            let Origin::Block(block) = node.origin else { continue };
            state.block += 1;
            for inst in func.layout.block_insts(block) {
                let (dfg, data) = (&func.dfg, &func.dfg.insts[inst]);
                let is_pure = is_pure(data);
                let has_effect = !is_pure && !is_safe_load(dfg, inst);
                let mut used_results = 0;
                for &result in dfg.inst_results(inst) {
                    let value = &mut self.values[result];
                    value.source = inst.into();
                    used_results += u16::from(value.remaining > 0);
                }
                self.insts[inst] = InstState { is_pure, has_effect, used_results, ..state };
                for_each_operand(dfg, inst, |value| self.add_use(value));
                if has_effect {
                    state.effects += 1;
                    state.writes += u32::from(!matches!(data, InstructionData::Load { .. }));
                }
            }
        }
    }

    #[inline]
    fn add_use(&mut self, value: Value) {
        let state = &mut self.values[value];
        state.remaining += 1;
        if let Some(source) = state.source.expand().filter(|_| state.remaining == 1) {
            self.insts[source].used_results += 1;
        }
    }

    #[inline]
    pub fn source(&self, value: Value) -> Option<Inst> {
        self.values[value].source.expand()
    }

    /// Whether the instruction has to be selected, now that all after it have been.
    #[inline]
    pub fn is_needed(&self, inst: Inst) -> bool {
        self.insts[inst].is_needed()
    }

    #[inline]
    pub fn is_demanded(&self, value: Value) -> bool {
        self.values[value].last_reader.is_some()
    }

    #[inline]
    pub fn remaining(&self, value: Value) -> u32 {
        self.values[value].remaining
    }

    /// Whether `value` is defined in `reader`'s block, and no later instruction reads it.
    #[inline]
    pub fn dies_at(&self, value: Value, reader: Inst) -> bool {
        self.values[value].last_reader.expand().is_none_or(|last| last == reader)
            && self.source(value).is_some_and(|inst| self.in_same_block(inst, reader))
    }

    #[inline]
    pub fn in_same_block(&self, a: Inst, b: Inst) -> bool {
        self.insts[a].block == self.insts[b].block
    }

    /// Whether `value` is defined in `reader`'s block, and no earlier instruction uses it.
    #[inline]
    pub fn is_first_use(&self, value: Value, reader: Inst) -> bool {
        self.remaining(value) == 1 && self.source(value).is_some_and(|inst| self.in_same_block(inst, reader))
    }

    /// Whether `reader` is the only use of a value that is defined in its block.
    #[inline]
    pub fn is_only_use(&self, value: Value, reader: Inst) -> bool {
        self.is_first_use(value, reader) && !self.is_demanded(value)
    }

    /// Whether `value` is a plain load that can be folded into `reader`, its only use.
    pub fn is_sole_load(&self, dfg: &DataFlowGraph, value: Value, reader: Inst) -> bool {
        let is_movable = |load| dfg.insts[load].opcode() == Opcode::Load && self.can_move(dfg, load, reader);
        self.is_only_use(value, reader) && self.source(value).is_some_and(is_movable)
    }

    /// Whether folding `load` into `user` keeps the value that it reads and the order of traps.
    pub fn can_move(&self, dfg: &DataFlowGraph, load: Inst, user: Inst) -> bool {
        let (from, to) = (self.insts[load], self.insts[user]);
        from.block == to.block
            && if is_safe_load(dfg, load) { from.writes == to.writes } else { from.effects + 1 == to.effects }
    }

    /// Notes that `reader` needs the value in a register. Returns false if it is a load that has already been folded.
    #[inline]
    pub fn demand(&mut self, dfg: &DataFlowGraph, value: Value, reader: Inst) -> bool {
        if !self.is_demanded(value) {
            self.values[value].last_reader = reader.into();
        }
        let Some(inst) = self.source(value) else { return true };
        let state = &mut self.insts[inst];
        state.is_demanded = true;
        if state.absorbed {
            return dfg.insts[inst].opcode() != Opcode::Load;
        }
        if state.released {
            self.revive(dfg, inst);
        }
        true
    }

    /// Restores the uses of an instruction that was released as dead because its reader might have folded it.
    fn revive(&mut self, dfg: &DataFlowGraph, inst: Inst) {
        self.worklist.push(inst);
        while let Some(inst) = self.worklist.pop() {
            if std::mem::take(&mut self.insts[inst].released) {
                for_each_operand(dfg, inst, |operand| {
                    self.add_use(operand);
                    let source = self.source(operand).filter(|&inst| !self.insts[inst].absorbed);
                    self.worklist.extend(source);
                });
            }
        }
    }

    /// Marks the instruction that defines `value` as folded.
    pub fn adopt(&mut self, value: Value) {
        if let Some(inst) = self.source(value) {
            self.absorb(inst);
        }
    }

    pub fn absorb(&mut self, inst: Inst) {
        self.insts[inst].absorbed = true;
    }

    /// Drops the instruction's uses, and those of the pure instructions that only it needed.
    pub fn release(&mut self, dfg: &DataFlowGraph, inst: Inst) {
        let mut next = Some(inst);
        while let Some(inst) = next.take().or_else(|| self.worklist.pop()) {
            if std::mem::replace(&mut self.insts[inst].released, true) {
                continue;
            }
            for_each_operand(dfg, inst, |operand| {
                let value = &mut self.values[operand];
                value.remaining -= 1;
                let Some(source) = value.source.expand().filter(|_| value.remaining == 0) else { return };
                let state = &mut self.insts[source];
                state.used_results -= 1;
                if state.is_pure && state.used_results == 0 && !state.is_needed() {
                    self.worklist.push(source);
                }
            });
        }
    }
}
