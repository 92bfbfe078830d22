//! What the `eyot` command and the tests need beside the library. It changes without notice.

use cranelift_codegen::ir::Function;
use eyot_legalize::Step;
use eyot_machine::definition::Definition;
pub use eyot_target::{Assembly, Description, Flags};

use crate::{CompiledFunction, Compiler, ObjectModule, Result, Target};

/// Every target of this build.
pub fn descriptions() -> impl Iterator<Item = &'static Description> {
    crate::target::list::descriptions()
}

pub fn description(target: &Target) -> &'static Description {
    target.description
}

/// Does `work`, and returns the legalizer's decisions with its result.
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

/// How many instructions its listing has.
pub fn listed_instructions(code: &CompiledFunction) -> Option<usize> {
    code.listing.as_ref().map(|listing| listing.instructions)
}

/// The code of `function` as the symbol `name`, with no module to declare what it refers to.
pub fn definition(target: &Target, code: &CompiledFunction, name: String, function: &Function) -> Definition {
    code.definition(target, name, function, &|_| None)
}

/// The file that holds `definitions`.
pub fn write_object(target: &Target, definitions: Vec<Definition>) -> Result<Vec<u8>> {
    ObjectModule::write(target, definitions, &[])
}
