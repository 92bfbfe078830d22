//! Removes the pure instructions whose results are unused.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Function, Inst, Value};
use eyot_ir::working::{for_each_operand, instructions, is_pure};

pub(crate) fn remove(func: &mut Function) {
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
