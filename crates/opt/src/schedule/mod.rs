//! Places pure instructions so that fewer values are live at once.
//!
//! Cranelift's optimizer puts each pure instruction just before its first use, and copies an operation with a constant
//! into every block that uses it. Loads stay where they are, so their results can wait a long time.

mod across_blocks;
mod updates;
mod within_block;

use cranelift_codegen::Context;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, DataFlowGraph, Function, Inst, InstructionData, Value};
use cranelift_codegen::packed_option::PackedOption;
use eyot_ir::Policy;
use eyot_ir::tuning::Registers;
use eyot_ir::working::{for_each_operand, instructions};

/// Where each instruction was before the optimizer: its block, and its position in the function.
#[derive(Default)]
pub(crate) struct SourceOrder(SecondaryMap<Inst, (PackedOption<Block>, u32)>);

impl SourceOrder {
    pub fn of(func: &Function) -> Self {
        let (mut places, mut position) = (SecondaryMap::with_capacity(func.dfg.num_insts()), 0);
        for block in func.layout.blocks() {
            for inst in func.layout.block_insts(block) {
                position += 1;
                places[inst] = (block.into(), position);
            }
        }
        Self(places)
    }

    /// The instruction's position, if it was in this block.
    fn within(&self, inst: Inst, block: Block) -> Option<u32> {
        let (own, position) = self.0[inst];
        (own.expand() == Some(block)).then_some(position)
    }
}

type UseCounts = SecondaryMap<Value, u32>;

/// Needs the dominator tree and the loop analysis, and no aliases.
pub(crate) fn schedule(
    context: &mut Context,
    source: &SourceOrder,
    policy: &dyn Policy,
    registers: Registers,
) {
    let mut uses = UseCounts::with_capacity(context.func.dfg.num_values());
    for inst in instructions(&context.func) {
        for_each_operand(&context.func.dfg, inst, |value| uses[value] += 1);
    }
    across_blocks::undo_copies(context, &mut uses);
    across_blocks::undo_sinking(context, source, &uses);
    within_block::reorder(context, source, &uses, policy, registers);
    updates::sink(&mut context.func, &uses);
}

fn is_constant(data: &InstructionData) -> bool {
    use InstructionData::{UnaryConst, UnaryIeee16, UnaryIeee32, UnaryIeee64, UnaryImm};
    matches!(
        data,
        UnaryImm { .. } | UnaryIeee16 { .. } | UnaryIeee32 { .. } | UnaryIeee64 { .. } | UnaryConst { .. }
    )
}

fn constant_source(dfg: &DataFlowGraph, value: Value) -> Option<Inst> {
    dfg.value_def(value).inst().filter(|&inst| is_constant(&dfg.insts[inst]))
}
