//! Places pure instructions so that fewer values are live at once.
//!
//! Cranelift's optimizer puts each pure instruction just before its first use, and copies an operation with a constant
//! into every block that uses it. Loads stay where they are, so their results can wait a long time.

mod across_blocks;
mod exit_tests;
mod updates;
mod within_block;

use cranelift_codegen::Context;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, DataFlowGraph, Function, Inst, InstructionData, Value};
use cranelift_codegen::packed_option::PackedOption;
use eyot_ir::Policy;
use eyot_ir::tuning::Registers;
use eyot_ir::working::for_each_operand;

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
    let (mut uses, far_uses) = count_uses(context);
    across_blocks::undo_copies(context, &mut uses);
    across_blocks::undo_sinking(context, source, &uses, &far_uses);
    within_block::reorder(context, source, &uses, policy, registers);
    exit_tests::use_next_values(&mut context.func, &mut uses);
    updates::sink(&mut context.func, &uses);
}

/// Each value's uses, and those of them that are outside its block.
fn count_uses(Context { func, domtree, .. }: &Context) -> (UseCounts, UseCounts) {
    let (mut uses, mut far_uses, mut homes) = (UseCounts::new(), UseCounts::new(), UseCounts::new());
    [&mut uses, &mut far_uses, &mut homes]
        .into_iter()
        .for_each(|counts| counts.resize(func.dfg.num_values()));
    for &block in domtree.cfg_rpo() {
        func.dfg.block_params(block).iter().for_each(|&own| homes[own] = block.as_u32());
        for inst in func.layout.block_insts(block) {
            for_each_operand(&func.dfg, inst, |own| {
                uses[own] += 1;
                far_uses[own] += u32::from(homes[own] != block.as_u32());
            });
            func.dfg.inst_results(inst).iter().for_each(|&own| homes[own] = block.as_u32());
        }
    }
    (uses, far_uses)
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
