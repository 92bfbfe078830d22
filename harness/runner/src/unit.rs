//! Compiled functions whose relocations name symbols, ready for an object file or for loading.

use std::borrow::Cow;
use std::collections::HashSet;

use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, Signature, UserFuncName};
use cranelift_codegen::verify_function;
use eyot::{CompiledFunction, Compiler, Target, internals};
use eyot_machine::definition::Definition;
use eyot_machine::listing::symbol_of_external;
use rayon::prelude::*;
use target_lexicon::Architecture;

/// A compiled function.
#[derive(Clone, Debug)]
pub struct Unit {
    pub symbol: String,
    /// The signature that the function declared, with its dynamic vectors as fixed ones.
    pub signature: Signature,
    pub code: CompiledFunction,
    pub definition: Definition,
}

/// Why a function failed to compile.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The entity at fault, if it is known.
    pub entity: Option<AnyEntity>,
    pub message: String,
}

impl Failure {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { entity: None, message: message.into() }
    }
}

impl From<eyot::Error> for Failure {
    fn from(error: eyot::Error) -> Self {
        Self { entity: error.entity(), message: error.to_string() }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl Unit {
    /// Compiles one function as it is.
    pub fn compile(compiler: &mut Compiler, function: &Function) -> Result<Self, Failure> {
        verify_anyway(compiler.target(), function)?;
        let code = compiler.compile(function)?;
        Ok(Self::of(compiler.target(), function, code))
    }

    /// Compiles one function as a kernel.
    pub fn compile_kernel(compiler: &mut Compiler, function: &Function) -> Result<Self, Failure> {
        verify_anyway(compiler.target(), function)?;
        let code = compiler.compile_kernel(function)?;
        Ok(Self::of(compiler.target(), function, code))
    }

    fn of(target: &Target, function: &Function, code: CompiledFunction) -> Self {
        let symbol = symbol_of(&function.name);
        let definition = internals::definition(target, &code, symbol.clone(), function);
        let signature = internals::fixed_signature(target, &function.signature).expect("it has compiled");
        Self { symbol, signature, code, definition }
    }

    /// Compiles, in parallel, functions that will be linked together. The results are in the same order.
    pub fn compile_all(target: &Target, functions: &[Function], listing: bool) -> Vec<Result<Self, Failure>> {
        Self::compile_with_kernels(target, functions, listing, &[])
    }

    /// Like [`compile_all`](Self::compile_all), but compiles the functions named in `kernels` as kernels.
    pub fn compile_with_kernels(
        target: &Target,
        functions: &[Function],
        listing: bool,
        kernels: &[String],
    ) -> Vec<Result<Self, Failure>> {
        let defined: HashSet<String> = functions.iter().map(|function| symbol_of(&function.name)).collect();
        // On s390x, Cranelift's far calls need a text relocation, which a shared library cannot have.
        let all_are_near = target.triple().architecture == Architecture::S390x && target.flags().is_pic();
        Self::compile_near(target, functions, listing, kernels, &|symbol| {
            all_are_near || defined.contains(symbol)
        })
    }

    /// Compiles `functions` with `colocated` set on each callee for which `is_near` holds. That makes the calls direct.
    /// On Pulley, it also distinguishes bytecode from host functions.
    pub(crate) fn compile_near(
        target: &Target,
        functions: &[Function],
        listing: bool,
        kernels: &[String],
        is_near: &(dyn Fn(&str) -> bool + Sync),
    ) -> Vec<Result<Self, Failure>> {
        let new_compiler = || {
            let mut compiler = Compiler::new(target);
            compiler.set_listing(listing);
            compiler
        };
        let compile = |compiler: &mut Compiler, original: &Function| {
            let mut function = Cow::Borrowed(original);
            for (name, callee) in &original.dfg.ext_funcs {
                if !callee.colocated && is_near(&symbol_of_external(&callee.name, original)) {
                    function.to_mut().dfg.ext_funcs[name].colocated = true;
                }
            }
            let is_kernel = kernels.contains(&symbol_of(&function.name));
            (if is_kernel { Self::compile_kernel } else { Self::compile })(compiler, &function)
        };
        functions.par_iter().map_init(new_compiler, compile).collect()
    }
}

/// Verifies `function` if `enable_verifier` is off. The library then trusts its caller, but a file is never trusted.
pub(crate) fn verify_anyway(target: &Target, function: &Function) -> Result<(), Failure> {
    if target.flags().enable_verifier() { Ok(()) } else { verify(target, function) }
}

pub(crate) fn verify(target: &Target, function: &Function) -> Result<(), Failure> {
    let verified = verify_function(function, target.isa());
    verified.map_err(|errors| Failure {
        entity: Some(errors.0[0].location),
        message: internals::dynamic::respelled(&errors.0[0].message),
    })
}

/// The symbol of a function: its name without the `%`.
pub fn symbol_of(name: &UserFuncName) -> String {
    name.to_string().trim_start_matches('%').to_owned()
}
