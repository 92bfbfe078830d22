//! Prepares a legalized function for SIMT execution: block order, uniformity and spin loops.

mod order;
mod sharing;
mod waiting;

use std::borrow::Cow;

use cranelift_codegen::ir::{Function, Inst};
use eyot_ir::working::instructions;
use eyot_machine::gpu::Coordinate;

use self::waiting::Polls;
pub use self::waiting::Waiting;
use crate::abi::Target;

/// Returns the function in the form that [`lockstep`](eyot_machine::lockstep) needs, and stores the analyses in
/// `target`.
pub fn prepare<'a>(func: &'a Function, target: &mut Target) -> Cow<'a, Function> {
    target.has_only_global_pointers = target.is_kernel
        && func.sized_stack_slots.is_empty()
        && !instructions(func).any(|inst| is_real_call(func, inst));
    let polls = Polls::of(func);
    let mut func = Cow::Borrowed(func);
    let has_branches = func.layout.entry_block() != func.layout.last_block();
    let (loops, is_reducible) = if has_branches { order::arrange(func.to_mut()) } else { (Vec::new(), true) };
    if is_reducible && !loops.is_empty() {
        sharing::copy_what_leaves(func.to_mut(), &loops);
    }
    sharing::find(&func, target.is_kernel, is_reducible.then_some(&loops), &mut target.shared);
    (target.polls, target.waiting_loops) = (polls.exist(), polls.waiting_loops(&func, &loops));
    func
}

fn is_real_call(func: &Function, inst: Inst) -> bool {
    func.dfg.insts[inst].opcode().is_call() && Coordinate::read_by(func, inst).is_none()
}
