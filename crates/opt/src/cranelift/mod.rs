//! Drives Cranelift's optimizer, and shields it from what it gets wrong.
//!
//! `Context::optimize` is [`simplify_cfg`] and then [`egraph`]. Eyot calls the two itself, so that raising can run
//! between them on the same dominator tree. A test compares them with the original.

pub(crate) mod aliasing;
pub(crate) mod barriers;
pub(crate) mod nesting;
mod shield;
mod source_locations;
#[cfg(test)]
mod tests;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, Context};
use eyot_ir::labels;
use eyot_ir::{Error, ErrorKind, Result};

use self::source_locations::Sources;
use crate::labels::Operands;

/// Removes unreachable blocks, constant block parameters and aliases. It leaves the control-flow graph and the dominator
/// tree up to date.
pub(crate) fn simplify_cfg(context: &mut Context, isa: &dyn TargetIsa) -> Result<()> {
    context.flowgraph();
    context.eliminate_unreachable_code(isa).map_err(failed)?;
    context.remove_constant_phis(isa).map_err(failed)?;
    labels::resolve_all_aliases(&mut context.func.dfg);
    Ok(())
}

/// As [`simplify_cfg`], but leaves block parameters alone.
pub(crate) fn remove_unreachable(context: &mut Context, isa: &dyn TargetIsa) -> Result<()> {
    context.flowgraph();
    context.eliminate_unreachable_code(isa).map_err(failed)?;
    labels::resolve_all_aliases(&mut context.func.dfg);
    Ok(())
}

fn egraph(context: &mut Context, isa: &dyn TargetIsa) -> Result<()> {
    context.egraph_pass(isa, &mut ControlPlane::default()).map_err(failed)
}

/// Runs [`egraph`] on the working IR. `is_plain` says that the function has only CLIF's own operations.
pub(crate) fn shielded_egraph(context: &mut Context, isa: &dyn TargetIsa, is_plain: bool) -> Result<()> {
    let guards = aliasing::guard(&mut context.func)?;
    let hidden = shield::hide(&mut context.func, is_plain);
    let operands = context.func.dfg.values_labels.is_some().then(|| Operands::of(&context.func));
    let sources = Sources::of(&context.func);
    egraph(context, isa)?;
    if let Some(sources) = sources {
        sources.hand_down(&mut context.func);
    }
    if let Some(operands) = operands {
        operands.follow(&mut context.func);
    }
    hidden.reveal(&mut context.func);
    guards.remove(&mut context.func);
    Ok(())
}

fn failed(error: CodegenError) -> Error {
    Error::new(ErrorKind::Internal, format!("Cranelift's optimizer failed: {error}"))
}
