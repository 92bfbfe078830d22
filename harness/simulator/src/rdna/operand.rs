//! Operands, by the nine-bit codes that vector instructions give their sources.

use std::fmt;
use std::ops::Range;

use super::PRIVATE_APERTURE;
use crate::float::{Format, NEAREST};
use crate::shared::SHARED_WINDOW;
use crate::{ones, signed};

pub const VCC: u16 = 106;
pub const TTMP2: u16 = 110;
pub const NULL: u16 = 124;
pub const M0: u16 = 125;
pub const EXEC: u16 = 126;
pub const SCC: u16 = 253;
pub const LITERAL: u16 = 255;
pub const VGPR: u16 = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Unsigned,
    Signed,
    Float,
    /// An SGPR with one bit per lane.
    Mask,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind {
    pub class: Class,
    pub bits: u16,
}

impl Kind {
    /// See the table for the letters.
    pub fn of(letter: u8) -> Kind {
        let (class, bits) = match letter {
            b'w' | b'k' => (Class::Unsigned, 16),
            b's' | b'j' => (Class::Signed, 16),
            b'i' => (Class::Signed, 32),
            b'U' => (Class::Unsigned, 64),
            b'I' => (Class::Signed, 64),
            b'h' => (Class::Float, 16),
            b'f' => (Class::Float, 32),
            b'd' => (Class::Float, 64),
            b'm' | b'v' | b'x' => (Class::Mask, 32),
            b'3' | b'4' | b'8' => (Class::Unsigned, 32 * u16::from(letter - b'0')),
            b'X' => (Class::Unsigned, 512),
            _ => (Class::Unsigned, 32),
        };
        Kind { class, bits }
    }

    pub fn format(self) -> Format {
        Format::of_width(self.bits.into())
    }

    /// The low bits of `raw`, sign- or zero-extended. A float keeps its bit pattern.
    pub fn extend(self, raw: u64) -> i128 {
        let bits = self.bits.into();
        if self.class == Class::Signed { signed(raw, bits).into() } else { (raw & ones(bits)).into() }
    }

    pub fn clamp(self, value: i128) -> i128 {
        match self.class {
            Class::Float => self.format().saturate(value as u64).into(),
            Class::Signed => value.clamp(-1 << (self.bits - 1), (1 << (self.bits - 1)) - 1),
            _ => value.clamp(0, (1 << self.bits) - 1),
        }
    }
}

/// Which part of its register a 16-bit operand is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Half {
    Low,
    High,
    /// A packed instruction picks halves for each of its two results.
    Both,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Operand {
    pub code: u16,
    pub kind: Kind,
    pub half: Half,
}

impl Operand {
    pub const NONE: Operand =
        Operand { code: NULL, kind: Kind { class: Class::Unsigned, bits: 32 }, half: Half::Low };

    pub fn new(code: u16, letter: u8) -> Operand {
        Operand { code, kind: Kind::of(letter), half: Half::Low }
    }

    pub fn is_vector(self) -> bool {
        self.code >= VGPR
    }

    pub fn is_scalar(self) -> bool {
        self.code < 128 && self.code != NULL
    }

    pub fn words(self) -> u16 {
        self.kind.bits.div_ceil(32)
    }

    /// The 16-bit half registers that the operand covers. A register's low half has twice its code.
    pub fn halves(self) -> Range<usize> {
        let start = 2 * usize::from(self.code) + usize::from(self.half == Half::High);
        start..start + if self.half == Half::Both { 2 } else { usize::from(self.kind.bits / 16) }
    }

    pub fn overlaps(self, other: Operand) -> bool {
        self.halves().start < other.halves().end && other.halves().start < self.halves().end
    }

    /// The value of a constant operand.
    pub fn constant(self, literal: u32) -> Option<u64> {
        const FLOATS: [f64; 8] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0];
        let Kind { class, bits } = self.kind;
        // A 16-bit integer operand reads part of the f32 inline constant.
        let format = if bits == 16 && class != Class::Float { Format::F32 } else { self.kind.format() };
        Some(match self.code {
            NULL => 0,
            code @ 128..=192 => (code - 128).into(),
            code @ 193..=208 => (192 - i64::from(code)) as u64,
            235 => SHARED_WINDOW,
            236 => SHARED_WINDOW + 0xffff_ffff,
            237 => PRIVATE_APERTURE,
            238 => PRIVATE_APERTURE + 0xffff_ffff,
            code @ 240..=247 => format.round(FLOATS[usize::from(code - 240)], NEAREST),
            248 => [0x3118, 0x3e22_f983, 0x3fc4_5f30_6dc9_c882][format as usize],
            LITERAL if class == Class::Float && bits == 64 => u64::from(literal) << 32,
            LITERAL if class == Class::Signed => literal as i32 as u64,
            LITERAL => literal.into(),
            _ => return None,
        })
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (file, first) = if self.is_vector() { ('v', self.code - VGPR) } else { ('s', self.code) };
        match (self.code, self.words()) {
            (VCC, 2) => write!(f, "vcc"),
            (EXEC, 2) => write!(f, "exec"),
            (VCC, 1) => write!(f, "vcc_lo"),
            (107, 1) => write!(f, "vcc_hi"),
            (M0, 1) => write!(f, "m0"),
            (EXEC, 1) => write!(f, "exec_lo"),
            (127, 1) => write!(f, "exec_hi"),
            (128..VGPR, _) => write!(f, "the operand with code {}", self.code),
            (_, 1) if self.is_vector() && self.half == Half::High => write!(f, "v{first}.h"),
            (_, 1) => write!(f, "{file}{first}"),
            (_, words) => write!(f, "{file}[{first}:{}]", first + words - 1),
        }
    }
}
