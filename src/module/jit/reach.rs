//! Makes a function's references reach any address.
//!
//! Memory is taken as it is needed, and from any provider, so data and earlier functions may lie anywhere. Direct calls
//! stay as they are, since the linker gives a distant one a veneer.

use std::borrow::Cow;

use cranelift_codegen::ir::{ExtFuncData, Function, GlobalValueData, InstructionData};

/// With `moves_functions` off, the addresses of functions stay as they are. On Pulley, `colocated` marks bytecode.
pub(super) fn widen(function: &mut Cow<Function>, moves_functions: bool) {
    let is_near = |value: &GlobalValueData| {
        matches!(value, GlobalValueData::Symbol { colocated: true, tls: false, .. })
    };
    if function.global_values.values().any(is_near) {
        for value in function.to_mut().global_values.values_mut() {
            if let GlobalValueData::Symbol { colocated, tls: false, .. } = value {
                *colocated = false;
            }
        }
    }
    if !moves_functions || !function.dfg.ext_funcs.values().any(|callee| callee.colocated) {
        return;
    }
    let insts = function.layout.blocks().flat_map(|block| function.layout.block_insts(block));
    let near = insts.filter_map(|inst| match function.dfg.insts[inst] {
        InstructionData::FuncAddr { opcode, func_ref } => {
            let callee = function.dfg.ext_funcs.get(func_ref).filter(|callee| callee.colocated)?;
            Some((inst, opcode, ExtFuncData { colocated: false, ..callee.clone() }))
        }
        _ => None,
    });
    for (inst, opcode, far) in near.collect::<Vec<_>>() {
        let dfg = &mut function.to_mut().dfg;
        dfg.insts[inst] = InstructionData::FuncAddr { opcode, func_ref: dfg.ext_funcs.push(far) };
    }
}
