//! Matches shuffle masks against instructions, and computes their immediates and control vectors.

use cranelift_codegen::ir::Type;
use eyot_machine::mask::{ANY, Mask, SECOND};

/// What an instruction does with its sources. The numbers are the bytes of an element.
#[derive(Clone, Copy, Debug)]
pub enum Shuffle {
    Identity,
    Broadcast { bytes: u8 },
    Dwords,
    LowWords,
    HighWords,
    Qwords,
    DwordPairs,
    BlendDwords,
    BlendWords,
    UnpackLow { bytes: u8 },
    UnpackHigh { bytes: u8 },
    Align,
}

impl Shuffle {
    /// The position and width of the immediate's field that chooses this byte of the result.
    fn field(self, byte: u8) -> (u8, u8) {
        match self {
            Self::Dwords | Self::DwordPairs => (byte % 16 / 4 * 2, 2),
            Self::LowWords | Self::HighWords => (byte % 8 / 2 * 2, 2),
            Self::Qwords => (byte / 8 * 2, 2),
            Self::BlendDwords => (byte / 4, 1),
            Self::BlendWords => (byte % 16 / 2, 1),
            Self::Align => (0, 4),
            _ => (0, 0),
        }
    }

    /// The byte that the instruction puts at `byte`, when its field holds `choice`.
    fn source(self, byte: u8, choice: u8) -> u8 {
        let (half, within) = (byte & 16, byte % 16);
        let unpacked =
            |bytes: u8| half + within / (2 * bytes) * bytes + byte % bytes + byte / bytes % 2 * SECOND;
        match self {
            Self::Broadcast { bytes } => byte % bytes,
            Self::Dwords => half + 4 * choice + byte % 4,
            Self::LowWords if within < 8 => half + 2 * choice + byte % 2,
            Self::HighWords if within >= 8 => half + 8 + 2 * choice + byte % 2,
            Self::Identity | Self::LowWords | Self::HighWords => byte,
            Self::Qwords => 8 * choice + byte % 8,
            Self::DwordPairs => half + 4 * choice + byte % 4 + within / 8 * SECOND,
            Self::BlendDwords | Self::BlendWords => byte + choice * SECOND,
            Self::UnpackLow { bytes } => unpacked(bytes),
            Self::UnpackHigh { bytes } => unpacked(bytes) + 8,
            Self::Align => half + (within + choice) % 16 + (within + choice) / 16 * SECOND,
        }
    }
}

/// Packs the low bytes of each lane of `from`, after the first `skipped`, at the start of the lane's 128-bit half.
pub fn narrowing(from: Type, to: Type, skipped: usize) -> Mask {
    let (wide, narrow) = (from.lane_type().bytes() as usize, to.lane_type().bytes() as usize);
    Mask(std::array::from_fn(|byte| {
        let within = byte % 16 / narrow * wide + byte % narrow + skipped;
        let source = (byte & 16) + within;
        if within < 16 && source < from.bytes() as usize { source as u8 } else { ANY }
    }))
}

/// The bytes that stay in their half of the register, or those that change halves.
pub fn crossing(mask: Mask, crosses: bool) -> Mask {
    mask.map(|byte, source| (((byte ^ source) & 16 != 0) == crosses).then_some(source))
}

/// The shuffle of 16 bytes that gives one half of the result.
pub fn result_half(mask: Mask, high: bool) -> Mask {
    Mask(std::array::from_fn(|byte| if byte < 16 { mask.0[byte + 16 * usize::from(high)] } else { ANY }))
}

/// The blend that finishes the shuffle once each source's bytes are in their places.
pub fn blend(mask: Mask) -> Mask {
    mask.map(|byte, source| Some(byte | source & SECOND))
}

/// The immediate with which an instruction implements this mask, if there is one.
pub fn immediate(mask: Mask, shuffle: Shuffle) -> Option<u8> {
    let (mut immediate, mut solved) = (0, 0u8);
    for (byte, _) in mask.bytes() {
        let field @ (position, width) = shuffle.field(byte);
        if solved & 1 << position == 0 {
            let governed = mask.bytes().filter(|&(other, _)| shuffle.field(other) == field);
            let fits = |&choice: &u8| {
                governed.clone().all(|(other, source)| shuffle.source(other, choice) == source)
            };
            immediate |= (0..1 << width).find(fits)? << position;
            solved |= 1 << position;
        }
    }
    Some(immediate)
}

/// The control of `vpshufb`, which zeroes the bytes that do not matter.
pub fn byte_control(mask: Mask) -> [u8; 32] {
    mask.0.map(|source| if source == ANY { 0x80 } else { source % 16 })
}

/// The control of `vpermd`, if the mask moves whole dwords.
pub fn dword_control(mask: Mask) -> Option<[u8; 32]> {
    let mut control = [0; 32];
    mask.bytes().for_each(|(byte, source)| control[usize::from(byte & !3)] = source / 4);
    mask.bytes()
        .all(|(byte, source)| source == 4 * control[usize::from(byte & !3)] + byte % 4)
        .then_some(control)
}
