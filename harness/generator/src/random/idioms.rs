//! Sequences that the legalizer raises and the backends fuse, and near misses. Chance alone would seldom make them.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, Opcode, Value};

use super::Body;
use crate::cases::conversion_opcodes;
use crate::forms::{FLOATS, INTS};

impl Body<'_, '_> {
    pub(super) fn idiom(&mut self) {
        let result = match self.dice.below(15) {
            0..=2 => self.lane_conversion(),
            3 => self.widening_arithmetic(),
            4 => self.through_another_format(),
            5 => self.choice(),
            6 => self.vector_from_lanes(),
            7 => self.clamped_conversion(),
            8 => self.bit_trick(),
            9 => self.carry(),
            10 => self.rotation_by_shifts(),
            11 => self.product_of_half_lanes(),
            12 => self.logic_on_bytes(),
            13 => self.masked_swizzle(),
            _ => self.multiply_and_add(),
        };
        self.define(result);
    }

    /// A visible value whose type satisfies `wanted`, or else a new input of a type from `fallbacks`.
    pub(super) fn subject(&mut self, wanted: impl Fn(Type) -> bool, fallbacks: &[Type]) -> (Value, Type) {
        let value = self.existing(wanted).unwrap_or_else(|| self.writer.input(self.dice.pick(fallbacks)));
        (value, self.writer.type_of(value))
    }

    fn short_vector(&mut self) -> (Value, Type) {
        self.subject(
            |ty| (2..=16).contains(&ty.lane_count()),
            &[F16X4, F16X8, F32X4, I8X8, I16X8, I32X4, F64X2],
        )
    }

    /// The lane indices of `ty`, sometimes shuffled and sometimes with one missing.
    fn lane_order(&mut self, ty: Type) -> Vec<u8> {
        let mut lanes: Vec<u8> = (0..ty.lane_count() as u8).collect();
        if self.dice.one_in(3) {
            (1..lanes.len()).for_each(|last| lanes.swap(last, self.dice.below(last as u32 + 1) as usize));
        }
        lanes.truncate(lanes.len() - usize::from(self.dice.one_in(8)));
        lanes
    }

    fn lane_conversion(&mut self) -> Value {
        let (source, from) = self.short_vector();
        let stays_in_family = !self.dice.one_in(4);
        let lane = if from.lane_type().is_float() == stays_in_family {
            self.dice.pick(&FLOATS)
        } else {
            self.dice.pick(&INTS)
        };
        let count =
            (from.lane_count() >> self.dice.pick(&[0, 0, 1, 2])).min(self.style.widest / lane.bits()).max(2);
        let opcodes = conversion_opcodes(from.lane_type(), lane);
        if opcodes.is_empty() {
            return self.vector_from_lanes();
        }
        let to = lane.by(count).expect("at most 16 lanes");
        let first = self.dice.below(from.lane_count() - count + 1);
        let first = if self.dice.one_in(4) { first } else { first / count * count } as u8;
        let (opcode, mut lanes) = (self.dice.pick(opcodes), self.lane_order(to));
        let start = if self.dice.one_in(2) {
            self.value(to)
        } else {
            lanes.retain(|&lane| lane != 0);
            let scalar = self.writer.at().ins().extractlane(source, first);
            let scalar = self.writer.unary(opcode, lane, scalar);
            self.writer.unary(self.dice.pick(&[Opcode::Splat, Opcode::ScalarToVector]), to, scalar)
        };
        // A partly converted vector that has other uses must survive raising.
        let (early, late) = lanes.split_at(self.dice.below(lanes.len() as u32 + 1) as usize);
        let partial = self.writer.convert_lanes(opcode, source, first, start, early);
        if self.dice.one_in(6) {
            self.visible.push(partial);
        }
        self.writer.convert_lanes(opcode, source, first, partial, late)
    }

