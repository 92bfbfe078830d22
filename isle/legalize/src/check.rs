//! Rejects input that Cranelift's verifier accepts but Eyot cannot compile.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    ArgumentPurpose, ExceptionTableItem, Function, GlobalValueData, Inst, InstructionData, Opcode, Signature,
    Type, types,
};
use eyot_ir::calls::signatures;
use eyot_ir::working::instructions;
use eyot_ir::{Error, ErrorKind, Result};

/// The most instructions that a function may have, before legalizing and after.
pub const MAX_INSTRUCTIONS: usize = 2_000_000;

/// Refuses a function that is ill-typed in a way that the verifier misses, unsupported, or too large. Its dynamic
/// vectors must have been rewritten as fixed ones.
pub fn check(func: &Function) -> Result<()> {
    if func.layout.entry_block().is_none() {
        return Err(Error::new(ErrorKind::Invalid, "the function has no blocks"));
    }
    for inst in (0..func.dfg.num_insts()).map(Inst::new) {
        if let Some((kind, problem)) = problem(func, inst) {
            return Err(Error::new(kind, problem).at(inst));
        }
    }
    for (entity, signature) in signatures(func) {
        if let Some(problem) = signature_problem(signature) {
            return Err(Error::new(ErrorKind::Invalid, problem).at(entity));
        }
    }
    if let Some(count) = excessive_count(func) {
        let message = format!("the function has {count} instructions, and the limit is {MAX_INSTRUCTIONS}");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}

fn problem(func: &Function, inst: Inst) -> Option<(ErrorKind, String)> {
    use Opcode::*;
    let dfg = &func.dfg;
    let opcode = dfg.insts[inst].opcode();
    // The most common instructions introduce no new types, so they need no check.
    if matches!(opcode, Iconst | Iadd | Icmp | Uextend | Store | Brif | Jump)
        || func.layout.inst_block(inst).is_none()
    {
        return None;
    }
    let result = dfg.inst_results(inst).first().map(|&result| dfg.value_type(result));
    match opcode {
        SymbolValue | TlsValue => match dfg.insts[inst] {
            InstructionData::UnaryGlobalValue { global_value, .. }
                if !matches!(func.global_values[global_value], GlobalValueData::Symbol { .. }) =>
            {
                Some((
                    ErrorKind::Invalid,
                    format!("`{opcode}` needs a symbol, and {global_value} is not one"),
                ))
            }
            _ => None,
        },
        StackSwitch => Some((ErrorKind::Unsupported, "`stack_switch` is not supported".to_owned())),
        FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat | FcvtFromSint | FcvtFromUint
        | X86Cvtt2dq | Bmask => {
            let (to, from) = (result?, dfg.value_type(*dfg.inst_args(inst).first()?));
            (to.lane_count() != from.lane_count()).then(|| {
                (
                    ErrorKind::Invalid,
                    format!("`{opcode}` cannot convert {from} to {to}: their lane counts differ"),
                )
            })
        }
        TryCall | TryCallIndirect => {
            let mut contexts = dfg.exception_tables[dfg.insts[inst].exception_table()?].items().filter_map(
                |item| match item {
                    ExceptionTableItem::Context(context) => Some(dfg.value_type(context)),
                    _ => None,
                },
            );
            let ty = contexts.find(|&ty| !is_address(ty))?;
            Some((
                ErrorKind::Unsupported,
                format!("a handler's `context` is an address, which {ty} cannot hold"),
            ))
        }
        _ => None,
    }
}

fn is_address(ty: Type) -> bool {
    matches!(ty, types::I32 | types::I64)
}

fn signature_problem(signature: &Signature) -> Option<String> {
    let mut special = signature
        .params
        .iter()
        .chain(&signature.returns)
        .filter(|param| param.purpose != ArgumentPurpose::Normal);
    if let Some(param) = special.find(|param| !is_address(param.value_type)) {
        return Some(format!("`{}` marks an address, which {} cannot hold", param.purpose, param.value_type));
    }
    let results = signature.params.iter().filter(|param| param.purpose == ArgumentPurpose::StructReturn);
    (results.count() > 1).then(|| "a signature can have only one `sret` parameter".to_owned())
}

/// Rejects a function that has grown past the instruction limit during legalization.
pub fn check_size(func: &Function) -> Result<()> {
    excessive_count(func).map_or(Ok(()), |_| Err(grows_too_large()))
}

fn excessive_count(func: &Function) -> Option<usize> {
    let count = (func.dfg.num_insts() > MAX_INSTRUCTIONS).then(|| instructions(func).count());
    count.filter(|&count| count > MAX_INSTRUCTIONS)
}

pub(crate) fn grows_too_large() -> Error {
    let message =
        format!("on this target the function grows past the limit of {MAX_INSTRUCTIONS} instructions");
    Error::new(ErrorKind::Limit, message)
}
