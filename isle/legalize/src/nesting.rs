//! How deep loops may nest for Cranelift's optimizer, whose time for each instruction is quadratic in that depth.

use cranelift_codegen::Context;
use cranelift_codegen::ir::{Block, Function};

pub(crate) const MAX_LOOP_DEPTH: usize = 200;

/// Whether a function is large enough that [`too_deep`] has to be asked.
pub(crate) fn may_be_too_deep(func: &Function) -> bool {
    func.dfg.num_blocks() > MAX_LOOP_DEPTH
}

/// The head of a loop that lies too deep. The control-flow graph and the dominator tree must be up to date.
pub(crate) fn too_deep(context: &mut Context) -> Option<Block> {
    context.compute_loop_analysis();
    let loops = &context.loop_analysis;
    let mut heads = loops.loops().map(|each| loops.loop_header(each));
    heads.find(|&head| loops.loop_level(head).level() > MAX_LOOP_DEPTH)
}
