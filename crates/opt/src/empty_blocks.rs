//! Bypasses the empty blocks that front ends leave, since the optimizer and the allocator pay for each block.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::ir::{Block, Function, InstructionData};

/// A block that only jumps, to one that nothing else leads to, is left unreachable. Any other empty block stays, since
/// it may be where code that leaves a loop belongs.
pub(crate) fn bypass(func: &mut Function) {
    let FunctionStencil { dfg, layout, .. } = &mut func.stencil;
    let branches: Vec<_> =
        layout.blocks().filter_map(|block| Some((block, layout.last_inst(block)?))).collect();
    let mut incoming = SecondaryMap::<Block, u32>::with_capacity(dfg.num_blocks());
    for &(_, branch) in &branches {
        for call in dfg.insts[branch].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            incoming[call.block(&dfg.value_lists)] += 1;
        }
    }
    // From the last block back, so that a chain of them has one end.
    let mut ends = SecondaryMap::<Block, Option<Block>>::with_capacity(dfg.num_blocks());
    for &(block, branch) in branches.iter().rev() {
        if let InstructionData::Jump { destination, .. } = dfg.insts[branch]
            && layout.first_inst(block) == Some(branch)
            && let next = destination.block(&dfg.value_lists)
            && incoming[next] == 1
            && dfg.num_block_params(block) + dfg.num_block_params(next) == 0
            && layout.is_cold(block) == layout.is_cold(next)
        {
            ends[block] = ends[next].or(Some(next));
        }
    }
    for (_, branch) in branches {
        for call in dfg.insts[branch].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
        {
            if let Some(end) = ends[call.block(&dfg.value_lists)] {
                call.set_block(end, &mut dfg.value_lists);
            }
        }
    }
}
