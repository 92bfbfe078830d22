//! The machines whose C ABI Eyot follows by rewriting signatures.

use target_lexicon::Architecture;

/// A C ABI. It is the same for both engines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    /// The System V psABI for x86-64.
    X64,
    /// The AAPCS64.
    Aarch64,
    /// The AAPCS, with its VFP variant.
    Armv7,
    /// ELFv2.
    Power,
    /// The SPARC V9 ABI.
    Sparc,
    /// LP64D.
    Riscv64,
    /// The ELF ABI for z/Architecture, with its vector extension.
    S390x,
}

impl Platform {
    /// The C ABI of an architecture, if it is one of these.
    pub fn of(architecture: Architecture) -> Option<Self> {
        Some(match architecture {
            Architecture::X86_64 => Self::X64,
            Architecture::Aarch64(_) => Self::Aarch64,
            Architecture::Arm(_) => Self::Armv7,
            Architecture::Powerpc64le => Self::Power,
            Architecture::Sparc64 | Architecture::Sparcv9 => Self::Sparc,
            Architecture::Riscv64(_) => Self::Riscv64,
            Architecture::S390x => Self::S390x,
            _ => return None,
        })
    }
}
