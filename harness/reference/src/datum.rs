//! Values, with the bits that CLIF leaves unspecified.

use std::fmt;

use cranelift_codegen::ir::Type;
use smallvec::SmallVec;

use crate::Stop;

/// A mask of the low `width` bits.
pub(crate) fn ones(width: u32) -> u128 {
    u128::MAX >> (128 - width)
}

/// A scalar, or one lane of a vector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lane {
    /// The bits that are certainly set.
    pub bits: u128,
    /// The bits that may have either value. They are clear in `bits`.
    pub free: u128,
}

impl Lane {
    pub(crate) const ZERO: Self = Self::exact(0);
    pub(crate) const ANY: Self = Self { bits: 0, free: u128::MAX };

    /// A lane with no free bit.
    pub const fn exact(bits: u128) -> Self {
        Self { bits, free: 0 }
    }

    /// Whether the lane may have the value `bits`.
    pub fn admits(self, bits: u128) -> bool {
        bits & !self.free == self.bits
    }

    pub(crate) fn known(self) -> Option<u128> {
        (self.free == 0).then_some(self.bits)
    }

    pub(crate) fn require(self) -> Result<u128, Stop> {
        self.known().ok_or(Stop::Unspecified)
    }

    /// Whether the lane is non-zero, if that is certain.
    pub(crate) fn truth(self) -> Option<bool> {
        (self.bits != 0 || self.free == 0).then_some(self.bits != 0)
    }

    /// `when_true` if `truth` holds and zero if not. If `truth` is unknown, the bits that differ are free.
    pub(crate) fn from_truth(truth: Option<bool>, when_true: u128) -> Self {
        Self::choose(truth, Self::exact(when_true), Self::ZERO)
    }

    pub(crate) fn choose(condition: Option<bool>, x: Self, y: Self) -> Self {
        match condition {
            Some(true) => x,
            Some(false) => y,
            None => Self { bits: x.bits & y.bits, free: x.free | y.free | (x.bits ^ y.bits) },
        }
    }

    /// Applies a function that only moves, copies and clears bits.
    pub(crate) fn rearrange(self, mover: impl Fn(u128) -> u128) -> Self {
        Self { bits: mover(self.bits), free: mover(self.free) }
    }

    pub(crate) fn masked(self, mask: u128) -> Self {
        self.rearrange(|x| x & mask)
    }

    pub(crate) fn and(self, other: Self) -> Self {
        let bits = self.bits & other.bits;
        Self { bits, free: (self.bits | self.free) & (other.bits | other.free) & !bits }
    }

    pub(crate) fn or(self, other: Self) -> Self {
        let bits = self.bits | other.bits;
        Self { bits, free: (self.free | other.free) & !bits }
    }

    pub(crate) fn xor(self, other: Self) -> Self {
        let free = self.free | other.free;
        Self { bits: (self.bits ^ other.bits) & !free, free }
    }

    pub(crate) fn complement(self) -> Self {
        self.xor(Self::exact(u128::MAX))
    }
}

/// A value of any CLIF type.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Datum {
    ty: Type,
    lanes: SmallVec<[Lane; 1]>,
}

impl Datum {
    /// A value whose lanes come from `lane`, which is given each index. Bits beyond a lane's width are dropped.
    pub(crate) fn from_fn(ty: Type, mut lane: impl FnMut(usize) -> Lane) -> Self {
        let mask = ones(ty.lane_bits());
        let lanes = match ty.lane_count() as usize {
            1 => SmallVec::from_buf([lane(0).masked(mask)]),
            count => (0..count).map(|index| lane(index).masked(mask)).collect(),
        };
        Self { ty, lanes }
    }

    pub(crate) fn filled(ty: Type, lane: Lane) -> Self {
        Self::from_fn(ty, |_| lane)
    }

    /// A value with the low bits of `bits` in every lane.
    pub fn from_bits(ty: Type, bits: u128) -> Self {
        Self::filled(ty, Lane::exact(bits))
    }

    /// The value's type.
    pub fn ty(&self) -> Type {
        self.ty
    }

    /// The value's lanes. A scalar has one.
    pub fn lanes(&self) -> &[Lane] {
        &self.lanes
    }

    pub(crate) fn scalar(&self) -> Lane {
        self.lanes[0]
    }
}

/// Hexadecimal lanes, with `?` for a digit that has a free bit.
impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lanes = self.lanes.iter().map(|lane| {
            let digits = (0..self.ty.lane_bits() / 4).rev().map(|digit| {
                let nibble = lane.rearrange(|x| x >> (4 * digit) & 15).known();
                nibble.and_then(|nibble| char::from_digit(nibble as u32, 16)).unwrap_or('?')
            });
            format!("0x{}", digits.collect::<String>())
        });
        let text = lanes.collect::<Vec<_>>().join(" ");
        if self.ty.is_vector() { write!(f, "[{text}]") } else { f.write_str(&text) }
    }
}
