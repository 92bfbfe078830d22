//! Threads jumps through the empty blocks that front ends leave, since each block costs time in the optimizer and the
//! register allocator.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::ir::{Block, Function, InstructionData};

/// Bypasses an empty block only if it is its successor's sole predecessor, and leaves it unreachable. Any other empty
/// block stays, since it may be the right place for code that moves out of a loop.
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
    // Visit the blocks in reverse, so that a chain of empty blocks resolves to its final target.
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
