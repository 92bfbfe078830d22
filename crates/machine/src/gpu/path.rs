//! The path of a wave through a function.
//!
//! The wave runs the blocks in layout order, and goes back only from a loop's latch. Where all its active lanes go the
//! same way and would pass no waiting lanes, it simply branches. Otherwise each lane records its target and waits at that
//! block's *gate*, which activates the lanes that are bound for it. If there are none, the wave skips to the next gate at
//! which lanes may be waiting.

use std::ops::{Index, Range};

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function};

use super::arrange::Loops;
use super::divergence::Analysis;
use super::spaces::Spaces;
use super::{is_collective, may_poll};
use crate::operand::Label;
use crate::order::Order;

/// The gates that a backend needs, beyond those of divergent branches. None is a loop's header.
#[derive(Default)]
pub struct Demands {
    pub gated: EntitySet<Block>,
    /// The wave passes these gates even if no lane is bound for them.
    pub unskippable: EntitySet<Block>,
}

/// How lanes get into a block.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Entry {
    /// The active lanes arrive together, by a plain branch.
    #[default]
    Direct,
    /// It is an edge of a divergent branch. It only moves per-lane values, so the wave runs it even with no lanes.
    Edge,
    Gate,
}

#[derive(Clone, Copy, Default)]
pub struct Visit {
    pub entry: Entry,
    /// The nearest later block for which lanes may be waiting. If there is none, the wave is *converged* here.
    pub waiting: Option<Label>,
    /// Where the wave goes once the lanes have recorded their targets, or `None` if it takes the block's own branch.
    pub onward: Option<Label>,
    /// The last block in which this block's uniform values are still uniform. Lanes leave a divergent loop with the
    /// values of different iterations.
    pub(super) uniform_until: Label,
}

/// A node of the wave's control-flow graph.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Gate(Label),
    /// The edge that leaves a gate with no lanes.
    Skip(Label),
    Block(Label),
}

#[derive(Default)]
pub struct Path {
    /// Every conditional edge has an edge block.
    pub order: Order,
    visits: Vec<Visit>,
    /// From this block on, a thread of a kernel only runs to its end, and waits for no other.
    pub finishing: Option<Label>,
    pub(crate) steps: Vec<Step>,
    /// Sorted by their first steps.
    pub(crate) edges: Vec<(u32, u32)>,
    /// For each block, its subtree of the steps' dominator tree, in preorder.
    dominated: Vec<Range<u32>>,
}

impl Index<Label> for Path {
    type Output = Visit;

    fn index(&self, label: Label) -> &Visit {
        &self.visits[label.0 as usize]
    }
}

impl Path {
    /// `func` has been [arranged](super::arrange).
    pub fn of(func: &Function, is_kernel: bool, loops: &Loops, spaces: &Spaces, demands: &Demands) -> Self {
        let mut path = Self::default();
        path.order.keep(func, func.layout.entry_block().expect("a checked function has a block"));
        path.visits = Analysis::run(func, is_kernel, &path.order, loops, spaces, demands);
        let waits = |inst| may_poll(func, inst) || is_collective(func, inst);
        let mut waiting = EntitySet::new();
        waiting.extend(func.layout.blocks().filter(|&block| func.layout.block_insts(block).any(waits)));
        loops.add_latches(func, &mut waiting, |_| true);
        let last = waiting.iter().map(|block| path.label(block).0).max();
        path.finishing = last.filter(|_| is_kernel).map(|last| Label(last + 1));
        path.connect();
        path.find_dominators();
        path
    }

    pub fn label(&self, block: Block) -> Label {
        self.order.label_of(block).expect("every block is reachable")
    }

    pub fn loop_headers(&self) -> impl Iterator<Item = Label> {
        (0..self.visits.len() as u32).filter_map(|block| self.order.header_of(Label(block)))
    }

    pub fn has_gates(&self) -> bool {
        self.steps.len() > self.visits.len()
    }

    /// Whether the block ends in a divergent branch.
    pub fn diverges(&self, block: Label) -> bool {
        self.order.successors(block).first().is_some_and(|&edge| self[edge].entry == Entry::Edge)
    }

