//! Inline constants, which a source field encodes itself, and the 32-bit literals that other constants need.

use cranelift_codegen::ir::Type;
use eyot_ir::working::{low_bits, sign_extend};

/// The operand code for a literal, which is the word after the instruction.
pub const LITERAL: u32 = 255;

/// 0.5, 1, 2 and 4, and the reciprocal of 2π, in each format.
const HALVES: [u64; 5] = [0x3800, 0x3c00, 0x4000, 0x4400, 0x3118];
const SINGLES: [u64; 5] = [0x3f00_0000, 0x3f80_0000, 0x4000_0000, 0x4080_0000, 0x3e22_f983];
const DOUBLES: [u64; 5] = [0x3fe0 << 48, 0x3ff0 << 48, 0x4000 << 48, 0x4010 << 48, 0x3fc4_5f30_6dc9_c882];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Constant {
    Inline(u32),
    Literal(u32),
}

impl Constant {
    /// The low `bytes` of a number, as a source of an instruction on `ty`. For 64 bits, a literal gives the high word.
    pub fn of(number: i64, bytes: u32, ty: Type) -> Self {
        let bits = number as u64 & low_bits(8 * bytes) as u64;
        let (floats, sign): (&[u64], u64) = match (bytes, ty.lane_type().is_float(), ty.is_vector()) {
            (2, false, _) => (&[], 0),
            (2, true, _) | (4, true, true) => (&HALVES, 1 << 15),
            (4, ..) => (&SINGLES, 1 << 31),
            _ => (&DOUBLES, 1 << 63),
        };
        let float =
            floats.iter().flat_map(|&float| [float, float | sign]).take(9).position(|own| own == bits);
        match (sign_extend(bits.into(), 8 * bytes), float) {
            (small @ 0..=64, _) => Self::Inline(128 + small as u32),
            (small @ -16..0, _) => Self::Inline((192 - small) as u32),
            (_, Some(index)) => Self::Inline(240 + index as u32),
            _ if bytes < 8 => Self::Literal(bits as u32),
            _ => Self::Literal((bits >> 32) as u32),
        }
    }
}
