//! Whether a loop has the registers to keep its vector constants, which instructions otherwise read from the pool.

use cranelift_codegen::ir::{Block, Value, ValueDef};
use eyot_ir::working::for_each_operand;
use regalloc2::RegClass;
use rustc_hash::FxHashSet;

use super::{Select, Selector};

impl<T: Select> Selector<'_, T> {
    /// Whether `block` is a whole loop, with no call, and all its vectors fit in [`Select::LOOP_VECTORS`] registers.
    pub(super) fn has_room_for_constants(&self, block: Block) -> bool {
        if T::LOOP_VECTORS == 0 || !self.func.block_successors(block).any(|next| next == block) {
            return false;
        }
        let (dfg, layout) = (self.dfg(), &self.func.layout);
        let is_vector = |value: Value| T::class_of(dfg.value_type(value)) == RegClass::Float;
        let (mut live, mut invariants, mut most) = (FxHashSet::default(), FxHashSet::default(), 0);
        for inst in layout.block_insts(block).rev() {
            if dfg.insts[inst].opcode().is_call() {
                return false;
            }
            dfg.inst_results(inst).iter().for_each(|result| _ = live.remove(result));
            for_each_operand(dfg, inst, |value| {
                if is_vector(value) {
                    if self.comes_from(block, value) { &mut live } else { &mut invariants }.insert(value);
                }
            });
            most = most.max(live.len());
        }
        most + invariants.len() <= T::LOOP_VECTORS
    }

    fn comes_from(&self, block: Block, value: Value) -> bool {
        match self.dfg().value_def(value) {
            ValueDef::Param(home, _) => home == block,
            definition => definition.inst().and_then(|inst| self.func.layout.inst_block(inst)) == Some(block),
        }
    }

    /// Whether a constant was hoisted out of a loop that has a register for it.
    pub(super) fn is_kept(&self, constant: Value) -> bool {
        let uses = &self.state.uses;
        self.keeps_constants && uses.source(constant).is_some_and(|inst| !uses.in_same_block(inst, self.root))
    }
}
