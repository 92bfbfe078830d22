//! Cranelift's `Module` interface, over Eyot's compiler.

#![allow(clippy::result_large_err, reason = "`ModuleError` is Cranelift's")]

/// Implements `Module`, and the methods that both modules have, for a type with a field `contents` and a method `adapt`
/// that may rewrite a function before it is compiled.
macro_rules! implement_module {
    ($module:ty) => {
        const _: () = {
            use cranelift_codegen::Context;
            use cranelift_codegen::control::ControlPlane;
            use cranelift_codegen::ir::{LibCall, Signature, SourceLoc};
            use cranelift_codegen::isa::TargetIsa;
            use cranelift_module::{
                DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleDeclarations,
                ModuleReloc, ModuleResult,
            };

            impl $module {
                /// The target that this module compiles for.
                pub fn target(&self) -> &$crate::Target {
                    self.contents.target()
                }

                /// The result of [`Module::define_function`]: the function's traps, call sites and other tables, and
                /// its listing if `Context::set_disasm` asked for one. `Context::compiled_code` has as much of it as
                /// Cranelift has terms for.
                pub fn compiled_function(&self, id: FuncId) -> Option<&$crate::CompiledFunction> {
                    self.contents.compiled[id].as_deref()
                }

                /// Names the library calls of the functions that are defined from now on. By default they have the
                /// names of `cranelift_module::default_libcall_names`.
                pub fn libcall_names(
                    &mut self,
                    names: impl Fn(LibCall) -> String + Send + Sync + 'static,
                ) -> &mut Self {
                    self.contents.libcall_names = Some(Box::new(names));
                    self
                }

                /// Gives line tables to the functions that are defined from now on, by taking each `SourceLoc` as the
                /// number of a line in the file `path`.
                pub fn source_file(&mut self, path: &str) -> &mut Self {
                    self.contents.source_file = Some(path.into());
                    self
                }

                /// Gives a line table to a function that has been defined, and not yet finalized. `position` says what
                /// each of its source locations means. It is also asked about `SourceLoc::default()`, which stands for
                /// the start of the function.
                pub fn set_source_lines(
                    &mut self,
                    function: FuncId,
                    position: impl FnMut(SourceLoc) -> Option<$crate::SourceLine>,
                ) -> ModuleResult<()> {
                    self.contents.set_source_lines(function, position)
                }

                /// Attaches a personality routine, and its language-specific table (LSDA), to the unwind entry of a
                /// function that has been defined, and not yet finalized. The table must be defined in this module. Build
                /// it from the function's [call sites](crate::CompiledFunction::call_sites).
                pub fn set_personality(
                    &mut self,
                    function: FuncId,
                    personality: FuncId,
                    table: Option<DataId>,
                ) -> ModuleResult<()> {
                    self.contents.set_personality(function, personality, table)
                }
            }

            impl Module for $module {
                fn isa(&self) -> &dyn TargetIsa {
                    self.target().isa()
                }

                fn declarations(&self) -> &ModuleDeclarations {
                    &self.contents.declarations
                }

                fn declare_function(
                    &mut self,
                    name: &str,
                    linkage: Linkage,
                    signature: &Signature,
                ) -> ModuleResult<FuncId> {
                    Ok(self.contents.declarations.declare_function(name, linkage, signature)?.0)
                }

                fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
                    let id = self.contents.declarations.declare_anonymous_function(signature)?;
                    self.contents.note_anonymous(FuncOrDataId::Func(id));
                    Ok(id)
                }

                fn declare_data(
                    &mut self,
                    name: &str,
                    linkage: Linkage,
                    writable: bool,
                    tls: bool,
                ) -> ModuleResult<DataId> {
                    self.contents.declare_data(name, linkage, writable, tls)
                }

                fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
                    let id = self.contents.declarations.declare_anonymous_data(writable, tls)?;
                    self.contents.note_anonymous(FuncOrDataId::Data(id));
                    Ok(id)
                }

                fn define_function_with_control_plane(
                    &mut self,
                    id: FuncId,
                    context: &mut Context,
                    _: &mut ControlPlane,
                ) -> ModuleResult<()> {
                    let mut function = self.adapt(id, &context.func);
                    self.contents.name_intrinsics(&context.func, &mut function);
                    if self.contents.source_file.is_some() {
                        function.to_mut().collect_debug_info();
                    }
                    let compiler = self.contents.define_function(id, &function, context.want_disasm)?;
                    let code = self.compiled_function(id).expect("it has just been defined");
                    Ok($crate::module::compiled_code::install(code, compiler, context)?)
                }

                fn define_function_bytes(
                    &mut self,
                    id: FuncId,
                    alignment: u64,
                    bytes: &[u8],
                    relocations: &[ModuleReloc],
                ) -> ModuleResult<()> {
                    self.contents.define_bytes(id, alignment, bytes, relocations)
                }

                fn define_data(&mut self, id: DataId, description: &DataDescription) -> ModuleResult<()> {
                    self.contents.define_data(id, description)
                }
            }

            impl std::fmt::Debug for $module {
                fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                    f.debug_struct(stringify!($module)).field("target", self.target()).finish_non_exhaustive()
                }
            }
        };
    };
}

mod annotations;
mod compiled_code;
mod contents;
#[cfg(feature = "jit")]
mod jit;
#[cfg(feature = "object")]
mod object;
mod raw;
mod references;
#[cfg(feature = "object")]
pub(crate) mod waves;

use cranelift_module::ModuleError;

#[cfg(feature = "jit")]
pub use self::jit::JitModule;
#[cfg(feature = "jit")]
pub(crate) use self::jit::Lookup;
#[cfg(feature = "object")]
pub use self::object::{ObjectModule, ObjectProduct};

pub(crate) type LibcallNames = Box<dyn Fn(cranelift_codegen::ir::LibCall) -> String + Send + Sync>;

/// Wraps the error in `ModuleError::Backend`, from which `downcast_ref` recovers it.
impl From<crate::Error> for ModuleError {
    fn from(error: crate::Error) -> Self {
        Self::Backend(error.into())
    }
}
