//! Loop-invariant code motion, one instruction at a time.

use cranelift_codegen::Context;
use cranelift_codegen::ir::{Block, Inst};
use eyot_ir::working::defining_block;

/// Hoisting stops after this many loops, so that a deep nest does not take quadratic time.
const MAX_HOISTED_LOOPS: usize = 8;

/// Moves `inst` out of each loop in which it is invariant, and returns its block. The loop analysis must be up to date.
pub(crate) fn hoist(context: &mut Context, inst: Inst, block: Block) -> Block {
    let Context { func, domtree, loop_analysis, .. } = context;
    // A value that the loop rarely needs is not worth a register throughout.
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
