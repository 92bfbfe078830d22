//! Readies a legalized function for a wave whose lanes execute together.

mod atomics;
mod order;
mod sharing;

use std::borrow::Cow;

use cranelift_codegen::ir::Function;
use eyot_machine::gpu::Coordinate;

use crate::abi::Target;

/// The function as [`lockstep`](eyot_machine::lockstep) needs it. Tells `target` what its rules must know of that.
pub fn prepare<'a>(func: &'a Function, target: &mut Target) -> Cow<'a, Function> {
    let mut insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    target.has_only_global_pointers = target.is_kernel
        && func.sized_stack_slots.is_empty()
        && insts.all(|inst| {
            !func.dfg.insts[inst].opcode().is_call() || Coordinate::read_by(func, inst).is_some()
        });
    let mut func = Cow::Borrowed(func);
    if !target.has_only_global_pointers {
        atomics::wide_updates(&func)
            .into_iter()
            .for_each(|inst| atomics::spare_the_stack(func.to_mut(), inst));
    }
    let has_branches = func.layout.entry_block() != func.layout.last_block();
    let loops = if has_branches { order::arrange(func.to_mut()) } else { Some(Vec::new()) };
    if let Some(loops @ [_, ..]) = loops.as_deref() {
        sharing::copy_what_leaves(func.to_mut(), loops);
    }
    sharing::find(&func, target.is_kernel, loops.as_deref(), &mut target.shared);
    func
}
