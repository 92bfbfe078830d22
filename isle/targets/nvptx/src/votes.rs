//! Works out the member masks of wave operations in divergent control flow.
//!
//! PTX does not say which threads run together, so `activemask` cannot give the lanes that reach an operation. Instead
//! the whole warp passes a *vote* before each block whose lanes are needed, in layout order. A thread that would branch
//! over such a block records its target, and goes from vote to vote until it gets there. At a loop's latch it goes round
//! again while any lane does.
//!
//! In a function that is entered with a mask, the lanes of that mask stand for the whole warp.

use std::collections::BTreeSet;

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function};
use eyot_ir::working::instructions;
use eyot_machine::gpu::path::{Demands, Entry, Path};
use eyot_machine::gpu::{self, Loops, Spaces, is_wave_operation, may_poll};
use eyot_machine::operand::Label;
use eyot_machine::order::Origin;

pub struct Vote {
    pub block: Label,
    /// If the block is a latch, the first vote of its loop.
    pub again: Option<usize>,
    /// The other blocks before the next vote that threads may be bound for.
    pub onward: BTreeSet<u32>,
}

#[derive(Default)]
pub struct Votes {
    /// In the order of their blocks.
    pub all: Vec<Vote>,
    /// The blocks that only some lanes may run, and whose lanes are needed.
    pub partial: BTreeSet<u32>,
    /// The blocks that the whole warp runs, and that branch straight to a partial one.
    pub whole: BTreeSet<u32>,
    /// A thread that is bound for this block or a later one needs no vote, since a mask may name threads that exit.
    finishing: u32,
}

impl Votes {
    fn of(func: &Function, loops: &Loops, path: &Path) -> Self {
        let mut votes =
            Self { finishing: path.finishing.map_or(u32::MAX, |first| first.0), ..Self::default() };
        let is_whole = |label: Label| {
            label.0 == 0 || path[label].waiting.is_none_or(|nearest| nearest.0 >= votes.finishing)
        };

        let labels = || (0..path.order.nodes.len() as u32).map(Label);
        let mut predecessors = vec![Vec::new(); path.order.nodes.len()];
        labels().for_each(|from| {
            path.order.successors(from).iter().for_each(|to| predecessors[to.0 as usize].push(from))
        });
        let users = instructions(func).filter(|&inst| is_wave_operation(func, inst));
        let blocks = users.filter_map(|inst| func.layout.inst_block(inst)).map(|block| path.label(block));
        let mut pending: Vec<Label> = blocks.filter(|&own| !is_whole(own)).collect();
        let mut voting = EntitySet::<Block>::new();
        while let Some(label) = pending.pop() {
            match path.order[label].origin {
                _ if is_whole(label) => _ = votes.whole.insert(label.0),
                _ if !votes.partial.insert(label.0) => {}
                Origin::Block(block) if path[label].entry == Entry::Gate => _ = voting.insert(block),
                _ => pending.extend(&predecessors[label.0 as usize]),
            }
        }
        loops.add_latches(func, &mut voting, |latch| !is_whole(path.label(latch)));

        let blocks: Vec<Label> =
            func.layout.blocks().filter(|&own| voting.contains(own)).map(|own| path.label(own)).collect();
        for &block in &blocks {
            let header = path.order.header_of(block);
            let again = header.map(|header| blocks.partition_point(|own| own.0 < header.0));
            votes.all.push(Vote { block, again, onward: BTreeSet::new() });
        }
        for to in labels().filter(|to| blocks.binary_search_by_key(&to.0, |own| own.0).is_err()) {
            if predecessors[to.0 as usize].iter().any(|&from| votes.first_between(from, to).is_some()) {
                votes.all[blocks.partition_point(|own| own.0 < to.0) - 1].onward.insert(to.0);
            }
        }
        votes
    }

    /// The first vote that a thread passes on this edge.
    pub fn first_between(&self, from: Label, to: Label) -> Option<usize> {
        let first = self.all.partition_point(|own| own.block.0 <= from.0);
        (to.0 < self.finishing && self.all.get(first)?.block.0 <= to.0).then_some(first)
    }
}

/// Lays out a function that has wave operations, and finds its votes.
pub fn plan(func: &mut Function, is_kernel: bool, spaces: &Spaces) -> (Path, Votes) {
    let (loops, mut demands) = (gpu::arrange(func), Demands::default());
    // An earlier gate may be in a critical section, where a thread must not wait for those that spin on its lock.
    if instructions(func).any(|inst| may_poll(func, inst)) {
        demands.gated = gpu::split_before_collectives(func);
    }
    let path = Path::of(func, is_kernel, &loops, spaces, &demands);
    let votes = Votes::of(func, &loops, &path);
    (path, votes)
}
