//! VALU float semantics, in IEEE mode with subnormals.

use rustc_apfloat::ieee::{Double, Quad};
use rustc_apfloat::{Float, FloatConvert, Status};

use super::table::Inputs;
use crate::Bias;
use crate::float::{Arithmetic, Format, NEAREST, Round};

fn software(value: f64) -> Double {
    Double::from_bits(value.to_bits().into())
}

fn scaled(value: f64, power: i32) -> f64 {
    f64::from_bits(software(value).scalbn(power).to_bits() as u64)
}

pub fn convert(bits: i128, from: Format, to: Format, round: Round) -> i128 {
    let bits = bits as u64;
    if from.is_nan(bits) { to.convert_nan(bits, from) } else { to.round(from.value(bits), round) }.into()
}

impl Inputs {
    pub fn value(&self, bits: i128) -> f64 {
        self.from.value(bits as u64)
    }

    fn exponent(&self, bits: i128) -> i64 {
        (self.from.magnitude(bits as u64) >> self.from.fraction_bits()) as i64
    }

    fn is_signalling(&self, bits: i128) -> bool {
        self.from.is_nan(bits as u64) && bits as u64 & self.from.quiet_bit() == 0
    }

    fn quiet(&self, bits: i128) -> i128 {
        bits | i128::from(self.from.quiet_bit())
    }

    pub fn arithmetic(&self, op: Arithmetic) -> i128 {
        let operands = [self.a, self.b, self.c].map(|bits| bits as u64);
        self.from.propagate(self.from.compute(op, operands, NEAREST), &operands).into()
    }

    pub fn reversed(&self) -> Inputs {
        Inputs { a: self.b, b: self.a, ..*self }
    }

    pub fn unary(&self, op: impl Fn(f64) -> f64) -> i128 {
        self.from.propagate(self.from.round(op(self.value(self.a)), NEAREST), &[self.a as u64]).into()
    }

    pub fn converted(&self) -> i128 {
        convert(self.a, self.from, self.to, NEAREST)
    }

    pub fn float_of(&self, integer: i128) -> i128 {
        self.to.round_integer(integer, NEAREST).into()
    }

    /// A signalling NaN operand is returned, quieted. For a quiet NaN, the other operand is returned.
    fn extremum(&self, a: i128, b: i128, greater: bool) -> i128 {
        match [a, b].into_iter().find(|&bits| self.is_signalling(bits)) {
            Some(nan) => self.quiet(nan),
            None => self.from.select(a as u64, b as u64, greater).into(),
        }
    }

    pub fn min(&self, a: i128, b: i128) -> i128 {
        self.extremum(a, b, false)
    }

    pub fn max(&self, a: i128, b: i128) -> i128 {
        self.extremum(a, b, true)
    }

    pub fn median(&self) -> i128 {
        let Inputs { a, b, c, .. } = *self;
        let greatest = self.value(self.max(self.max(a, b), c));
        match [a, b, c].map(|bits| self.value(bits)) {
            values if values.iter().any(|value| value.is_nan()) => self.min(self.min(a, b), c),
            [first, ..] if first == greatest => self.max(b, c),
            [_, second, _] if second == greatest => self.max(a, c),
            _ => self.max(a, b),
        }
    }

    /// The bit of a `v_cmp_class` mask that matches the first source.
    pub fn class(&self) -> u32 {
        let value = self.value(self.a);
        let distance_from_zero = match value.abs() {
            magnitude if magnitude.is_nan() => return (!self.is_signalling(self.a)).into(),
            0.0 => 0,
            f64::INFINITY => 3,
            _ => 2 - u32::from(self.from.is_subnormal(self.a as u64)),
        };
        if value.is_sign_negative() { 5 - distance_from_zero } else { 6 + distance_from_zero }
    }

    pub fn ldexp(&self) -> i128 {
        self.unary(|value| scaled(value, self.b.clamp(-5000, 5000) as i32))
    }

    pub fn frexp_exponent(&self) -> i32 {
        let value = software(self.value(self.a));
        if value.is_finite_non_zero() { value.ilogb() + 1 } else { 0 }
    }

    pub fn frexp_mantissa(&self) -> i128 {
        self.unary(|value| scaled(value, -self.frexp_exponent()))
    }

    pub fn fraction(&self) -> i128 {
        let (result, one) = (self.unary(|value| value - value.floor()), self.from.one().into());
        if result == one { one - 1 } else { result }
    }

