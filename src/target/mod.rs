//! Targets: a machine, its flags, and the engine that compiles for it.

mod added;
mod architecture;
mod builder;
pub(crate) mod list;

use std::cell::Cell;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

pub use builder::TargetBuilder;
use cranelift_codegen::ir::Type;
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa, TargetFrontendConfig, TargetIsa};
use cranelift_codegen::settings::{self, Flags};
use eyot_machine::backend::{Backend as Native, Emitter};
use eyot_stock::Stock;
use eyot_target::Description;
use target_lexicon::Triple;

use crate::error::{Error, ErrorKind, Result};

const NO_CACHE_CHECKS: (&str, &str) = ("enable_incremental_compilation_cache_checks", "off");

/// The kind of backend that turns a legalized function into machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Engine {
    /// One of Eyot's own backends.
    Native,
    /// One of Cranelift's backends, given only the CLIF that it compiles correctly.
    Stock,
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Native => "native",
            Self::Stock => "stock",
        })
    }
}

impl FromStr for Engine {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "native" => Ok(Self::Native),
            "stock" => Ok(Self::Stock),
            _ => Err(Error::settings(format!("unknown engine `{name}`: it is `native` or `stock`"))),
        }
    }
}

/// A machine to compile for. It is cheap to clone, and threads can share it.
///
/// A target can be parsed from the text that follows `target` in a `.clif` file:
///
/// ```
/// use eyot::{Engine, Target};
///
/// # if !cfg!(feature = "x86_64") { return Ok(()); }
/// let target: Target = "x86_64-unknown-linux-gnu haswell is_pic".parse()?;
/// assert_eq!(target.engine(), Engine::Native);
/// assert!(target.flags().is_pic());
/// # Ok::<(), eyot::Error>(())
/// ```
#[derive(Clone)]
pub struct Target {
    triple: Triple,
    pub(crate) description: &'static Description,
    pub(crate) features: Arc<[&'static str]>,
    /// Holds the shared flags, and is passed to the verifier. Only the stock engine compiles with it.
    isa: OwnedTargetIsa,
    pub(crate) backend: Backend,
}

#[derive(Clone)]
pub(crate) enum Backend {
    /// `stand_in` is the ISA that is passed to Cranelift's optimizer.
    Native {
        backend: Arc<dyn Native>,
        stand_in: OwnedTargetIsa,
    },
    Stock(Arc<Stock>),
}

impl Target {
    /// Starts a target for the baseline CPU of `triple`.
    pub fn lookup(triple: Triple) -> Result<TargetBuilder> {
        TargetBuilder::new(triple)
    }

    /// Starts a target from a full triple, or from an architecture's name alone, which means ELF and its C ABI.
    pub fn lookup_by_name(name: &str) -> Result<TargetBuilder> {
        let triple = name.parse().map_err(|_| Error::settings(format!("unknown target `{name}`")))?;
        Self::lookup(triple)
    }

    /// Starts a target for this machine, with the features that its CPU has.
    pub fn host() -> Result<TargetBuilder> {
        TargetBuilder::host()
    }

    /// The target with a Cranelift ISA's triple and flags, on the native engine.
    ///
    /// Where that engine cannot serve them, as on x86-64 below v3, the engine is the stock one, so that a program runs
    /// wherever it did. To make that an error, give [`TargetBuilder::like_isa`] an [engine](TargetBuilder::engine).
    pub fn like_isa(isa: OwnedTargetIsa) -> Result<Self> {
        type Key = (Triple, Vec<u8>, Vec<String>);
        thread_local! {
            /// Front ends make an equal ISA for each module. With one target, those modules also share a compiler.
            static LAST: Cell<Option<(Key, Target)>> = const { Cell::new(None) };
        }
        let own_flags = isa.isa_flags().iter().map(settings::Value::value_string).collect();
        let key = (isa.triple().clone(), isa.flags().hash_key().to_vec(), own_flags);
        let target = match LAST.try_with(Cell::take) {
            Ok(Some((last, target))) if last == key => target,
            _ => {
                let mut builder = TargetBuilder::like_isa(&*isa)?;
                builder.finish().or_else(|error| builder.engine(Engine::Stock).finish().map_err(|_| error))?
            }
        };
        _ = LAST.try_with(|last| last.set(Some((key, target.clone()))));
        Ok(target)
    }

    /// Wraps a Cranelift ISA, with its flags as they are, as a target of the stock engine. For the native engine, use
    /// [`like_isa`](Self::like_isa).
    ///
    /// That same ISA then compiles whatever [`Compiler::legalize`](crate::Compiler::legalize) returns.
    pub fn from_isa(isa: OwnedTargetIsa) -> Result<Self> {
        let description = list::describe(isa.triple().architecture)?;
        architecture::require_hard_float(description, isa.triple())?;
        Self::on_stock(isa, description, true)
    }

    fn on_stock(isa: OwnedTargetIsa, description: &'static Description, is_users_isa: bool) -> Result<Self> {
        let stock = Stock::new(isa.clone(), description.c_abi(isa.triple()), is_users_isa).map_err(Error)?;
        let (triple, features) = (isa.triple().clone(), architecture::features_of(&*isa).into());
        Ok(Self { triple, description, features, isa, backend: Backend::Stock(Arc::new(stock)) })
    }

