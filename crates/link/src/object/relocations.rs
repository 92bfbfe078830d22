//! What each object format calls Cranelift's relocations.

use cranelift_codegen::binemit::Reloc::{self, *};
use eyot_machine::code::ElfAbi::{Amdgpu, Arm, Power, Sparc};
use eyot_machine::code::RelocationKind::{self as Kind, Cranelift, Elf};
use object::write::Object;
use object::{
    Architecture, BinaryFormat, RelocationEncoding, RelocationFlags, RelocationKind, elf, macho, pe,
};

use super::amdgpu;

pub(super) fn flags(kind: Kind, object: &Object) -> Option<RelocationFlags> {
    let format = object.format();
    let kind = match kind {
        Cranelift(kind) => kind,
        Elf(_, r_type) => return Some(RelocationFlags::Elf { r_type }),
        _ => return None,
    };
    let generic = |kind, encoding, size| Some(RelocationFlags::Generic { kind, encoding, size });
    match (kind, format) {
        // Data may hold an address at any offset.
        (Abs8, _) if object.architecture() == Architecture::Sparc64 => {
            Some(RelocationFlags::Elf { r_type: elf::R_SPARC_UA64 })
        }
        (Abs8, _) if object.flags == amdgpu::FLAGS => Some(RelocationFlags::Elf { r_type: amdgpu::ABS64 }),
        _ if object.flags == amdgpu::FLAGS => None,
        (Abs4, _) => generic(RelocationKind::Absolute, RelocationEncoding::Generic, 32),
        (Abs8, _) => generic(RelocationKind::Absolute, RelocationEncoding::Generic, 64),
        (X86PCRel4, _) => generic(RelocationKind::Relative, RelocationEncoding::Generic, 32),
        (X86CallPCRel4 | X86CallPLTRel4, _) => {
            generic(RelocationKind::Relative, RelocationEncoding::X86Branch, 32)
        }
        (X86GOTPCRel4, _) => generic(RelocationKind::GotRelative, RelocationEncoding::Generic, 32),
        (X86SecRel, BinaryFormat::Coff) => {
            generic(RelocationKind::SectionOffset, RelocationEncoding::Generic, 32)
        }
        (_, BinaryFormat::Elf) => elf_type(kind).map(|r_type| RelocationFlags::Elf { r_type }),
        (_, BinaryFormat::MachO) => {
            macho_type(kind).map(|(r_type, r_pcrel)| RelocationFlags::MachO { r_type, r_pcrel, r_length: 2 })
        }
        _ => coff_type(kind).map(|typ| RelocationFlags::Coff { typ }),
    }
}

/// Whether the code takes a symbol's address as a distance from itself or its TOC, with no linker's table in between.
pub(super) fn is_distance(kind: Kind) -> bool {
    let Cranelift(kind) = kind else {
        return matches!(
            kind,
            Elf(Amdgpu, amdgpu::REL32_LO | amdgpu::REL32_HI | amdgpu::REL64)
                | Elf(Arm, elf::R_ARM_REL32)
                | Elf(Power, elf::R_PPC64_TOC16_HA | elf::R_PPC64_TOC16_LO)
                | Elf(Sparc, elf::R_SPARC_PC22 | elf::R_SPARC_PC10)
        );
    };
    matches!(kind, X86PCRel4 | Aarch64AdrPrelPgHi21 | Aarch64AddAbsLo12Nc | RiscvPCRelHi20 | S390xPCRel32Dbl)
}

fn elf_type(kind: Reloc) -> Option<u32> {
    Some(match kind {
        ElfX86_64TlsGd => elf::R_X86_64_TLSGD,
        Arm32Call => elf::R_ARM_CALL,
        Arm64Call => elf::R_AARCH64_CALL26,
        Aarch64AdrPrelPgHi21 => elf::R_AARCH64_ADR_PREL_PG_HI21,
        Aarch64AddAbsLo12Nc => elf::R_AARCH64_ADD_ABS_LO12_NC,
        Aarch64AdrGotPage21 => elf::R_AARCH64_ADR_GOT_PAGE,
        Aarch64Ld64GotLo12Nc => elf::R_AARCH64_LD64_GOT_LO12_NC,
        Aarch64TlsDescAdrPage21 => elf::R_AARCH64_TLSDESC_ADR_PAGE21,
        Aarch64TlsDescLd64Lo12 => elf::R_AARCH64_TLSDESC_LD64_LO12,
        Aarch64TlsDescAddLo12 => elf::R_AARCH64_TLSDESC_ADD_LO12,
        Aarch64TlsDescCall => elf::R_AARCH64_TLSDESC_CALL,
        RiscvCallPlt => elf::R_RISCV_CALL_PLT,
        RiscvPCRelHi20 => elf::R_RISCV_PCREL_HI20,
        RiscvPCRelLo12I => elf::R_RISCV_PCREL_LO12_I,
        RiscvGotHi20 => elf::R_RISCV_GOT_HI20,
        RiscvTlsGdHi20 => elf::R_RISCV_TLS_GD_HI20,
        S390xPCRel32Dbl => elf::R_390_PC32DBL,
        S390xPLTRel32Dbl => elf::R_390_PLT32DBL,
        S390xTlsGd64 => elf::R_390_TLS_GD64,
        S390xTlsGdCall => elf::R_390_TLS_GDCALL,
        _ => return None,
    })
}

/// The type, and whether it is relative to the place.
fn macho_type(kind: Reloc) -> Option<(u8, bool)> {
    Some(match kind {
        MachOX86_64Tlv => (macho::X86_64_RELOC_TLV, true),
        Arm64Call => (macho::ARM64_RELOC_BRANCH26, true),
        Aarch64AdrPrelPgHi21 => (macho::ARM64_RELOC_PAGE21, true),
        Aarch64AddAbsLo12Nc => (macho::ARM64_RELOC_PAGEOFF12, false),
        Aarch64AdrGotPage21 => (macho::ARM64_RELOC_GOT_LOAD_PAGE21, true),
        Aarch64Ld64GotLo12Nc => (macho::ARM64_RELOC_GOT_LOAD_PAGEOFF12, false),
        MachOAarch64TlsAdrPage21 => (macho::ARM64_RELOC_TLVP_LOAD_PAGE21, true),
        MachOAarch64TlsAdrPageOff12 => (macho::ARM64_RELOC_TLVP_LOAD_PAGEOFF12, false),
        _ => return None,
    })
}

fn coff_type(kind: Reloc) -> Option<u16> {
    Some(match kind {
        Arm64Call => pe::IMAGE_REL_ARM64_BRANCH26,
        Aarch64AdrPrelPgHi21 => pe::IMAGE_REL_ARM64_PAGEBASE_REL21,
        Aarch64AddAbsLo12Nc => pe::IMAGE_REL_ARM64_PAGEOFFSET_12A,
        _ => return None,
    })
}
