//! Matches shuffle masks against the common permute instructions. Lanes count from the low end of a register.

use cranelift_codegen::ir::Type;
use eyot_ir::working::{int_type, resized};
use eyot_machine::mask::{Mask, SECOND};

/// What an instruction does with its sources.
#[derive(Clone, Copy, Debug)]
pub enum Shuffle {
    Identity,
    /// The choice is how many bytes of the first source to drop.
    Extract,
    /// The choice is the lane.
    Duplicate,
    /// The choice is how many bytes reverse together.
    Reverse,
    /// For these three the choice is 0 for the first result and 1 for the second.
    Transpose,
    Zip,
    Unzip,
    /// The low quarter of each wider lane, which takes two instructions.
    UnzipTwice,
}

/// A match: the vector type to permute at, and the choice that [`Shuffle`] describes.
#[derive(Clone, Copy, Debug)]
pub enum Realisation {
    With { ty: Type, choice: u32 },
}

impl Shuffle {
    /// The index, into both sources of `count` lanes each, of the result's `lane`.
    fn source(self, lane: u32, count: u32, size: u32, choice: u32) -> u32 {
        match self {
            Self::Identity => lane,
            Self::Extract => lane + choice,
            Self::Duplicate => choice,
            Self::Reverse => lane ^ (choice / size - 1),
            Self::Transpose => (lane & !1) + choice + lane % 2 * count,
            Self::Zip => lane / 2 + choice * count / 2 + lane % 2 * count,
            Self::Unzip => 2 * lane + choice,
            Self::UnzipTwice => 4 * lane % (2 * count),
        }
    }

    fn choices(self, count: u32, size: u32) -> impl Iterator<Item = u32> {
        let all = match self {
            Self::Extract if size > 1 => 0..0,
            Self::UnzipTwice if size > 2 || count < 8 => 0..0,
            Self::Identity | Self::UnzipTwice => 0..1,
            Self::Extract | Self::Duplicate => 0..count,
            Self::Reverse => 2 * size..9,
            Self::Transpose | Self::Zip | Self::Unzip => 0..2,
        };
        all.filter(move |choice| !matches!(self, Self::Reverse) || choice.is_power_of_two())
    }

    /// `ty` fills the register. With `is_single`, the instruction is given the first source twice.
    pub fn realising(self, mask: Mask, ty: Type, is_single: bool) -> Option<Realisation> {
        let mut lanes = [4, 2, 1].into_iter().map(|size| resized(int_type(8 * size), ty.bits()));
        lanes.find_map(|ty| self.realising_at(mask, ty, is_single))
    }

    /// As [`realising`](Self::realising), but only with the lanes of `ty`.
    pub fn realising_at(self, mask: Mask, ty: Type, is_single: bool) -> Option<Realisation> {
        let (width, size, count) = (ty.bytes(), ty.lane_type().bytes(), ty.lane_count());
        let span = if is_single { width } else { 2 * width };
        let source = |byte, choice| self.source(byte / size, count, size, choice) * size + byte % size;
        let fits = |&choice: &u32| bytes(mask, width).all(|(byte, from)| source(byte, choice) % span == from);
        self.choices(count, size).find(fits).map(|choice| Realisation::With { ty, choice })
    }
}

/// Each defined byte of the result, and its index in the two source registers concatenated.
pub fn bytes(mask: Mask, width: u32) -> impl Iterator<Item = (u32, u32)> + Clone {
    let place = move |source: u8| u32::from(source % SECOND) + u32::from(source / SECOND) * width;
    mask.bytes().map(move |(byte, source)| (byte.into(), place(source)))
}
