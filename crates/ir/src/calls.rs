//! Queries and edits of signatures, calls and returns that Cranelift has no method for.

use cranelift_codegen::ir::InstructionData::{Call, CallIndirect, MultiAry, TryCall, TryCallIndirect};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, DataFlowGraph, ExceptionTable, Function, Inst, Signature, Type, Value,
    ValueList,
};
use smallvec::SmallVec;

/// A function's own signature and those of its callees, each with the entity to name in an error.
pub fn signatures(func: &Function) -> impl Iterator<Item = (AnyEntity, &Signature)> {
    let callees = func.dfg.signatures.iter().map(|(name, signature)| (name.into(), signature));
    [(AnyEntity::Function, &func.signature)].into_iter().chain(callees)
}

/// The types of all signatures and block parameters.
pub fn declared_types(func: &Function) -> impl Iterator<Item = Type> {
    let params =
        signatures(func).flat_map(|(_, signature)| signature.params.iter().chain(&signature.returns));
    params
        .map(|param| param.value_type)
        .chain(func.layout.blocks().flat_map(|block| func.dfg.block_param_types(block)))
}

/// The size of an `sarg` parameter.
pub fn struct_bytes(param: &AbiParam) -> Option<u32> {
    if let ArgumentPurpose::StructArgument(bytes) = param.purpose { Some(bytes) } else { None }
}

pub fn set_variable_args(dfg: &mut DataFlowGraph, inst: Inst, variable: &[Value]) {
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

/// Gives a `try_call` a private copy of its exception table, so that changing the table affects no other call.
pub fn own_exception_table(dfg: &mut DataFlowGraph, inst: Inst) -> Option<ExceptionTable> {
    let (TryCall { exception, .. } | TryCallIndirect { exception, .. }) = &mut dfg.insts[inst] else {
        return None;
    };
    let copy = dfg.exception_tables[*exception].deep_clone(&mut dfg.value_lists);
    *exception = dfg.exception_tables.push(copy);
    Some(*exception)
}
