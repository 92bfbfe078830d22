//! Relocations, the ELF header, and ELFv2's two entry points.
//!
//! A function that needs the TOC computes it at its global entry point. A caller with the same TOC skips that code by
//! calling the local entry point.

use eyot_ir::Result;
use eyot_link::object::elf_header;
use eyot_link::relocation::Field::*;
use eyot_link::relocation::Origin::*;
use eyot_link::relocation::Subject::*;
use eyot_link::relocation::{Relocation, low, signed};
use eyot_link::{Linking, LocalEntry};
use eyot_machine::code::RelocationKind::{self, Elf};
use eyot_machine::definition::Definition;
use object::Architecture;
use object::elf::*;

/// The TOC base, from which code addresses its constants and GOT entries.
pub(crate) const TOC_SYMBOL: &str = ".TOC.";

const ELF_V2: u32 = 2;

pub(crate) static LINKING: Linking = Linking {
    header: |_, _| elf_header(ELF_V2),
    eh_frame_relocation: Some(R_PPC64_REL32),
    got_symbol: TOC_SYMBOL,
    local_entry: Some(LocalEntry {
        offset: local_entry,
        // The value 3 encodes a local entry offset of eight bytes.
        symbol_flags: 3 << STO_PPC64_LOCAL_BIT,
        restore_got_after: restore_toc_after,
    }),
    ..Linking::elf(Architecture::PowerPc64, relocation)
};

/// `mflr r0; bcl 20, 31, .+4; mflr r12; mtlr r0; ld r12, 24(r12); mtctr r12; bctr; nop`
const VENEER: &[u8] = b"\xa6\x02\x08\x7c\x05\0\x9f\x42\xa6\x02\x88\x7d\xa6\x03\x08\x7c\
                        \x18\0\x8c\xe9\xa6\x03\x89\x7d\x20\x04\x80\x4e\0\0\0\x60";

fn relocation(kind: RelocationKind) -> Option<Relocation> {
    let Elf(r_type) = kind else { return Relocation::absolute(kind) };
    let ha = |subject, origin| Relocation::new(subject, origin, Bits(high_adjusted));
    let lo = |subject, origin| Relocation::new(subject, origin, Bits(low::<16>));
    Some(match r_type {
        R_PPC64_REL24 => {
            Relocation::new(Symbol, Place, Bits(|value| Ok(signed(value >> 2, 24)? << 2))).veneer(VENEER)
        }
        R_PPC64_REL16_HA => ha(Symbol, Place),
        R_PPC64_REL16_LO => lo(Symbol, Place),
        R_PPC64_TOC16_HA => ha(Symbol, Got).direct(),
        R_PPC64_TOC16_LO => lo(Symbol, Got).direct(),
        R_PPC64_GOT16_HA => ha(GotEntry, Got),
        R_PPC64_GOT16_LO_DS => lo(GotEntry, Got),
        R_PPC64_GOT_TLSGD16_HA => ha(TlsEntry, Got),
        R_PPC64_GOT_TLSGD16_LO => lo(TlsEntry, Got),
        R_PPC64_TLSGD => Relocation::new(TlsEntry, Zero, Marker),
        _ => return None,
    })
}

/// `@ha`: the upper half, adjusted for the sign extension of the lower.
fn high_adjusted(value: i64) -> Result<u32> {
    signed((value + 0x8000) >> 16, 16)
}

fn local_entry(definition: &Definition) -> u64 {
    let first = definition.references.first();
    8 * u64::from(first.is_some_and(|first| (first.offset, first.kind) == (0, Elf(R_PPC64_REL16_HA))))
}

/// If `code` starts with a call, turns the `nop` after it into `ld r2, 24(r1)`.
fn restore_toc_after(code: &mut [u8]) {
    if code[0] & 1 == 1 {
        code[4..8].copy_from_slice(&0xe841_0018_u32.to_le_bytes());
    }
}
