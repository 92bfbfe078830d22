//! The ELF relocations of the machines that Cranelift has no names for.

use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::code::ElfAbi;
use object::elf::*;

/// What a relocation refers to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    Symbol,
    /// The symbol's entry in the table of addresses.
    Entry,
    /// That of a thread-local symbol.
    ThreadEntry,
    /// It names a thread-local symbol, and refers to `__tls_get_addr`.
    Resolver,
}

/// What its value counts from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Zero,
    Place,
    /// The base of the table of addresses.
    Table,
}

pub(crate) struct Recipe {
    pub subject: Subject,
    pub origin: Origin,
    /// The bits that a value sets in the four bytes at the place.
    pub field: fn(i64) -> Result<u32>,
}

pub(crate) fn recipe(abi: ElfAbi, r_type: u32) -> Option<Recipe> {
    use ElfAbi::*;
    use Origin::*;
    use Subject::*;
    let (subject, origin, field): (_, _, fn(i64) -> Result<u32>) = match (abi, r_type) {
        (Arm, R_ARM_JUMP24) => (Symbol, Place, arm_branch),
        (Arm, R_ARM_REL32) => (Symbol, Place, low::<32>),
        (Arm, R_ARM_GOT_PREL) => (Entry, Place, low::<32>),
        (Arm, R_ARM_TLS_GD32) => (ThreadEntry, Place, low::<32>),

        (Power, R_PPC64_REL24) => (Symbol, Place, |value| Ok(signed(value >> 2, 24)? << 2)),
        (Power, R_PPC64_REL16_HA) => (Symbol, Place, high_adjusted),
        (Power, R_PPC64_REL16_LO) => (Symbol, Place, low::<16>),
        (Power, R_PPC64_TOC16_HA) => (Symbol, Table, high_adjusted),
        (Power, R_PPC64_TOC16_LO) => (Symbol, Table, low::<16>),
        (Power, R_PPC64_GOT16_HA) => (Entry, Table, high_adjusted),
        (Power, R_PPC64_GOT16_LO_DS) => (Entry, Table, low::<16>),
        (Power, R_PPC64_GOT_TLSGD16_HA) => (ThreadEntry, Table, high_adjusted),
        (Power, R_PPC64_GOT_TLSGD16_LO) => (ThreadEntry, Table, low::<16>),
        (Power, R_PPC64_TLSGD) | (Sparc, R_SPARC_TLS_GD_ADD) => (ThreadEntry, Zero, |_| Ok(0)),

        (Sparc, R_SPARC_WPLT30) => (Symbol, Place, |value| signed(value >> 2, 30)),
        (Sparc, R_SPARC_TLS_GD_CALL) => (Resolver, Place, |value| signed(value >> 2, 30)),
        (Sparc, R_SPARC_PC22) => (Symbol, Place, high_22),
        (Sparc, R_SPARC_PC10) => (Symbol, Place, low::<10>),
        (Sparc, R_SPARC_HH22) => (Symbol, Zero, |value| low::<22>(value >> 42)),
        (Sparc, R_SPARC_HM10) => (Symbol, Zero, |value| low::<10>(value >> 32)),
        (Sparc, R_SPARC_LM22) => (Symbol, Zero, |value| low::<22>(value >> 10)),
        (Sparc, R_SPARC_LO10) => (Symbol, Zero, low::<10>),
        (Sparc, R_SPARC_GOT22) => (Entry, Table, high_22),
        (Sparc, R_SPARC_GOT10) => (Entry, Table, low::<10>),
        (Sparc, R_SPARC_TLS_GD_HI22) => (ThreadEntry, Table, high_22),
        (Sparc, R_SPARC_TLS_GD_LO10) => (ThreadEntry, Table, low::<10>),
        _ => return None,
    };
    Some(Recipe { subject, origin, field })
}

/// The low `bits` bits of `value`, which must hold all of it.
pub(crate) fn signed(value: i64, bits: u32) -> Result<u32> {
    if !matches!(value >> (bits - 1), 0 | -1) {
        return Err(Error::new(ErrorKind::Limit, format!("it is too far away for a {bits}-bit reference")));
    }
    Ok(value as u32 & u32::MAX >> (32 - bits))
}

/// `b` and `bl` cannot change to Thumb, whose addresses are odd. A veneer can.
pub(crate) fn arm_branch(distance: i64) -> Result<u32> {
    if distance % 4 != 0 {
        return Err(Error::new(ErrorKind::Unsupported, "a branch reaches only A32 code"));
    }
    signed(distance >> 2, 24)
}

fn low<const BITS: u32>(value: i64) -> Result<u32> {
    Ok(value as u32 & u32::MAX >> (32 - BITS))
}

/// The upper half, where the lower is added with its sign.
fn high_adjusted(value: i64) -> Result<u32> {
    signed((value + 0x8000) >> 16, 16)
}

fn high_22(value: i64) -> Result<u32> {
    signed(value >> 10, 22)
}
