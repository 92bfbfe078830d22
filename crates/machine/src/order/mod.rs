//! The machine blocks of a function: its CLIF blocks in a reverse postorder that keeps each loop together, and an edge
//! block that splits each critical edge or conditional edge with arguments.

mod frequency;
mod loops;

use std::ops::{Index, Range};

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, DataFlowGraph, Function, Inst, Opcode, Value};

pub(crate) use self::loops::root;
use crate::operand::Label;

#[derive(Clone, Copy)]
pub enum Origin {
    Block(Block),
    Edge { branch: Inst, destination: BlockCall },
}

impl Origin {
    pub fn block(self) -> Option<Block> {
        if let Self::Block(block) = self { Some(block) } else { None }
    }
}

pub struct Node {
    pub origin: Origin,
    pub cold: bool,
    /// How often it is expected to run for each call of the function.
    pub(crate) frequency: f32,
    /// The chance that its predecessor goes to it, if that has a choice.
    probability: f32,
    /// The last block of the loop, if this is a loop's header.
    pub(crate) loop_end: Option<Label>,
    successors: Range<usize>,
    destinations: Range<usize>,
}

/// A block's label is its position in `nodes`.
#[derive(Default)]
pub struct Order {
    pub nodes: Vec<Node>,
    label: SecondaryMap<Block, Label>,
    successors: Vec<Label>,
    destinations: Vec<Label>,
    position: SecondaryMap<Block, u32>,
    incoming: SecondaryMap<Block, u32>,
    visited: SecondaryMap<Block, bool>,
    /// For each block, the latest edge block that leads to it without arguments.
    plain_edge: SecondaryMap<Block, Label>,
    stack: Vec<(Block, bool)>,
    postorder: Vec<Block>,
}

fn branch_of(func: &Function, block: Block) -> (Inst, &[BlockCall]) {
    let branch = func.layout.last_inst(block).expect("a verified block ends in a terminator");
    (branch, func.dfg.insts[branch].branch_destination(&func.dfg.jump_tables, &func.dfg.exception_tables))
}

/// Each argument of a branch destination, with the block parameter that receives it.
pub fn block_arguments(
    dfg: &DataFlowGraph,
    destination: BlockCall,
) -> impl Iterator<Item = (BlockArg, Value)> {
    let parameters = dfg.block_params(destination.block(&dfg.value_lists));
    destination.args(&dfg.value_lists).zip(parameters.iter().copied())
}

impl Index<Label> for Order {
    type Output = Node;

    #[inline]
    fn index(&self, label: Label) -> &Node {
        &self.nodes[label.0 as usize]
    }
}

impl Order {
    pub fn compute(&mut self, func: &Function, entry: Block) {
        self.search(func, entry);
        self.gather_loops(func);
        self.place_all(func, false);
        self.estimate_frequencies(func);
    }

    /// Keeps the function's own layout, splits every conditional edge, and treats no block as cold. Every block must be
    /// reachable.
    pub fn keep(&mut self, func: &Function, entry: Block) {
        self.search(func, entry);
        self.postorder.sort_unstable_by_key(|&block| std::cmp::Reverse(self.position[block]));
        self.place_all(func, true);
        self.nodes.iter_mut().for_each(|node| node.cold = false);
    }

    fn gather_loops(&mut self, func: &Function) {
        let blocks: Vec<Block> = self.postorder.iter().rev().copied().collect();
        (0..).zip(&blocks).for_each(|(position, &block)| self.position[block] = position);
        let mut edges = Vec::new();
        for (from, &block) in (0..).zip(&blocks) {
            let targets = branch_of(func, block).1.iter().map(|call| call.block(&func.dfg.value_lists));
            edges.extend(targets.map(|target| (self.position[target], from)));
        }
        edges.sort_unstable();
        if let Some(order) = loops::contiguous(blocks.len(), &edges) {
            self.postorder.clear();
            self.postorder.extend(order.iter().rev().map(|&position| blocks[position as usize]));
        }
    }

    fn place_all(&mut self, func: &Function, splits_all: bool) {
        self.nodes.clear();
        self.successors.clear();
        self.destinations.clear();
        self.plain_edge.clear();
        // References to blocks of the function are filled in once every block has its label.
        let mut unplaced = Vec::new();
        while let Some(block) = self.postorder.pop() {
            self.place(func, block, splits_all, &mut unplaced);
        }
        for (successor, destination, block) in unplaced {
            self.successors[successor] = self.label[block];
            self.destinations[destination] = self.label[block];
        }
    }

    /// The label of a block that can be reached.
    pub fn label_of(&self, block: Block) -> Option<Label> {
        self.visited[block].then(|| self.label[block])
    }

    /// The distinct successors of a block.
    #[inline]
    pub fn successors(&self, block: Label) -> &[Label] {
        &self.successors[self[block].successors.clone()]
    }

