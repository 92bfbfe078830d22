//! Extra API for the `eyot` command and the tests. It changes without notice.

use cranelift_codegen::ir::{Function, Signature, SourceLoc};
use eyot_ir::Policy;
use eyot_legalize::Step;
use eyot_machine::definition::Definition;
pub use eyot_opt::dynamic;
pub use eyot_target::{Assembly, Description, Flags};

use crate::target::Backend;
use crate::{CompiledFunction, Compiler, ObjectModule, Result, SourceLine, Target};

/// Every target of this build.
pub fn descriptions() -> impl Iterator<Item = &'static Description> {
    crate::target::list::descriptions()
}

pub fn description(target: &Target) -> &'static Description {
    target.description
}

/// The scale of the target's dynamic vectors.
pub fn vector_scale(target: &Target) -> u32 {
    target.vector_scale()
}

/// `signature` with the fixed vectors that its dynamic ones are passed as.
pub fn fixed_signature(target: &Target, signature: &Signature) -> Result<Signature> {
    target.fixed_signature(signature)
}

/// Runs `work`, and returns the legalizer's decisions along with its result.
pub fn with_steps<T>(
    compiler: &mut Compiler,
    work: impl FnOnce(&mut Compiler) -> Result<T>,
) -> Result<(Vec<Step>, T)> {
    compiler.pipeline.record_steps();
    let result = work(compiler);
    Ok((compiler.pipeline.take_steps(), result?))
}

/// As [`Compiler::legalize`], for a result that is printed or evaluated, and not given to [`Target::stock_isa`].
pub fn legalize_for_text(compiler: &mut Compiler, function: &mut Function) -> Result<()> {
    compiler.legalize_for_text(function)
}

/// What the backend is given for `function`: the working IR on the native engine, and CLIF on the stock engine.
pub fn legalize_for_backend(compiler: &mut Compiler, function: &Function) -> Result<Function> {
    compiler.context.clear();
    compiler.context.func.clone_from(function);
    compiler.legalize_context()?;
    Ok(std::mem::replace(&mut compiler.context.func, Function::new()))
}

/// The legality rules of the target's native backend, if it uses one.
pub fn native_policy(target: &Target) -> Option<&dyn Policy> {
    match &target.backend {
        Backend::Native { backend, .. } => Some(backend.policy()),
        Backend::Stock(_) => None,
    }
}

/// Reads a function with the parser that `WasmtimeEngine` uses.
#[cfg(feature = "wasmtime")]
pub fn read_logged_clif(clif: &str, function: &mut Function) -> Result<()> {
    crate::in_wasmtime::reader::read(clif, function)
}

/// The number of instructions in the function's listing.
pub fn listed_instructions(code: &CompiledFunction) -> Option<usize> {
    code.listing.as_ref().map(|listing| listing.instructions)
}

/// The code of `function` as a definition of `name`. With no module, each symbol's kind is inferred from its use.
pub fn definition(target: &Target, code: &CompiledFunction, name: String, function: &Function) -> Definition {
    code.definition(target, name, function, &|_| None)
}

/// The line table of `code`, for its definition. `position` is as for [`ObjectModule::set_source_lines`].
pub fn lines(
    code: &CompiledFunction,
    position: impl FnMut(SourceLoc) -> Option<SourceLine>,
) -> Result<Vec<(u32, SourceLine)>> {
    code.lines(position)
}

/// Serializes `definitions` in the target's output format.
pub fn write_object(target: &Target, definitions: Vec<Definition>) -> Result<Vec<u8>> {
    ObjectModule::write(target, definitions)
}

/// Does to `definitions` what [`write_object`] would before it links a GPU's functions. Returns the index of each that is
/// new or has changed, and its code with a listing.
pub fn join_waves(
    target: &Target,
    definitions: &mut Vec<Definition>,
) -> Result<Vec<(usize, CompiledFunction)>> {
    crate::module::waves::join_waves(target, definitions, true)
}
