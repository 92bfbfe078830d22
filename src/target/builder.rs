//! Builds a target from a triple and flags.

use std::fmt;

use cranelift_codegen::CodegenError;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags, SetError};
use eyot_machine::backend::{Settings, tls_model_of};
use target_lexicon::Triple;

use super::architecture::{Machine, features_of, parse_switch};
use super::{Backend, Engine, NO_CACHE_CHECKS, Target};
use crate::error::{Error, Result};

/// A [`Target`] whose flags and engine can still change.
///
/// Flags have Cranelift's names, and one builder takes both the shared and the architecture-specific flags. They have
/// Cranelift's defaults too, except for these, which let any valid function compile, link and run without more setup:
///
/// | Flag | Default |
/// | --- | --- |
/// | `opt_level` | `speed` |
/// | `enable_llvm_abi_extensions`, `enable_multi_ret_implicit_sret` | on |
/// | `enable_probestack` | on |
/// | `probestack_strategy` | `inline` |
/// | `tls_model` | that of the object format |
/// | `has_cmpxchg16b` | on |
/// | The features of the oldest Mac, for a macOS triple | on |
///
/// AArch64 also has Eyot's own `has_sve`, `has_sve2` and `sve_bits`.
///
/// ```
/// use eyot::{Engine, Target};
///
/// # if !cfg!(feature = "x86_64") { return Ok(()); }
/// let mut builder = Target::lookup_by_name("x86_64")?;
/// assert_eq!(builder.finish()?.engine(), Engine::Stock);
/// let target = builder.enable("x86-64-v3")?.set("opt_level", "none")?.finish()?;
/// assert_eq!(target.engine(), Engine::Native);
/// # Ok::<(), eyot::Error>(())
/// ```
pub struct TargetBuilder {
    shared: settings::Builder,
    machine: Machine,
    engine: Option<Engine>,
}

impl TargetBuilder {
    pub(super) fn new(triple: Triple) -> Result<Self> {
        let tls_model = tls_model_of(triple.binary_format).to_string();
        let mut builder = Self { shared: settings::builder(), machine: Machine::new(triple)?, engine: None };
        builder
            .set("opt_level", "speed")?
            .enable("enable_llvm_abi_extensions")?
            .enable("enable_multi_ret_implicit_sret")?
            .enable("enable_probestack")?
            .set("probestack_strategy", "inline")?
            .set("tls_model", &tls_model)?;
        for name in builder.machine.default_flags() {
            builder.enable(name)?;
        }
        Ok(builder)
    }

    pub(super) fn host() -> Result<Self> {
        let mut builder = Self::new(Triple::host())?;
        cranelift_native::infer_native_flags(&mut builder.machine.isa).map_err(Error::settings)?;
        // A thread can shorten its vectors at any time, so only the switches are taken from the host.
        let added = (builder.machine.description.host.added_features)();
        for switch in added.into_iter().filter(|word| !word.contains('=')) {
            builder.enable(switch)?;
        }
        Ok(builder.within_hosts_means())
    }

    /// Starts a target with the triple and all the flags of a Cranelift ISA, in place of Eyot's defaults.
    pub fn like_isa(isa: &dyn TargetIsa) -> Result<Self> {
        let mut builder =
            Self { shared: settings::builder(), machine: Machine::new(isa.triple().clone())?, engine: None };
        let own = if builder.machine.own_flags.is_none() { isa.isa_flags() } else { Vec::new() };
        let shared: Vec<_> = isa.flags().iter().collect();
        for flag in shared.iter().chain(&own) {
            builder.configure(flag.name, |flags| flags.set(flag.name, &flag.value_string()))?;
        }
        for flag in own.iter().filter(|flag| flag.as_bool() == Some(true)) {
            builder.enable_implied(flag.name)?;
        }
        let is_for_host = isa.triple().architecture == target_lexicon::HOST.architecture;
        Ok(if is_for_host { builder.within_hosts_means() } else { builder })
    }

    /// The native engine assumes some CPU features that no flag names.
    fn within_hosts_means(mut self) -> Self {
        if !(self.machine.description.host.has_unnamed_features)() {
            self.engine(Engine::Stock);
        }
        self
    }

    /// Turns on a flag, or a preset such as `x86-64-v3`, together with the CPU features that it implies.
    pub fn enable(&mut self, name: &str) -> Result<&mut Self> {
        self.configure(name, |flags| flags.enable(name))?;
        self.enable_implied(name)
    }

