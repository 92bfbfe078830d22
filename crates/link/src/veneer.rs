//! Jumps to any address, for the calls that cannot reach their callee.

use cranelift_codegen::binemit::Reloc::*;
use eyot_machine::code::ElfAbi;
use eyot_machine::code::RelocationKind::{self, Cranelift, Elf};
use object::elf::{R_ARM_JUMP24, R_SPARC_WPLT30};

use crate::power;

/// The room that any veneer fits.
pub(crate) const BYTES: u64 = 48;

/// If `kind` is a call's, code that jumps to the address which follows it. It changes only a register that the ABI
/// leaves to linkers.
pub(crate) fn code(kind: RelocationKind) -> Option<&'static [u8]> {
    Some(match kind {
        // jmp [rip]
        Cranelift(X86CallPCRel4 | X86CallPLTRel4) => b"\xff\x25\0\0\0\0",
        // ldr x16, #8; br x16
        Cranelift(Arm64Call) => b"\x50\0\0\x58\0\x02\x1f\xd6",
        // ldr pc, [pc, #-4]
        Cranelift(Arm32Call) | Elf(ElfAbi::Arm, R_ARM_JUMP24) => b"\x04\xf0\x1f\xe5",
        // auipc t6, 0; ld t6, 16(t6); jr t6; nop
        Cranelift(RiscvCallPlt) => b"\x97\x0f\0\0\x83\xbf\x0f\x01\x67\x80\x0f\0\x13\0\0\0",
        // lgrl %r1, .+8; br %r1
        Cranelift(S390xPLTRel32Dbl) => b"\xc4\x18\0\0\0\x04\x07\xf1",
        // mflr r0; bcl 20, 31, .+4; mflr r12; mtlr r0; ld r12, 24(r12); mtctr r12; bctr; nop
        power::BRANCH => {
            b"\xa6\x02\x08\x7c\x05\0\x9f\x42\xa6\x02\x88\x7d\xa6\x03\x08\x7c\
              \x18\0\x8c\xe9\xa6\x03\x89\x7d\x20\x04\x80\x4e\0\0\0\x60"
        }
        // rd %pc, %g1; ldx [%g1+16], %g1; jmp %g1; nop
        Elf(ElfAbi::Sparc, R_SPARC_WPLT30) => b"\x83\x41\x40\0\xc2\x58\x60\x10\x81\xc0\x40\0\x01\0\0\0",
        _ => return None,
    })
}
