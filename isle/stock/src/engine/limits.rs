//! Reports errors for the sizes, TLS models and unwind tables that Cranelift's backends would panic on.

use cranelift_codegen::ir::{ArgumentPurpose, Function, Opcode, Signature};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::settings::TlsModel;
use eyot_ir::{Error, ErrorKind, Result};
use target_lexicon::{Architecture, BinaryFormat};

use super::addresses::MAX_FRAME_BYTES;

/// The most stack bytes that x86-64's `ret` can pop.
const MAX_POPPED_BYTES: u64 = 0xfff0;

/// Takes a legalized function.
pub(super) fn check_function(isa: &dyn TargetIsa, function: &Function) -> Result<()> {
    let slots = slot_bytes(function);
    if slots > MAX_FRAME_BYTES as u64 {
        let message =
            format!("the stack slots take {slots} bytes, and Cranelift's limit is {MAX_FRAME_BYTES}");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    if isa.triple().architecture == Architecture::X86_64 && popped_bytes(function) > MAX_POPPED_BYTES {
        let message =
            format!("Cranelift's x86_64 backend limits the arguments of `tail` to {MAX_POPPED_BYTES} bytes");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let is_tls = |&inst: &_| function.dfg.insts[inst].opcode() == Opcode::TlsValue;
    if !function.global_values.is_empty()
        && let Some(models) = needed_tls_models(isa)
        && let Some(inst) = super::instructions(function).find(is_tls)
    {
        let message =
            format!("`tls_value` on {} needs `tls_model` to be {models}", isa.triple().architecture);
        return Err(Error::settings(message).at(inst));
    }
    Ok(())
}

/// Rejects a legalized function for which Cranelift cannot generate unwind tables.
pub(super) fn check_unwinding(isa: &dyn TargetIsa, function: &Function) -> Result<()> {
    // Cranelift does not say where it saves that convention's vector registers.
    if matches!(isa.triple().architecture, Architecture::Aarch64(_))
        && isa.triple().binary_format == BinaryFormat::Coff
        && function.signature.call_conv == CallConv::PreserveAll
    {
        let message = "Cranelift has no unwind tables for the `preserve_all` convention on Windows: use the native \
                       engine, or set `unwind_info=false` to do without them";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(())
}

/// The TLS models that the backend supports, or `None` if `tls_model` is one of them.
fn needed_tls_models(isa: &dyn TargetIsa) -> Option<&'static str> {
    match (isa.triple().architecture, isa.flags().tls_model()) {
        (_, TlsModel::ElfGd) | (Architecture::Aarch64(_), TlsModel::Macho) => None,
        (Architecture::X86_64, TlsModel::Macho | TlsModel::Coff) => None,
        (Architecture::X86_64, _) => Some("elf_gd, macho or coff"),
        (Architecture::Aarch64(_), _) => Some("elf_gd or macho"),
        _ => Some("elf_gd"),
    }
}

fn slot_bytes(function: &Function) -> u64 {
    function
        .sized_stack_slots
        .values()
        .fold(0, |end: u64, slot| end.next_multiple_of(1 << slot.align_shift.max(3)) + u64::from(slot.size))
}

fn tail_callees(function: &Function) -> impl Iterator<Item = &Signature> {
    let dfg = &function.dfg;
    let exits = super::instructions(function).filter(|&inst| dfg.insts[inst].opcode().is_return());
    exits.filter_map(|inst| Some(&dfg.signatures[dfg.call_signature(inst)?]))
}

/// An upper bound on the argument bytes that the function pops on return.
fn popped_bytes(function: &Function) -> u64 {
    if function.signature.call_conv != CallConv::Tail {
        return 0;
    }
    tail_callees(function).map(argument_bytes).fold(argument_bytes(&function.signature), u64::max)
}

/// The size of the arguments if all were passed on the stack.
fn argument_bytes(signature: &Signature) -> u64 {
    signature.params.iter().fold(0, |end: u64, param| match param.purpose {
        ArgumentPurpose::StructArgument(size) => end + u64::from(size),
        _ => {
            let size = u64::from(param.value_type.bytes().max(8));
            end.next_multiple_of(size) + size
        }
    })
}
