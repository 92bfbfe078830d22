//! Fills in relocations.

use cranelift_codegen::binemit::Reloc::{self, *};
use eyot_ir::{Error, Result};
use eyot_machine::code::RelocationKind::{self, Cranelift, Elf};

use crate::recipes::{Origin, Recipe, Subject, arm_branch, recipe, signed};
use crate::unsupported;

/// How many bytes a relocation needs to have at its offset.
pub fn patched_bytes(kind: Reloc) -> u32 {
    if matches!(kind, Abs8 | S390xTlsGd64 | RiscvCallPlt) { 8 } else { 4 }
}

pub(crate) fn recipe_of(kind: RelocationKind) -> Option<Recipe> {
    if let Elf(abi, r_type) = kind { recipe(abi, r_type) } else { None }
}

pub(crate) fn subject_of(kind: RelocationKind) -> Subject {
    recipe_of(kind).map_or(Subject::Symbol, |recipe| recipe.subject)
}

pub fn is_thread_local(kind: RelocationKind) -> bool {
    let Cranelift(kind) = kind else {
        return matches!(subject_of(kind), Subject::ThreadEntry | Subject::Resolver);
    };
    matches!(
        kind,
        ElfX86_64TlsGd
            | MachOX86_64Tlv
            | X86SecRel
            | MachOAarch64TlsAdrPage21
            | MachOAarch64TlsAdrPageOff12
            | Aarch64TlsDescAdrPage21
            | Aarch64TlsDescLd64Lo12
            | Aarch64TlsDescAddLo12
            | Aarch64TlsDescCall
            | RiscvTlsGdHi20
            | S390xTlsGd64
            | S390xTlsGdCall
    )
}

/// Whether the relocation refers to a table entry for its symbol, and not to the symbol.
///
/// An entry is two words. The first is the symbol's address, or for a thread-local symbol the resolver's; the
/// second is the symbol's address.
pub(crate) fn uses_table(kind: RelocationKind) -> bool {
    let Cranelift(kind) = kind else {
        return matches!(subject_of(kind), Subject::Entry | Subject::ThreadEntry);
    };
    matches!(
        kind,
        X86GOTPCRel4
            | ElfX86_64TlsGd
            | Aarch64AdrGotPage21
            | Aarch64Ld64GotLo12Nc
            | Aarch64TlsDescAdrPage21
            | Aarch64TlsDescLd64Lo12
            | Aarch64TlsDescAddLo12
            | RiscvGotHi20
            | RiscvTlsGdHi20
            | S390xTlsGd64
    )
}

/// Makes the start of `code`, which is at address `place`, refer to address `value`.
///
/// The low half of a RISC-V address takes the `place` and `value` of its high half. For a relocation that counts
/// from the table of addresses, `place` is the table's base.
pub(crate) fn apply(
    kind: RelocationKind,
    code: &mut [u8],
    place: u64,
    value: u64,
    is_big_endian: bool,
) -> Result<()> {
    if let Cranelift(kind) = kind {
        return apply_named(kind, code, place, value, is_big_endian);
    }
    let Recipe { origin, field, .. } = recipe_of(kind).ok_or_else(|| not_in_memory(kind))?;
    let bits = field(value.wrapping_sub(if origin == Origin::Zero { 0 } else { place }).cast_signed())?;
    set_bits(code, if is_big_endian { bits.swap_bytes() } else { bits });
    Ok(())
}

fn apply_named(kind: Reloc, code: &mut [u8], place: u64, value: u64, is_big_endian: bool) -> Result<()> {
    let distance = value.wrapping_sub(place).cast_signed();
    let low_12 = value as u32 & 0xfff;
    match kind {
        Abs8 | S390xTlsGd64 if is_big_endian => code[..8].copy_from_slice(&value.to_be_bytes()),
        Abs8 => code[..8].copy_from_slice(&value.to_le_bytes()),
        X86PCRel4 | X86CallPCRel4 | X86CallPLTRel4 | X86GOTPCRel4 | ElfX86_64TlsGd => {
            code[..4].copy_from_slice(&signed(distance, 32)?.to_le_bytes());
        }
        S390xPCRel32Dbl | S390xPLTRel32Dbl => {
            code[..4].copy_from_slice(&signed(distance >> 1, 32)?.to_be_bytes())
        }
        Abs4 if is_big_endian => code[..4].copy_from_slice(&(value as u32).to_be_bytes()),
        Abs4 => code[..4].copy_from_slice(&(value as u32).to_le_bytes()),
        Arm32Call => set_bits(code, arm_branch(distance)?),
        Arm64Call => set_bits(code, signed(distance >> 2, 26)?),
        Aarch64AdrPrelPgHi21 | Aarch64AdrGotPage21 | Aarch64TlsDescAdrPage21 => {
            let pages = signed((value >> 12).wrapping_sub(place >> 12).cast_signed(), 21)?;
            set_bits(code, (pages & 3) << 29 | (pages >> 2) << 5);
        }
        Aarch64AddAbsLo12Nc | Aarch64TlsDescAddLo12 => set_bits(code, low_12 << 10),
        Aarch64Ld64GotLo12Nc | Aarch64TlsDescLd64Lo12 => set_bits(code, (low_12 >> 3) << 10),
        RiscvPCRelHi20 | RiscvGotHi20 | RiscvTlsGdHi20 => {
            set_bits(code, signed((distance + 0x800) >> 12, 20)? << 12)
        }
        RiscvPCRelLo12I => set_bits(code, (distance as u32) << 20),
        RiscvCallPlt => {
            apply_named(RiscvPCRelHi20, code, place, value, is_big_endian)?;
            apply_named(RiscvPCRelLo12I, &mut code[4..], place, value, is_big_endian)?;
        }
        PulleyPcRel => add_pulley_offset(code, distance)?,
        // These only mark a call, for a linker that would remove it.
        Aarch64TlsDescCall | S390xTlsGdCall => {}
        _ => return Err(not_in_memory(Cranelift(kind))),
    }
    Ok(())
}

/// Pulley counts from the start of the instruction, and the field holds its own offset from there.
pub(crate) fn add_pulley_offset(code: &mut [u8], distance: i64) -> Result<()> {
    let offset = i32::from_le_bytes(std::array::from_fn(|index| code[index]));
    code[..4].copy_from_slice(&signed(distance + i64::from(offset), 32)?.to_le_bytes());
    Ok(())
}

/// Sets bits in a little-endian instruction.
fn set_bits(code: &mut [u8], bits: u32) {
    code.iter_mut().zip(bits.to_le_bytes()).for_each(|(byte, bits)| *byte |= bits);
}

fn not_in_memory(kind: RelocationKind) -> Error {
    unsupported(format!("a relocation of kind {kind:?} needs an object file and a linker"))
}
