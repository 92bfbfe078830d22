//! Lays the blocks out in the order in which the wave runs them, and gives each loop one preheader and one latch.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Layout, Opcode,
};
use eyot_structure::{Graph, Step, Structure};

use super::{is_collective, is_real_call};
use crate::order::Order;

#[derive(Clone, Copy)]
pub struct Loop {
    pub header: Block,
    /// The loop's last block, which only jumps to the header.
    pub latch: Block,
}

pub struct Loops {
    /// In the order of their headers.
    pub all: Vec<Loop>,
    /// If not, two loops may overlap, and a branch may enter the middle of one.
    pub is_reducible: bool,
}

impl Loops {
    /// Adds to `blocks` the latch of each loop that contains one of them and that `repeats` accepts.
    pub fn add_latches(
        &self,
        func: &Function,
        blocks: &mut EntitySet<Block>,
        repeats: impl Fn(Block) -> bool,
    ) {
        let (mut header_of, mut earlier) = (SecondaryMap::<Block, Option<Block>>::new(), SecondaryMap::new());
        self.all.iter().for_each(|own| header_of[own.latch] = Some(own.header));
        let mut count = 0;
        for block in func.layout.blocks() {
            earlier[block] = count;
            if header_of[block].is_some_and(|header| earlier[header] < count) && repeats(block) {
                blocks.insert(block);
            }
            count += u32::from(blocks.contains(block));
        }
    }
}

/// A branch, and the number of one of its destinations.
type Edge = (Inst, usize);

/// A header's only predecessors are then the preheader just before it and the latch. At most one block returns, and it
/// is the last.
pub fn arrange(func: &mut Function) -> Loops {
    end_critical_sections(func);
    let (blocks, loop_ends, is_reducible) = sorted(func);
    let mut position = SecondaryMap::<Block, usize>::new();
    blocks.iter().enumerate().for_each(|(index, &block)| position[block] = index);
    // For each block, its forward and backward incoming edges, and the last block of its loop.
    let mut edges = vec![[Vec::<Edge>::new(), Vec::new()]; blocks.len()];
    let mut ends: Vec<usize> = blocks.iter().map(|&block| loop_ends[block]).collect();
    for (from, &block) in blocks.iter().enumerate() {
        let branch = last_inst(func, block);
        unshare_table(&mut func.dfg, branch);
        for (index, to) in func.block_successors(block).map(|to| position[to]).enumerate() {
            edges[to][usize::from(to <= from)].push((branch, index));
            ends[to] = ends[to].max(from);
        }
    }

    // Each block with its sort key. An inner loop's latch comes before an outer loop's.
    let mut placed: Vec<_> =
        (0..).zip(&blocks).map(|(index, &block)| ((index, 1, Reverse(0)), block)).collect();
    let mut loops = Vec::new();
    for (index, [forward, backward]) in edges.iter().enumerate().filter(|(_, edges)| !edges[1].is_empty()) {
        let header = blocks[index];
        let (entrance, latch) = (funnel(func, header, forward), funnel(func, header, backward));
        placed.extend([((index, 0, Reverse(0)), entrance), ((ends[index], 2, Reverse(index)), latch)]);
        loops.push(Loop { header, latch });
    }
    placed.sort_unstable();
    let exit = join_returns(func, &blocks);

    let old = std::mem::replace(&mut func.layout, Layout::new());
    for block in placed.into_iter().map(|(_, block)| block).chain(exit) {
        func.layout.append_block(block);
        old.block_insts(block).for_each(|inst| func.layout.append_inst(inst, block));
    }
    Loops { all: loops, is_reducible }
}

/// Moves `inst` and the rest of its block to a new block, and returns that.
pub fn split_before(func: &mut Function, inst: Inst) -> Block {
    let (old, new) = (func.layout.inst_block(inst).expect("it is in the layout"), func.dfg.make_block());
    func.layout.split_block(new, inst);
    FuncCursor::new(func).at_bottom(old).ins().jump(new, &[]);
    new
}

/// Gives the first barrier or wave operation of each block a new block to start, and returns those.
pub fn split_before_collectives(func: &mut Function) -> EntitySet<Block> {
    let first = |block| func.layout.block_insts(block).find(|&inst| is_collective(func, inst));
    let (places, mut blocks): (Vec<Inst>, _) =
        (func.layout.blocks().filter_map(first).collect(), EntitySet::new());
    blocks.extend(places.into_iter().map(|inst| split_before(func, inst)));
    blocks
}

pub(super) fn reverse_postorder(func: &Function) -> Vec<Block> {
    let mut order = Order::default();
    order.compute(func, func.layout.entry_block().expect("a checked function has a block"));
    order.nodes.iter().filter_map(|node| node.origin.block()).collect()
}

