//! Passes that simplify the control-flow graph.

pub(crate) mod empty_blocks;
pub(crate) mod if_conversion;
pub(crate) mod merging;
pub(crate) mod threading;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, DataFlowGraph, Function, Inst, Value};

pub(crate) fn terminator(func: &Function, block: Block) -> Inst {
    func.layout.last_inst(block).expect("a block ends in a terminator")
}

pub(crate) fn destinations(dfg: &DataFlowGraph, branch: Inst) -> &[BlockCall] {
    dfg.insts[branch].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
}

/// The arguments of a destination that is not a `try_call`'s.
fn arguments(dfg: &DataFlowGraph, call: BlockCall) -> Vec<Value> {
    let values = call.args(&dfg.value_lists).filter_map(|argument| argument.as_value());
    values.map(|value| dfg.resolve_aliases(value)).collect()
}

fn block_call(
    dfg: &mut DataFlowGraph,
    block: Block,
    arguments: impl IntoIterator<Item = Value>,
) -> BlockCall {
    BlockCall::new(block, arguments.into_iter().map(BlockArg::Value), &mut dfg.value_lists)
}

/// The blocks that can be reached, each after one of its predecessors, and how many edges lead to each from those.
fn reachable(func: &Function) -> (Vec<Block>, SecondaryMap<Block, u32>) {
    let mut incoming = SecondaryMap::with_capacity(func.dfg.num_blocks());
    let (mut blocks, mut done) = (Vec::from_iter(func.layout.entry_block()), 0);
    while let Some(&block) = blocks.get(done) {
        for call in destinations(&func.dfg, terminator(func, block)) {
            let next = call.block(&func.dfg.value_lists);
            incoming[next] += 1;
            blocks.extend((incoming[next] == 1).then_some(next));
        }
        done += 1;
    }
    (blocks, incoming)
}
