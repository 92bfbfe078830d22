//! The shapes of compiled scalar code that Eyot's own passes look for, and near misses.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, Value};

use super::Body;
use crate::writer::block_arguments;

impl Body<'_, '_> {
    pub(super) fn scalar_code(&mut self) {
        match self.dice.below(6) {
            0 => self.wide_product(),
            1 => self.byte_swap(),
            2 => self.small_branch(),
            3 => self.flag_then_test(),
            4 => self.mixing_loop(),
            _ => self.sum_across_exits(),
        }
    }

    /// `right`, or rarely a number near it.
    fn nearly(&mut self, right: u64) -> u64 {
        if self.dice.one_in(40) { right ^ 1 } else { right }
    }

    fn with_constant(&mut self, opcode: Opcode, x: Value, bits: u64) -> Value {
        let bits = self.nearly(bits);
        let constant = self.writer.uniform(self.writer.type_of(x), bits.into());
        self.writer.binary(opcode, x, constant)
    }

    /// Joins the values with a commutative operation, in any order.
    fn combined(&mut self, opcode: Opcode, values: &[Value]) -> Value {
        let mut values = values.to_vec();
        while values.len() > 1 {
            let [x, y] = [(); 2].map(|()| values.swap_remove(self.dice.below(values.len() as u32) as usize));
            values.push(self.writer.binary(opcode, x, y));
        }
        values[0]
    }

    fn low_half(&mut self, x: Value) -> Value {
        if self.dice.one_in(3) {
            let narrow = self.writer.at().ins().ireduce(I32, x);
            return self.writer.at().ins().uextend(I64, narrow);
        }
        self.with_constant(Opcode::Band, x, u32::MAX.into())
    }

    fn high_half(&mut self, x: Value) -> Value {
        self.with_constant(Opcode::Ushr, x, 32)
    }

    /// A sum, and its carry.
    fn with_carry(&mut self, x: Value, y: Value) -> [Value; 2] {
        let sum = self.combined(Opcode::Iadd, &[x, y]);
        let condition =
            if self.dice.one_in(20) { IntCC::UnsignedLessThanOrEqual } else { IntCC::UnsignedLessThan };
        let carries = self.writer.at().ins().icmp(condition, sum, self.dice.pick(&[x, y]));
        [sum, self.writer.at().ins().uextend(I64, carries)]
    }

    /// A 128-bit product from four 64-bit ones.
    fn wide_product(&mut self) {
        use Opcode::{Bor, Iadd, Imul, Ishl};
        let [x, y] =
            [I64; 2].map(|ty| self.value(ty)).map(|whole| [self.low_half(whole), self.high_half(whole)]);
        let [lowest, left, right, highest] =
            [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(i, j)| self.combined(Imul, &[x[i], y[j]]));
        let mut high = vec![highest];
        let low = if self.dice.one_in(2) {
            let above = self.high_half(lowest);
            let middle = match self.dice.below(3) {
                0 => {
                    let first = self.combined(Iadd, &[left, above]);
                    high.push(self.high_half(first));
                    vec![self.low_half(first), right]
                }
                1 => {
                    high.push(self.high_half(left));
                    vec![above, self.low_half(left), right]
                }
                _ => {
                    high.extend([left, right].map(|own| self.high_half(own)));
                    vec![above, self.low_half(left), self.low_half(right)]
                }
            };
            let middle = self.combined(Iadd, &middle);
            high.push(self.high_half(middle));
            let halves = [self.with_constant(Ishl, middle, 32), self.low_half(lowest)];
            let join = self.dice.pick(&[Bor, Iadd]);
            self.combined(join, &halves)
        } else {
            let mut middles = vec![left, right];
            if self.dice.one_in(2) {
                let [middle, carry] = self.with_carry(left, right);
                high.push(self.with_constant(Ishl, carry, 32));
                middles = vec![middle];
            }
            middles.into_iter().fold(lowest, |low, middle| {
                let shifted = self.with_constant(Ishl, middle, 32);
                let [sum, carry] = self.with_carry(low, shifted);
                high.extend([carry, self.high_half(middle)]);
                sum
            })
        };
        if self.dice.one_in(10) {
            high.swap_remove(self.dice.below(high.len() as u32) as usize);
        }
        high.extend(self.dice.one_in(2).then(|| self.value(I64)));
        let high = self.combined(Iadd, &high);
        self.visible.extend([low, high]);
    }

