//! Loops that step through memory, with wrapping induction variables, several exits, and sometimes no iterations.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, Value};

use crate::writer::block_arguments;
use crate::{Case, Dice, Writer};

/// The furthest that a loop accesses from its start address, in either direction.
const REACH: i32 = 2400;

#[derive(Clone, Copy)]
struct Counter {
    first: Value,
    step: i64,
}

struct Walker<'a, 'd> {
    writer: Writer,
    dice: &'a mut Dice<'d>,
    /// The address around which every loop reads and writes.
    middle: Value,
}

/// A case with a few such loops in sequence, sometimes nested in an outer loop.
pub fn case(name: &str, pointer: Type, dice: &mut Dice) -> Case {
    let mut writer = Writer::new(name, pointer);
    let (base, start) = (writer.base, writer.reserve(2 * REACH as u32));
    let middle = writer.at().ins().iadd_imm_s(base, i64::from(start + REACH));
    let mut walker = Walker { writer, dice, middle };
    let (outer, done) = (walker.writer.new_block(&[pointer]), walker.writer.new_block(&[]));
    let (is_nested, two) = (walker.dice.one_in(3), walker.number(2));
    walker.writer.at().ins().jump(outer, &block_arguments(&[two]));
    let left = walker.writer.enter(outer)[0];
    let mut seed = left;
    for _ in 0..=walker.dice.below(3) {
        seed = walker.walk(seed);
    }
    let left = walker.with(Opcode::Isub, left, 1);
    match is_nested {
        true => walker.writer.at().ins().brif(left, outer, &block_arguments(&[left]), done, &[]),
        false => walker.writer.at().ins().jump(done, &[]),
    };
    walker.writer.enter(done);
    walker.writer.finish()
}

impl Walker<'_, '_> {
    fn number(&mut self, number: i64) -> Value {
        self.writer.uniform(self.writer.pointer, number as u128)
    }

    fn with(&mut self, opcode: Opcode, x: Value, number: i64) -> Value {
        let y = self.number(number);
        self.writer.binary(opcode, x, y)
    }

    fn counter(&mut self, seed: Value) -> Counter {
        let top = 1_i64 << (self.writer.pointer.bits() - 1);
        let first = match self.dice.below(4) {
            0 => self.writer.input(self.writer.pointer),
            1 => seed,
            _ => {
                let first = self.dice.pick(&[0, 0, 5, -3, top.wrapping_sub(2), top, 1 << 30]);
                self.number(first)
            }
        };
        // The last step wraps to 4 when it is multiplied by 4.
        Counter { first, step: self.dice.pick(&[1, 1, 1, -1, 2, 3, 8, -8, (top >> 1) + 1]) }
    }

    /// Adds a loop, and returns one of its results. `seed` is a result of the previous loop.
    fn walk(&mut self, seed: Value) -> Value {
        let pointer = self.writer.pointer;
        let counters: Vec<Counter> = (0..=self.dice.below(3)).map(|_| self.counter(seed)).collect();
        let types = vec![pointer; counters.len() + 1];
        let (header, exit) = (self.writer.new_block(&types), self.writer.new_block(&[pointer]));
        let trips = self.writer.input(pointer);
        let trips = self.with(Opcode::Band, trips, 7);
        let may_skip = self.dice.one_in(2);
        let trips = if may_skip { trips } else { self.with(Opcode::Iadd, trips, 1) };
        let span = self.with(Opcode::Imul, trips, counters[0].step);
        let end = self.writer.binary(Opcode::Iadd, counters[0].first, span);
        let firsts: Vec<Value> = counters.iter().map(|counter| counter.first).chain([seed]).collect();
        let (firsts, skipped) = (block_arguments(&firsts), block_arguments(&[seed]));
        match may_skip {
            true => self.writer.at().ins().brif(trips, header, &firsts, exit, &skipped),
            false => self.writer.at().ins().jump(header, &firsts),
        };

        let mut values = self.writer.enter(header);
        let mut total = values.pop().expect("the last parameter is the total");
        let advance = |(counter, &value): (&Counter, &Value)| match self.dice.one_in(3) {
            true => self.with(Opcode::Isub, value, -counter.step),
            false => self.with(Opcode::Iadd, value, counter.step),
        };
        let mut nexts: Vec<Value> = counters.iter().zip(&values).map(advance).collect();
        let visible = [&values[..], &nexts].concat();
        for _ in 0..=self.dice.below(4) {
            total = self.access(&counters, &visible, total);
            if self.dice.one_in(4) {
                total = self.add_product(&visible, total);
            }
            if self.dice.one_in(4) {
                let (onward, result) = (self.writer.new_block(&[]), self.result(&visible, total));
                let stays = self.with(Opcode::Band, total, 7);
                self.writer.at().ins().brif(stays, onward, &[], exit, &block_arguments(&[result]));
                self.writer.enter(onward);
            }
        }
        let (condition, goes_on) = self.test(nexts[0], end, counters[0]);
        nexts.push(total);
        let mut ways =
            [(header, block_arguments(&nexts)), (exit, block_arguments(&[self.result(&visible, total)]))];
        if !goes_on {
            ways.reverse();
        }
        self.writer.at().ins().brif(condition, ways[0].0, &ways[0].1, ways[1].0, &ways[1].1);
        let result = self.writer.enter(exit)[0];
        self.writer.output(result);
        result
    }

