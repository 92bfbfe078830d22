//! IEEE 754 arithmetic on bit patterns. Each simulator chooses its own NaN results.

pub use rustc_apfloat::Round;
use rustc_apfloat::ieee::{Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert};

use crate::ones;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F16,
    F32,
    F64,
}

#[derive(Clone, Copy)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    Fma,
}

pub const NEAREST: Round = Round::NearestTiesToEven;

/// Evaluates `$body` with `$F` as the software float of `$format`.
macro_rules! in_software {
    ($format:expr, $F:ident => $body:expr) => {
        match $format {
            Format::F16 => in_software!(@ Half, $F, $body),
            Format::F32 => in_software!(@ Single, $F, $body),
            Format::F64 => in_software!(@ Double, $F, $body),
        }
    };
    (@ $type:ty, $F:ident, $body:expr) => {{
        type $F = $type;
        let result: $F = $body;
        result.to_bits() as u64
    }};
}

impl Format {
    pub fn of_width(bits: u32) -> Format {
        match bits {
            16 => Format::F16,
            32 => Format::F32,
            _ => Format::F64,
        }
    }

    pub fn bits(self) -> u32 {
        16 << self as u32
    }

    pub fn fraction_bits(self) -> u32 {
        [10, 23, 52][self as usize]
    }

    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction_bits())
    }

    pub fn one(self) -> u64 {
        self.infinity() >> 1 & self.infinity()
    }

    pub fn quiet_bit(self) -> u64 {
        1 << (self.fraction_bits() - 1)
    }

    pub fn magnitude(self, x: u64) -> u64 {
        x & (self.sign() - 1)
    }

    pub fn is_nan(self, x: u64) -> bool {
        self.magnitude(x) > self.infinity()
    }

    pub fn is_subnormal(self, x: u64) -> bool {
        x & self.infinity() == 0 && self.magnitude(x) != 0
    }

    /// Replaces a subnormal by the zero of its sign.
    pub fn flush(self, x: u64) -> u64 {
        if self.is_subnormal(x) { x & self.sign() } else { x }
    }

    /// The exact value of `x`.
    pub fn value(self, x: u64) -> f64 {
        match self {
            Format::F64 => f64::from_bits(x),
            Format::F32 => f32::from_bits(x as u32).into(),
            Format::F16 => {
                let magnitude = match self.magnitude(x) {
                    0x7c00 => f64::INFINITY,
                    0x7c01.. => f64::NAN,
                    small @ ..0x400 => small as f64 / f64::from(1 << 24),
                    normal => f64::from_bits((normal << 42) + ((1023 - 15) << 52)),
                };
                if x & self.sign() == 0 { magnitude } else { -magnitude }
            }
        }
    }

    pub fn round(self, value: f64, round: Round) -> u64 {
        match (self, round) {
            (Format::F64, _) => value.to_bits(),
            (Format::F32, NEAREST) => (value as f32).to_bits().into(),
            _ => {
                let value = Double::from_bits(value.to_bits().into());
                in_software!(self, F => value.convert_r(round, &mut false).value)
            }
        }
    }

    pub fn round_integer(self, value: i128, round: Round) -> u64 {
        if value.unsigned_abs() < 1 << 53 {
            return self.round(value as i64 as f64, round);
        }
        in_software!(self, F => F::from_i128_r(value, round).value)
    }

    pub fn compute(self, op: Arithmetic, operands: [u64; 3], round: Round) -> u64 {
        let [a, b, c] = operands.map(|x| self.value(x));
        // f64 has over twice the precision of the narrower formats, so double rounding affects only `Fma`.
        let quick = match (op, self) {
            _ if round != NEAREST => None,
            (Arithmetic::Add, _) => Some(a + b),
            (Arithmetic::Sub, _) => Some(a - b),
            (Arithmetic::Mul, _) => Some(a * b),
            (Arithmetic::Div, _) => Some(a / b),
            (Arithmetic::Fma, Format::F64) => Some(a.mul_add(b, c)),
            (Arithmetic::Fma, Format::F32) => Some((a as f32).mul_add(b as f32, c as f32).into()),
            (Arithmetic::Fma, Format::F16) => None,
        };
        if let Some(value) = quick {
            return self.round(value, round);
        }
        in_software!(self, F => {
            let [a, b, c] = operands.map(|x| F::from_bits((x & ones(self.bits())).into()));
            match op {
                Arithmetic::Add => a.add_r(b, round),
                Arithmetic::Sub => a.sub_r(b, round),
                Arithmetic::Mul => a.mul_r(b, round),
                Arithmetic::Div => a.div_r(b, round),
                Arithmetic::Fma => a.mul_add_r(b, c, round),
            }
            .value
        })
    }

    /// The NaN `x` of the format `from`, quieted, with its sign and the top of its payload.
    pub fn convert_nan(self, x: u64, from: Format) -> u64 {
        let sign = if x & from.sign() == 0 { 0 } else { self.sign() };
        let payload = x << (64 - from.fraction_bits()) >> (64 - self.fraction_bits());
        sign | self.infinity() | self.quiet_bit() | payload
    }

    /// If `result` is a NaN: the first NaN of `operands`, quieted, or else the negative default NaN.
    pub fn propagate(self, result: u64, operands: &[u64]) -> u64 {
        if !self.is_nan(result) {
            return result;
        }
        let nan = operands.iter().copied().find(|&x| self.is_nan(x));
        nan.unwrap_or(self.sign() | self.infinity()) | self.quiet_bit()
    }

    /// The lesser or greater of `a` and `b`, with -0 below +0. If one operand is a NaN, the result is the other.
    pub fn select(self, a: u64, b: u64, greater: bool) -> u64 {
        let is_a = self.value(a).total_cmp(&self.value(b)).is_gt() == greater;
        if self.is_nan(b) || (is_a && !self.is_nan(a)) { a } else { b }
    }

    /// Clamps to the range from +0 to 1, and turns a NaN into +0.
    pub fn saturate(self, x: u64) -> u64 {
        if self.is_nan(x) || x & self.sign() != 0 { 0 } else { x.min(self.one()) }
    }
}

/// `value` rounded to a whole number.
pub fn integral(value: f64, round: Round) -> f64 {
    match round {
        Round::TowardZero => value.trunc(),
        Round::TowardNegative => value.floor(),
        Round::TowardPositive => value.ceil(),
        _ => value.round_ties_even(),
    }
}