    fn byte_swap(&mut self) {
        let ty = self.dice.pick(&[I32, I64]);
        let (x, count) = (self.value(ty), u64::from(ty.bytes()));
        let moved = |from: u64| {
            let to = count - 1 - from;
            let (opcode, distance) = match self.dice.below(3) {
                0 => (Opcode::Rotl, (to + count - from) % count),
                1 => (Opcode::Rotr, (from + count - to) % count),
                _ => (if to > from { Opcode::Ishl } else { Opcode::Ushr }, to.abs_diff(from)),
            };
            let bits = 8 * self.nearly(distance);
            if self.dice.one_in(2) {
                let byte = self.with_constant(Opcode::Band, x, 0xff << (8 * from));
                return self.with_constant(opcode, byte, bits);
            }
            let shifted = self.with_constant(opcode, x, bits);
            self.with_constant(Opcode::Band, shifted, 0xff << (8 * to))
        };
        let bytes: Vec<Value> = (0..count).map(moved).collect();
        let swapped = self.combined(Opcode::Bor, &bytes);
        self.visible.push(swapped);
    }

    fn mixed(&mut self, x: Value, y: Value) -> Value {
        use Opcode::{Band, Bxor, Iadd, Imul, Isub, Rotl};
        self.writer.binary(self.dice.pick(&[Iadd, Iadd, Isub, Bxor, Bxor, Band, Imul, Rotl]), x, y)
    }

    /// Branches on a condition and joins again, and returns the join's parameters. Each side passes `arguments`.
    fn diamond(&mut self, types: &[Type], mut arguments: impl FnMut(&mut Self) -> Vec<Value>) -> Vec<Value> {
        let condition = self.condition();
        let (other, join) = (self.writer.new_block(&[]), self.writer.new_block(types));
        let mut sides = vec![other];
        if self.dice.one_in(2) {
            let passed = block_arguments(&arguments(self));
            self.writer.at().ins().brif(condition, other, &[], join, &passed);
        } else {
            sides.push(self.writer.new_block(&[]));
            self.writer.at().ins().brif(condition, other, &[], sides[1], &[]);
        }
        for side in sides {
            self.writer.enter(side);
            let passed = block_arguments(&arguments(self));
            self.writer.at().ins().jump(join, &passed);
        }
        self.writer.enter(join)
    }

    fn small_branch(&mut self) {
        let ty = self.dice.pick(&[I8, I32, I32, I64]);
        let [x, y] = [ty; 2].map(|ty| self.value(ty));
        let results = self.diamond(&[ty; 2], |this| {
            let mixed = this.mixed(x, y);
            vec![this.dice.pick(&[mixed, mixed, x]), this.dice.pick(&[x, y])]
        });
        self.visible.extend(results);
    }

    /// A join that tests a flag which is constant on some of its edges.
    fn flag_then_test(&mut self) {
        let ty = self.dice.pick(&[I8, I32, I64]);
        let [x, y] = [ty; 2].map(|ty| self.value(ty));
        let &[flag, payload] = &self.diamond(&[ty; 2], |this| {
            let (mixed, constant) =
                (this.mixed(x, y), this.writer.uniform(ty, this.dice.pick(&[0, 1, 2, 0x80])));
            this.writer.output(mixed);
            vec![this.dice.pick(&[constant, constant, x]), mixed]
        })[..] else {
            unreachable!("the join has two parameters")
        };
        let condition = if self.dice.one_in(2) {
            flag
        } else {
            self.writer.at().ins().icmp_imm_s(self.dice.pick(IntCC::all()), flag, 1)
        };
        let (sides, end) = ([(); 2].map(|()| self.writer.new_block(&[])), self.writer.new_block(&[ty]));
        self.writer.at().ins().brif(condition, sides[0], &[], sides[1], &[]);
        for side in sides {
            self.writer.enter(side);
            let other = self.dice.pick(&[flag, x]);
            let result = self.mixed(payload, other);
            self.writer.output(result);
            self.writer.at().ins().jump(end, &block_arguments(&[result]));
        }
        self.visible.extend(self.writer.enter(end));
        self.visible.extend(self.dice.one_in(5).then_some(payload));
    }

