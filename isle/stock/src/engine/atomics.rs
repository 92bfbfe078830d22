//! Rejects the atomic accesses that the CPU has an instruction for but Cranelift's backend does not emit.
//!
//! The legalizer would use a lock, which does not exclude other code that uses the instruction.

use cranelift_codegen::ir::{Function, Opcode, types};
use cranelift_codegen::isa::TargetIsa;
use eyot_ir::{Error, ErrorKind, Result};
use target_lexicon::Architecture;

/// Why `isa` has no 128-bit atomic accesses, if it has none.
pub(super) fn refusal(isa: &dyn TargetIsa) -> Option<&'static str> {
    match isa.triple().architecture {
        Architecture::X86_64 if !super::is_set(isa, "has_cmpxchg16b") => {
            Some("a 128-bit atomic access on x86_64 needs the flag `has_cmpxchg16b`")
        }
        Architecture::Aarch64(_) => {
            Some("Cranelift's aarch64 backend has no 128-bit atomic accesses: use the native engine")
        }
        _ => None,
    }
}

pub(super) fn refuse_wide(function: &Function, reason: &str) -> Result<()> {
    let dfg = &function.dfg;
    let is_wide = |&inst: &_| {
        use Opcode::{AtomicCas, AtomicLoad, AtomicRmw, AtomicStore};
        matches!(dfg.insts[inst].opcode(), AtomicLoad | AtomicStore | AtomicRmw | AtomicCas)
            && dfg.ctrl_typevar(inst) == types::I128
    };
    match super::instructions(function).find(is_wide) {
        Some(inst) => Err(Error::new(ErrorKind::Unsupported, reason).at(inst)),
        None => Ok(()),
    }
}
