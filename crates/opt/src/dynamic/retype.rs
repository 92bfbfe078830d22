//! Changes the types of values in place, which `DataFlowGraph` has no method for.
//!
//! An alias takes the type of its original. So each value becomes an alias of a new one, and is then attached again.

use cranelift_codegen::ir::{Block, DataFlowGraph, Inst, Type};

/// Gives the parameters of `block` these types.
pub fn parameters(dfg: &mut DataFlowGraph, block: Block, types: &[Type]) {
    let parameters = dfg.block_params(block).to_vec();
    for (&parameter, &ty) in parameters.iter().zip(types) {
        if dfg.value_type(parameter) != ty {
            let model = dfg.replace_block_param(parameter, ty);
            dfg.make_value_alias_for_serialization(model, parameter);
        }
    }
    dfg.detach_block_params(block);
    parameters.into_iter().for_each(|parameter| dfg.attach_block_param(block, parameter));
}

/// Gives the results of `inst` the types that follow from `control`, or from its signature if it is a call.
pub fn results(dfg: &mut DataFlowGraph, inst: Inst, control: Type) {
    let results = dfg.inst_results(inst).to_vec();
    let types: Vec<Type> = dfg.inst_result_types(inst, control).collect();
    for (&result, ty) in results.iter().zip(types) {
        if dfg.value_type(result) != ty {
            let model = dfg.replace_result(result, ty);
            dfg.make_value_alias_for_serialization(model, result);
        }
    }
    dfg.make_inst_results_reusing(inst, control, results.into_iter().map(Some));
}
