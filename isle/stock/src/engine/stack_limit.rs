//! Reports errors for the stack limits that Cranelift's prologues cannot load.

use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, Function, GlobalValueData, Signature, types};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use eyot_ir::{Error, ErrorKind, Result};
use target_lexicon::Architecture;

/// Takes a legalized function, whose limit is `vmctx` or a chain of loads from it.
pub(super) fn check(isa: &dyn TargetIsa, function: &Function) -> Result<()> {
    let Some(mut limit) = function.stack_limit else { return Ok(()) };
    if may_stack_context(isa, &function.signature) {
        let message =
            "Cranelift reads `stack_limit` only from a `vmctx` in a register: make it an earlier parameter";
        return Err(Error::new(ErrorKind::Unsupported, message).at(limit));
    }
    // Each load after the first has its base in the only scratch register, which a large offset would clobber.
    while let GlobalValueData::Load { base, offset, .. } = function.global_values[limit] {
        if function.global_values[base] != GlobalValueData::VMContext && !is_short(isa, offset.into()) {
            let message = "Cranelift follows a loaded pointer to `stack_limit` only at an offset that fits one instruction";
            return Err(Error::new(ErrorKind::Unsupported, message).at(limit));
        }
        limit = base;
    }
    Ok(())
}

fn is_short(isa: &dyn TargetIsa, offset: i32) -> bool {
    match isa.triple().architecture {
        Architecture::Aarch64(_) => {
            (-256..256).contains(&offset) || ((0..1 << 15).contains(&offset) && offset % 8 == 0)
        }
        Architecture::Riscv64(_) => (-2048..2048).contains(&offset),
        Architecture::S390x => (-1 << 19..1 << 19).contains(&offset),
        _ => true,
    }
}

/// Whether the `vmctx` parameter may be on the stack, because earlier parameters use up the integer registers.
fn may_stack_context(isa: &dyn TargetIsa, signature: &Signature) -> bool {
    let (architecture, convention) = (isa.triple().architecture, signature.call_conv);
    let is_positional = architecture == Architecture::X86_64 && convention == CallConv::WindowsFastcall;
    let registers = match (architecture, convention) {
        _ if is_positional => 4,
        (Architecture::X86_64, _) | (Architecture::Aarch64(_) | Architecture::S390x, CallConv::Tail) => 6,
        (Architecture::S390x, _) => 5,
        _ => 8,
    };
    let is_aarch64 = matches!(architecture, Architecture::Aarch64(_));
    let is_wide = |value: &AbiParam| value.value_type.bits() > 64 || value.value_type.is_vector();
    let may_return_in_memory = signature.returns.len() > 1 || signature.returns.iter().any(is_wide);
    let earlier = signature.params.iter().take_while(|param| param.purpose != ArgumentPurpose::VMContext);
    let used =
        earlier.fold(u32::from(may_return_in_memory && !is_aarch64), |used, param| match param.value_type {
            _ if is_positional => used + 1 + u32::from(param.value_type == types::I128),
            types::I128 if is_aarch64 => used.next_multiple_of(2) + 2,
            types::F128 if is_aarch64 || architecture == Architecture::X86_64 => used,
            types::I128 | types::F128 => used + 2,
            ty => used + u32::from(ty.is_int()),
        });
    used >= registers
}
