//! The API of `cranelift-jit` and `cranelift-object`, over Eyot's modules. A front end changes only its `use` lines.
//!
//! The builders take a Cranelift ISA, as [`Target::like_isa`](crate::Target::like_isa) does. The modules dereference to
//! Eyot's own, which have the rest of the methods. Where Cranelift's signature has no room for an error, the method
//! panics as Cranelift's does, and the method of Eyot's own module returns the error.

#![allow(clippy::result_large_err, reason = "`ModuleError` is Cranelift's")]

/// Implements `Module` and the conversions for a type that wraps one of Eyot's modules.
macro_rules! wrap_module {
    ($wrapper:ident($module:ty)) => {
        const _: () = {
            use cranelift_codegen::Context;
            use cranelift_codegen::control::ControlPlane;
            use cranelift_codegen::ir::Signature;
            use cranelift_codegen::isa::TargetIsa;
            use cranelift_module::{
                DataDescription, DataId, FuncId, Linkage, Module, ModuleDeclarations, ModuleReloc, ModuleResult,
            };

            impl Module for $wrapper {
                fn isa(&self) -> &dyn TargetIsa {
                    self.0.isa()
                }

                fn declarations(&self) -> &ModuleDeclarations {
                    self.0.declarations()
                }

                forward! {
                    declare_function(name: &str, linkage: Linkage, signature: &Signature) -> FuncId;
                    declare_anonymous_function(signature: &Signature) -> FuncId;
                    declare_data(name: &str, linkage: Linkage, writable: bool, tls: bool) -> DataId;
                    declare_anonymous_data(writable: bool, tls: bool) -> DataId;
                    define_function_with_control_plane(id: FuncId, context: &mut Context, plane: &mut ControlPlane) -> ();
                    define_function_bytes(id: FuncId, alignment: u64, bytes: &[u8], relocations: &[ModuleReloc]) -> ();
                    define_data(id: DataId, description: &DataDescription) -> ();
                }
            }

            impl std::ops::Deref for $wrapper {
                type Target = $module;

                fn deref(&self) -> &$module {
                    &self.0
                }
            }

            impl std::ops::DerefMut for $wrapper {
                fn deref_mut(&mut self) -> &mut $module {
                    &mut self.0
                }
            }

            impl From<$module> for $wrapper {
                fn from(module: $module) -> Self {
                    Self(module)
                }
            }

            impl From<$wrapper> for $module {
                fn from(wrapper: $wrapper) -> Self {
                    wrapper.0
                }
            }
        };
    };
}

macro_rules! forward {
    ($($method:ident($($name:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        fn $method(&mut self, $($name: $ty),*) -> ModuleResult<$result> {
            self.0.$method($($name),*)
        }
    )*};
}

#[cfg(feature = "jit")]
mod jit;
#[cfg(feature = "object")]
mod object;

#[cfg(feature = "jit")]
pub use cranelift_jit::{
    ArenaMemoryProvider, BranchProtection, JITMemoryKind, JITMemoryProvider, SystemMemoryProvider,
};

#[cfg(feature = "jit")]
pub use self::jit::{JITBuilder, JITModule};
#[cfg(feature = "object")]
pub use self::object::{ObjectBuilder, ObjectModule};
#[cfg(feature = "object")]
pub use crate::ObjectProduct;

#[track_caller]
fn or_panic<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
