//! The address space.

use cranelift_codegen::ir::Type;

use crate::Bytes;

/// Buffers and stack slots, in address order with gaps between them, so that an overrun reaches no other region.
pub(crate) struct Memory {
    start: u64,
    regions: Vec<(u64, Bytes)>,
}

impl Memory {
    const GAP: u64 = 4096;

    pub fn new(pointer: Type) -> Self {
        // Start above 2^32, so that a 64-bit address that loses its high half is out of bounds.
        Self { start: if pointer.bits() == 64 { 0x7a_8000_0000 } else { 0x8000_0000 }, regions: Vec::new() }
    }

    fn end(&self) -> u64 {
        self.regions.last().map_or(self.start, |(base, bytes)| base + bytes.bits.len() as u64 + Self::GAP)
    }

    /// How much of the address space is taken.
    pub fn extent(&self) -> u64 {
        self.end() - self.start
    }

    pub fn allocate(&mut self, contents: Bytes, alignment: u64) -> u64 {
        let base = self.end().next_multiple_of(alignment);
        self.regions.push((base, contents));
        base
    }

    /// A point that [`Self::release`] can return to.
    pub fn mark(&self) -> usize {
        self.regions.len()
    }

    pub fn release(&mut self, mark: usize) {
        self.regions.truncate(mark);
    }

    /// The region that holds all `len` bytes at `address`, and their offset in it.
    pub fn locate(&mut self, address: u64, len: u64) -> Option<(&mut Bytes, usize)> {
        let index = self.regions.partition_point(|&(base, _)| base <= address).checked_sub(1)?;
        let (base, bytes) = &mut self.regions[index];
        let offset = address - *base;
        (offset.checked_add(len)? <= bytes.bits.len() as u64).then_some((bytes, offset as usize))
    }
}
