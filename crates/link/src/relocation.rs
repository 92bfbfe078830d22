//! Describes a kind of relocation: what it refers to, how to patch it, and its type in each object format.

use cranelift_codegen::binemit::Reloc;
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::code::RelocationKind::{self, Coff, Cranelift, Elf};
use object::{BinaryFormat, RelocationEncoding, RelocationFlags};

/// What a relocation refers to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Symbol,
    /// The symbol's GOT entry.
    GotEntry,
    /// A thread-local symbol itself.
    TlsSymbol,
    /// A thread-local symbol's GOT entry. For in-memory linking it has two words: the resolver's address
    /// and the symbol's.
    TlsEntry,
    /// `__tls_get_addr`, although the relocation names a thread-local symbol.
    TlsResolver,
}

/// What a relocation's value is relative to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Zero,
    /// The address of the relocated field.
    Place,
    /// The 4 KiB page of the field. The target is rounded down to its page too.
    Page,
    /// The base of the GOT.
    Got,
    /// Like `Place`, for the high part of an address that a `LowPart` relocation completes.
    HighPart,
    /// The relocation points at a `HighPart` relocation, and takes its value from there.
    LowPart,
}

/// How a value is written to the relocated field.
#[derive(Clone, Copy)]
pub enum Field {
    /// The function's result is ORed into a 32-bit instruction.
    Bits(fn(i64) -> Result<u32>),
    /// The function's result replaces a 32-bit word.
    Word(fn(i64) -> Result<u32>),
    /// The value replaces a 64-bit word.
    DoubleWord,
    /// The function patches the given number of bytes.
    Bytes(u32, fn(&mut [u8], i64) -> Result<()>),
    /// Nothing is written. The relocation marks an instruction that a linker may relax.
    Marker,
    /// Only a system linker can resolve the relocation.
    LinkerOnly,
}

/// How the object writer handles a relocation against an undefined symbol.
#[derive(Clone, Copy)]
pub enum Import {
    Same,
    /// A relocation against a function becomes this kind, which goes through the PLT.
    ThroughPlt(Reloc),
    /// No object format has the relocation, so the writer resolves it. An undefined symbol is an error with this reason.
    Refused(&'static str),
}

/// One row of a target's table of relocations.
#[derive(Clone, Copy)]
pub struct Relocation {
    pub(crate) subject: Subject,
    pub(crate) origin: Origin,
    field: Field,
    pub(crate) is_direct: bool,
    pub(crate) veneer: Option<&'static [u8]>,
    pub(crate) import: Import,
    elf: Option<RelocationFlags>,
    macho: Option<RelocationFlags>,
    coff: Option<RelocationFlags>,
}

impl Relocation {
    pub fn new(subject: Subject, origin: Origin, field: Field) -> Self {
        let (veneer, elf, macho, coff) = (None, None, None, None);
        Self { subject, origin, field, is_direct: false, veneer, import: Import::Same, elf, macho, coff }
    }

    /// The absolute-address relocations, which every machine supports in data.
    pub fn absolute(kind: RelocationKind) -> Option<Self> {
        let (field, bits) = match kind {
            Cranelift(Reloc::Abs4) => (Field::Word(low::<32>), 32),
            Cranelift(Reloc::Abs8) => (Field::DoubleWord, 64),
            _ => return None,
        };
        let row = Self::new(Subject::Symbol, Origin::Zero, field);
        Some(row.generic(object::RelocationKind::Absolute, RelocationEncoding::Generic, bits))
    }

    /// Marks the relocation as a position-independent reference to the symbol itself, with no GOT or PLT in between. A
    /// shared library cannot have such a relocation against a preemptible symbol.
    pub fn direct(self) -> Self {
        Self { is_direct: true, ..self }
    }

    /// Marks the relocation as a call, with `code` as its veneer. The veneer jumps to the address stored after it, and
    /// clobbers only a register that the ABI reserves for linkers.
    pub fn veneer(self, code: &'static [u8]) -> Self {
        Self { veneer: Some(code), ..self }
    }

