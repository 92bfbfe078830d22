//! The machine code as the allocators see it. It does not depend on the target, so they are compiled only once.

use std::ops::Range;

use regalloc2::{Block, Operand, PRegSet, VReg};

use crate::operand::Label;
use crate::order::Order;
use crate::usage::Usage;
use crate::vcode::{Ending, MachineBlock, Traits};

#[derive(Clone)]
pub(super) struct Outline {
    pub constraints: Range<u32>,
    pub clobbers: u32,
    pub ends: Option<Ending>,
    pub traits: Traits,
}

impl Outline {
    #[inline]
    pub fn constraints(&self) -> Range<usize> {
        self.constraints.start as usize..self.constraints.end as usize
    }
}

/// A list for each number from zero, in one allocation.
pub(super) struct Lists<T> {
    starts: Vec<u32>,
    pub items: Vec<T>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self { starts: Vec::new(), items: Vec::new() }
    }
}

impl<T: Copy> Lists<T> {
    /// Groups the items by their owners, and keeps their order.
    pub fn fill(&mut self, owners: usize, pairs: &[(u32, T)]) {
        self.starts.clear();
        self.starts.resize(owners + 2, 0);
        self.items.clear();
        self.items.extend(pairs.iter().map(|pair| pair.1));
        pairs.iter().for_each(|&(owner, _)| self.starts[owner as usize + 2] += 1);
        (2..owners + 2).for_each(|owner| self.starts[owner] += self.starts[owner - 1]);
        for &(owner, item) in pairs {
            let next = &mut self.starts[owner as usize + 1];
            self.items[*next as usize] = item;
            *next += 1;
        }
    }

    #[inline]
    pub fn span(&self, owner: usize) -> Range<usize> {
        self.starts[owner] as usize..self.starts[owner + 1] as usize
    }

    #[inline]
    pub fn of(&self, owner: usize) -> &[T] {
        &self.items[self.span(owner)]
    }
}

#[derive(Default)]
pub(super) struct Graph {
    pub successors: Lists<Block>,
    pub predecessors: Lists<Block>,
    edges: Vec<(u32, Block)>,
}

impl Graph {
    /// `edges` is sorted by its first blocks.
    pub fn connect(&mut self, count: usize, edges: impl Iterator<Item = (Label, Label)>) {
        self.edges.clear();
        self.edges.extend(edges.map(|(from, to)| (from.0, Block(to.0))));
        self.successors.fill(count, &self.edges);
        self.edges.iter_mut().for_each(|edge| *edge = (edge.1.0, Block(edge.0)));
        self.predecessors.fill(count, &self.edges);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Program<'a> {
    pub insts: &'a [Outline],
    pub order: &'a Order,
    pub graph: &'a Graph,
    pub blocks: &'a [MachineBlock],
    pub block_registers: &'a [VReg],
    pub constraints: &'a [Operand],
    pub clobbers: &'a [PRegSet],
    /// How many bytes of each virtual register are read.
    pub bytes: &'a [u8],
    pub usage: &'a Usage,
}

impl<'a> Program<'a> {
    #[inline]
    pub fn operands(&self, inst: usize) -> &'a [Operand] {
        &self.constraints[self.insts[inst].constraints()]
    }

    #[inline]
    pub fn parameters(&self, block: usize) -> &'a [VReg] {
        &self.block_registers[self.blocks[block].parameters.clone()]
    }

    #[inline]
    pub fn arguments(&self, block: usize) -> &'a [VReg] {
        &self.block_registers[self.blocks[block].arguments.clone()]
    }

    #[inline]
    pub fn extent(&self, block: usize) -> Range<u32> {
        let insts = &self.blocks[block].insts;
        insts.start as u32..insts.end as u32
    }

    #[inline]
    pub fn frequency(&self, block: usize) -> f32 {
        self.order.nodes[block].frequency
    }

    #[inline]
    pub fn predecessors(&self, block: usize) -> impl Iterator<Item = usize> + use<'a> {
        self.graph.predecessors.of(block).iter().map(|block| block.index())
    }

    /// Whether the block starts with the registers that its only predecessor leaves, and so needs no moves.
    #[inline]
    pub fn inherits(&self, block: usize) -> bool {
        self.graph.predecessors.of(block).len() < 2 && self.blocks[block].parameters.is_empty()
    }
}
