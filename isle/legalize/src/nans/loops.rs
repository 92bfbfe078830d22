//! The loop nest, indexed for constant-time queries.

use std::ops::Range;

use cranelift_codegen::Context;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use cranelift_codegen::loop_analysis::{Loop, LoopAnalysis};
use eyot_ir::working::defining_block;

use super::flow::Use;

pub(super) struct Loops {
    pub analysis: LoopAnalysis,
    /// The range of preorder numbers that covers each loop and the loops nested in it.
    spans: SecondaryMap<Loop, Range<u32>>,
    /// The branch that enters each loop, if only one does.
    pub entries: SecondaryMap<Loop, Option<Inst>>,
}

impl Loops {
    pub fn of(Context { func, cfg, domtree, .. }: &Context) -> Self {
        let mut analysis = LoopAnalysis::new();
        analysis.compute(func, cfg, domtree);
        // A loop is listed before those inside it.
        let mut sizes = SecondaryMap::<Loop, u32>::with_default(1);
        for inner in analysis.loops().rev() {
            if let Some(outer) = analysis.loop_parent(inner) {
                sizes[outer] += sizes[inner];
            }
        }
        let (mut spans, mut entries) = (SecondaryMap::new(), SecondaryMap::new());
        let (mut next_outermost, mut next_inside) = (0, SecondaryMap::<Loop, u32>::new());
        for this in analysis.loops() {
            let next =
                analysis.loop_parent(this).map_or(&mut next_outermost, |outer| &mut next_inside[outer]);
            let start = *next;
            *next += sizes[this];
            (spans[this], next_inside[this]) = (start..start + sizes[this], start + 1);

            let header = analysis.loop_header(this);
            let mut outside =
                cfg.pred_iter(header).filter(|from| !domtree.block_dominates(header, from.block));
            entries[this] = outside.next().filter(|_| outside.next().is_none()).map(|from| from.inst);
        }
        Self { analysis, spans, entries }
    }

    pub fn contains(&self, outer: Loop, block: Block) -> bool {
        let inner = self.analysis.innermost_loop(block);
        inner.is_some_and(|inner| self.spans[outer].contains(&self.spans[inner].start))
    }

    /// The innermost loop around a value's definition, if the use is outside it or on an edge that leaves it.
    pub fn left_by(&self, func: &Function, used: &Use) -> Option<Loop> {
        let around = self.analysis.innermost_loop(home(func, used.value))?;
        let stays = self.contains(around, block_of(func, used.user))
            && used.edge.is_none_or(|(_, to)| self.contains(around, to));
        (!stays).then_some(around)
    }
}

pub(super) fn home(func: &Function, value: Value) -> Block {
    defining_block(func, value).expect("a value that is used is defined")
}

pub(super) fn block_of(func: &Function, inst: Inst) -> Block {
    func.layout.inst_block(inst).expect("a user is in a block")
}