    /// A loop that carries more values than there may be registers, and that reads through a 32-bit offset.
    fn mixing_loop(&mut self) {
        let (ty, count) = (self.dice.pick(&[I32, I64]), self.dice.pick(&[2, 6, 16, 34]));
        let table = self.writer.reserve(32);
        (0..4).for_each(|index| self.writer.declare(table + 8 * index, I64));
        let mut entering: Vec<Value> = (0..count).map(|_| self.value(ty)).collect();
        entering.push(self.writer.uniform(I32, 0));
        let types: Vec<Type> = entering.iter().map(|&own| self.writer.type_of(own)).collect();
        let (header, exit) = (self.writer.new_block(&types), self.writer.new_block(&[]));
        self.writer.at().ins().jump(header, &block_arguments(&entering));

        let mut carried = self.writer.enter(header);
        let (offset, pointer, base) = (carried[count], self.writer.pointer, self.writer.base);
        let extended = if pointer == I32 { offset } else { self.writer.at().ins().uextend(pointer, offset) };
        let address = self.writer.at().ins().iadd(base, extended);
        let loaded = self.writer.at().ins().load(ty, MemFlagsData::new(), address, table);
        for _ in 0..2 * count {
            let [to, from] = [(); 2].map(|()| self.dice.below(count as u32) as usize);
            match self.dice.below(8) {
                0 => carried.swap(to, from),
                1 => carried[to] = self.mixed(carried[to], loaded),
                _ => carried[to] = self.mixed(carried[to], carried[from]),
            }
        }
        carried[count] = self.writer.at().ins().iadd_imm_s(offset, 8);
        let repeats = self.writer.at().ins().icmp_imm_s(IntCC::NotEqual, carried[count], 32);
        self.writer.at().ins().brif(repeats, header, &block_arguments(&carried), exit, &[]);
        self.writer.enter(exit);
        self.visible.extend(carried);
    }

    /// A sum over several blocks that is used only at the end, to where Cranelift's optimizer sinks it.
    fn sum_across_exits(&mut self) {
        let ty = self.dice.pick(&[I32, I64]);
        let (first, end) = (self.value(ty), self.writer.new_block(&[ty]));
        let mut sum = first;
        for _ in 0..2 + self.dice.below(4) {
            let (term, stops, next) =
                (self.writer.input(ty), self.writer.input(I8), self.writer.new_block(&[]));
            sum = self.mixed(sum, term);
            let stops = self.writer.at().ins().icmp_imm_s(IntCC::Equal, stops, 1);
            self.writer.at().ins().brif(stops, end, &block_arguments(&[first]), next, &[]);
            self.writer.enter(next);
        }
        self.writer.at().ins().jump(end, &block_arguments(&[sum]));
        self.visible.extend(self.writer.enter(end));
    }

    /// Returns at once if a condition holds.
    pub(super) fn early_return(&mut self) {
        let types: Vec<Type> =
            self.writer.function.signature.returns.iter().map(|own| own.value_type).collect();
        let (condition, results) = (self.condition(), self.values(&types));
        let [exit, rest] = [(); 2].map(|()| self.writer.new_block(&[]));
        self.writer.at().ins().brif(condition, exit, &[], rest, &[]);
        self.writer.enter(exit);
        self.writer.at().ins().return_(&results);
        self.writer.enter(rest);
    }
}