    /// Gives a flag a value.
    pub fn set(&mut self, name: &str, value: &str) -> Result<&mut Self> {
        self.configure(name, |flags| flags.set(name, value))?;
        if parse_switch(value) == Some(true) { self.enable_implied(name) } else { Ok(self) }
    }

    /// Applies a setting as a `.clif` file or a command line spells it: `name` or `name=value`.
    pub fn apply(&mut self, setting: &str) -> Result<&mut Self> {
        match setting.split_once('=') {
            Some((name, value)) => self.set(name, value),
            None => self.enable(setting),
        }
    }

    /// Forces an engine. By default, the native engine is used wherever the triple and flags allow it.
    pub fn engine(&mut self, engine: Engine) -> &mut Self {
        self.engine = Some(engine);
        self
    }

    /// Makes the target. This fails if its engine cannot serve the triple or honour a flag.
    pub fn finish(&self) -> Result<Target> {
        let isa = self.isa_with(&[])?;
        let triple = self.machine.triple.clone();
        let features: Vec<_> = match &self.machine.own_flags {
            Some(flags) => flags.enabled().collect(),
            None => features_of(&*isa).into_iter().chain(self.machine.added_flags.features()).collect(),
        };
        let settings = Settings { triple: &triple, flags: isa.flags(), features: &features };
        let description = self.machine.description;
        let native = match &description.native {
            Some(native) => (native.serves)(&settings).map(|()| native).map_err(Error),
            None => Err(Error::settings(format!(
                "there is no native backend for {}: use the stock engine",
                triple.architecture
            ))),
        };
        let native = match (self.engine, native) {
            (Some(Engine::Stock), _) => return self.finish_stock(),
            (None, Err(_)) if self.machine.own_flags.is_none() => return self.finish_stock(),
            (_, native) => native?,
        };
        settings.check_flags().map_err(Error)?;
        let backend = (native.new)(&settings).map_err(Error)?;
        let stand_in = self.isa_with(&[
            ("enable_verifier", "off"),
            ("enable_nan_canonicalization", "off"),
            NO_CACHE_CHECKS,
        ])?;
        let backend = Backend::Native { backend, stand_in };
        Ok(Target { triple, description, features: features.into(), isa, backend })
    }

    fn finish_stock(&self) -> Result<Target> {
        let architecture = self.machine.triple.architecture;
        if self.machine.own_flags.is_some() {
            return Err(Error::settings(format!(
                "Cranelift has no backend for {architecture}: use the native engine"
            )));
        }
        let isa = self.isa_with(&[eyot_stock::required_flag(architecture)])?;
        let target = Target::on_stock(isa, self.machine.description, false)?;
        // A vector length gives dynamic vectors their size on either engine. A switch only permits instructions.
        let lengths = self.machine.added_flags.features().filter(|word| word.contains('='));
        Ok(Target { features: target.features().chain(lengths).collect(), ..target })
    }

    fn isa_with(&self, overrides: &[(&str, &str)]) -> Result<OwnedTargetIsa> {
        let mut shared = self.shared.clone();
        for (name, value) in overrides {
            shared.set(name, value).expect("a flag that every target has");
        }
        self.machine.isa.finish(Flags::new(shared)).map_err(|error| match error {
            CodegenError::Unsupported(reason) => Error::settings(reason),
            other => Error::settings(other.to_string()),
        })
    }

    fn enable_implied(&mut self, name: &str) -> Result<&mut Self> {
        for implied in self.machine.implied_by(name) {
            self.configure(implied, |flags| flags.enable(implied))?;
        }
        Ok(self)
    }

    fn configure(
        &mut self,
        name: &str,
        change: impl Fn(&mut dyn Configurable) -> Result<(), SetError>,
    ) -> Result<()> {
        let result = match change(&mut self.shared) {
            Err(SetError::BadName(_)) => change(self.machine.flags()),
            result => result,
        };
        let result = match result {
            Err(SetError::BadName(_)) => change(&mut self.machine.added_flags),
            result => result,
        };
        result.map_err(|error| {
            Error::settings(match error {
                SetError::BadName(_) if self.machine.has_setting(name) => {
                    format!("`{name}` is a preset, and takes no value")
                }
                SetError::BadName(_) => format!("{} has no flag `{name}`", self.machine.triple.architecture),
                SetError::BadType => format!("the flag `{name}` needs a value"),
                SetError::BadValue(expected) => {
                    format!("bad value for the flag `{name}`: expected {expected}")
                }
            })
        })
    }
}

impl fmt::Debug for TargetBuilder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("TargetBuilder")
            .field("triple", &format_args!("{}", self.machine.triple))
            .field("engine", &self.engine)
            .finish_non_exhaustive()
    }
}
