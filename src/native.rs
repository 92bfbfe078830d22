//! The native engine: the list of Eyot's own backends.

use eyot_machine::backend::{Constructor, Settings};

use crate::error::{Error, Result};

/// The backend for the triple and features of `settings`, or the reason that there is none.
pub(crate) fn lookup(settings: &Settings) -> Result<Constructor> {
    match settings.triple.architecture {
        #[cfg(feature = "x86_64")]
        target_lexicon::Architecture::X86_64 => {
            eyot_x64::serves(settings).map(|()| eyot_x64::backend as _).map_err(Error)
        }
        #[cfg(feature = "aarch64")]
        target_lexicon::Architecture::Aarch64(_) => {
            eyot_aarch64::serves(settings).map(|()| eyot_aarch64::backend as _).map_err(Error)
        }
        #[cfg(feature = "armv7")]
        target_lexicon::Architecture::Arm(_) => {
            eyot_arm::serves(settings).map(|()| eyot_arm::backend as _).map_err(Error)
        }
        #[cfg(feature = "powerpc64le")]
        target_lexicon::Architecture::Powerpc64le => Ok(eyot_ppc64::backend),
        #[cfg(feature = "sparc64")]
        target_lexicon::Architecture::Sparc64 | target_lexicon::Architecture::Sparcv9 => {
            Ok(eyot_sparc64::backend)
        }
        #[cfg(feature = "wasm32")]
        target_lexicon::Architecture::Wasm32 => Ok(eyot_wasm::backend),
        #[cfg(feature = "nvptx64")]
        target_lexicon::Architecture::Nvptx64 => Ok(eyot_nvptx::backend),
        #[cfg(feature = "amdgcn")]
        target_lexicon::Architecture::AmdGcn => Ok(eyot_amdgpu::backend),
        other => {
            Err(Error::settings(format!("there is no native backend for {other}: use the stock engine")))
        }
    }
}
