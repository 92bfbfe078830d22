//! Vector operations as Wasm's front end and its programs spell them, and near misses.

use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Endianness, InstBuilder, MemFlagsData, Opcode, Value};

use super::Body;
use crate::values;

const INTEGER_VECTORS: [Type; 4] = [I8X16, I16X8, I32X4, I64X2];

impl Body<'_, '_> {
    fn shifted(&mut self, opcode: Opcode, x: Value, bits: u32) -> Value {
        let amount = self.writer.uniform(I32, bits.into());
        self.writer.binary(opcode, x, amount)
    }

    pub(super) fn rotation_by_shifts(&mut self) -> Value {
        let (x, ty) = self.subject(|ty| ty.lane_type().is_int(), &[I16X8, I32X4, I64X2]);
        let bits = ty.lane_bits();
        let any = self.dice.below(bits);
        let up = self.dice.pick(&[bits / 2, any / 8 * 8, any]);
        let down = bits - up + self.dice.pick(&[0, 0, 0, 1, bits]);
        let right = self.dice.pick(&[Ushr, Ushr, Ushr, Sshr]);
        let [high, low] = [self.shifted(Ishl, x, up), self.shifted(right, x, down)];
        let [x, y] = self.dice.pick(&[[high, low], [low, high]]);
        self.writer.binary(self.dice.pick(&[Bor, Bxor, Iadd]), x, y)
    }

    /// A product of 64-bit lanes that are cut to about 32 bits.
    pub(super) fn product_of_half_lanes(&mut self) -> Value {
        let [x, y] = [I64X2; 2].map(|ty| {
            let x = self.value(ty);
            let width = self.dice.pick(&[26, 32, 32, 32, 33]);
            let up = self.dice.pick(&[0, 0, 0, 1, 31, 32]);
            let mask = self.writer.uniform(ty, u128::from(u64::MAX >> (64 - width) << up));
            match self.dice.below(6) {
                0 => x,
                1 => mask,
                2 => self.shifted(Ushr, x, 64 - width),
                _ => {
                    let x = if up > 0 { self.shifted(Ishl, x, up) } else { x };
                    self.writer.binary(Band, x, mask)
                }
            }
        });
        self.writer.binary(Imul, x, y)
    }

    fn cast(&mut self, ty: Type, x: Value) -> Value {
        let order = if self.dice.one_in(8) { Endianness::Big } else { Endianness::Little };
        self.writer.at().ins().bitcast(ty, MemFlagsData::new().with_endianness(order), x)
    }

    /// A constant of bytes that is a splat of `bits` in the lanes of `ty`.
    fn splat_as_bytes(&mut self, ty: Type, bits: u128) -> Value {
        let size = ty.lane_type().bytes();
        let bytes: Vec<u128> = (0..16).map(|byte| bits >> (byte % size * 8) & 0xff).collect();
        self.writer.constant(I8X16, &bytes)
    }

    pub(super) fn logic_on_bytes(&mut self) -> Value {
        let [x, y] = [(); 2].map(|()| {
            let ty = self.dice.pick(&INTEGER_VECTORS);
            if self.dice.one_in(3) {
                let bits = values::lane(ty.lane_type(), self.dice);
                return self.splat_as_bytes(ty, bits);
            }
            let x = self.value(ty);
            self.cast(I8X16, x)
        });
        let bytes = match self.dice.pick(&[Band, Band, Bor, Bxor, Bnot]) {
            Bnot => self.writer.unary(Bnot, I8X16, x),
            opcode => self.writer.binary(opcode, x, y),
        };
        let ty = self.dice.pick(&[I16X8, I32X4, I64X2, F32X4]);
        self.cast(ty, bytes)
    }

    /// A table lookup whose indices a mask may keep in range.
    pub(super) fn masked_swizzle(&mut self) -> Value {
        let ty = self.dice.pick(&INTEGER_VECTORS);
        let bits = (0..ty.lane_type().bytes())
            .fold(0, |bits, _| bits << 8 | self.dice.pick(&[0x0f, 0x0f, 0x0f, 0x07, 0x8f, 0x1f]));
        let (table, indices, mask) = (self.value(I8X16), self.value(I8X16), self.splat_as_bytes(ty, bits));
        let indices = self.writer.binary(Band, indices, mask);
        self.writer.at().ins().swizzle(table, indices)
    }
}