    pub fn import(self, import: Import) -> Self {
        Self { import, ..self }
    }

    /// Sets the relocation's type for every format, in the `object` crate's generic terms.
    pub fn generic(self, kind: object::RelocationKind, encoding: RelocationEncoding, size: u8) -> Self {
        let flags = Some(RelocationFlags::Generic { kind, encoding, size });
        Self { elf: flags, macho: flags, coff: flags, ..self }
    }

    /// Sets the relocation's ELF type. A [`RelocationKind::Elf`] carries its own.
    pub fn elf(self, r_type: u32) -> Self {
        Self { elf: Some(RelocationFlags::Elf { r_type }), ..self }
    }

    pub fn macho(self, r_type: u8) -> Self {
        let r_pcrel = self.origin != Origin::Zero;
        Self { macho: Some(RelocationFlags::MachO { r_type, r_pcrel, r_length: 2 }), ..self }
    }

    pub fn coff(self, typ: u16) -> Self {
        Self { coff: Some(RelocationFlags::Coff { typ }), ..self }
    }

    /// The size of the relocated field.
    pub fn bytes(&self) -> u32 {
        match self.field {
            Field::DoubleWord => 8,
            Field::Bytes(count, _) => count,
            _ => 4,
        }
    }

    pub(crate) fn is_bit_field(&self) -> bool {
        matches!(self.field, Field::Bits(_))
    }

    pub fn is_thread_local(&self) -> bool {
        matches!(self.subject, Subject::TlsSymbol | Subject::TlsEntry | Subject::TlsResolver)
    }

    pub fn uses_got(&self) -> bool {
        matches!(self.subject, Subject::GotEntry | Subject::TlsEntry)
    }

    pub(crate) fn flags(&self, kind: RelocationKind, format: BinaryFormat) -> Option<RelocationFlags> {
        match (kind, format) {
            (Elf(r_type), _) => Some(RelocationFlags::Elf { r_type }),
            (Coff(typ), _) => Some(RelocationFlags::Coff { typ }),
            (_, BinaryFormat::Elf) => self.elf,
            (_, BinaryFormat::MachO) => self.macho,
            _ => self.coff,
        }
    }

    /// Writes `value`, which is already relative to the origin, at the start of `code`.
    pub(crate) fn patch(
        &self,
        kind: RelocationKind,
        code: &mut [u8],
        value: i64,
        is_big_endian: bool,
    ) -> Result<()> {
        let word = |bits: u32| if is_big_endian { bits.to_be_bytes() } else { bits.to_le_bytes() };
        match self.field {
            Field::Bits(bits) => set_bits(code, word(bits(value)?)),
            Field::Word(bits) => code[..4].copy_from_slice(&word(bits(value)?)),
            Field::DoubleWord if is_big_endian => code[..8].copy_from_slice(&value.to_be_bytes()),
            Field::DoubleWord => code[..8].copy_from_slice(&value.to_le_bytes()),
            Field::Bytes(_, patch) => patch(code, value)?,
            Field::Marker => {}
            Field::LinkerOnly => return Err(needs_linker(kind)),
        }
        Ok(())
    }
}

pub(crate) fn needs_linker(kind: RelocationKind) -> Error {
    crate::unsupported(format!("a relocation of kind {kind:?} needs an object file and a linker"))
}

pub fn set_bits(code: &mut [u8], bits: [u8; 4]) {
    code.iter_mut().zip(bits).for_each(|(byte, bits)| *byte |= bits);
}

/// Encodes `value` as a signed field of `bits` bits, or returns an error if it does not fit.
pub fn signed(value: i64, bits: u32) -> Result<u32> {
    if !matches!(value >> (bits - 1), 0 | -1) {
        return Err(Error::new(ErrorKind::Limit, format!("it is too far away for a {bits}-bit reference")));
    }
    Ok(value as u32 & u32::MAX >> (32 - bits))
}

/// The low bits of `value`, with no check for overflow.
pub fn low<const BITS: u32>(value: i64) -> Result<u32> {
    Ok(value as u32 & u32::MAX >> (32 - BITS))
}
