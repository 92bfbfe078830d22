//! Cleans up after rewriting: dead values go, equal ones merge, and new invariant ones leave their loops.

use cranelift_codegen::Context;
use cranelift_codegen::entity::{EntityRef, EntitySet};
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use eyot_ir::working::{defining_block, for_each_operand, instructions, is_pure, is_wide_udiv};
use rustc_hash::FxHashMap;

/// Hoisting stops after so many loops, which keeps a deep nest from taking quadratic time.
const MAX_HOISTED_LOOPS: usize = 8;

/// Instructions numbered `merge_from` and up may merge, and those from `hoist_from` may leave their loops. The optimizer
/// has placed the older ones. The control-flow graph and the dominator tree must be up to date.
pub(crate) fn merge_and_hoist(context: &mut Context, merge_from: usize, hoist_from: Option<usize>) {
    context.compute_loop_analysis();
    let blocks: Vec<Block> = context.domtree.cfg_rpo().copied().collect();
    let mut available = FxHashMap::<_, (Block, Value)>::default();
    let mut merged = FxHashMap::<Value, Value>::default();
    for block in blocks {
        let mut next = context.func.layout.first_inst(block);
        while let Some(inst) = next {
            next = context.func.layout.next_inst(inst);
            let dfg = &mut context.func.dfg;
            if !merged.is_empty() {
                dfg.map_inst_values(inst, |value| merged.get(&value).copied().unwrap_or(value));
            }
            if inst.index() < merge_from {
                continue;
            }
            let (data, &[result]) = (dfg.insts[inst], dfg.inst_results(inst)) else { continue };
            if !is_pure(&data) {
                continue;
            }
            let key = (data, dfg.value_type(result));
            if let Some(&(home, earlier)) = available.get(&key)
                && context.domtree.block_dominates(home, block)
            {
                merged.insert(result, earlier);
                context.func.layout.remove_inst(inst);
                continue;
            }
            let may_move = hoist_from.is_some_and(|first| inst.index() >= first) && !is_wide_udiv(&data);
            let home = if may_move { hoist(context, inst, block) } else { block };
            available.insert(key, (home, result));
        }
    }
}

/// Moves `inst` above each loop that its operands come from outside of, and returns its block.
fn hoist(context: &mut Context, inst: Inst, block: Block) -> Block {
    let Context { func, domtree, loop_analysis, .. } = context;
    // A register is too dear to spend on what a loop rarely needs.
    if func.layout.is_cold(block) {
        return block;
    }
    let is_available_in = |place: Block| {
        let dominates = |home| domtree.block_dominates(home, place);
        func.dfg.inst_args(inst).iter().all(|&arg| defining_block(func, arg).is_some_and(dominates))
    };
    let above_loop =
        |&place: &Block| domtree.idom(loop_analysis.loop_header(loop_analysis.innermost_loop(place)?));
    let places = std::iter::successors(above_loop(&block), above_loop).take(MAX_HOISTED_LOOPS);
    let Some(home) = places.take_while(|&place| is_available_in(place)).last() else { return block };
    let terminator = func.layout.last_inst(home).expect("a block ends in a terminator");
    func.layout.remove_inst(inst);
    func.layout.insert_inst(inst, terminator);
    home
}

pub(crate) fn remove_dead_code(func: &mut Function) {
    let mut live = EntitySet::<Value>::with_capacity(func.dfg.num_values());
    let (mut pure, mut pending) = (Vec::new(), Vec::new());
    let dfg = &func.dfg;
    let mut mark = |inst, pending: &mut Vec<Value>| {
        for_each_operand(dfg, inst, |value| pending.extend(live.insert(value).then_some(value)));
    };
    for inst in instructions(func) {
        if is_pure(&dfg.insts[inst]) { pure.push(inst) } else { mark(inst, &mut pending) }
    }
    let mut kept = EntitySet::<Inst>::with_capacity(dfg.num_insts());
    while let Some(value) = pending.pop() {
        if let Some(inst) = dfg.value_def(value).inst().filter(|&inst| is_pure(&dfg.insts[inst])) {
            kept.insert(inst);
            mark(inst, &mut pending);
        }
    }
    for inst in pure.into_iter().filter(|&inst| !kept.contains(inst)) {
        func.layout.remove_inst(inst);
    }
}