    /// Whether the block has a gate for which every lane is bound when the wave gets there.
    pub(crate) fn admits_all(&self, block: Label) -> bool {
        self[block].entry == Entry::Gate && self[block].waiting.is_none()
    }

    /// Whether a block that only jumps needs no code, since its predecessors can go to its target.
    pub(crate) fn may_bypass(&self, block: Label) -> bool {
        let (Visit { entry, onward, .. }, target) = (self[block], self.order.successors(block)[0]);
        match entry {
            Entry::Direct => block.0 > 0 && onward.is_none_or(|gate| gate == target && self.admits_all(gate)),
            Entry::Edge => true,
            Entry::Gate => false,
        }
    }

    /// Whether a scalar register that `definition` writes is right for every lane that reaches `user`.
    pub fn carries(&self, definition: Block, user: Block) -> bool {
        let [definition, user] = [definition, user].map(|block| self.label(block));
        user.0 <= self[definition].uniform_until.0
            && self.dominated[definition.0 as usize].contains(&self.dominated[user.0 as usize].start)
    }

    fn connect(&mut self) {
        let mut firsts = Vec::new();
        for (label, visit) in (0..).map(Label).zip(&self.visits) {
            firsts.push(self.steps.len() as u32);
            if visit.entry == Entry::Gate {
                self.steps.push(Step::Gate(label));
                self.steps.extend(visit.waiting.map(|_| Step::Skip(label)));
            }
            self.steps.push(Step::Block(label));
        }
        for (from, &step) in (0..).zip(&self.steps) {
            let (Step::Gate(label) | Step::Skip(label) | Step::Block(label)) = step;
            let (visit, edge) = (&self.visits[label.0 as usize], |to: &Label| (from, firsts[to.0 as usize]));
            match step {
                Step::Gate(_) => {
                    self.edges.extend((1..=1 + visit.waiting.iter().len() as u32).map(|n| (from, from + n)))
                }
                Step::Skip(_) => self.edges.extend(visit.waiting.iter().map(edge)),
                Step::Block(_) if visit.onward.is_some() => self.edges.extend(visit.onward.iter().map(edge)),
                Step::Block(_) => self.edges.extend(self.order.successors(label).iter().map(edge)),
            }
        }
    }

    /// Cooper, Harvey and Kennedy's algorithm. Forward edges reach every step, so its dominators come before it.
    fn find_dominators(&mut self) {
        let mut incoming: Vec<(usize, usize)> =
            self.edges.iter().map(|&(from, to)| (to as usize, from as usize)).collect();
        // Taking the latest predecessor first makes a chain of exits to one block take linear time.
        incoming.sort_unstable_by_key(|&(to, from)| (to, std::cmp::Reverse(from)));
        let mut parents = vec![None; self.steps.len()];
        parents[0] = Some(0);
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for edges in incoming.chunk_by(|a, b| a.0 == b.0) {
                let common = |mut a: usize, mut b: usize| {
                    while a != b {
                        (a, b) = (a.min(b), parents[a.max(b)].unwrap_or(0));
                    }
                    a
                };
                let parent =
                    edges.iter().map(|edge| edge.1).filter(|&from| parents[from].is_some()).reduce(common);
                has_changed |= std::mem::replace(&mut parents[edges[0].0], parent) != parent;
            }
        }
        let parent = |step: usize| parents[step].expect("every step is reachable");
        let mut sizes = vec![1; parents.len()];
        (1..parents.len()).rev().for_each(|step| sizes[parent(step)] += sizes[step]);
        let mut unnumbered = vec![1; parents.len()];
        self.dominated.push(0..sizes[0]);
        for step in 1..parents.len() {
            let start = unnumbered[parent(step)];
            (unnumbered[parent(step)], unnumbered[step]) = (start + sizes[step], start + 1);
            self.dominated
                .extend(matches!(self.steps[step], Step::Block(_)).then_some(start..start + sizes[step]));
        }
    }
}
