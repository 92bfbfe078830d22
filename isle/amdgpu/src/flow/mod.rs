//! Readies a legalized function for a wave whose lanes execute together.

mod atomics;
mod order;
mod sharing;

use std::borrow::Cow;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Value};

/// The function as [`lockstep`](eyot_machine::lockstep) needs it. Fills `shared` with the values that all lanes share.
pub fn prepare<'a>(
    func: &'a Function,
    is_kernel: bool,
    shared: &mut SecondaryMap<Value, bool>,
) -> Cow<'a, Function> {
    let mut func = Cow::Borrowed(func);
    for inst in atomics::wide_updates(&func) {
        atomics::spare_the_stack(func.to_mut(), inst);
    }
    let has_branches = func.layout.entry_block() != func.layout.last_block();
    let loops = if has_branches { order::arrange(func.to_mut()) } else { Some(Vec::new()) };
    if let Some(loops @ [_, ..]) = loops.as_deref() {
        sharing::copy_what_leaves(func.to_mut(), loops);
    }
    sharing::find(&func, is_kernel, loops.as_deref(), shared);
    func
}
