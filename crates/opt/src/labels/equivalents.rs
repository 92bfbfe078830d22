//! Finds what Cranelift's optimizer has replaced each labelled value with.
//!
//! The optimizer does not say, but it leaves evidence: it changes an operand only to an equal value, even in the
//! instructions that it then drops, and its unions stay in the data-flow graph.

use cranelift_codegen::entity::{EntityRef, EntitySet};
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::ir::{Block, DataFlowGraph, Function, Inst, Opcode, Value, ValueDef};
use eyot_ir::labels::{redirect, starts};
use eyot_ir::partition::Partition;
use eyot_ir::working::{defining_block, instructions, is_pure};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The function before the optimizer.
pub(crate) struct Operands {
    operands: Vec<(Inst, SmallVec<[Value; 3]>)>,
    /// The block of each labelled value.
    homes: FxHashMap<Value, Block>,
}

impl Operands {
    pub fn of(func: &Function) -> Self {
        let home = |(value, _)| Some((value, defining_block(func, value)?));
        Self {
            operands: instructions(func).map(|inst| (inst, operands(&func.dfg, inst).collect())).collect(),
            homes: starts(&func.dfg).filter_map(home).collect(),
        }
    }

    /// Moves the labels of each value that the optimizer dropped to an equal one that it kept, in the same block if it
    /// can.
    pub fn follow(self, func: &mut Function) {
        let mut classes = self.classes(&func.dfg);
        join_copies(func, &mut classes);
        let (mut in_block, mut anywhere) = (FxHashMap::default(), FxHashMap::default());
        let mut kept = EntitySet::new();
        for block in func.layout.blocks() {
            let results = func.layout.block_insts(block).flat_map(|inst| func.dfg.inst_results(inst));
            for &value in func.dfg.block_params(block).iter().chain(results) {
                let class = classes.root(value);
                in_block.entry((class, block)).or_insert(value);
                anywhere.entry(class).or_insert(value);
                kept.insert(value);
            }
        }
        redirect(&mut func.dfg, |_, value| {
            let class = classes.root(value);
            let nearby = self.homes.get(&value).and_then(|&block| in_block.get(&(class, block)));
            *nearby.or(kept.contains(value).then_some(&value)).or(anywhere.get(&class)).unwrap_or(&value)
        });
    }

    fn classes(&self, dfg: &DataFlowGraph) -> Partition {
        let mut classes = Partition::default();
        for (inst, old) in &self.operands {
            old.iter().zip(operands(dfg, *inst)).for_each(|(&old, new)| classes.join(old, new));
        }
        for value in (0..dfg.num_values()).map(Value::new).filter(|&own| dfg.value_is_valid_for_parser(own)) {
            if dfg.value_is_alias(value) {
                classes.join(value, dfg.resolve_aliases(value));
            } else if let ValueDef::Union(x, y) = dfg.value_def(value) {
                [x, y].into_iter().for_each(|member| classes.join(value, member));
            }
        }
        classes
    }
}

/// Joins the pure instructions that are alike but for equal operands. Those are the duplicates that nothing used, and the
/// optimizer's copies, which get the source location of their original.
fn join_copies(func: &mut Function, classes: &mut Partition) {
    let (FunctionStencil { dfg, srclocs, .. }, mut known) = (&mut func.stencil, FxHashMap::default());
    for inst in (0..dfg.num_insts()).map(Inst::new).filter(|&inst| is_pure(&dfg.insts[inst])) {
        let &[result] = dfg.inst_results(inst) else { continue };
        let mut data = dfg.insts[inst];
        // A pure instruction holds its own operands, and so needs no list.
        for operand in data.arguments_mut(&mut Default::default()) {
            *operand = classes.root(*operand);
        }
        let original = *known.entry((data, dfg.value_type(result))).or_insert(inst);
        classes.join(result, dfg.first_result(original));
        // Equal constants are usually unrelated.
        if srclocs[inst].is_default() && !dfg.inst_args(inst).is_empty() {
            srclocs[inst] = srclocs[original];
        }
    }
}

/// The operands, except for a condition. The optimizer may replace that with any value that is zero when it is.
fn operands(dfg: &DataFlowGraph, inst: Inst) -> impl Iterator<Item = Value> {
    let has_condition = matches!(dfg.insts[inst].opcode(), Opcode::Brif | Opcode::Trapz | Opcode::Trapnz);
    dfg.inst_values(inst).skip(has_condition.into())
}
