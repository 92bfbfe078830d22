//! Follows value labels through the passes of a CPU backend.
//!
//! As in Cranelift, a label takes a value where the front end defined that value. Passes move and merge definitions, so
//! each such *assignment* keeps its place apart from its value. The place is held here. The value is the one that has
//! the assignment's start in `dfg.values_labels`, where [`redirect`] moves it. A start holds its assignment's number in
//! place of a source location.

mod equivalents;
mod positions;

use std::collections::BTreeMap;

use cranelift_codegen::ir::ValueLabelAssignments::{self, Alias, Starts};
use cranelift_codegen::ir::{
    Block, DataFlowGraph, Function, Inst, RelSourceLoc, Value, ValueLabel, ValueLabelStart,
};
use eyot_ir::labels::{has_labels, redirect};
use rustc_hash::FxHashMap;

pub(crate) use self::equivalents::Operands;
pub(crate) use self::positions::Positions;

/// How many steps of `add_value_label_alias` are followed, as in Cranelift. They may form a cycle.
const MOST_ALIASES: usize = 10;

/// It is empty for a function without labels.
#[derive(Default)]
pub(crate) struct Assignments {
    /// The label of each assignment.
    labels: Vec<ValueLabel>,
    /// The assignments that take effect just before each instruction, in order.
    before: FxHashMap<Inst, Vec<u32>>,
}

impl Assignments {
    pub fn of(func: &mut Function) -> Self {
        let mut this = Self::default();
        if !has_labels(&func.dfg) {
            return this;
        }
        redirect(&mut func.dfg, DataFlowGraph::resolve_aliases);
        let (given, mut numbered) = (func.dfg.values_labels.take().unwrap_or_default(), BTreeMap::new());
        for block in func.layout.blocks() {
            let mut defined = func.dfg.block_params(block);
            for inst in func.layout.block_insts(block) {
                // Of two values that are defined together, the first keeps a label that both have.
                for &value in defined.iter().rev() {
                    let number = |start: &ValueLabelStart| ValueLabelStart {
                        from: RelSourceLoc::new(this.add(inst, start.label)),
                        label: start.label,
                    };
                    let starts: Vec<_> = starts_of(&given, value).iter().map(number).collect();
                    numbered.extend((!starts.is_empty()).then_some((value, Starts(starts))));
                }
                defined = func.dfg.inst_results(inst);
            }
        }
        func.dfg.values_labels = Some(numbered);
        this
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    fn add(&mut self, inst: Inst, label: ValueLabel) -> u32 {
        let number = self.labels.len() as u32;
        self.labels.push(label);
        self.before.entry(inst).or_default().push(number);
        number
    }

    /// Hands the assignments of an instruction that is being removed to the one that runs after it.
    pub fn pass_on(&mut self, removed: Inst, next: Inst) {
        if let Some(mut carried) = self.before.remove(&removed) {
            carried.extend(self.before.remove(&next).unwrap_or_default());
            self.before.insert(next, carried);
        }
    }

    /// Makes the labels that `block` assigns unknown from `branch` on, since paths from there now skip the block.
    pub fn skip(&mut self, func: &Function, block: Block, branch: Inst) {
        if self.is_empty() {
            return;
        }
        let skipped = func.layout.block_insts(block).filter_map(|inst| self.before.get(&inst)).flatten();
        for label in skipped.map(|&number| self.labels[number as usize]).collect::<Vec<_>>() {
            self.add(branch, label);
        }
    }

    /// Drops the assignments before an instruction that now also runs where they do not apply.
    pub fn speculate(&mut self, inst: Inst) {
        self.before.remove(&inst);
    }
}

fn starts_of(table: &BTreeMap<Value, ValueLabelAssignments>, mut value: Value) -> &[ValueLabelStart] {
    for _ in 0..=MOST_ALIASES {
        match table.get(&value) {
            Some(Starts(starts)) => return starts,
            Some(&Alias { value: source, .. }) => value = source,
            None => break,
        }
    }
    &[]
}
