//! Who still needs each value, and how far each load can move.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstructionData, Opcode, Value};
use cranelift_codegen::packed_option::PackedOption;
use eyot_ir::working::is_pure;

use crate::order::{Order, Origin};

#[derive(Clone, Copy, Default)]
struct ValueState {
    /// The uses by instructions that have been neither selected nor absorbed.
    remaining: u32,
    /// The last instruction of the function that reads it from a register.
    last_reader: PackedOption<Inst>,
}

#[derive(Clone, Copy, Default)]
struct InstState {
    block: u32,
    /// How many instructions before it may write memory, and how many have any effect. A new block counts as both.
    writes: u32,
    effects: u32,
    /// Whether its operands' counts no longer include it.
    released: bool,
    /// Whether another instruction does its work.
    absorbed: bool,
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
                self.insts[inst] = state;
                func.dfg.inst_values(inst).for_each(|value| self.values[value].remaining += 1);
                let data = &func.dfg.insts[inst];
                if !is_pure(data) && !is_safe_load(&func.dfg, inst) {
                    state.effects += 1;
                    state.writes += u32::from(data.opcode() != Opcode::Load);
                }
            }
        }
    }

    /// Whether the instruction has to be selected, now that all after it have been.
    pub fn is_needed(&self, dfg: &DataFlowGraph, inst: Inst) -> bool {
        let has_effect = !is_pure(&dfg.insts[inst]) && !is_safe_load(dfg, inst);
        !self.insts[inst].absorbed
            && (has_effect || dfg.inst_results(inst).iter().any(|&result| self.is_demanded(result)))
    }

    pub fn is_demanded(&self, value: Value) -> bool {
        self.values[value].last_reader.is_some()
    }

    pub fn remaining(&self, value: Value) -> u32 {
        self.values[value].remaining
    }

    /// Whether nothing after `reader` reads a value of its block.
    pub fn dies_at(&self, dfg: &DataFlowGraph, value: Value, reader: Inst) -> bool {
        self.values[value].last_reader.expand().is_none_or(|last| last == reader)
            && dfg.value_def(value).inst().is_some_and(|inst| self.in_same_block(inst, reader))
    }

    pub fn in_same_block(&self, a: Inst, b: Inst) -> bool {
        self.insts[a].block == self.insts[b].block
    }

    /// Whether `reader` is the first to use a value of its block.
    pub fn is_first_use(&self, dfg: &DataFlowGraph, value: Value, reader: Inst) -> bool {
        self.remaining(value) == 1
            && dfg.value_def(value).inst().is_some_and(|inst| self.in_same_block(inst, reader))
    }

    /// Whether `load` reads the same, and traps in the same order, if it happens as part of `user`.
    pub fn can_move(&self, dfg: &DataFlowGraph, load: Inst, user: Inst) -> bool {
        let (from, to) = (self.insts[load], self.insts[user]);
        from.block == to.block
            && if is_safe_load(dfg, load) { from.writes == to.writes } else { from.effects + 1 == to.effects }
    }

    /// Notes that `reader` needs the value in a register. Fails if it is a load that has been absorbed.
    pub fn demand(&mut self, dfg: &DataFlowGraph, value: Value, reader: Inst) -> bool {
        if !self.is_demanded(value) {
            self.values[value].last_reader = reader.into();
        }
        let Some(inst) = dfg.value_def(value).inst() else { return true };
        if self.insts[inst].absorbed {
            return dfg.insts[inst].opcode() != Opcode::Load;
        }
        // It may have seemed dead while its reader could still have absorbed it.
        self.worklist.push(inst);
        while let Some(inst) = self.worklist.pop() {
            if std::mem::take(&mut self.insts[inst].released) {
                for operand in dfg.inst_values(inst) {
                    self.values[operand].remaining += 1;
                    self.worklist
                        .extend(dfg.value_def(operand).inst().filter(|&inst| !self.insts[inst].absorbed));
                }
            }
        }
        true
    }

    /// Notes that a rule does the work of the instruction that defines `value`.
    pub fn adopt(&mut self, dfg: &DataFlowGraph, value: Value) {
        if let Some(inst) = dfg.value_def(value).inst() {
            self.absorb(inst);
        }
    }

    pub fn absorb(&mut self, inst: Inst) {
        self.insts[inst].absorbed = true;
    }

    /// Drops the instruction's uses, and those of the pure instructions that only it needed.
    pub fn release(&mut self, dfg: &DataFlowGraph, inst: Inst) {
        self.worklist.push(inst);
        while let Some(inst) = self.worklist.pop() {
            if std::mem::replace(&mut self.insts[inst].released, true) {
                continue;
            }
            for operand in dfg.inst_values(inst) {
                self.values[operand].remaining -= 1;
                let Some(source) = dfg.value_def(operand).inst() else { continue };
                let is_unused = |&result| self.remaining(result) == 0;
                if is_pure(&dfg.insts[source])
                    && dfg.inst_results(source).iter().all(is_unused)
                    && !self.is_needed(dfg, source)
                {
                    self.worklist.push(source);
                }
            }
        }
    }
}
