//! A section that `gimli` writes, with the relocations that it asks for.

use gimli::RunTimeEndian;
use gimli::write::{EndianVec, RelocateWriter, Relocation};
use object::{RelocationEncoding, RelocationFlags, RelocationKind};

#[derive(Clone)]
pub(super) struct Relocated {
    pub bytes: EndianVec<RunTimeEndian>,
    pub relocations: Vec<Relocation>,
}

impl Relocated {
    pub fn new(byte_order: RunTimeEndian) -> Self {
        Self { bytes: EndianVec::new(byte_order), relocations: Vec::new() }
    }
}

impl RelocateWriter for Relocated {
    type Writer = EndianVec<RunTimeEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

/// A relocation of `size` bits, which the `object` crate translates for the format.
pub(super) fn generic(kind: RelocationKind, size: u8) -> RelocationFlags {
    RelocationFlags::Generic { kind, encoding: RelocationEncoding::Generic, size }
}