    pub(crate) fn has_loops(&self) -> bool {
        self.nodes.iter().any(|node| node.loop_end.is_some())
    }

    /// The chance that `block` goes to this successor.
    #[inline]
    pub(crate) fn probability(&self, block: Label, successor: Label) -> f32 {
        if self[block].successors.len() == 1 { 1.0 } else { self[successor].probability }
    }

    /// Where each destination of the block's terminator leads.
    #[inline]
    pub fn destinations(&self, block: Label) -> &[Label] {
        &self.destinations[self[block].destinations.clone()]
    }

    /// The preheader of a single-block loop: the only entry to the loop, if it has no other successor.
    pub(crate) fn preheader_of(&self, block: Block) -> Option<Label> {
        let header = self.label[block];
        let is_edge = |label: &Label| matches!(self[*label].origin, Origin::Edge { .. });
        // A block's edge blocks come between it and the next CLIF block.
        let mut earlier = (0..header.0).rev().map(Label);
        let found = earlier.find(|label| self.successors(*label) == [header] || !is_edge(label))?;
        (self.incoming[block] == 2 && self.successors(found) == [header]).then_some(found)
    }

    /// The loop header that this block jumps back to, if it is a latch.
    pub fn header_of(&self, block: Label) -> Option<Label> {
        self.successors(block).first().copied().filter(|header| header.0 <= block.0)
    }

    /// Finds the postorder whose reverse stays closest to the function's layout.
    fn search(&mut self, func: &Function, entry: Block) {
        self.incoming.clear();
        self.visited.clear();
        for (position, block) in func.layout.blocks().enumerate() {
            self.position[block] = position as u32;
        }
        self.stack.push((entry, false));
        while let Some((block, finished)) = self.stack.pop() {
            if finished {
                self.postorder.push(block);
            } else if !std::mem::replace(&mut self.visited[block], true) {
                self.stack.push((block, true));
                let first = self.stack.len();
                for destination in branch_of(func, block).1 {
                    let successor = destination.block(&func.dfg.value_lists);
                    self.incoming[successor] += 1;
                    self.stack.push((successor, false));
                }
                self.stack[first..].sort_unstable_by_key(|&(block, _)| self.position[block]);
            }
        }
    }

    fn place(
        &mut self,
        func: &Function,
        block: Block,
        splits_all: bool,
        unplaced: &mut Vec<(usize, usize, Block)>,
    ) {
        let is_cold = |block| func.is_effectively_cold(block) && Some(block) != func.layout.entry_block();
        let (branch, destinations) = branch_of(func, block);
        let data = &func.dfg.insts[branch];
        let (label, cold) = (self.add(Origin::Block(block), is_cold(block)), is_cold(block));
        self.label[block] = label;
        let start = (self.successors.len(), self.destinations.len());
        let is_jump = data.opcode() == Opcode::Jump;
        let is_call = data.opcode().is_call();
        for (index, &destination) in destinations.iter().enumerate() {
            let target = destination.block(&func.dfg.value_lists);
            let is_plain = destination.len(&func.dfg.value_lists) == 0 && !is_call;
            if is_jump || (is_plain && self.incoming[target] == 1 && !splits_all) {
                unplaced.push((self.successors.len(), self.destinations.len(), target));
                self.successors.push(Label::default());
                self.destinations.push(Label::default());
            } else if is_plain && destinations.len() > 2 && self.plain_edge[target].0 > label.0 {
                self.destinations.push(self.plain_edge[target]);
            } else {
                let is_handler = is_call && index + 1 < destinations.len();
                let edge =
                    self.add(Origin::Edge { branch, destination }, cold || is_cold(target) || is_handler);
                if is_plain {
                    self.plain_edge[target] = edge;
                }
                self.successors.push(edge);
                self.destinations.push(edge);
            }
        }
        let node = &mut self.nodes[label.0 as usize];
        node.successors = start.0..self.successors.len();
        node.destinations = start.1..self.destinations.len();
        for node in &mut self.nodes[label.0 as usize + 1..] {
            let Origin::Edge { destination, .. } = node.origin else { continue };
            let (successor, index) = (self.successors.len(), self.destinations.len());
            unplaced.push((successor, index, destination.block(&func.dfg.value_lists)));
            self.successors.push(Label::default());
            self.destinations.push(Label::default());
            node.successors = successor..successor + 1;
            node.destinations = index..index + 1;
        }
    }

    fn add(&mut self, origin: Origin, cold: bool) -> Label {
        let (successors, destinations) = Default::default();
        self.nodes.push(Node {
            origin,
            cold,
            frequency: 0.0,
            probability: 1.0,
            loop_end: None,
            successors,
            destinations,
        });
        Label(self.nodes.len() as u32 - 1)
    }
}