    fn vector_from_lanes(&mut self) -> Value {
        let (first, ty) = self.short_vector();
        let (sources, start) = ([first, self.value(ty)], self.value(ty));
        let kinds = self.dice.pick(&[1, 2, 3, 4]);
        self.lane_order(ty).into_iter().fold(start, |vector, lane| {
            let scalar = match self.dice.below(kinds) {
                source @ (0 | 1) => {
                    let from = self.dice.below(ty.lane_count()) as u8;
                    self.writer.at().ins().extractlane(sources[source as usize], from)
                }
                2 => self.constant(ty.lane_type()),
                _ => self.value(ty.lane_type()),
            };
            self.writer.at().ins().insertlane(vector, scalar, lane)
        })
    }

    /// Extending multiplies and sums, pairwise additions and dot products.
    fn widening_arithmetic(&mut self) -> Value {
        use Opcode::*;
        let narrow = [I8X16, I16X8, I32X4, I8X8, I16X4, I16X16, I32X8];
        let (x, ty) = self.subject(|ty| narrow.contains(&ty), &narrow);
        let y = self.value(ty);
        let signs = [[SwidenLow, SwidenHigh], [UwidenLow, UwidenHigh]];
        let x_halves = self.dice.pick(&signs);
        let y_halves = if self.dice.one_in(5) { self.dice.pick(&signs) } else { x_halves };
        let opcode = self.dice.pick(&[Imul, Imul, Iadd, Isub]);
        let is_pairwise_only = self.dice.one_in(4);
        let [low, high] = [0, 1].map(|half| {
            let x = self.writer.unary(x_halves[half], ty, x);
            let y = self.writer.unary(y_halves[half ^ usize::from(self.dice.one_in(12))], ty, y);
            if is_pairwise_only { x } else { self.writer.binary(opcode, x, y) }
        });
        match self.dice.below(4) {
            0 if ty.lane_bits() == 8 => {
                let pairs = self.writer.binary(IaddPairwise, low, high);
                let pair_type = self.writer.type_of(pairs);
                let [low, high] = y_halves.map(|opcode| self.writer.unary(opcode, pair_type, pairs));
                self.writer.binary(IaddPairwise, low, high)
            }
            0 | 1 if ty.lane_bits() < 32 => self.writer.binary(IaddPairwise, low, high),
            2 => self.writer.binary(self.dice.pick(&[Snarrow, Unarrow, Uunarrow]), low, high),
            _ => self.dice.pick(&[low, high]),
        }
    }

    fn reformat(&mut self, x: Value, to: Type) -> Value {
        let from = self.writer.type_of(x);
        let Some(&opcode) = conversion_opcodes(from.lane_type(), to).first() else { return x };
        if !from.is_vector() {
            return self.writer.unary(opcode, to, x);
        }
        let start = self.writer.uniform(to.by(from.lane_count()).expect("as many lanes"), 0);
        self.writer.convert_lanes(opcode, x, 0, start, &(0..from.lane_count() as u8).collect::<Vec<_>>())
    }

    /// A conversion, an optional operation, and another conversion. Only some such chains may be folded.
    fn through_another_format(&mut self) -> Value {
        use Opcode::*;
        let (x, ty) = self.subject(|ty| ty.lane_count() <= 4, &FLOATS);
        let middle = self.dice.pick(&FLOATS);
        let converted = self.reformat(x, middle);
        let result = match self.dice.below(3) {
            0 => converted,
            1 => {
                let opcode = self.dice.pick(&[Fneg, Fabs, Sqrt, Nearest, Floor]);
                self.writer.unary(opcode, self.writer.type_of(converted), converted)
            }
            _ => {
                let y = self.value(ty);
                let y = self.reformat(y, middle);
                self.writer.binary(self.dice.pick(&[Fcopysign, Fadd, Fmul, Fdiv, Fmin]), converted, y)
            }
        };
        let last = if self.dice.one_in(2) { ty.lane_type() } else { self.dice.pick(&FLOATS) };
        self.reformat(result, last)
    }

    /// A comparison and a select, often between the compared values, as in a minimum.
    fn choice(&mut self) -> Value {
        let ty = self.any_type();
        let [x, y, z] = [ty; 3].map(|ty| self.value(ty));
        let truth = self.compare(x, y);
        let [when_true, when_false] = self.dice.pick(&[[x, y], [y, x], [z, x], [y, z]]);
        self.blend(truth, when_true, when_false)
    }

