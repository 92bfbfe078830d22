//! Relocations.

use cranelift_codegen::binemit::Reloc::*;
use eyot_ir::Result;
use eyot_link::Linking;
use eyot_link::object::elf_header;
use eyot_link::relocation::Field::*;
use eyot_link::relocation::Origin::*;
use eyot_link::relocation::Subject::*;
use eyot_link::relocation::{Relocation, set_bits, signed};
use eyot_machine::code::RelocationKind::{self, Cranelift};
use object::elf::*;

pub(crate) static LINKING: Linking = Linking {
    header: |_, features| {
        elf_header(EF_RISCV_FLOAT_ABI_DOUBLE | if features.contains(&"has_zca") { EF_RISCV_RVC } else { 0 })
    },
    eh_frame_relocation: Some(R_RISCV_32_PCREL),
    ..Linking::elf(object::Architecture::Riscv64, relocation)
};

/// `auipc t6, 0; ld t6, 16(t6); jr t6; nop`
const VENEER: &[u8] = b"\x97\x0f\0\0\x83\xbf\x0f\x01\x67\x80\x0f\0\x13\0\0\0";

fn relocation(kind: RelocationKind) -> Option<Relocation> {
    let auipc = |subject| Relocation::new(subject, HighPart, Bits(high_20));
    Some(match kind {
        Cranelift(RiscvCallPlt) => {
            Relocation::new(Symbol, Place, Bytes(8, patch_pair)).veneer(VENEER).elf(R_RISCV_CALL_PLT)
        }
        Cranelift(RiscvPCRelHi20) => auipc(Symbol).direct().elf(R_RISCV_PCREL_HI20),
        Cranelift(RiscvGotHi20) => auipc(GotEntry).elf(R_RISCV_GOT_HI20),
        Cranelift(RiscvTlsGdHi20) => auipc(TlsEntry).elf(R_RISCV_TLS_GD_HI20),
        Cranelift(RiscvPCRelLo12I) => {
            Relocation::new(Symbol, LowPart, Bits(low_12)).elf(R_RISCV_PCREL_LO12_I)
        }
        _ => return Relocation::absolute(kind),
    })
}

/// Adjusted for the sign extension of the low 12 bits.
fn high_20(distance: i64) -> Result<u32> {
    Ok(signed((distance + 0x800) >> 12, 20)? << 12)
}

fn low_12(distance: i64) -> Result<u32> {
    Ok((distance as u32) << 20)
}

/// An `auipc`, and an instruction with a 12-bit immediate.
pub(crate) fn patch_pair(code: &mut [u8], distance: i64) -> Result<()> {
    set_bits(code, high_20(distance)?.to_le_bytes());
    set_bits(&mut code[4..], low_12(distance)?.to_le_bytes());
    Ok(())
}
