//! Prepares a function for one of Cranelift's backends, and compiles it.

mod addresses;
mod atomics;
mod extensions;
mod frames;
mod gathers;
mod limits;
mod probes;
mod pulley;
mod refusals;
mod signing;
mod stack_limit;
mod unwinding;
mod vector_count;

use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::{CodegenError, CompiledCode, Context};
use eyot_abi::CAbi;
use eyot_ir::working::instructions;
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::unwind::Description;
use eyot_opt::Pipeline;
use target_lexicon::Architecture;

pub use self::frames::with_flags;
use crate::policy::Rules;

/// A shared flag, and the value that Cranelift's backend for `architecture` needs it to have.
pub fn required_flag(architecture: Architecture) -> (&'static str, &'static str) {
    match architecture {
        // This backend always keeps a frame pointer, and panics on tail calls unless the flag is set.
        Architecture::X86_64 => ("preserve_frame_pointers", "on"),
        // The other backends cannot call an outline stack probe correctly.
        _ => ("probestack_strategy", "inline"),
    }
}

/// Cranelift's result, with the parts that Eyot has corrected.
pub struct Compiled<'a> {
    pub code: &'a CompiledCode,
    pub bytes: Vec<u8>,
    pub unwind: Option<Description>,
}

pub struct Stock {
    pub isa: OwnedTargetIsa,
    c_abi: Option<&'static dyn CAbi>,
    rules: Rules,
    wide_atomics_refusal: Option<&'static str>,
    /// Whether the user supplied the ISA, and so chose its stack probe settings.
    is_users_isa: bool,
}

impl Stock {
    pub fn new(isa: OwnedTargetIsa, c_abi: Option<&'static dyn CAbi>, is_users_isa: bool) -> Result<Self> {
        refusals::check_flags(&*isa)?;
        Ok(Self {
            rules: Rules::new(&*isa)?,
            c_abi,
            wide_atomics_refusal: atomics::refusal(&*isa),
            is_users_isa,
            isa: probes::spaced(isa),
        })
    }

    pub fn legalize(&self, pipeline: &mut Pipeline, function: &mut Function) -> Result<()> {
        if let Some(reason) = self.wide_atomics_refusal {
            atomics::refuse_wide(function, reason)?;
        }
        let is_pulley = refusals::is_pulley(&*self.isa);
        let uncounted = eyot_abi::variadic::for_stock(function, &self.rules, self.c_abi)?;
        addresses::bring_in_reach(&*self.isa, function);
        extensions::drop_meaningless(&*self.isa, function);
        if is_pulley {
            pulley::replace_breakpoints(function);
        }
        eyot_abi::for_stock(function, &self.rules, self.c_abi)?;
        pipeline.for_stock(function, &self.rules, self.isa.flags())?;
        gathers::bound_indices(&*self.isa, function);
        vector_count::set(&*self.isa, function, &uncounted)?;
        probes::prepare(&*self.isa, function);
        refusals::check_function(&*self.isa, function)?;
        if is_pulley {
            pulley::pop_for_host(function);
        }
        stack_limit::check(&*self.isa, function)?;
        limits::check_function(&*self.isa, function)
    }

    /// Rejects a legalized function that needs a fix which only [`compile`](Self::compile) applies.
    pub fn check_for_own_pipeline(&self, function: &Function) -> Result<()> {
        probes::check_for_own_pipeline(&*self.isa, function)
    }

    /// Rejects a legalized function that would get unsound stack probes from the ISA that Eyot gives the user.
    pub fn check_for_eyots_isa(&self, function: &Function) -> Result<()> {
        if self.is_users_isa { Ok(()) } else { probes::refuse_upward_loop(&*self.isa, function) }
    }

    /// Compiles the legalized function in `context`.
    pub fn compile<'a>(&self, context: &'a mut Context, listing: bool) -> Result<Compiled<'a>> {
        if self.isa.flags().unwind_info() {
            limits::check_unwinding(&*self.isa, &context.func)?;
        }
        context.set_disasm(listing);
        frames::compile(&*self.isa, context)
    }
}

/// Whether an architecture-specific flag is enabled.
fn is_set(isa: &dyn TargetIsa, name: &str) -> bool {
    isa.isa_flags().iter().any(|flag| flag.name == name && flag.as_bool() == Some(true))
}

fn backend_error(error: CodegenError) -> Error {
    match error {
        CodegenError::Unsupported(reason) => Error::new(ErrorKind::Unsupported, reason),
        CodegenError::ImplLimitExceeded | CodegenError::CodeTooLarge => {
            Error::new(ErrorKind::Limit, "the function or its frame is too large for Cranelift's backend")
        }
        // The input was verified, so the legalizer or the optimizer is at fault.
        CodegenError::Verifier(errors) => {
            Error::new(ErrorKind::Internal, format!("the legalized function is invalid: {}", errors.0[0]))
        }
        other => Error::new(ErrorKind::Internal, other.to_string()),
    }
}
