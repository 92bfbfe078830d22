//! Edits of calls and returns that Cranelift has no method for.

use cranelift_codegen::ir::InstructionData::{Call, CallIndirect, MultiAry, TryCall, TryCallIndirect};
use cranelift_codegen::ir::{DataFlowGraph, ExceptionTable, Inst, Value, ValueList};
use smallvec::SmallVec;

pub(crate) fn set_variable_args(dfg: &mut DataFlowGraph, inst: Inst, variable: &[Value]) {
    let all: SmallVec<[Value; 8]> = dfg.inst_fixed_args(inst).iter().chain(variable).copied().collect();
    if let Call { args, .. }
    | CallIndirect { args, .. }
    | MultiAry { args, .. }
    | TryCall { args, .. }
    | TryCallIndirect { args, .. } = &mut dfg.insts[inst]
    {
        *args = ValueList::from_slice(&all, &mut dfg.value_lists);
    }
}

/// Gives a `try_call` a copy of its table, which it can change without changing that of another call.
pub(crate) fn own_exception_table(dfg: &mut DataFlowGraph, inst: Inst) -> Option<ExceptionTable> {
    let (TryCall { exception, .. } | TryCallIndirect { exception, .. }) = &mut dfg.insts[inst] else {
        return None;
    };
    let copy = dfg.exception_tables[*exception].deep_clone(&mut dfg.value_lists);
    *exception = dfg.exception_tables.push(copy);
    Some(*exception)
}
