//! Workarounds for what Cranelift's Pulley backend lacks.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{
    ExceptionTableData, ExtFuncData, FuncRef, Function, Inst, InstBuilder, InstructionData, Opcode,
    Signature, TrapCode,
};
use cranelift_codegen::isa::CallConv;

/// Pulley has no breakpoint, so `debugtrap` traps with the highest user trap code.
const BREAKPOINT: TrapCode = TrapCode::unwrap_user(250);

/// Up to this many words of parameters are all passed in registers, even alongside a return-area pointer.
const REGISTER_WORDS: u32 = 14;

pub(super) fn replace_breakpoints(func: &mut Function) {
    let is_breakpoint = |&inst: &Inst| func.dfg.insts[inst].opcode() == Opcode::Debugtrap;
    for inst in super::instructions(func).filter(is_breakpoint).collect::<Vec<_>>() {
        let cursor = &mut FuncCursor::new(func).at_inst(inst);
        cursor.use_srcloc(inst);
        let zero = cursor.ins().iconst(I32, 0);
        cursor.func.replace(inst).trapz(zero, BREAKPOINT);
    }
}

/// A callee that is not `colocated` is a host function, which cannot pop its arguments as `tail` requires. So the call
/// uses `system_v`, which has the same argument locations and lets the caller pop. The function must be legalized, so
/// that its signatures are final.
pub(super) fn pop_for_host(func: &mut Function) {
    use InstructionData::{Call, TryCall};
    let mut stand_ins: Vec<Option<FuncRef>> = vec![None; func.dfg.ext_funcs.len()];
    let host_call = |inst| match func.dfg.insts[inst] {
        Call { opcode: Opcode::Call, func_ref, .. } | TryCall { func_ref, .. } => {
            let callee = &func.dfg.ext_funcs[func_ref];
            (!callee.colocated && may_pop(&func.dfg.signatures[callee.signature])).then_some((inst, func_ref))
        }
        _ => None,
    };
    for (inst, declared) in super::instructions(func).filter_map(host_call).collect::<Vec<_>>() {
        let callee =
            *stand_ins[declared.as_u32() as usize].get_or_insert_with(|| as_system_v(func, declared));
        let dfg = &mut func.stencil.dfg;
        let signature = dfg.ext_funcs[callee].signature;
        if let TryCall { exception, .. } = &mut dfg.insts[inst] {
            let table = dfg.exception_tables[*exception].deep_clone(&mut dfg.value_lists);
            *exception = dfg.exception_tables.push(ExceptionTableData::new(
                signature,
                *table.normal_return(),
                table.items(),
            ));
        }
        if let Call { func_ref, .. } | TryCall { func_ref, .. } = &mut dfg.insts[inst] {
            *func_ref = callee;
        }
    }
}

fn may_pop(signature: &Signature) -> bool {
    let words = signature.params.iter().map(|param| param.value_type.bits().div_ceil(64));
    signature.call_conv == CallConv::Tail && words.sum::<u32>() > REGISTER_WORDS
}

fn as_system_v(func: &mut Function, callee: FuncRef) -> FuncRef {
    let callee = func.dfg.ext_funcs[callee].clone();
    let signature =
        Signature { call_conv: CallConv::SystemV, ..func.dfg.signatures[callee.signature].clone() };
    let signature = func.import_signature(signature);
    func.import_function(ExtFuncData { signature, ..callee })
}
