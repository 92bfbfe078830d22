//! Compiles a function with Cranelift, and recompiles it if its frame needs more stack probes or a copy
//! of the return address.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_codegen::{CodegenError, CompiledCode, Context};
use eyot_ir::{Error, Result};
use eyot_machine::unwind::Description;

use super::{Compiled, backend_error, limits, probes, signing};

/// Shared flags to override, with their new values.
pub(super) type Overrides = Vec<(&'static str, &'static str)>;

pub(super) fn compile<'a>(isa: &dyn TargetIsa, context: &'a mut Context) -> Result<Compiled<'a>> {
    let convention = context.func.signature.call_conv;
    let code = run(isa, context)?;
    let frame_bytes = code.buffer.frame_layout().map_or(0, |frame| frame.frame_to_fp_offset);
    let needs_copy = signing::needs_copy(isa, convention, code);

    // The first compilation has already run these passes on the context's function.
    let mut flags = vec![("opt_level", "none"), ("enable_nan_canonicalization", "off")];
    let has_more_probes = probes::complete(isa, &mut context.func, frame_bytes.into(), &mut flags);
    let copy = needs_copy.then(|| signing::keep_copy(&mut context.func, &mut flags));
    if has_more_probes || needs_copy {
        context.cfg.clear();
        context.domtree.clear();
        run(&*with_flags(isa, &flags), context)?;
    }

    let code = context.compiled_code().expect("it has just been compiled");
    let (dwarf, windows_unwind) = match signing::describe(isa, code, copy) {
        None if isa.flags().unwind_info() => match code.create_unwind_info(isa).map_err(unwind_error)? {
            Some(UnwindInfo::SystemV(own)) => {
                (isa.create_systemv_cie().map(|common| Description::Stock(common, own)), None)
            }
            other => (None, other),
        },
        dwarf => (dwarf, None),
    };
    let mut bytes = code.code_buffer().to_vec();
    probes::mend_loop(isa, &mut bytes);
    Ok(Compiled { code, bytes, dwarf, windows_unwind })
}

fn unwind_error(error: CodegenError) -> Error {
    match error {
        CodegenError::CodeTooLarge => {
            limits::no_unwind_tables("a prologue or saved registers of over 255 bytes on Windows")
        }
        other => backend_error(other),
    }
}

pub(super) fn run<'a>(isa: &dyn TargetIsa, context: &'a mut Context) -> Result<&'a CompiledCode> {
    context.compile(isa, &mut ControlPlane::default()).map_err(|error| backend_error(error.inner))
}

pub(super) fn with_flags(isa: &dyn TargetIsa, overrides: &[(&str, &str)]) -> OwnedTargetIsa {
    let mut shared = settings::builder();
    for flag in isa.flags().iter() {
        shared.set(flag.name, &flag.value_string()).expect("a flag takes its own value");
    }
    for (name, value) in overrides {
        shared.set(name, value).expect("a flag that every target has");
    }
    isa::Builder::from_target_isa(isa)
        .finish(Flags::new(shared))
        .expect("the ISA's own flags are as they were")
}
