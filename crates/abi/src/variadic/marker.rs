//! The marker of a variadic call: a call to `%eyot_variadic`, whose arguments are the unnamed arguments of the next call
//! in its block.

use cranelift_codegen::ir::types::{I8, I16};
use cranelift_codegen::ir::{
    AbiParam, ArgumentExtension, ArgumentPurpose, DataFlowGraph, ExtFuncData, ExternalName, FuncRef,
    Function, Inst, InstructionData, Opcode, SigRef, Signature,
};
use cranelift_codegen::isa::CallConv;
use eyot_ir::working::import_symbol;
use eyot_ir::{Error, ErrorKind, Result};

pub const MARKER: &str = "eyot_variadic";

/// A variadic call and its marker, with their signatures.
pub(super) struct Site {
    pub marker: Inst,
    pub unnamed: SigRef,
    pub call: Inst,
    pub named: SigRef,
}

/// Declares the marker for these unnamed arguments.
pub fn import_marker(dfg: &mut DataFlowGraph, params: Vec<AbiParam>) -> FuncRef {
    import_symbol(dfg, MARKER, Signature { params, ..Signature::new(CallConv::SystemV) })
}

/// Rejects a parameter that does not describe an unnamed argument.
pub fn check_unnamed(param: AbiParam) -> Result<()> {
    match (param.purpose, param.value_type, param.extension) {
        (ArgumentPurpose::Normal, ty @ (I8 | I16), ArgumentExtension::None) => {
            Err(invalid(format!("an unnamed {ty} is promoted to `int`, so it needs `sext` or `uext`")))
        }
        (ArgumentPurpose::Normal | ArgumentPurpose::StructArgument(_), ..) => Ok(()),
        (purpose, ..) => Err(invalid(format!("an unnamed argument cannot be `{purpose}`"))),
    }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

fn is_marker(callee: &ExtFuncData) -> bool {
    matches!(&callee.name, ExternalName::TestCase(name) if name.raw() == MARKER.as_bytes())
}

/// The function that an instruction calls directly, or takes the address of.
pub(super) fn named_function(dfg: &DataFlowGraph, inst: Inst) -> Option<&ExtFuncData> {
    use InstructionData::{Call, FuncAddr, TryCall};
    let (Call { func_ref, .. } | TryCall { func_ref, .. } | FuncAddr { func_ref, .. }) = dfg.insts[inst]
    else {
        return None;
    };
    Some(&dfg.ext_funcs[func_ref])
}

/// The variadic calls, in layout order. If the marker is not declared, no instruction is visited.
pub(super) fn sites(func: &Function) -> Result<Vec<Site>> {
    let (dfg, mut sites) = (&func.dfg, Vec::new());
    if !dfg.ext_funcs.values().any(is_marker) {
        return Ok(sites);
    }
    let unfollowed = |(marker, _)| {
        invalid(format!("%{MARKER} must be followed in its block by the call that it marks")).at(marker)
    };
    for block in func.layout.blocks() {
        let mut pending = None;
        for inst in func.layout.block_insts(block) {
            if let Some(callee) = named_function(dfg, inst).filter(|callee| is_marker(callee)) {
                check_marker(dfg, inst, &dfg.signatures[callee.signature]).map_err(|error| error.at(inst))?;
                if let Some(earlier) = pending.replace((inst, callee.signature)) {
                    return Err(unfollowed(earlier));
                }
            } else if let Some(named) = dfg.call_signature(inst)
                && let Some((marker, unnamed)) = pending.take()
            {
                check_call(dfg, inst).map_err(|error| error.at(inst))?;
                sites.push(Site { marker, unnamed, call: inst, named });
            }
        }
        if let Some(last) = pending {
            return Err(unfollowed(last));
        }
    }
    Ok(sites)
}

fn check_marker(dfg: &DataFlowGraph, inst: Inst, signature: &Signature) -> Result<()> {
    match dfg.insts[inst].opcode() {
        Opcode::Call if signature.returns.is_empty() => {
            signature.params.iter().copied().try_for_each(check_unnamed)
        }
        Opcode::Call => Err(invalid(format!("%{MARKER} has no results"))),
        opcode => Err(invalid(format!("%{MARKER} is used with `call`, and not with `{opcode}`"))),
    }
}

fn check_call(dfg: &DataFlowGraph, inst: Inst) -> Result<()> {
    if let Some(ExtFuncData { name: ExternalName::LibCall(name), .. }) = named_function(dfg, inst) {
        return Err(invalid(format!("this call follows %{MARKER}, but %{name} is not variadic")));
    }
    if dfg.insts[inst].opcode().is_return() {
        return Err(Error::new(ErrorKind::Unsupported, "a variadic call cannot be a tail call"));
    }
    Ok(())
}

/// CLIF cannot drop a declaration, so this gives those of the marker one signature, which every backend accepts.
pub(super) fn retire(func: &mut Function) {
    let empty = func.import_signature(Signature::new(CallConv::SystemV));
    func.dfg.ext_funcs.values_mut().filter(|callee| is_marker(callee)).for_each(|it| it.signature = empty);
}