    /// `op` within 0.51 ulp at f16, 1 ulp at f32, where subnormals are flushed, and 2^29 ulp at f64.
    pub fn approximate(&self, op: fn(f64) -> f64) -> i128 {
        let (format, source) = (self.from, self.a as u64);
        let exact = op(format.value(if format == Format::F32 { format.flush(source) } else { source }));
        let direction = [0, 1, -1][self.bias as usize];
        let result = match format {
            Format::F16 => format.round(exact * (1.0 + f64::from(direction) * 0.01 / 2048.0), NEAREST),
            Format::F32 => format.flush(format.round(
                exact,
                match self.bias {
                    Bias::Nearest => NEAREST,
                    Bias::Down => Round::TowardZero,
                    Bias::Up if exact < 0.0 => Round::TowardNegative,
                    Bias::Up => Round::TowardPositive,
                },
            )),
            Format::F64 if exact.is_finite() => {
                let step = 1 << 29;
                let nudge = [step / 2, step - 1, 0][self.bias as usize];
                (exact.to_bits() + nudge) & !(step - 1)
            }
            Format::F64 => exact.to_bits(),
        };
        format.propagate(result, &[source]).into()
    }

    /// The manual promises that the division sequence rounds correctly. For a fraction of all ones, that holds only if
    /// refinement starts from the correctly rounded reciprocal, so such an operand gets no bias.
    pub fn reciprocal(&self) -> i128 {
        match self.from {
            _ if (self.a as u64).trailing_ones() < self.from.fraction_bits() => self.approximate(f64::recip),
            Format::F64 => self.unary(f64::recip),
            _ => Inputs { bias: Bias::Nearest, ..*self }.approximate(f64::recip),
        }
    }

    /// The power of two by which the division sequence scales extreme operands.
    fn division_shift(&self) -> i32 {
        2 * self.from.bits() as i32
    }

    /// Scales the first source, which is the denominator `b` or the numerator `c`, so that the division involves no
    /// subnormals. The flag is set if only one of the two is scaled, which scales the quotient too.
    pub fn division_scale(&mut self) -> i128 {
        let (format, shift) = (self.from, self.division_shift());
        let (denominator, numerator) = (self.value(self.b), self.value(self.c));
        let is_tiny = |value: f64| value.abs() < format.value(1 << format.fraction_bits());
        let (huge_gap, tiny_exponent) = if format == Format::F32 { (96, 23) } else { (768, 53) };
        let only = |operand: i128, shift: i32| (true, if self.a == operand { shift } else { 0 });
        let (flag, power) = match (is_tiny(1.0 / denominator), is_tiny(numerator / denominator)) {
            _ if denominator == 0.0 || numerator == 0.0 => {
                return self.flagging(false, (format.sign() | format.infinity() | format.quiet_bit()).into());
            }
            _ if self.exponent(self.c) - self.exponent(self.b) >= huge_gap => only(self.b, shift),
            _ if is_tiny(denominator) => (false, shift),
            (true, true) => only(self.b, -shift),
            (true, false) => (false, -shift),
            (false, true) => only(self.c, shift),
            _ if self.exponent(self.c) <= tiny_exponent => (false, shift),
            _ => (false, 0),
        };
        self.flagging(flag, self.unary(|value| scaled(value, power)))
    }

    /// A fused multiply-add that, if VCC is set, undoes the quotient's scaling before its one rounding.
    pub fn division_fma(&self) -> i128 {
        let plain = self.arithmetic(Arithmetic::Fma);
        if self.d == 0 || !self.value(plain).is_finite() {
            return plain;
        }
        let [a, b, c]: [Quad; 3] =
            [self.a, self.b, self.c].map(|bits| software(self.value(bits)).convert(&mut false).value);
        let power =
            if self.value(self.c).abs() >= 2.0 { self.division_shift() } else { -self.division_shift() };
        // Rounding to odd avoids double rounding in the final conversion.
        let sum = a.mul_add_r(b, c, Round::TowardZero);
        let sum = Quad::from_bits(sum.value.to_bits() | u128::from(sum.status.contains(Status::INEXACT)))
            .scalbn(power);
        if self.from == Format::F64 {
            FloatConvert::<Double>::convert(sum, &mut false).value.to_bits() as i128
        } else {
            FloatConvert::<rustc_apfloat::ieee::Single>::convert(sum, &mut false).value.to_bits() as i128
        }
    }

    /// Applies the sign to `a`, the quotient of `c` by `b`, and handles the special cases.
    pub fn division_fixup(&self) -> i128 {
        let format = self.from;
        let (denominator, numerator) = (self.value(self.b), self.value(self.c));
        let is_special = |value: f64| value == 0.0 || !value.is_finite();
        if is_special(denominator) || is_special(numerator) {
            let quotient = format.round(numerator / denominator, NEAREST);
            return format.propagate(quotient, &[self.c as u64, self.b as u64]).into();
        }
        let magnitude = match (format, self.exponent(self.c) - self.exponent(self.b)) {
            (Format::F32, ..-150) | (Format::F64, ..-1075) => 0,
            _ => format.magnitude(self.a as u64).min(format.infinity()),
        };
        ((self.b ^ self.c) as u64 & format.sign() | magnitude).into()
    }
}
