//! Relocations and the ELF header.

mod ehabi;
#[cfg(test)]
mod thumb_test;

use cranelift_codegen::binemit::Reloc::Arm32Call;
use eyot_ir::{Error, ErrorKind, Result};
use eyot_link::Linking;
use eyot_link::object::elf_header;
use eyot_link::relocation::Field::*;
use eyot_link::relocation::Origin::*;
use eyot_link::relocation::Subject::*;
use eyot_link::relocation::{Relocation, low, signed};
use eyot_machine::code::RelocationKind::{self, Cranelift, Elf};
use object::Architecture;
use object::elf::*;

pub(crate) static LINKING: Linking = Linking {
    header: |_, _| elf_header(EF_ARM_EABI_VER5 | EF_ARM_ABI_FLOAT_HARD),
    eh_frame_relocation: Some(R_ARM_REL32),
    has_implicit_addends: true,
    complete: ehabi::complete,
    serialize: ehabi::serialize,
    ..Linking::elf(Architecture::Arm, relocation)
};

/// `ldr pc, [pc, #-4]`
const VENEER: &[u8] = b"\x04\xf0\x1f\xe5";

fn relocation(kind: RelocationKind) -> Option<Relocation> {
    let branch = Relocation::new(Symbol, Place, Bits(branch_field)).veneer(VENEER);
    let word = |subject| Relocation::new(subject, Place, Bits(low::<32>));
    Some(match kind {
        Cranelift(Arm32Call) => branch.elf(R_ARM_CALL),
        Elf(R_ARM_JUMP24) => branch,
        Elf(R_ARM_REL32) => word(Symbol).direct(),
        Elf(R_ARM_GOT_PREL) => word(GotEntry),
        Elf(R_ARM_TLS_GD32) => word(TlsEntry),
        _ => return Relocation::absolute(kind),
    })
}

/// `b` and `bl` cannot switch to Thumb, whose addresses are odd. A veneer can.
fn branch_field(distance: i64) -> Result<u32> {
    if distance % 4 != 0 {
        return Err(Error::new(ErrorKind::Unsupported, "a branch reaches only A32 code"));
    }
    signed(distance >> 2, 24)
}
