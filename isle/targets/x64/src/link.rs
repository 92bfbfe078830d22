//! Relocations and object formats, for both engines.

use cranelift_codegen::binemit::Reloc::*;
use eyot_link::relocation::Field::*;
use eyot_link::relocation::Origin::*;
use eyot_link::relocation::Subject::*;
use eyot_link::relocation::{Relocation, signed};
use eyot_link::{Linking, WindowsTables};
use eyot_machine::code::RelocationKind::{self, Cranelift};
use object::RelocationEncoding::{Generic, X86Branch};
use object::RelocationKind::{GotRelative, Relative};
use object::{Architecture, elf, macho, pe};

use crate::windows_unwind;

pub(crate) static LINKING: Linking =
    Linking::elf(Architecture::X86_64, relocation).with_macho_and_coff(WindowsTables {
        encode: windows_unwind::encode,
        has_end_address: true,
        handler_bits: HANDLER_FLAGS,
    });

/// `UNW_FLAG_EHANDLER` and `UNW_FLAG_UHANDLER`: the handler takes part in both the search and the unwinding.
const HANDLER_FLAGS: u32 = 3 << 3;

/// `jmp [rip]`
const VENEER: &[u8] = b"\xff\x25\0\0\0\0";

fn relocation(kind: RelocationKind) -> Option<Relocation> {
    let rel32 = |subject| Relocation::new(subject, Place, Word(|value| signed(value, 32)));
    Some(match kind {
        Cranelift(X86PCRel4) => rel32(Symbol).direct().generic(Relative, Generic, 32),
        Cranelift(X86CallPCRel4 | X86CallPLTRel4) => {
            rel32(Symbol).veneer(VENEER).generic(Relative, X86Branch, 32)
        }
        Cranelift(X86GOTPCRel4) => {
            rel32(GotEntry).generic(GotRelative, Generic, 32).coff(pe::IMAGE_REL_AMD64_REL32)
        }
        Cranelift(ElfX86_64TlsGd) => rel32(TlsEntry).elf(elf::R_X86_64_TLSGD),
        Cranelift(MachOX86_64Tlv) => {
            Relocation::new(TlsSymbol, Place, LinkerOnly).macho(macho::X86_64_RELOC_TLV)
        }
        Cranelift(X86SecRel) => Relocation::new(TlsSymbol, Zero, LinkerOnly).coff(pe::IMAGE_REL_AMD64_SECREL),
        _ => return Relocation::absolute(kind),
    })
}
