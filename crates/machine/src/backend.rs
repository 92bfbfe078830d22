//! The interface between the `eyot` library and a native backend.

use std::sync::Arc;

use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::{Flags, StackSwitchModel, TlsModel};
use eyot_ir::tuning::Tuning;
use eyot_ir::{Error, Policy, Result};
use target_lexicon::{BinaryFormat, Triple};

use crate::code::Code;

/// A backend, set up for one target.
pub trait Backend: Send + Sync {
    /// The backend's legality rules.
    fn policy(&self) -> &dyn Policy;
    fn emitter(self: Arc<Self>) -> Emitter;

    /// The emitter for kernels, if the target is a GPU.
    fn kernel_emitter(self: Arc<Self>) -> Option<Emitter> {
        None
    }

    /// Whether a GPU's device function must be told which lanes have called it together.
    fn needs_member_mask(&self) -> bool {
        false
    }

    /// Rejects what the machine does not support. The function has been verified, but not yet rewritten.
    fn check(&self, _: &Function) -> Result<()> {
        Ok(())
    }

    /// The parameters of the passes that suit a CPU, or `None` to skip those.
    fn tuning(&self) -> Option<Tuning> {
        None
    }

    /// The names of the intrinsics: imports whose calls the backend replaces with instructions.
    fn built_ins(&self) -> &'static [&'static str] {
        &[]
    }
}

/// Runs instruction selection and emission on a legalized function, with a listing if the flag is set. It reuses its
/// allocations between calls.
pub type Emitter = Box<dyn FnMut(&Function, bool) -> Result<Code> + Send>;

/// The TLS model of an object format.
pub fn tls_model_of(format: BinaryFormat) -> TlsModel {
    match format {
        BinaryFormat::Macho => TlsModel::Macho,
        BinaryFormat::Coff => TlsModel::Coff,
        _ => TlsModel::ElfGd,
    }
}

/// The triple and flags that the user has chosen.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub triple: &'a Triple,
    pub flags: &'a Flags,
    /// The enabled architecture-specific flags.
    pub features: &'a [&'static str],
}

impl Settings<'_> {
    pub fn has(&self, feature: &str) -> bool {
        self.features.contains(&feature)
    }

    pub fn require_elf(&self) -> Result<()> {
        match self.triple.binary_format {
            BinaryFormat::Elf => Ok(()),
            _ => Err(Error::settings(format!(
                "the native engine is for ELF targets, and {} is not one",
                self.triple
            ))),
        }
    }

    /// For a backend that also has Mach-O and COFF. On those, a flag that it cannot honour selects the stock engine.
    pub fn require_known_format(&self) -> Result<()> {
        match self.triple.binary_format {
            BinaryFormat::Elf => Ok(()),
            BinaryFormat::Macho | BinaryFormat::Coff => self.check_flags(),
            _ => Err(Error::settings(format!(
                "the native engine is for ELF, Mach-O and COFF targets, and {} is not one",
                self.triple
            ))),
        }
    }

    /// Rejects the shared flags that no backend on the machine kit can honour.
    pub fn check_flags(&self) -> Result<()> {
        let (flags, model) = (self.flags, tls_model_of(self.triple.binary_format));
        let models = format!("none or {model}");
        let refused = [
            ("tls_model", ![TlsModel::None, model].contains(&flags.tls_model()), &*models),
            ("stack_switch_model", flags.stack_switch_model() != StackSwitchModel::None, "none"),
            ("enable_compact_unwind_abi", flags.enable_compact_unwind_abi(), "false"),
            ("machine_code_cfg_info", flags.machine_code_cfg_info(), "false"),
            ("probestack_size_log2", !(4..=29).contains(&flags.probestack_size_log2()), "from 4 to 29"),
            ("log2_min_function_alignment", flags.log2_min_function_alignment() > 16, "at most 16"),
        ];
        match refused.iter().find(|flag| flag.1) {
            Some((name, _, allowed)) => {
                Err(Error::settings(format!("the native engine needs `{name}` to be {allowed}")))
            }
            None => Ok(()),
        }
    }
}
