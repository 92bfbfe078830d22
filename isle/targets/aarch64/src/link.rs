//! Relocations and object formats, for both engines.

use cranelift_codegen::binemit::Reloc::*;
use eyot_ir::Result;
use eyot_link::relocation::Field::*;
use eyot_link::relocation::Origin::*;
use eyot_link::relocation::Subject::*;
use eyot_link::relocation::{Relocation, signed};
use eyot_link::{Linking, WindowsTables};
use eyot_machine::code::RelocationKind::{self, Coff, Cranelift};
use object::Architecture;
use object::elf::*;
use object::macho::*;
use object::pe::*;

use crate::windows_unwind;

pub(crate) static LINKING: Linking = Linking {
    gnu_property,
    ..Linking::elf(Architecture::Aarch64, relocation).with_macho_and_coff(WindowsTables {
        encode: windows_unwind::encode,
        has_end_address: false,
        handler_bits: X_BIT,
    })
};

/// In the header of an `.xdata` record: exception data follows the unwind codes.
const X_BIT: u32 = 1 << 20;

/// A linker turns on BTI for a program only if every object has this note.
fn gnu_property(features: &[&str]) -> Option<(u32, u32)> {
    let bits = [
        ("use_bti", GNU_PROPERTY_AARCH64_FEATURE_1_BTI),
        ("sign_return_address", GNU_PROPERTY_AARCH64_FEATURE_1_PAC),
    ];
    let value = bits.into_iter().filter(|(name, _)| features.contains(name)).map(|(_, bit)| bit).sum();
    (value != 0).then_some((GNU_PROPERTY_AARCH64_FEATURE_1_AND, value))
}

/// `ldr x16, #8; br x16`
const VENEER: &[u8] = b"\x50\0\0\x58\0\x02\x1f\xd6";

fn relocation(kind: RelocationKind) -> Option<Relocation> {
    let named = match kind {
        Cranelift(named) => named,
        Coff(IMAGE_REL_ARM64_SECREL_HIGH12A | IMAGE_REL_ARM64_SECREL_LOW12A) => {
            return Some(Relocation::new(TlsSymbol, Zero, LinkerOnly));
        }
        _ => return None,
    };
    let adrp = |subject| Relocation::new(subject, Page, Bits(page_field));
    let add = |subject| Relocation::new(subject, Zero, Bits(|value| Ok((value as u32 & 0xfff) << 10)));
    let ldr = |subject| Relocation::new(subject, Zero, Bits(|value| Ok((value as u32 & 0xff8) << 7)));
    Some(match named {
        Arm64Call => Relocation::new(Symbol, Place, Bits(|value| signed(value >> 2, 26)))
            .veneer(VENEER)
            .elf(R_AARCH64_CALL26)
            .macho(ARM64_RELOC_BRANCH26)
            .coff(IMAGE_REL_ARM64_BRANCH26),
        Aarch64AdrPrelPgHi21 => adrp(Symbol)
            .direct()
            .elf(R_AARCH64_ADR_PREL_PG_HI21)
            .macho(ARM64_RELOC_PAGE21)
            .coff(IMAGE_REL_ARM64_PAGEBASE_REL21),
        Aarch64AddAbsLo12Nc => add(Symbol)
            .direct()
            .elf(R_AARCH64_ADD_ABS_LO12_NC)
            .macho(ARM64_RELOC_PAGEOFF12)
            .coff(IMAGE_REL_ARM64_PAGEOFFSET_12A),
        Aarch64AdrGotPage21 => adrp(GotEntry)
            .elf(R_AARCH64_ADR_GOT_PAGE)
            .macho(ARM64_RELOC_GOT_LOAD_PAGE21)
            .coff(IMAGE_REL_ARM64_PAGEBASE_REL21),
        Aarch64Ld64GotLo12Nc => ldr(GotEntry)
            .elf(R_AARCH64_LD64_GOT_LO12_NC)
            .macho(ARM64_RELOC_GOT_LOAD_PAGEOFF12)
            .coff(IMAGE_REL_ARM64_PAGEOFFSET_12L),
        Aarch64TlsDescAdrPage21 => adrp(TlsEntry).elf(R_AARCH64_TLSDESC_ADR_PAGE21),
        Aarch64TlsDescLd64Lo12 => ldr(TlsEntry).elf(R_AARCH64_TLSDESC_LD64_LO12),
        Aarch64TlsDescAddLo12 => add(TlsEntry).elf(R_AARCH64_TLSDESC_ADD_LO12),
        Aarch64TlsDescCall => Relocation::new(TlsSymbol, Zero, Marker).elf(R_AARCH64_TLSDESC_CALL),
        MachOAarch64TlsAdrPage21 => {
            Relocation::new(TlsSymbol, Page, LinkerOnly).macho(ARM64_RELOC_TLVP_LOAD_PAGE21)
        }
        MachOAarch64TlsAdrPageOff12 => {
            Relocation::new(TlsSymbol, Zero, LinkerOnly).macho(ARM64_RELOC_TLVP_LOAD_PAGEOFF12)
        }
        _ => return Relocation::absolute(kind),
    })
}

/// The split immediate of `adrp`.
fn page_field(distance: i64) -> Result<u32> {
    let pages = signed(distance >> 12, 21)?;
    Ok((pages & 3) << 29 | (pages >> 2) << 5)
}
