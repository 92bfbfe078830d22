//! Relocations.

use cranelift_codegen::binemit::Reloc::Abs8;
use eyot_ir::Result;
use eyot_link::Linking;
use eyot_link::relocation::Field::*;
use eyot_link::relocation::Origin::*;
use eyot_link::relocation::Subject::*;
use eyot_link::relocation::{Relocation, low, signed};
use eyot_machine::code::RelocationKind::{self, Cranelift, Elf};
use object::Architecture;
use object::elf::*;

pub(crate) static LINKING: Linking =
    Linking { eh_frame_relocation: Some(R_SPARC_DISP32), ..Linking::elf(Architecture::Sparc64, relocation) };

/// `rd %pc, %g1; ldx [%g1+16], %g1; jmp %g1; nop`
const VENEER: &[u8] = b"\x83\x41\x40\0\xc2\x58\x60\x10\x81\xc0\x40\0\x01\0\0\0";

fn relocation(kind: RelocationKind) -> Option<Relocation> {
    let row = |subject, origin, bits| Relocation::new(subject, origin, Bits(bits));
    Some(match kind {
        Elf(R_SPARC_WPLT30) => row(Symbol, Place, call_field).veneer(VENEER),
        Elf(R_SPARC_PC22) => row(Symbol, Place, high_22).direct(),
        Elf(R_SPARC_PC10) => row(Symbol, Place, low::<10>).direct(),
        Elf(R_SPARC_HH22) => row(Symbol, Zero, |value| low::<22>(value >> 42)),
        Elf(R_SPARC_HM10) => row(Symbol, Zero, |value| low::<10>(value >> 32)),
        Elf(R_SPARC_LM22) => row(Symbol, Zero, |value| low::<22>(value >> 10)),
        Elf(R_SPARC_LO10) => row(Symbol, Zero, low::<10>),
        Elf(R_SPARC_GOT22) => row(GotEntry, Got, high_22),
        Elf(R_SPARC_GOT10) => row(GotEntry, Got, low::<10>),
        Elf(R_SPARC_TLS_GD_HI22) => row(TlsEntry, Got, high_22),
        Elf(R_SPARC_TLS_GD_LO10) => row(TlsEntry, Got, low::<10>),
        Elf(R_SPARC_TLS_GD_ADD) => Relocation::new(TlsEntry, Zero, Marker),
        Elf(R_SPARC_TLS_GD_CALL) => row(TlsResolver, Place, call_field),
        // Data may hold an address at an unaligned offset.
        Cranelift(Abs8) => Relocation::absolute(kind)?.elf(R_SPARC_UA64),
        _ => return Relocation::absolute(kind),
    })
}

fn call_field(distance: i64) -> Result<u32> {
    signed(distance >> 2, 30)
}

fn high_22(value: i64) -> Result<u32> {
    signed(value >> 10, 22)
}