/// The block after a spin lock is made part of its loop, so it must stop short of anything that needs the whole wave.
fn end_critical_sections(func: &mut Function) {
    let spinners = func.layout.blocks().filter(|&block| spins(func, block));
    let after: BTreeSet<Block> =
        spinners.flat_map(|block| func.block_successors(block).filter(move |&next| next != block)).collect();
    for block in after {
        let needs_the_wave = |&inst: &Inst| is_collective(func, inst) || is_real_call(func, inst);
        if let Some(inst) = func.layout.block_insts(block).find(needs_the_wave) {
            split_before(func, inst);
        }
    }
}

fn last_inst(func: &Function, block: Block) -> Inst {
    func.layout.last_inst(block).expect("a block ends in a terminator")
}

/// Gives a `br_table` its own table to edit, since another branch may have the same one.
pub(super) fn unshare_table(dfg: &mut DataFlowGraph, branch: Inst) {
    if let InstructionData::BranchTable { table, .. } = &mut dfg.insts[branch] {
        *table = dfg.jump_tables.push(dfg.jump_tables[*table].clone());
    }
}

/// Whether a block only waits for another thread, as that of a spin lock does.
fn spins(func: &Function, block: Block) -> bool {
    let is_atomic = |inst| matches!(func.dfg.insts[inst].opcode(), Opcode::AtomicCas | Opcode::AtomicRmw);
    func.dfg.num_block_params(block) == 0
        && func.block_successors(block).any(|successor| successor == block)
        && func.layout.block_insts(block).any(is_atomic)
}

/// The reachable blocks with each loop contiguous, where each header's loop ends, and whether the graph is reducible.
fn sorted(func: &Function) -> (Vec<Block>, SecondaryMap<Block, usize>, bool) {
    let blocks: Vec<Block> = func.layout.blocks().collect();
    let (mut node, mut spinner) =
        (SecondaryMap::<Block, usize>::new(), SecondaryMap::<Block, Option<usize>>::new());
    for (index, &block) in blocks.iter().enumerate() {
        node[block] = index;
        // If the lane that gets a lock releases it before the others try again, the wave need not split.
        if spins(func, block) {
            func.block_successors(block).for_each(|successor| spinner[successor] = Some(index));
        }
    }
    let mut graph = Graph::default();
    for &block in &blocks {
        graph.push(func.block_successors(block).map(|successor| node[successor]).chain(spinner[block]));
    }
    let Structure { steps, added, .. } = Structure::of(graph, |_, _| false);
    let (mut order, mut ends, mut open) = (Vec::new(), SecondaryMap::new(), Vec::new());
    for step in steps {
        match step {
            Step::Node(node) => order.extend(blocks.get(node)),
            Step::Block(_) => open.push(None),
            Step::Loop(header) => open.push(blocks.get(header)),
            Step::End => open.pop().flatten().into_iter().for_each(|&header| ends[header] = order.len() - 1),
        }
    }
    (order, ends, added.is_empty())
}

/// Routes the edges through a new block. For a single edge that block has no parameters, so uniform values stay
/// uniform.
fn funnel(func: &mut Function, target: Block, edges: &[Edge]) -> Block {
    let (block, dfg) = (func.dfg.make_block(), &mut func.stencil.dfg);
    let mut passed: Vec<BlockArg> = Vec::new();
    if edges.len() > 1 {
        let types: Vec<_> =
            dfg.block_params(target).iter().map(|&parameter| dfg.value_type(parameter)).collect();
        passed.extend(types.into_iter().map(|ty| BlockArg::Value(dfg.append_block_param(block, ty))));
    }
    for &(branch, index) in edges {
        let destination = &mut dfg.insts[branch]
            .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)[index];
        let mut arguments: Vec<BlockArg> = destination.args(&dfg.value_lists).collect();
        if edges.len() == 1 {
            passed.append(&mut arguments);
        }
        *destination = BlockCall::new(block, arguments, &mut dfg.value_lists);
    }
    func.layout.append_block(block);
    FuncCursor::new(func).at_bottom(block).ins().jump(target, &passed);
    block
}

/// Makes each return a jump to one new block, if there are any.
fn join_returns(func: &mut Function, blocks: &[Block]) -> Option<Block> {
    let returns = blocks.iter().map(|&block| last_inst(func, block));
    let returns: Vec<Inst> =
        returns.filter(|&inst| func.dfg.insts[inst].opcode() == Opcode::Return).collect();
    let types: Vec<_> =
        func.dfg.inst_args(*returns.first()?).iter().map(|&value| func.dfg.value_type(value)).collect();
    let exit = func.dfg.make_block();
    let results: Vec<_> = types.into_iter().map(|ty| func.dfg.append_block_param(exit, ty)).collect();
    for inst in returns {
        let arguments: Vec<BlockArg> = func.dfg.inst_args(inst).iter().map(|&value| value.into()).collect();
        let destination = func.dfg.block_call(exit, &arguments);
        func.dfg.insts[inst] = InstructionData::Jump { opcode: Opcode::Jump, destination };
    }
    func.layout.append_block(exit);
    FuncCursor::new(func).at_bottom(exit).ins().return_(&results);
    Some(exit)
}
