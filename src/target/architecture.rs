//! The architectures, and each one's own flags.

use cranelift_codegen::isa::{self, LookupError};
use cranelift_codegen::settings::{Configurable, SetError};
use target_lexicon::{
    Aarch64Architecture, Architecture, ArmArchitecture, BinaryFormat, Endianness, Environment,
    OperatingSystem, PointerWidth, Riscv64Architecture, Triple,
};

use crate::error::{Error, Result};

/// An architecture's flags, and the Cranelift ISA that goes with it.
pub(super) struct Machine {
    pub triple: Triple,
    /// Where Cranelift has no backend, the Pulley of the same pointer width and byte order stands in. The verifier
    /// and the optimizer ask an ISA nothing else.
    pub isa: isa::Builder,
    /// The flags of an architecture that Cranelift has no backend for.
    pub own_flags: Option<OwnFlags>,
}

/// Each flag's name, and whether it is on.
pub(super) struct OwnFlags(Vec<(&'static str, bool)>);

/// Where an architecture's flags are defined.
enum Origin {
    Cranelift,
    /// In its native backend, which gives their defaults, unless its cargo feature is off.
    Eyot(Option<&'static [(&'static str, bool)]>),
}

/// The cargo feature and the origin of an architecture that only this crate of Eyot's has a backend for.
macro_rules! own {
    ($feature:literal, $backend:ident) => {{
        #[cfg(feature = $feature)]
        let flags = Some($backend::FLAGS);
        #[cfg(not(feature = $feature))]
        let flags = None;
        ($feature, Origin::Eyot(flags))
    }};
}

const NAMES: &str = "x86_64, aarch64, armv7, powerpc64le, sparc64, wasm32, nvptx64, amdgcn, riscv64, s390x, pulley32 and pulley64";

/// The cargo feature that an architecture needs, and its origin.
fn describe(architecture: Architecture) -> Option<(&'static str, Origin)> {
    Some(match architecture {
        Architecture::X86_64 => ("x86_64", Origin::Cranelift),
        Architecture::Aarch64(Aarch64Architecture::Aarch64) => ("aarch64", Origin::Cranelift),
        Architecture::Arm(ArmArchitecture::Armv7 | ArmArchitecture::Armv7a) => own!("armv7", eyot_arm),
        Architecture::Powerpc64le => own!("powerpc64le", eyot_ppc64),
        Architecture::Sparc64 | Architecture::Sparcv9 => own!("sparc64", eyot_sparc64),
        Architecture::Wasm32 => own!("wasm32", eyot_wasm),
        Architecture::Nvptx64 => own!("nvptx64", eyot_nvptx),
        Architecture::AmdGcn => own!("amdgcn", eyot_amdgpu),
        Architecture::Riscv64(_) => ("riscv64", Origin::Cranelift),
        Architecture::S390x => ("s390x", Origin::Cranelift),
        Architecture::Pulley32 | Architecture::Pulley32be => ("pulley", Origin::Cranelift),
        Architecture::Pulley64 | Architecture::Pulley64be => ("pulley", Origin::Cranelift),
        _ => return None,
    })
}

impl Machine {
    pub fn new(triple: Triple) -> Result<Self> {
        let architecture = triple.architecture;
        let no_backend =
            || Error::settings(format!("there is no backend for {architecture}: the targets are {NAMES}"));
        let (feature, origin) = describe(architecture).ok_or_else(no_backend)?;
        let disabled =
            || Error::settings(format!("{architecture} needs the `{feature}` cargo feature of `eyot`"));
        if triple.pointer_width() != architecture.pointer_width() {
            return Err(Error::settings(format!(
                "{triple} has 32-bit pointers, which {architecture} code cannot use"
            )));
        }
        require_hard_float(&triple)?;
        let (shown, own_flags) = match origin {
            Origin::Cranelift => (triple.clone(), None),
            Origin::Eyot(flags) => (stand_in(&triple), Some(OwnFlags(flags.ok_or_else(disabled)?.to_vec()))),
        };
        let isa = isa::lookup(shown).map_err(|error| match error {
            LookupError::SupportDisabled => disabled(),
            LookupError::Unsupported => no_backend(),
        })?;
        Ok(Self { triple, isa, own_flags })
    }

    pub fn flags(&mut self) -> &mut dyn Configurable {
        match &mut self.own_flags {
            Some(flags) => flags,
            None => &mut self.isa,
        }
    }

    /// Whether `name` is one of its flags or presets, as far as Cranelift defines them.
    pub fn has_setting(&self, name: &str) -> bool {
        self.own_flags.is_none() && self.isa.iter().any(|setting| setting.name == name)
    }
}

/// Refuses a triple whose ABI passes floats in general registers, and whose CPU may have no others.
pub(super) fn require_hard_float(triple: &Triple) -> Result<()> {
    use {Environment::*, OperatingSystem as Os};
    let instead = match (triple.architecture, triple.operating_system, triple.environment) {
        (Architecture::Riscv64(Riscv64Architecture::Riscv64imac), ..) => "riscv64gc",
        (Architecture::Arm(_), _, Unknown | Eabihf | Gnueabihf | Musleabihf | Uclibceabihf) => return Ok(()),
        (Architecture::Arm(_), ..) => "armv7-unknown-linux-gnueabihf",
        (Architecture::X86_64, Os::Uefi, _) => "x86_64-pc-windows-msvc",
        // Rust's target of this name has SSE off. With `-elf` it is C's, which has it on.
        (Architecture::X86_64, Os::None_, _) if triple.binary_format != BinaryFormat::Elf => {
            "x86_64-unknown-none-elf"
        }
        (architecture, _, Softfloat | LinuxKernel | HermitKernel) => &architecture.into_str(),
        _ => return Ok(()),
    };
    Err(Error::settings(format!(
        "{triple} is a soft-float target, and Eyot has only the hard-float ABI: \
         if the code may use float registers, compile for `{instead}`"
    )))
}

fn stand_in(triple: &Triple) -> Triple {
    let is_big = triple.endianness() == Ok(Endianness::Big);
    let architecture = match (triple.pointer_width() == Ok(PointerWidth::U64), is_big) {
        (false, false) => Architecture::Pulley32,
        (false, true) => Architecture::Pulley32be,
        (true, false) => Architecture::Pulley64,
        (true, true) => Architecture::Pulley64be,
    };
    Triple { architecture, ..Triple::unknown() }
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

/// Cranelift's spellings of a flag's two states.
pub(super) fn parse_switch(value: &str) -> Option<bool> {
    match value {
        "true" | "on" | "yes" | "1" => Some(true),
        "false" | "off" | "no" | "0" => Some(false),
        _ => None,
    }
}
