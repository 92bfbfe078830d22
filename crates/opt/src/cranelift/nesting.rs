//! The limit on loop depth. Cranelift's optimizer takes time quadratic in that depth for each instruction.

use cranelift_codegen::Context;
use cranelift_codegen::ir::Block;
use eyot_ir::{Error, ErrorKind, Result};

const MAX_LOOP_DEPTH: usize = 200;

/// The header of a loop that is nested too deeply. The control-flow graph and the dominator tree must be up to date.
pub(crate) fn too_deep(context: &mut Context) -> Option<Block> {
    if context.func.dfg.num_blocks() <= MAX_LOOP_DEPTH {
        return None;
    }
    context.compute_loop_analysis();
    let loops = &context.loop_analysis;
    let mut headers = loops.loops().map(|each| loops.loop_header(each));
    headers.find(|&header| loops.loop_level(header).level() > MAX_LOOP_DEPTH)
}

/// Refuses such a loop. On the stock engine the ISA's flags decide whether the optimizer runs, so Eyot cannot skip it.
pub(crate) fn check(context: &mut Context) -> Result<()> {
    if context.func.dfg.num_blocks() > MAX_LOOP_DEPTH {
        context.flowgraph();
    }
    let Some(header) = too_deep(context) else { return Ok(()) };
    let message = format!(
        "loops nest more than {MAX_LOOP_DEPTH} deep, the limit of Cranelift's optimizer: set `opt_level=none`"
    );
    Err(Error::new(ErrorKind::Limit, message).at(header))
}
