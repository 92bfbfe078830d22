//! Compiles a module's function, and gives the result to the user's `Context`.
//!
//! Cranelift fills `Context::compiled_code` only by compiling or from its incremental cache. So native code is encoded as
//! a cache entry, and the context is asked to compile with a cache that answers with it.

use std::borrow::Cow;
use std::cell::Cell;
use std::mem::swap;

use cranelift_codegen::incremental_cache::CacheKvStore;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, SourceLoc};
use cranelift_codegen::verifier::{VerifierError, VerifierErrors};
use cranelift_codegen::{CodegenError, Context, verify_function};
use cranelift_module::ModuleError;

use crate::cache_entry::Entry;
use crate::{CompiledFunction, Compiler, Error, ErrorKind, Result, Target};

thread_local! {
    /// A compiler's allocations are far larger than a small module, so the modules of a thread share one.
    static SPARE: Cell<Option<Box<Compiler>>> = const { Cell::new(None) };
}

/// Returns the code, and the compiler to give to [`install`].
pub(super) fn compile(
    target: &Target,
    function: &Function,
    is_kernel: bool,
    listing: bool,
) -> Result<(CompiledFunction, Box<Compiler>)> {
    let spare = SPARE.try_with(Cell::take).ok().flatten();
    let spare = spare.filter(|spare| std::ptr::addr_eq(spare.target().isa(), target.isa()));
    let mut compiler = spare.unwrap_or_else(|| Box::new(Compiler::new(target)));
    compiler.set_listing(listing);
    let code = if is_kernel { compiler.compile_kernel(function) } else { compiler.compile(function) }?;
    Ok((code, compiler))
}

/// Makes `code` the context's compiled code.
pub(super) fn install(
    code: &CompiledFunction,
    mut compiler: Box<Compiler>,
    context: &mut Context,
) -> Result<()> {
    let own = &mut compiler.context;
    // Cranelift's own result has the most in it, unless the stock engine had to mend the bytes.
    if own.compiled_code().is_some_and(|theirs| theirs.code_buffer() == code.bytes()) {
        swap(own, context);
        swap(&mut own.func, &mut context.func);
        swap(&mut own.cfg, &mut context.cfg);
        swap(&mut own.domtree, &mut context.domtree);
        swap(&mut own.loop_analysis, &mut context.loop_analysis);
    } else {
        install_through_cache(code, context, compiler.target())?;
    }
    _ = SPARE.try_with(|spare| spare.set(Some(compiler)));
    Ok(())
}

struct Answer<'a>(&'a [u8]);

impl CacheKvStore for Answer<'_> {
    fn get(&self, _: &[u8]) -> Option<Cow<'_, [u8]>> {
        Some(Cow::Borrowed(self.0))
    }

    fn insert(&mut self, _: &[u8], _: Vec<u8>) {}
}

fn install_through_cache(code: &CompiledFunction, context: &mut Context, target: &Target) -> Result<()> {
    let base = SourceLoc::new(0);
    let mut entry = Entry::new(code, base, target).with_prologue_run();
    entry.value_labels = code.cranelift_value_labels(target);
    let entry = entry.encode()?;
    // Cranelift hashes the function for the cache's key, which takes no time for an empty one.
    let function = std::mem::replace(&mut context.func, Function::new());
    context.func.params.ensure_base_srcloc(base);
    let outcome =
        context.compile_with_cache(&*target.trusting_isa(), &mut Answer(&entry), &mut Default::default());
    let is_taken = matches!(outcome, Ok((_, true)));
    context.func = function;
    is_taken
        .then_some(())
        .ok_or_else(|| Error::new(ErrorKind::Internal, "Cranelift cannot read Eyot's cache entry"))
}

/// Reports an invalid function as Cranelift's modules do, with all the verifier's errors.
pub(super) fn module_error(error: Error, name: &str, function: &Function, target: &Target) -> ModuleError {
    if error.kind() != ErrorKind::Invalid {
        return error.within(&format!("%{name}")).into();
    }
    let errors = verify_function(function, target.isa()).err().unwrap_or_else(|| {
        let location = error.entity().unwrap_or(AnyEntity::Function);
        VerifierErrors(vec![VerifierError { location, context: None, message: error.to_string() }])
    });
    ModuleError::Compilation(CodegenError::Verifier(errors))
}