    /// The same target with `is_pic` on.
    #[cfg(feature = "object")]
    pub(crate) fn position_independent(&self) -> Result<Self> {
        let isa = eyot_stock::with_flags(&*self.isa, &[("is_pic", "on")]);
        let (Backend::Native { stand_in, .. }, Some(native)) = (&self.backend, &self.description.native)
        else {
            return Ok(Self {
                features: self.features.clone(),
                ..Self::on_stock(isa, self.description, true)?
            });
        };
        let settings = eyot_machine::backend::Settings {
            triple: &self.triple,
            flags: isa.flags(),
            features: &self.features,
        };
        let backend =
            Backend::Native { backend: (native.new)(&settings).map_err(Error)?, stand_in: stand_in.clone() };
        Ok(Self { isa, backend, ..self.clone() })
    }

    /// The machine, its operating system and its object format.
    pub fn triple(&self) -> &Triple {
        &self.triple
    }

    /// The engine that compiles for this target.
    pub fn engine(&self) -> Engine {
        match self.backend {
            Backend::Native { .. } => Engine::Native,
            Backend::Stock(_) => Engine::Stock,
        }
    }

    /// Cranelift's shared flags, which all targets have.
    pub fn flags(&self) -> &Flags {
        self.isa.flags()
    }

    /// The names of the enabled architecture-specific flags, such as `has_avx2`. A flag with a value is listed as
    /// [`TargetBuilder::apply`] takes it, such as `sve_bits=256`.
    pub fn features(&self) -> impl Iterator<Item = &'static str> + use<> {
        Vec::from(&*self.features).into_iter()
    }

    /// The features that a linker or loader may rely on. Cranelift's code lacks some of the landing pads of BTI.
    #[cfg(feature = "__modules")]
    pub(crate) fn features_for_linking(&self) -> impl Iterator<Item = &'static str> {
        self.features().filter(|&name| name != "use_bti" || self.engine() == Engine::Native)
    }

    /// The type of an address.
    pub fn pointer_type(&self) -> Type {
        self.isa.pointer_type()
    }

    /// The platform's C calling convention.
    pub fn default_call_conv(&self) -> CallConv {
        self.isa.default_call_conv()
    }

    /// What `cranelift-frontend` needs to know about the target.
    pub fn frontend_config(&self) -> TargetFrontendConfig {
        self.isa.frontend_config()
    }

    /// The Cranelift ISA that compiles for this target, if its engine is the stock one.
    pub fn stock_isa(&self) -> Option<&OwnedTargetIsa> {
        if let Backend::Stock(stock) = &self.backend { Some(&stock.isa) } else { None }
    }

    /// Whether `name` is an intrinsic, whose calls the compiler replaces.
    #[cfg(feature = "__modules")]
    pub(crate) fn is_built_in(&self, name: &str) -> bool {
        name == eyot_abi::variadic::MARKER
            || matches!(&self.backend, Backend::Native { backend, .. } if backend.built_ins().contains(&name))
    }

    /// Describes a kind of relocation. A target with its own linker describes only the absolute ones.
    #[cfg(feature = "__modules")]
    pub(crate) fn relocation(
        &self,
        kind: eyot_machine::code::RelocationKind,
    ) -> Option<eyot_link::relocation::Relocation> {
        self.description
            .linking()
            .map_or(eyot_link::relocation::Relocation::absolute as _, |linking| linking.relocation)(
            kind
        )
    }

    #[cfg(feature = "__modules")]
    pub(crate) fn is_gpu(&self) -> bool {
        matches!(&self.backend, Backend::Native { backend, .. } if backend.clone().kernel_emitter().is_some())
    }

    /// The emitter for kernels, or an error if the target is not a GPU.
    pub(crate) fn kernel_emitter(&self) -> Result<Emitter> {
        let emitter = match &self.backend {
            Backend::Native { backend, .. } => backend.clone().kernel_emitter(),
            Backend::Stock(_) => None,
        };
        let machine = self.triple.architecture;
        emitter.ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, format!("{machine} is not a GPU, and has no kernels"))
        })
    }

    /// A Cranelift ISA with this target's triple and flags, for code that asks one about them.
    ///
    /// Where Cranelift has no backend, it is a stand-in, whose name and code generator are AArch64's: do not compile with
    /// it. For Wasm, its triple's operating system is `none`.
    pub fn isa(&self) -> &dyn TargetIsa {
        &*self.isa
    }

    /// An ISA for which Cranelift takes a cache's answer, and does not compare it with its own code.
    #[cfg(feature = "__modules")]
    pub(crate) fn trusting_isa(&self) -> OwnedTargetIsa {
        match &self.backend {
            Backend::Native { stand_in, .. } => stand_in.clone(),
            Backend::Stock(_) if self.flags().enable_incremental_compilation_cache_checks() => {
                eyot_stock::with_flags(&*self.isa, &[NO_CACHE_CHECKS])
            }
            Backend::Stock(_) => self.isa.clone(),
        }
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut words = text.split_whitespace();
        let mut builder = Self::lookup_by_name(words.next().unwrap_or_default())?;
        for word in words {
            builder.apply(word)?;
        }
        builder.finish()
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Target")
            .field("triple", &format_args!("{}", self.triple()))
            .field("engine", &self.engine())
            .field("features", &self.features().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}
