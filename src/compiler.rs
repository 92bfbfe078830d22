//! The pipeline from a CLIF function to its code.

use std::fmt;

use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{Context, verify_function};
use eyot_abi::variadic;
use eyot_machine::backend::{self, Emitter};
use eyot_opt::{NativeTarget, Pipeline};

use crate::compiled::CompiledFunction;
use crate::error::{Error, Result};
use crate::slots;
use crate::target::{Backend, Target};

/// Compiles functions for one [`Target`]. A compiler reuses its allocations, so keep one for each thread and use it for
/// many functions.
///
/// Unless `enable_verifier` is off, an invalid function is an [`Error`]. With it off, the caller must pass only valid
/// functions, as in Cranelift.
pub struct Compiler {
    target: Target,
    pub(crate) pipeline: Pipeline,
    pub(crate) context: Context,
    emitter: Option<Emitter>,
    kernel_emitter: Option<Emitter>,
    wants_listing: bool,
}

impl Compiler {
    /// A compiler for `target`.
    pub fn new(target: &Target) -> Self {
        Self {
            target: target.clone(),
            // Eyot's own tests and fuzzers verify each pass.
            pipeline: Pipeline::new(cfg!(all(debug_assertions, feature = "__internals"))),
            context: Context::new(),
            emitter: None,
            kernel_emitter: None,
            wants_listing: false,
        }
    }

    /// The target that this compiler generates code for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Chooses whether compiled functions come with a [`listing`](CompiledFunction::listing). It is off by default.
    pub fn set_listing(&mut self, wanted: bool) {
        self.wants_listing = wanted;
    }