    /// A saturating conversion to a wide integer, clamped to about the range of a narrower one.
    fn clamped_conversion(&mut self) -> Value {
        use Opcode::*;
        let (x, ty) =
            self.subject(|ty| ty.lane_type().is_float() && ty.bits() <= 256, &[F32, F32X4, F64X2, F16X8]);
        let (int, half) = (ty.as_int(), ty.lane_bits() / 2);
        let mut value = self.writer.unary(self.dice.pick(&[FcvtToSintSat, FcvtToUintSat]), int, x);
        let limit = 1_u128 << (half - self.dice.below(2));
        let bounds =
            [(Smin, limit - 1), (Smax, limit.wrapping_neg()), (Smax, 0), (Umin, limit - 1), (Smin, limit)];
        for _ in 0..self.dice.below(3) {
            let (opcode, bound) = self.dice.pick(&bounds);
            let bound = self.writer.uniform(int, bound);
            value = self.writer.binary(opcode, value, bound);
        }
        if !int.is_vector() {
            self.writer.unary(Ireduce, int.half_width().expect("wider than a byte"), value)
        } else if int.lane_bits() <= 64 && int.lane_count() <= 8 {
            let other = self.value(int);
            self.writer.binary(self.dice.pick(&[Snarrow, Unarrow, Uunarrow]), value, other)
        } else {
            value
        }
    }

    /// Two integer operations that a backend may fuse, such as and-not, clearing the lowest set bit, or shift and add.
    fn bit_trick(&mut self) -> Value {
        use Opcode::*;
        let (x, ty) = self.subject(|ty| ty.lane_type().is_int(), &[I32, I64]);
        let small = self.dice.pick(&[1, 2, 3, u128::MAX, u128::from(ty.lane_bits()) - 1]);
        let inner = match self.dice.below(4) {
            0 => self.writer.unary(self.dice.pick(&[Bnot, Ineg]), ty, x),
            1 => {
                let constant = self.writer.uniform(ty, small);
                self.writer.binary(self.dice.pick(&[Iadd, Isub, Imul, Band]), x, constant)
            }
            _ => {
                let amount = self.writer.uniform(I32, small);
                self.writer.binary(self.dice.pick(&[Ishl, Ishl, Ushr, Sshr, Rotl]), x, amount)
            }
        };
        let other = if self.dice.one_in(3) { x } else { self.value(ty) };
        let [x, y] = self.dice.pick(&[[inner, other], [other, inner]]);
        self.writer.binary(self.dice.pick(&[Band, Bor, Bxor, Iadd, Isub]), x, y)
    }

    /// A carry or borrow of one width, added to or subtracted from a value of any width.
    fn carry(&mut self) -> Value {
        let (x, ty) = self.subject(|ty| ty.is_int(), &INTS);
        let y = self.value(ty);
        let opcode = self.dice.pick(&[Opcode::Iadd, Opcode::Isub]);
        let low = self.writer.binary(opcode, x, y);
        let [left, right] = self.dice.pick(&[[low, x], [low, y], [x, y], [x, y]]);
        let flag = self.writer.at().ins().icmp(IntCC::UnsignedLessThan, left, right);
        self.define(low);
        let high_type = self.dice.pick(&INTS[1..]);
        let (high, flag) = (self.value(high_type), self.writer.at().ins().uextend(high_type, flag));
        self.writer.binary(opcode, high, flag)
    }

    /// An `fma` with some operands negated, or an `fmul` and an `fadd`, which must not be fused.
    fn multiply_and_add(&mut self) -> Value {
        let (x, ty) = self.subject(|ty| ty.lane_type().is_float(), &[F16, F32, F64, F16X4, F32X4]);
        let [x, y, z] = [x, self.value(ty), self.value(ty)]
            .map(|value| if self.dice.one_in(3) { self.writer.at().ins().fneg(value) } else { value });
        let product = self.writer.at().ins().fmul(x, y);
        match self.dice.below(4) {
            0 => self.writer.at().ins().fadd(product, z),
            1 => {
                // This computes the product's rounding error, which depends on every bit of the exact product.
                let negated = self.writer.at().ins().fneg(product);
                self.writer.at().ins().fma(x, y, negated)
            }
            _ => self.writer.at().ins().fma(x, y, z),
        }
    }
}