    /// Mixes a multiple of an induction variable, or of its low bits, into `total`.
    fn add_product(&mut self, visible: &[Value], total: Value) -> Value {
        let (pointer, counter) = (self.writer.pointer, self.dice.pick(visible));
        let ty = self.dice.pick(&[pointer, I16, I8]);
        let low = if ty == pointer { counter } else { self.writer.at().ins().ireduce(ty, counter) };
        let factor = self.writer.uniform(ty, self.dice.pick(&[3, 160, -7_i64, 0x1_0000_0005]) as u128);
        let product = self.writer.binary(Opcode::Imul, low, factor);
        let product = if ty == pointer { product } else { self.writer.at().ins().uextend(pointer, product) };
        self.writer.binary(Opcode::Bxor, total, product)
    }

    /// The loop's result. Sometimes it is an induction variable, which is then live-out and cannot be removed.
    fn result(&mut self, visible: &[Value], total: Value) -> Value {
        if self.dice.one_in(5) { self.dice.pick(visible) } else { total }
    }

    /// The exit test, and whether the loop continues when the test is true.
    fn test(&mut self, next: Value, end: Value, counter: Counter) -> (Value, bool) {
        match self.dice.below(5) {
            0 => (self.writer.at().ins().icmp(IntCC::Equal, end, next), false),
            1 => (self.writer.binary(Opcode::Isub, end, next), true),
            2 if (1..=8).contains(&counter.step) => {
                let [gone, span] = [next, end].map(|x| self.writer.binary(Opcode::Isub, x, counter.first));
                (self.writer.at().ins().icmp(IntCC::UnsignedLessThan, gone, span), true)
            }
            _ => (self.writer.at().ins().icmp(IntCC::NotEqual, next, end), true),
        }
    }

    /// Loads one vector or two adjacent ones, and stores their running sums, so that accesses may pair and advance.
    fn update_vectors(&mut self, flags: MemFlagsData, address: Value) {
        let ty = self.dice.pick(&[I8X16, I32X4, I16X4]);
        let offsets = (0..=self.dice.below(2)).map(|index| (index * ty.bytes()) as i32);
        let loaded: Vec<_> =
            offsets.clone().map(|offset| self.writer.at().ins().load(ty, flags, address, offset)).collect();
        let (to, mut sum) = (self.dice.pick(&[address, self.middle]), loaded[0]);
        for (offset, vector) in offsets.zip(loaded) {
            sum = self.writer.binary(Opcode::Iadd, sum, vector);
            self.writer.at().ins().store(flags, sum, to, offset);
        }
    }

    /// Adds a memory access, and returns the new total. `visible` holds the induction variables, then their next values.
    fn access(&mut self, counters: &[Counter], visible: &[Value], total: Value) -> Value {
        let mut address = self.middle;
        for _ in 0..=self.dice.below(4) / 3 {
            let index = self.dice.below(visible.len() as u32) as usize;
            let counter = counters[index % counters.len()];
            let factors: &[i64] =
                if counter.step.abs() > 8 { &[4, -8, 16] } else { &[1, 2, 3, 4, 8, 16, -4] };
            let factor = self.dice.pick(factors);
            let [before, now] = [counter.first, visible[index]].map(|x| self.with(Opcode::Imul, x, factor));
            address = self.writer.binary(Opcode::Isub, address, before);
            address = self.writer.binary(Opcode::Iadd, address, now);
        }
        let flags = if self.dice.one_in(2) { MemFlagsData::new() } else { MemFlagsData::new().with_notrap() };
        if self.dice.one_in(4) {
            self.update_vectors(flags, address);
            return total;
        }
        let (ty, offset) = (self.dice.pick(&[I8, I16, self.writer.pointer]), self.dice.pick(&[0, 0, 8, -24]));
        let loaded = self.writer.at().ins().load(ty, flags, address, offset);
        if self.dice.one_in(2) {
            let changed = self.writer.at().ins().iadd_imm_s(loaded, 77);
            self.writer.at().ins().store(flags, changed, address, offset);
        }
        let pointer = self.writer.pointer;
        let loaded = if ty == pointer { loaded } else { self.writer.at().ins().uextend(pointer, loaded) };
        let mixed = self.with(Opcode::Imul, total, 31);
        self.writer.binary(Opcode::Iadd, mixed, loaded)
    }
}