    /// Rewrites `function` into plain CLIF that uses only operations that the target supports.
    ///
    /// On the stock engine, the result is ready for Cranelift's `Context::compile`. A parameter or result of a type
    /// that the backend cannot pass becomes several, in the same way in caller and callee. After an error,
    /// `function` may be partly rewritten.
    ///
    /// ```
    /// use eyot::cranelift_codegen::{Context, isa, settings};
    /// use eyot::{Compiler, Target};
    ///
    /// # if !cfg!(feature = "x86_64") { return Ok(()); }
    /// let text = "function %triple(f16) -> f16 system_v {
    ///     block0(v0: f16):
    ///         v1 = f16const 0x1.8p1
    ///         v2 = fmul v0, v1
    ///         return v2
    ///     }";
    /// let mut context = Context::for_function(cranelift_reader::parse_functions(text)?.remove(0));
    /// let isa = isa::lookup_by_name("x86_64")?.finish(settings::Flags::new(settings::builder()))?;
    ///
    /// Compiler::new(&Target::from_isa(isa.clone())?).legalize(&mut context.func)?;
    /// assert!(context.compile(&*isa, &mut Default::default()).is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn legalize(&mut self, function: &mut Function) -> Result<()> {
        self.legalize_for_text(function)?;
        match &self.target.backend {
            Backend::Native { .. } => Ok(()),
            Backend::Stock(stock) => stock.check_for_eyots_isa(function).map_err(Error),
        }
    }

    pub(crate) fn legalize_for_text(&mut self, function: &mut Function) -> Result<()> {
        admit(&self.target, function)?;
        slots::keep_inside(function);
        match &self.target.backend {
            Backend::Native { backend, stand_in } => {
                let c_abi = self.target.description.c_abi(self.target.triple());
                let uncounted = variadic::for_native(function, backend.policy(), c_abi).map_err(Error)?;
                let target = native_target(&self.target, &**backend, &**stand_in);
                self.pipeline.to_portable_clif(function, &target).map(|()| uncounted.mark_again(function))
            }
            Backend::Stock(stock) => stock
                .legalize(&mut self.pipeline, function)
                .and_then(|()| stock.check_for_own_pipeline(function)),
        }
        .map_err(Error)
    }

    /// Compiles `function`, which need not be legalized.
    pub fn compile(&mut self, function: &Function) -> Result<CompiledFunction> {
        self.compile_as(function, false)
    }

    /// Compiles `function` as a kernel, which a host launches on a GPU. A kernel has no results, and no code can call
    /// it. This is an error if the target is not a GPU.
    pub fn compile_kernel(&mut self, function: &Function) -> Result<CompiledFunction> {
        if self.kernel_emitter.is_none() {
            self.kernel_emitter = Some(self.target.kernel_emitter()?);
        }
        eyot_machine::gpu::check_kernel(&self.target.fixed_signature(&function.signature)?).map_err(Error)?;
        Ok(CompiledFunction { is_kernel: true, ..self.compile_as(function, true)? })
    }

    /// As [`compile`](Self::compile), but with no copy. `function` is left empty, with allocations to reuse.
    #[cfg(feature = "wasmtime")]
    pub(crate) fn compile_and_clear(&mut self, function: &mut Function) -> Result<CompiledFunction> {
        self.context.clear();
        std::mem::swap(&mut self.context.func, function);
        self.compile_context(false)
    }

    fn compile_as(&mut self, function: &Function, is_kernel: bool) -> Result<CompiledFunction> {
        self.context.clear();
        self.context.func.clone_from(function);
        self.compile_context(is_kernel)
    }

    /// Rewrites the context's function into what the backend is given.
    pub(crate) fn legalize_context(&mut self) -> Result<()> {
        let function = &mut self.context.func;
        admit(&self.target, function)?;
        slots::keep_inside(function);
        match &self.target.backend {
            Backend::Native { backend, stand_in } => {
                let c_abi = self.target.description.c_abi(self.target.triple());
                // A native backend counts the vector registers of every call.
                variadic::for_native(function, backend.policy(), c_abi).map_err(Error)?;
                if let Some(c_abi) = c_abi {
                    eyot_abi::for_native(function, backend.policy(), c_abi).map_err(Error)?;
                }
                let target = native_target(&self.target, &**backend, &**stand_in);
                self.pipeline.for_selection(function, &target)
            }
            Backend::Stock(stock) => stock.legalize(&mut self.pipeline, function),
        }
        .map_err(Error)
    }

    fn compile_context(&mut self, is_kernel: bool) -> Result<CompiledFunction> {
        self.legalize_context()?;
        let compiled = match &self.target.backend {
            Backend::Native { backend, .. } => {
                let emit = match &mut self.kernel_emitter {
                    Some(emitter) if is_kernel => emitter,
                    _ => self.emitter.get_or_insert_with(|| backend.clone().emitter()),
                };
                let code = emit(&mut self.context.func, self.wants_listing).map_err(Error)?;
                CompiledFunction::from_native(code, &self.target)
            }
            Backend::Stock(stock) => {
                let compiled = stock.compile(&mut self.context, self.wants_listing).map_err(Error)?;
                CompiledFunction::from_stock(compiled, &*stock.isa)
            }
        };
        compiled.finish(&self.target)
    }
}

/// Checks a function, and rewrites its dynamic vectors, which nothing after this knows of.
fn admit(target: &Target, function: &mut Function) -> Result<()> {
    if target.flags().enable_verifier() {
        verify_function(function, target.isa()).map_err(|errors| Error::invalid(&errors))?;
    }
    target.fix_vectors(function)?;
    eyot_legalize::check(function).map_err(Error)?;
    match &target.backend {
        Backend::Native { backend, .. } => backend.check(function).map_err(Error),
        Backend::Stock(_) => Ok(()),
    }
}

fn native_target<'a>(
    target: &'a Target,
    backend: &'a dyn backend::Backend,
    stand_in: &'a dyn TargetIsa,
) -> NativeTarget<'a> {
    NativeTarget { policy: backend.policy(), flags: target.flags(), stand_in, tuning: backend.tuning() }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Compiler").field("target", &self.target).finish_non_exhaustive()
    }
}
