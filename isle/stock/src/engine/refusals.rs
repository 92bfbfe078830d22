//! Reports errors for the flags, signatures and instructions that Cranelift's backends would panic on.

use cranelift_codegen::ir::{ArgumentPurpose, Function, GlobalValueData, Inst, Opcode, Signature};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::settings::ProbestackStrategy;
use eyot_ir::{Error, ErrorKind, Result};
use target_lexicon::Architecture;

pub(super) fn check_flags(isa: &dyn TargetIsa) -> Result<()> {
    let flags = isa.flags();
    for (name, value, lowest, highest) in [
        ("log2_min_function_alignment", flags.log2_min_function_alignment(), 0, 16),
        ("bb_padding_log2_minus_one", flags.bb_padding_log2_minus_one(), 0, 24),
        ("probestack_size_log2", flags.probestack_size_log2(), 4, 29),
    ] {
        if !(lowest..=highest).contains(&value) {
            return Err(Error::settings(format!(
                "the stock engine needs `{name}` to be from {lowest} to {highest}"
            )));
        }
    }
    let calls_probe = flags.enable_probestack() && flags.probestack_strategy() == ProbestackStrategy::Outline;
    match isa.triple().architecture {
        // On RISC-V, the call to the probe clobbers the first argument.
        Architecture::Aarch64(_) | Architecture::Riscv64(_) | Architecture::S390x if calls_probe => {
            Err(Error::settings(lacks(isa, "`probestack_strategy=outline`: use `inline`")))
        }
        Architecture::S390x if flags.enable_pinned_reg() => {
            Err(Error::settings(lacks(isa, "`enable_pinned_reg`")))
        }
        little @ (Architecture::Pulley32 | Architecture::Pulley64) if super::is_set(isa, "big_endian") => {
            Err(Error::settings(format!("`big_endian` contradicts {little}: use {little}be")))
        }
        _ => Ok(()),
    }
}

pub(super) fn check_function(isa: &dyn TargetIsa, function: &Function) -> Result<()> {
    for (entity, signature) in eyot_ir::calls::signatures(function) {
        if let Some(reason) = signature_problem(isa, signature) {
            return Err(Error::new(ErrorKind::Unsupported, reason).at(entity));
        }
    }
    if let Some(what) = stack_limit_problem(isa, function) {
        return Err(Error::new(ErrorKind::Unsupported, lacks(isa, what)));
    }
    match super::instructions(function)
        .find_map(|inst| Some((inst, instruction_problem(isa, function, inst)?)))
    {
        Some((inst, what)) => Err(Error::new(ErrorKind::Unsupported, lacks(isa, what)).at(inst)),
        None => Ok(()),
    }
}

fn lacks(isa: &dyn TargetIsa, what: &str) -> String {
    format!("Cranelift's {} backend does not have {what}", isa.triple().architecture)
}

pub(super) fn is_pulley(isa: &dyn TargetIsa) -> bool {
    isa.name().starts_with("pulley")
}

fn stack_limit_problem(isa: &dyn TargetIsa, function: &Function) -> Option<&'static str> {
    let limit = function.stack_limit?;
    if is_pulley(isa) {
        return Some("stack limits");
    }
    let base = |&value: &_| match function.global_values[value] {
        GlobalValueData::Load { base, .. } => Some(base),
        _ => None,
    };
    let root = std::iter::successors(Some(limit), base).take(function.global_values.len()).last()?;
    (function.global_values[root] != GlobalValueData::VMContext)
        .then_some("stack limits other than `vmctx` and loads from it")
}

fn instruction_problem(isa: &dyn TargetIsa, function: &Function, inst: Inst) -> Option<&'static str> {
    use {Architecture::*, Opcode::*};
    let architecture = || isa.triple().architecture;
    let callee = || Some(function.dfg.signatures[function.dfg.call_signature(inst)?].call_conv);
    match function.dfg.insts[inst].opcode() {
        ReturnCall | ReturnCallIndirect
            if architecture() == X86_64 && !isa.flags().preserve_frame_pointers() =>
        {
            Some("tail calls without the flag `preserve_frame_pointers`")
        }
        TryCall | TryCallIndirect
            if callee() == Some(CallConv::AppleAarch64) && !matches!(architecture(), Aarch64(_)) =>
        {
            Some("exceptions in the `apple_aarch64` convention")
        }
        GetPinnedReg | SetPinnedReg if !matches!(architecture(), X86_64 | Aarch64(_)) => {
            Some("a pinned register")
        }
        TlsValue if is_pulley(isa) => Some("thread-local storage"),
        _ => None,
    }
}

fn signature_problem(isa: &dyn TargetIsa, signature: &Signature) -> Option<String> {
    use {Architecture::*, ArgumentPurpose::*};
    let (architecture, convention) = (isa.triple().architecture, signature.call_conv);
    let lacks = |what: &str| Some(lacks(isa, what));
    if let (_, CallConv::Probestack)
    | (X86_64, CallConv::AppleAarch64)
    | (Riscv64(_) | S390x, CallConv::Winch) = (architecture, convention)
    {
        return lacks(&format!("the `{convention}` convention"));
    }
    if signature.returns.iter().any(|result| matches!(result.purpose, StructReturn | StructArgument(_))) {
        return Some("`sret` and `sarg` are for parameters, and not for results".to_owned());
    }
    for param in &signature.params {
        match (param.purpose, architecture) {
            (StructReturn, Aarch64(_)) if convention == CallConv::Tail => return lacks("`sret` with `tail`"),
            (StructArgument(size), X86_64) if size <= 1 << 26 => {}
            (StructArgument(_), X86_64) => return lacks("an `sarg` of more than 64 MiB"),
            (StructArgument(_), _) => return lacks(&format!("`sarg` with `{convention}`: pass the fields")),
            _ => {}
        }
    }
    None
}
