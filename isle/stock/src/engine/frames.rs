//! Compiles a function with Cranelift, and recompiles it if its frame needs more stack probes or a copy
//! of the return address.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_codegen::{CompiledCode, Context};
use eyot_ir::Result;

use super::{Compiled, backend_error, probes, signing, unwinding};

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
    let unwind = unwinding::describe(isa, code, |steps| {
        copy.into_iter().for_each(|slot| signing::describe_copy(steps, code, slot))
    })?;
    let mut bytes = code.code_buffer().to_vec();
    probes::mend_loop(isa, &mut bytes);
    Ok(Compiled { code, bytes, unwind })
}

pub(super) fn run<'a>(isa: &dyn TargetIsa, context: &'a mut Context) -> Result<&'a CompiledCode> {
    context.compile(isa, &mut ControlPlane::default()).map_err(|error| backend_error(error.inner))
}

/// The same ISA, with other values for some shared flags.
pub fn with_flags(isa: &dyn TargetIsa, overrides: &[(&str, &str)]) -> OwnedTargetIsa {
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
