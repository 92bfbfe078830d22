//! What the `eyot` library knows of a native backend.

use std::sync::Arc;

use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::{Flags, StackSwitchModel, TlsModel};
use eyot_ir::tuning::LoopAddressing;
use eyot_ir::{Error, Policy, Result};
use target_lexicon::{BinaryFormat, Triple};

use crate::code::Code;

/// A backend, set up for one target.
pub trait Backend: Send + Sync {
    /// What the legalizer must do for it.
    fn policy(&self) -> &dyn Policy;
    fn emitter(self: Arc<Self>) -> Emitter;

    /// What emits functions as kernels, if this is a GPU.
    fn kernel_emitter(self: Arc<Self>) -> Option<Emitter> {
        None
    }

    /// Refuses what the machine cannot do, in a verified function as the user gave it.
    fn check(&self, _: &Function) -> Result<()> {
        Ok(())
    }

    /// The numbers for loop strength reduction, if the target wants that pass.
    fn loop_addressing(&self) -> Option<LoopAddressing> {
        None
    }

    /// The names of the imports whose calls become instructions.
    fn built_ins(&self) -> &'static [&'static str] {
        &[]
    }
}

/// Selects and emits a legalized function, with a listing if asked. It keeps its allocations between calls.
pub type Emitter = Box<dyn FnMut(&Function, bool) -> Result<Code> + Send>;

/// What a user has asked of a target.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub triple: &'a Triple,
    pub flags: &'a Flags,
    /// The architecture's own flags that are on.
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

    /// Refuses the shared flags that no backend on the kit can honour.
    pub fn check_flags(&self) -> Result<()> {
        let flags = self.flags;
        let refused = [
            ("tls_model", matches!(flags.tls_model(), TlsModel::Macho | TlsModel::Coff), "none or elf_gd"),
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
