//! The results of the computing instructions. The caller truncates them to their destination's width.

use std::cmp::Ordering;

use super::meaning::{Inputs, Meaning};
use super::types::{Class, Type};
use crate::float::{Arithmetic, Format, integral};
use crate::{junk, ones};

/// PTX's canonical NaN, which has every bit set but the sign. It is not CLIF's canonical NaN.
fn all_ones_nan(format: Format) -> u64 {
    format.sign() - 1
}

impl Inputs<'_> {
    pub fn bits(&self, index: usize) -> i128 {
        self.values[index].into()
    }

    pub fn int(&self, index: usize) -> i128 {
        self.ty.integer(self.values[index])
    }

    pub fn junk(&self) -> i128 {
        junk(self.values[0]).into()
    }

    /// The 64-bit concatenation of the second source (high) and the first (low).
    pub fn pair(&self) -> i128 {
        self.bits(1) << 32 | self.bits(0)
    }

    pub fn low(&self) -> i128 {
        self.int(0).wrapping_mul(self.int(1)) & i128::from(ones(self.ty.bits))
    }

    pub fn high(&self) -> i128 {
        self.int(0).wrapping_mul(self.int(1)) >> self.ty.bits & i128::from(ones(self.ty.bits))
    }

    /// Notes the carry or borrow out of `total`.
    pub fn carrying(&mut self, total: i128) -> i128 {
        if self.meaning.sets_carry {
            self.carry = total >> self.ty.bits & 1;
        }
        total
    }

    fn float(&self, index: usize) -> u64 {
        let x = self.values[index];
        if self.meaning.flushes { self.ty.format().flush(x) } else { x }
    }

    pub fn value(&self, index: usize) -> f64 {
        self.ty.format().value(self.float(index))
    }

    pub fn is_subnormal(&self) -> bool {
        self.ty.format().is_subnormal(self.values[0])
    }

    /// Chooses the NaN, then applies `.ftz` and `.sat`.
    fn finish(&self, result: u64) -> i128 {
        let format = self.ty.format();
        let result = match format {
            Format::F64 => format.propagate(result, &self.values),
            _ if format.is_nan(result) => all_ones_nan(format),
            _ if self.meaning.flushes => format.flush(result),
            _ => result,
        };
        if self.meaning.saturates { format.saturate(result) } else { result }.into()
    }

    pub fn arithmetic(&self, op: Arithmetic) -> i128 {
        self.finish(self.ty.format().compute(
            op,
            [0, 1, 2].map(|index| self.float(index)),
            self.meaning.round,
        ))
    }

    pub fn unary(&self, op: impl Fn(f64) -> f64) -> i128 {
        self.finish(self.ty.format().round(op(self.value(0)), self.meaning.round))
    }

    pub fn satisfies_condition(&self) -> bool {
        let ordering = if self.ty.is_float() {
            self.value(0).partial_cmp(&self.value(1))
        } else {
            Some(self.int(0).cmp(&self.int(1)))
        };
        self.meaning.condition >> ordering.map_or(3, |ordering: Ordering| ordering as i8 + 1) & 1 != 0
    }
}

/// The dot product of the first source's `width`-bit parts with the second's bytes from `first_byte` on, plus the third
/// source.
pub fn dot(x: &Inputs, width: u32, first_byte: u32) -> i128 {
    let (left, right) = (Type::new(x.ty.class, width), Type::new(x.meaning.from.class, 8));
    let product =
        |i| left.integer(x.values[0] >> (width * i)) * right.integer(x.values[1] >> (8 * (first_byte + i)));
    x.bits(2) + (0..32 / width).map(product).sum::<i128>()
}

pub fn truth_table(x: &mut Inputs) -> i128 {
    let literal = |source: usize, row: usize| {
        if row >> (2 - source) & 1 == 0 { !x.bits(source) } else { x.bits(source) }
    };
    let rows = (0..8).filter(|row| x.values[3] >> row & 1 != 0);
    rows.fold(0, |result, row| result | literal(0, row) & literal(1, row) & literal(2, row))
}

/// The position of the highest bit that differs from the sign.
pub fn top_bit(x: &Inputs) -> Option<u32> {
    x.int(0).max(!x.int(0)).checked_ilog2()
}

pub fn extract_field(x: &mut Inputs) -> i128 {
    let (position, length) = (x.values[1] as u8, x.values[2] as u8);
    let shifted = (x.int(0) >> position.min(64)) as u64;
    if length == 0 { 0 } else { Type::new(x.ty.class, length.min(64).into()).integer(shifted) }
}

pub fn insert_field(x: &mut Inputs) -> i128 {
    let [field, base, position, length] = x.values;
    let place = |bits: u64| bits.unbounded_shl(position as u32 & 0xff);
    let mask = place(ones(length as u32 & 0xff));
    (base & !mask | place(field) & mask).into()
}

pub fn permute(x: &mut Inputs) -> i128 {
    (0..4).fold(0, |result, index| {
        let selector = x.values[2] >> (4 * index);
        let byte = (x.pair() >> (8 * (selector & 7))) as i8;
        result | i128::from(if selector & 8 == 0 { byte } else { byte >> 7 } as u8) << (8 * index)
    })
}

/// `abs` and `neg`. The manual leaves the result for a NaN unspecified, so its bits are not preserved.
pub fn change_sign(x: &Inputs, op: fn(f64) -> f64) -> i128 {
    if x.value(0).is_nan() { all_ones_nan(x.ty.format()).into() } else { x.unary(op) }
}

/// The sign comes from the first source.
pub fn copy_sign(x: &mut Inputs) -> i128 {
    let format = x.ty.format();
    (x.values[0] & format.sign() | format.magnitude(x.values[1])).into()
}

pub fn extremum(x: &Inputs, greater: bool) -> i128 {
    let (format, a, b) = (x.ty.format(), x.float(0), x.float(1));
    let is_nan = x.meaning.keeps_nan && (format.is_nan(a) || format.is_nan(b));
    x.finish(if is_nan { all_ones_nan(format) } else { format.select(a, b, greater) })
}

pub fn convert(x: &mut Inputs) -> i128 {
    let Meaning { from, round, saturates, flushes, rounds_to_integer, .. } = *x.meaning;
    let (to, source) = (x.ty, x.values[0]);
    if !from.is_float() {
        return match from.integer(source) {
            value if to.is_float() => x.finish(to.format().round_integer(value, round)),
            value if saturates => to.clamp(value),
            value => to.integer(value as u64),
        };
    }
    let value =
        from.format().value(if flushes && from.bits == 32 { Format::F32.flush(source) } else { source });
    let value = if rounds_to_integer { integral(value, round) } else { value };
    let involves_64_bits = from.bits == 64 || to.bits == 64;
    match (to.class, value.is_nan() && involves_64_bits) {
        (Class::Float, true) if !saturates => to.format().convert_nan(source, from.format()).into(),
        (Class::Float, _) => x.finish(to.format().round(value, round)),
        (_, true) => to.integer(1 << (to.bits - 1)),
        (_, false) => to.clamp(value as i128),
    }
}

/// `cvt.pack`: the second source goes in the lowest bits, then the first, and the third fills the rest.
pub fn pack(x: &mut Inputs) -> i128 {
    let narrow =
        |index: usize| x.ty.clamp(x.meaning.from.integer(x.values[index])) & i128::from(ones(x.ty.bits));
    (x.bits(2) << x.ty.bits | narrow(0)) << x.ty.bits | narrow(1)
}
