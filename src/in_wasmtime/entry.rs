//! Turns a compiled function into a cache entry that Wasmtime can link and run.

use cranelift_codegen::FinalizedRelocTarget;
use cranelift_codegen::ir::{ExternalName, SourceLoc};

use super::inlining::Renumbering;
use crate::cache_entry::Entry;
use crate::{CompiledFunction, Error, ErrorKind, Handler, RelocationKind, RelocationTarget, Result, Target};

/// `base` is the function's first source location, which the others are relative to.
pub(super) fn write(
    code: &CompiledFunction,
    base: SourceLoc,
    renumbering: Option<&Renumbering>,
    target: &Target,
) -> Result<Vec<u8>> {
    check(code, target)?;
    let mut entry = Entry::new(code, base, target);
    for (_, _, callee, _) in &mut entry.relocations {
        if let (FinalizedRelocTarget::ExternalName(ExternalName::User(name)), Some(renumbering)) =
            (callee, renumbering)
        {
            *name = renumbering[*name]
                .ok_or_else(|| Error::new(ErrorKind::Internal, "Wasmtime cannot link an inlined call"))?;
        }
    }
    entry.encode()
}

fn check(code: &CompiledFunction, target: &Target) -> Result<()> {
    let refuse =
        |what: String| Err(Error::new(ErrorKind::Unsupported, format!("Wasmtime cannot take {what}")));
    let (call, addend) =
        target.description.wasmtime.as_ref().expect("the engine has checked its target").call;
    for relocation in code.relocations() {
        let is_to_wasm = matches!(relocation.target, RelocationTarget::Name(ExternalName::User(_)));
        if !is_to_wasm || (relocation.kind, relocation.addend) != (RelocationKind::Cranelift(call), addend) {
            return refuse(format!("{relocation:?}"));
        }
    }
    for site in code.call_sites() {
        if site.frame_size.is_none() {
            return refuse("a frame that is realigned".to_owned());
        }
        if let Some(handler) = site.handlers.iter().find(|own| matches!(own, Handler::ContextInRegister(_))) {
            return refuse(format!("{handler:?}"));
        }
    }
    Ok(())
}
