//! Affine expressions over values as wide as a pointer. Their arithmetic wraps as CLIF's does, so they are exact. For
//! 32-bit pointers, only the low half of each number counts.

use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{DataFlowGraph, InstBuilder, InstructionData, Opcode, Type, Value};

use crate::induction::{constant, number};

/// The depth limit for decomposing a value into a sum.
const MAX_DEPTH: u32 = 6;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Sum {
    /// The values, sorted, each with its coefficient. A value that has cancelled stays, with a coefficient of zero.
    pub terms: Vec<(Value, i64)>,
    pub constant: i64,
}

impl Sum {
    /// Expresses `value` as a sum of the values for which `is_term` holds, if possible.
    pub fn read(
        dfg: &DataFlowGraph,
        ty: Type,
        value: Value,
        is_term: &dyn Fn(Value) -> bool,
    ) -> Option<Self> {
        let mut sum = Self::default();
        let mut pending = vec![(value, 1_i64, 0)];
        while let Some((value, factor, depth)) = pending.pop() {
            if dfg.value_type(value) != ty || depth > MAX_DEPTH {
                return None;
            }
            if is_term(value) || constant(dfg, value).is_some() {
                sum.add_value(dfg, value, factor);
                continue;
            }
            let InstructionData::Binary { opcode, args: [x, y] } = dfg.insts[dfg.value_def(value).inst()?]
            else {
                return None;
            };
            let mut take = |operand, by: i64| pending.push((operand, factor.wrapping_mul(by), depth + 1));
            match opcode {
                Opcode::Iadd | Opcode::Isub => {
                    take(x, 1);
                    take(y, if opcode == Opcode::Iadd { 1 } else { -1 });
                }
                Opcode::Imul => take(x, constant(dfg, y)?),
                Opcode::Ishl => take(x, 1 << (constant(dfg, y)? & i64::from(ty.bits() - 1))),
                _ => return None,
            }
        }
        Some(sum)
    }

    pub fn add_value(&mut self, dfg: &DataFlowGraph, value: Value, factor: i64) {
        match constant(dfg, value) {
            Some(number) => self.constant = self.constant.wrapping_add(number.wrapping_mul(factor)),
            None => self.add_term(value, factor),
        }
    }

    fn add_term(&mut self, value: Value, factor: i64) {
        match self.terms.binary_search_by_key(&value, |term| term.0) {
            Ok(at) => self.terms[at].1 = self.terms[at].1.wrapping_add(factor),
            Err(at) => self.terms.insert(at, (value, factor)),
        }
    }

    pub fn plus(mut self, other: &Self, factor: i64) -> Self {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        other.terms.iter().for_each(|&(value, own)| self.add_term(value, own.wrapping_mul(factor)));
        self
    }

    /// The sum without the values that have cancelled.
    pub fn reduced(mut self) -> Self {
        self.terms.retain(|term| term.1 != 0);
        self
    }

    /// Computes the sum at the cursor.
    pub fn build(&self, cursor: &mut FuncCursor, ty: Type) -> Value {
        let (added, taken): (Vec<_>, Vec<_>) =
            self.terms.iter().filter(|term| term.1 != 0).partition(|term| term.1 > 0);
        let mut total = None;
        for (value, factor) in added.into_iter().chain(taken) {
            let part = multiple(cursor, value, factor.unsigned_abs());
            total = Some(match (total, factor > 0) {
                (None, true) => part,
                (None, false) => cursor.ins().ineg(part),
                (Some(total), true) => cursor.ins().iadd(total, part),
                (Some(total), false) => cursor.ins().isub(total, part),
            });
        }
        match total {
            Some(total) => offset(cursor, total, self.constant),
            None => number(cursor, ty, self.constant),
        }
    }
}

pub(super) fn multiple(cursor: &mut FuncCursor, value: Value, factor: u64) -> Value {
    let ty = cursor.func.dfg.value_type(value);
    if factor == 1 {
        value
    } else if factor.is_power_of_two() && factor.ilog2() < ty.bits() {
        let shift = number(cursor, ty, factor.ilog2().into());
        cursor.ins().ishl(value, shift)
    } else {
        let factor = number(cursor, ty, factor.cast_signed());
        cursor.ins().imul(value, factor)
    }
}

pub(super) fn offset(cursor: &mut FuncCursor, value: Value, by: i64) -> Value {
    if by == 0 {
        return value;
    }
    let by = number(cursor, cursor.func.dfg.value_type(value), by);
    cursor.ins().iadd(value, by)
}
