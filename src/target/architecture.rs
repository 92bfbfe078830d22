//! Architecture-specific flags, whether Cranelift or the target's description defines them.

use cranelift_codegen::isa;
use cranelift_codegen::settings::{Configurable, SetError};
use eyot_target::{Description, Flags};
use target_lexicon::{Environment, Triple};

use super::added::AddedFlags;
use super::list;
use crate::error::{Error, Result};

/// An architecture's flags, and the Cranelift ISA that goes with it.
pub(super) struct Machine {
    pub triple: Triple,
    pub description: &'static Description,
    /// Where Cranelift has no backend, a [stand-in](stand_in).
    pub isa: isa::Builder,
    /// The flags of an architecture that Cranelift has no backend for.
    pub own_flags: Option<OwnFlags>,
    pub added_flags: AddedFlags,
}

/// Each flag's name, and whether it is on.
pub(super) struct OwnFlags(Vec<(&'static str, bool)>);

impl Machine {
    pub fn new(triple: Triple) -> Result<Self> {
        let architecture = triple.architecture;
        let description = list::describe(architecture)?;
        if triple.pointer_width() != architecture.pointer_width() {
            return Err(Error::settings(format!(
                "{triple} has 32-bit pointers, which {architecture} code cannot use"
            )));
        }
        require_hard_float(description, &triple)?;
        let (isa, own_flags) = match description.flags {
            Flags::Cranelift { .. } => (isa::lookup(triple.clone()).ok(), None),
            Flags::Own(flags) => (stand_in(triple.clone()), Some(OwnFlags(flags.to_vec()))),
        };
        let isa = isa.ok_or_else(|| list::unavailable(architecture))?;
        Ok(Self {
            triple,
            description,
            isa,
            own_flags,
            added_flags: AddedFlags::new(description.added_flags),
        })
    }

    /// The flags that Eyot enables by default and Cranelift does not.
    pub fn default_flags(&self) -> &'static [&'static str] {
        if let Flags::Cranelift { defaults, .. } = self.description.flags {
            defaults(&self.triple)
        } else {
            &[]
        }
    }

    /// The flags that every CPU with the flag or preset `name` also has.
    pub fn implied_by(&self, name: &str) -> &'static [&'static str] {
        let Flags::Cranelift { implied, .. } = self.description.flags else { return &[] };
        implied.iter().find(|(names, _)| names.contains(&name)).map_or(&[], |(_, implied)| implied)
    }

    pub fn flags(&mut self) -> &mut dyn Configurable {
        match &mut self.own_flags {
            Some(flags) => flags,
            None => &mut self.isa,
        }
    }

    /// Whether `name` is a flag or preset that Cranelift defines for this architecture.
    pub fn has_setting(&self, name: &str) -> bool {
        self.own_flags.is_none() && self.isa.iter().any(|setting| setting.name == name)
    }
}

/// Rejects a soft-float triple: its ABI passes floats in general registers, and its CPU may have no float registers.
pub(super) fn require_hard_float(description: &Description, triple: &Triple) -> Result<()> {
    use Environment::{HermitKernel, LinuxKernel, Softfloat};
    let instead = match ((description.hard_float_triple)(triple), triple.environment) {
        (Some(instead), _) => instead,
        (None, Softfloat | LinuxKernel | HermitKernel) => &triple.architecture.into_str(),
        _ => return Ok(()),
    };
    Err(Error::settings(format!(
        "{triple} is a soft-float target, and Eyot has only the hard-float ABI: \
         if the code may use float registers, compile for `{instead}`"
    )))
}

/// An ISA for a machine that Cranelift has no backend for. The verifier, the optimizer and front ends need only its
/// triple and flags. No other crate can implement `TargetIsa`, and only the AArch64 backend can be given any triple.
#[cfg(feature = "__stand_in")]
fn stand_in(mut triple: Triple) -> Option<isa::Builder> {
    use cranelift_codegen::isa::{TargetIsa, aarch64};
    use target_lexicon::{CallingConvention, OperatingSystem};

    // `default_call_conv` would panic on this convention, which the triple has only with certain systems.
    if triple.default_calling_convention() == Ok(CallingConvention::WasmBasicCAbi) {
        triple.operating_system = OperatingSystem::None_;
    }
    Some(isa::Builder::new(triple, aarch64::settings::builder(), |triple, shared, own| {
        let own = aarch64::settings::Flags::new(&shared, own);
        Ok(aarch64::AArch64Backend::new_with_flags(triple, shared, own).wrapped())
    }))
}

#[cfg(not(feature = "__stand_in"))]
fn stand_in(_: Triple) -> Option<isa::Builder> {
    None
}

impl OwnFlags {
    pub fn enabled(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().filter(|flag| flag.1).map(|flag| flag.0)
    }
}

impl Configurable for OwnFlags {
    fn set(&mut self, name: &str, value: &str) -> Result<(), SetError> {
        let flag = self.0.iter_mut().find(|flag| flag.0 == name);
        let (_, is_on) = flag.ok_or_else(|| SetError::BadName(name.to_owned()))?;
        *is_on = parse_switch(value).ok_or_else(|| SetError::BadValue("bool".to_owned()))?;
        Ok(())
    }

    fn enable(&mut self, name: &str) -> Result<(), SetError> {
        self.set(name, "on")
    }
}

/// The architecture-specific flags that are enabled in `isa`.
pub(super) fn features_of(isa: &dyn isa::TargetIsa) -> Vec<&'static str> {
    isa.isa_flags().iter().filter(|flag| flag.as_bool() == Some(true)).map(|flag| flag.name).collect()
}

/// Parses a boolean flag's value, with the spellings that Cranelift accepts.
pub(super) fn parse_switch(value: &str) -> Option<bool> {
    match value {
        "true" | "on" | "yes" | "1" => Some(true),
        "false" | "off" | "no" | "0" => Some(false),
        _ => None,
    }
}
