//! Byte strings, and values as bytes.

use std::ops::Range;

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Endianness, Type};

use crate::{Datum, Lane};

/// The contents of a buffer, with the bits that CLIF leaves unspecified.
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

    /// The offset of the first byte of `actual` that these contents rule out. Both must have the same length.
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
    // Usually no byte is set, and a scan without an early exit vectorizes.
    (bytes.clone().fold(0, |all, byte| all | byte) != 0).then(|| bytes.position(|byte| byte != 0))?
}

impl Datum {
    /// The value that a little-endian load from `bytes` gives.
    pub fn from_le_bytes(ty: Type, bytes: &[u8]) -> Self {
        Bytes::exact(&bytes[..ty.bytes() as usize]).read(0, ty, Endianness::Little)
    }

    /// Converts the value of a `; run:` line, which has no lane type if it is a vector, to `ty`.
    pub fn from_data_value(ty: Type, value: &DataValue) -> Self {
        let mut bytes = vec![0; ty.bytes().max(16) as usize];
        value.write_to_slice_le(&mut bytes);
        Self::from_le_bytes(ty, &bytes)
    }

    /// What a little-endian store of the value writes.
    pub fn to_le_bytes(&self) -> Bytes {
        self.to_bytes(Endianness::Little)
    }

    pub(crate) fn to_bytes(&self, order: Endianness) -> Bytes {
        let mut bytes = Bytes::unspecified(self.ty().bytes() as usize);
        bytes.write(0, self, order);
        bytes
    }

    /// Whether a `; run:` line's value matches this one in every bit that is not free.
    pub fn admits(&self, value: &DataValue) -> bool {
        let value = Self::from_data_value(self.ty(), value);
        self.lanes().iter().zip(value.lanes()).all(|(lane, actual)| lane.admits(actual.bits))
    }
}
