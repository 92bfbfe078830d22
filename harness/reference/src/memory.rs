//! Byte strings, and the address space made of them.

use std::ops::Range;

use cranelift_codegen::ir::{Endianness, Type};

use crate::{Datum, Lane};

/// The contents of a buffer, with the bits that CLIF leaves open.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bytes {
    /// The bits that are certainly set.
    pub bits: Vec<u8>,
    /// The bits that may have either value. They are clear in `bits`.
    pub free: Vec<u8>,
}

impl Bytes {
    /// Contents with no free bit.
    pub fn exact(bytes: &[u8]) -> Self {
        Self { bits: bytes.to_vec(), free: vec![0; bytes.len()] }
    }

    pub(crate) fn unspecified(len: usize) -> Self {
        Self { bits: vec![0; len], free: vec![u8::MAX; len] }
    }

    /// The offset of the first byte of `actual`, which is as long, that these contents rule out.
    pub fn first_difference(&self, actual: &[u8]) -> Option<usize> {
        assert_eq!(self.bits.len(), actual.len());
        first_set(
            self.bits
                .iter()
                .zip(&self.free)
                .zip(actual)
                .map(|((bits, free), actual)| (bits ^ actual) & !free),
        )
    }

    /// The offset of the first byte where `other` may hold something that these contents rule out.
    pub fn first_excess(&self, other: &Self) -> Option<usize> {
        let looser = first_set(self.free.iter().zip(&other.free).map(|(own, other)| other & !own));
        self.first_difference(&other.bits).into_iter().chain(looser).min()
    }

    /// The value at `offset`. Lane 0 comes first in either byte order.
    pub fn read(&self, offset: usize, ty: Type, order: Endianness) -> Datum {
        let size = ty.lane_type().bytes() as usize;
        let number = |bytes: &[u8]| match order {
            Endianness::Little => bytes.iter().rfold(0, |high, &byte| high << 8 | u128::from(byte)),
            Endianness::Big => bytes.iter().fold(0, |high, &byte| high << 8 | u128::from(byte)),
        };
        Datum::from_fn(ty, |index| {
            let at = offset + index * size;
            Lane { bits: number(&self.bits[at..at + size]), free: number(&self.free[at..at + size]) }
        })
    }

    pub(crate) fn write(&mut self, offset: usize, datum: &Datum, order: Endianness) {
        let size = datum.ty().lane_type().bytes() as usize;
        let put = |bytes: &mut [u8], number: u128| match order {
            Endianness::Little => bytes.copy_from_slice(&number.to_le_bytes()[..size]),
            Endianness::Big => bytes.copy_from_slice(&number.to_be_bytes()[16 - size..]),
        };
        for (index, lane) in datum.lanes().iter().enumerate() {
            let at = offset + index * size;
            put(&mut self.bits[at..at + size], lane.bits);
            put(&mut self.free[at..at + size], lane.free);
        }
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        Self { bits: self.bits[range.clone()].to_vec(), free: self.free[range].to_vec() }
    }

    pub(crate) fn overwrite(&mut self, offset: usize, source: &Self) {
        self.bits[offset..][..source.bits.len()].copy_from_slice(&source.bits);
        self.free[offset..][..source.free.len()].copy_from_slice(&source.free);
    }
}

fn first_set(mut bytes: impl Iterator<Item = u8> + Clone) -> Option<usize> {
    // Most often none is, and a search that cannot stop early is vectorized.
    (bytes.clone().fold(0, |all, byte| all | byte) != 0).then(|| bytes.position(|byte| byte != 0))?
}

/// Buffers and stack slots, in address order and apart, so that an access past the end of one meets no other.
pub(crate) struct Memory {
    start: u64,
    regions: Vec<(u64, Bytes)>,
}

impl Memory {
    const GAP: u64 = 4096;

    pub fn new(pointer: Type) -> Self {
        // A 64-bit address that loses its high half must miss.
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
