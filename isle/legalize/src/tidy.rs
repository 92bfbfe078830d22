//! Cleans up after rewriting: dead values go, equal ones merge, and new invariant ones leave their loops.

use cranelift_codegen::Context;
use cranelift_codegen::entity::{EntityRef, EntitySet};
use cranelift_codegen::ir::{Block, Function, Inst, Value, ValueDef};
use eyot_ir::working::{is_pure, is_wide_udiv};
use rustc_hash::FxHashMap;

/// Hoisting stops after so many loops, which keeps a deep nest from taking quadratic time.
const MAX_HOISTED_LOOPS: usize = 8;

pub(crate) fn instructions(func: &Function) -> impl Iterator<Item = Inst> {
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block))
}

/// Instructions numbered `hoist_from` and up may leave their loops. The optimizer has placed the older ones.
pub(crate) fn run(context: &mut Context, hoist_from: Option<usize>) {
    remove_dead_code(&mut context.func);
    context.flowgraph();
    context.compute_loop_analysis();
    let blocks: Vec<Block> = context.domtree.cfg_rpo().copied().collect();
    let mut available = FxHashMap::<_, (Block, Value)>::default();
    let mut merged = FxHashMap::<Value, Value>::default();
    for block in blocks {
        let mut next = context.func.layout.first_inst(block);
        while let Some(inst) = next {
            next = context.func.layout.next_inst(inst);
            let dfg = &mut context.func.dfg;
            dfg.map_inst_values(inst, |value| merged.get(&value).copied().unwrap_or(value));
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
        func.dfg.inst_args(inst).iter().all(|&arg| {
            let home = match func.dfg.value_def(arg) {
                ValueDef::Param(home, _) => Some(home),
                definition => definition.inst().and_then(|inst| func.layout.inst_block(inst)),
            };
            home.is_some_and(|home| domtree.block_dominates(home, place))
        })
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
    let all: Vec<Inst> = instructions(func).collect();
    let mut live = EntitySet::<Inst>::with_capacity(func.dfg.num_insts());
    let mut pending: Vec<Inst> =
        all.iter().copied().filter(|&inst| !is_pure(&func.dfg.insts[inst])).collect();
    while let Some(inst) = pending.pop() {
        if live.insert(inst) {
            pending.extend(func.dfg.inst_values(inst).filter_map(|value| func.dfg.value_def(value).inst()));
        }
    }
    for inst in all.into_iter().filter(|&inst| !live.contains(inst)) {
        func.layout.remove_inst(inst);
    }
}
