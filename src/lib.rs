//! Eyot gives any valid CLIF function exact, fast code, including the types that Cranelift's own backends leave out.
//!
//! Set up a [`Target`], make a [`Compiler`] for it, and [`compile`](Compiler::compile) functions with that:
//!
//! ```
//! use eyot::cranelift_codegen::cursor::{Cursor, FuncCursor};
//! use eyot::cranelift_codegen::ir::{AbiParam, Function, InstBuilder, Signature, UserFuncName, types};
//! use eyot::{Compiler, Target, VectorInstBuilder};
//!
//! # if !cfg!(feature = "x86_64") { return Ok(()); }
//! let target: Target = "x86_64 x86-64-v3".parse()?;
//!
//! let mut signature = Signature::new(target.default_call_conv());
//! signature.params.push(AbiParam::new(types::F16X4));
//! signature.returns.push(AbiParam::new(types::F32X4));
//! let mut function = Function::with_name_signature(UserFuncName::testcase("square"), signature);
//! let entry = function.dfg.make_block();
//! let x = function.dfg.append_block_param(entry, types::F16X4);
//! let mut cursor = FuncCursor::new(&mut function);
//! cursor.insert_block(entry);
//! let square = cursor.ins().fmul(x, x);
//! let wide = cursor.ins().fp_extend(types::F32X4, square)?;
//! cursor.ins().return_(&[wide]);
//!
//! let code = Compiler::new(&target).compile(&function)?;
//! assert!(!code.bytes().is_empty() && code.relocations().is_empty());
//! # Ok::<(), eyot::Error>(())
//! ```
//!
//! A [`CompiledFunction`] has the tables that a runtime needs to link and run it:
//!
//! ```
//! use eyot::cranelift_codegen::ir::{ExternalName, TrapCode};
//! use eyot::{Compiler, RelocationTarget};
//!
//! # if !cfg!(feature = "x86_64") { return Ok(()); }
//! let text = "function %report(i32, i32) system_v {
//!         fn0 = colocated %print(i32) system_v
//!     block0(v0: i32, v1: i32):
//!         v2 = udiv v0, v1
//!         call fn0(v2)
//!         return
//!     }";
//! let function = cranelift_reader::parse_functions(text)?.remove(0);
//! let code = Compiler::new(&"x86_64 x86-64-v3".parse()?).compile(&function)?;
//!
//! assert_eq!(code.relocations()[0].target, RelocationTarget::Name(ExternalName::testcase("print")));
//! assert_eq!(code.traps()[0].code, TrapCode::INTEGER_DIVISION_BY_ZERO);
//! assert!(code.traps()[0].offset < code.call_sites()[0].return_address);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! If you have a Cranelift ISA, [`Target::like_isa`] makes the target from it. To keep Cranelift's own backend, wrap the
//! ISA with [`Target::from_isa`] and call [`Compiler::legalize`] before each `Context::compile`.
//!
//! `JitModule` and `ObjectModule` implement `cranelift_module::Module`, behind the default features `jit` and `object`.
//! The module `drop_in` offers them under the names and signatures of `cranelift-jit` and `cranelift-object`.
//! With the feature `wasmtime`, `WasmtimeEngine` makes an unmodified Wasmtime run Eyot's code.
//!
//! Each architecture is a cargo feature of its own name, such as `x86_64` (the default), `aarch64` or `wasm32`, and
//! `all-targets` turns on all of them.

#![warn(missing_docs)]

#[cfg(feature = "__cache_entry")]
mod cache_entry;
mod compiled;
mod compiler;
#[cfg(feature = "__modules")]
pub mod drop_in;
mod dynamic;
mod error;
#[cfg(feature = "wasmtime")]
mod in_wasmtime;
#[cfg(feature = "__internals")]
#[doc(hidden)]
pub mod internals;
#[cfg(feature = "__modules")]
mod module;
mod slots;
mod target;
mod variadic;
mod vector;

pub use compiled::{
    CallSite, CompiledFunction, Handler, Relocation, RelocationKind, RelocationTarget, Trap, ValueLocation,
    ValuePlace, WindowsUnwind,
};
pub use compiler::Compiler;
pub use cranelift_codegen;
#[cfg(feature = "__modules")]
pub use cranelift_module;
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "__modules")]
pub use eyot_machine::definition::SourceLine;
#[cfg(feature = "wasmtime")]
pub use in_wasmtime::WasmtimeEngine;
#[cfg(feature = "jit")]
pub use module::JitModule;
#[cfg(feature = "object")]
pub use module::{ObjectModule, ObjectProduct};
#[cfg(feature = "object")]
pub use object;
pub use target::{Engine, Target, TargetBuilder};
pub use target_lexicon;
pub use variadic::VariadicInstBuilder;
pub use vector::VectorInstBuilder;
#[cfg(feature = "wasmtime")]
pub use wasmtime;

/// The symbol of the spin lock for atomic accesses that the target has no instruction for.
///
/// Code that takes the lock has a relocation against `ExternalName::testcase(ATOMIC_LOCK_SYMBOL)`. Resolve it, for all
/// the code in a process, to one aligned, zero-initialized 32-bit word.
pub const ATOMIC_LOCK_SYMBOL: &str = eyot_legalize::ATOMIC_LOCK;
