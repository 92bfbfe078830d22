//! Recognizes a 64-by-64-bit multiplication that is spelled in 32-bit halves, as code for Wasm has to.
//!
//! There are many spellings, so this goes by algebra and not by shape. Each value is written exactly as a linear
//! combination of partial products, high halves and carries. If a low word `L` comes to `x * y - 2^64 * H`, then `H` is
//! the high word.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode, Value};
use eyot_ir::working::{definition, instructions, uniform_bits};

const HALF: u128 = 1 << 32;
const WORD: u128 = 1 << 64;
/// The search limits: the depth of an expression, and the addends of the high word.
const DEPTH: usize = 6;
const MOST_ADDENDS: usize = 12;

/// A half of a word, and whether it is the high one.
type Half = (Value, bool);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Atom {
    Opaque(Value),
    High(Value),
    /// The carry out of the addition with this result.
    Carry(Value),
    Product(Half, Half),
}

/// Coefficients are modulo `2^128`, and none is zero.
#[derive(Clone, Default)]
struct Form(Vec<(Atom, u128)>);

impl Form {
    fn of(atom: Atom) -> Self {
        Self(vec![(atom, 1)])
    }

    fn plus(mut self, other: &Self, factor: u128) -> Self {
        for &(atom, coefficient) in &other.0 {
            let added = coefficient.wrapping_mul(factor);
            match self.0.iter_mut().find(|own| own.0 == atom) {
                Some(own) => own.1 = own.1.wrapping_add(added),
                None => self.0.push((atom, added)),
            }
        }
        self.0.retain(|own| own.1 != 0);
        self
    }

    fn minus(self, other: &Self, factor: u128) -> Self {
        self.plus(other, factor.wrapping_neg())
    }

    /// The form over `2^64`, if that is whole.
    fn in_words(&self) -> Option<Self> {
        self.0
            .iter()
            .map(|&(atom, own)| (own % WORD == 0).then_some((atom, own / WORD)))
            .collect::<Option<_>>()
            .map(Self)
    }

    /// The form modulo `2^64`.
    fn wrapped(mut self) -> Self {
        self.0.retain(|own| own.1 % WORD != 0);
        self
    }
}

fn partial(x: Half, y: Half) -> Form {
    Form::of(Atom::Product(x.min(y), x.max(y)))
}

/// Returns whether it replaced anything, in which case it leaves dead code. The function must have no aliases.
pub(crate) fn recognize(func: &mut Function) -> bool {
    let algebra = Algebra(&func.dfg);
    let multiplies_halves = |inst| {
        func.dfg.insts[inst].opcode() == Opcode::Imul
            && algebra.high_factors(func.dfg.first_result(inst)).is_some()
    };
    if !instructions(func).any(multiplies_halves) {
        return false;
    }
    let is_sum = |&inst: &Inst| {
        matches!(func.dfg.insts[inst].opcode(), Opcode::Iadd | Opcode::Bor)
            && func.dfg.ctrl_typevar(inst) == I64
    };
    let sums = || instructions(func).filter(is_sum).map(|inst| (inst, func.dfg.first_result(inst)));
    let highs: Vec<_> = sums().filter_map(|(inst, sum)| Some((inst, algebra.high_word(sum)?))).collect();
    let lows: Vec<_> = sums().filter_map(|(inst, sum)| Some((inst, algebra.low_word(sum)?))).collect();
    for (inst, ([x, y], others)) in &highs {
        let mut cursor = FuncCursor::new(func).at_inst(*inst);
        cursor.use_srcloc(*inst);
        let Some((&last, others)) = others.split_last() else {
            cursor.func.replace(*inst).umulhi(*x, *y);
            continue;
        };
        let high = cursor.ins().umulhi(*x, *y);
        let sum = others.iter().fold(high, |sum, &other| cursor.ins().iadd(sum, other));
        func.replace(*inst).iadd(sum, last);
    }
    for &(inst, [x, y]) in &lows {
        func.replace(inst).imul(x, y);
    }
    !(highs.is_empty() && lows.is_empty())
}

struct Algebra<'a>(&'a DataFlowGraph);

impl Algebra<'_> {
    /// The factors, if `value` is the low word of their product.
    fn low_word(&self, value: Value) -> Option<[Value; 2]> {
        let operands = self.binary(Opcode::Iadd, value).or(self.binary(Opcode::Bor, value))?;
        operands.into_iter().find_map(|operand| self.shifted(Opcode::Ishl, operand))?;
        let form = self.exact(value, DEPTH).0;
        form.0.iter().find_map(|&(atom, _)| match atom {
            Atom::Product((x, false), (y, false)) => Self::above(&form, [x, y]).map(|_| [x, y]),
            _ => None,
        })
    }

    /// The factors and the other addends, if `value` is a sum that has the high word of their product.
    fn high_word(&self, value: Value) -> Option<([Value; 2], Vec<Value>)> {
        let (mut addends, mut pending) = (Vec::new(), vec![value]);
        while let Some(next) = pending.pop() {
            match self.binary(Opcode::Iadd, next).filter(|_| addends.len() + pending.len() < MOST_ADDENDS) {
                Some(operands) => pending.extend(operands),
                None => addends.push(next),
            }
        }
        let factors: Vec<_> = addends.iter().filter_map(|&addend| self.high_factors(addend)).collect();
        factors.first()?;
        let forms: Vec<_> = addends.iter().map(|&addend| self.exact(addend, DEPTH).0.wrapped()).collect();
        let lows = forms.iter().flat_map(|form| &form.0).filter_map(|own| self.low_word_under(own.0));
        let mut highs =
            lows.flat_map(|low| factors.iter().filter_map(move |&own| Some((own, Self::above(&low, own)?))));
        highs.find_map(|(factors, mut missing)| {
            let mut others = Vec::new();
            for (&addend, form) in addends.iter().zip(&forms) {
                match form.0.iter().all(|own| missing.0.iter().any(|wanted| wanted.0 == own.0)) {
                    true => missing = missing.minus(form, 1).wrapped(),
                    false => others.push(addend),
                }
            }
            missing.0.is_empty().then_some((factors, others))
        })
    }

    /// The form of a number below `2^64` that may be the low word, if `atom` is what last overflowed into the high word.
    fn low_word_under(&self, atom: Atom) -> Option<Form> {
        match atom {
            Atom::Carry(sum) => Some(self.exact(sum, DEPTH).0),
            Atom::High(middle) => {
                let upper = self.low_half(middle, DEPTH);
                let lowest = upper.0.iter().find_map(|&(atom, coefficient)| match atom {
                    Atom::High(product) if coefficient == 1 => Some(product),
                    _ => None,
                })?;
                Some(self.low_half(lowest, DEPTH).plus(&upper, HALF))
            }
            _ => None,
        }
    }

    /// `(x * y - low) / 2^64`, if that is whole.
    fn above(low: &Form, [x, y]: [Value; 2]) -> Option<Form> {
        let parts = [(false, false, 1), (false, true, HALF), (true, false, HALF), (true, true, WORD)];
        let add = |sum: Form, (a, b, weight)| sum.plus(&partial((x, a), (y, b)), weight);
        parts.into_iter().fold(Form::default(), add).minus(low, 1).in_words()
    }

    /// The form of an `i64`, and a bound on it.
    fn exact(&self, value: Value, depth: usize) -> (Form, u128) {
        let opaque = (Form::of(Atom::Opaque(value)), WORD - 1);
        let Some(depth) = depth.checked_sub(1) else { return opaque };
        if let Some([x, y]) = self.halves_multiplied(value) {
            (partial(x, y), (HALF - 1) * (HALF - 1))
        } else if let Some(whole) = self.shifted(Opcode::Ushr, value) {
            (Form::of(Atom::High(whole)), HALF - 1)
        } else if let Some(whole) = self.masked(value) {
            (self.low_half(whole, depth), HALF - 1)
        } else if let Some(whole) = self.shifted(Opcode::Ishl, value) {
            (Form::default().plus(&self.low_half(whole, depth), HALF), WORD - HALF)
        } else if let Some(sum) = self.carried(value) {
            (Form::of(Atom::Carry(sum)), 1)
        } else if let Some(operands) = self.binary(Opcode::Iadd, value) {
            let [(x, x_bound), (y, y_bound)] = operands.map(|operand| self.exact(operand, depth));
            let carry = Form::of(Atom::Carry(value));
            let sum = x.plus(&y, 1).minus(&carry, if x_bound + y_bound < WORD { 0 } else { WORD });
            (sum, (x_bound + y_bound).min(WORD - 1))
        } else if let Some(mut operands) = self.binary(Opcode::Bor, value) {
            operands.sort_by_key(|&operand| self.shifted(Opcode::Ishl, operand).is_some());
            let [(low, low_bound), (high, _)] = operands.map(|operand| self.exact(operand, depth));
            let is_sum = low_bound < HALF && self.shifted(Opcode::Ishl, operands[1]).is_some();
            if is_sum { (low.plus(&high, 1), WORD - 1) } else { opaque }
        } else {
            opaque
        }
    }

    fn low_half(&self, whole: Value, depth: usize) -> Form {
        let (form, bound) = self.exact(whole, depth);
        form.minus(&Form::of(Atom::High(whole)), if bound < HALF { 0 } else { HALF })
    }

    fn high_factors(&self, value: Value) -> Option<[Value; 2]> {
        let [(x, true), (y, true)] = self.halves_multiplied(value)? else { return None };
        Some([x, y])
    }

    fn halves_multiplied(&self, value: Value) -> Option<[Half; 2]> {
        let half = |value| {
            let masked = self.masked(value);
            let high = self.shifted(Opcode::Ushr, masked.unwrap_or(value));
            high.map(|whole| (whole, true)).or(masked.map(|whole| (whole, false)))
        };
        let [x, y] = self.binary(Opcode::Imul, value)?;
        Some([half(x)?, half(y)?])
    }

    /// The word that `value` is the low half of.
    fn masked(&self, value: Value) -> Option<Value> {
        if let Some([x, y]) = self.binary(Opcode::Band, value) {
            return [(x, y), (y, x)]
                .into_iter()
                .find(|own| uniform_bits(self.0, own.1) == Some(HALF - 1))
                .map(|own| own.0);
        }
        let narrow = self.unary(Opcode::Uextend, value).filter(|&narrow| self.0.value_type(narrow) == I32)?;
        self.unary(Opcode::Ireduce, narrow)
            .filter(|&whole| [whole, value].map(|own| self.0.value_type(own)) == [I64; 2])
    }

    /// The word that `value` is, shifted by a half.
    fn shifted(&self, opcode: Opcode, value: Value) -> Option<Value> {
        self.binary(opcode, value).filter(|own| uniform_bits(self.0, own[1]) == Some(32)).map(|own| own[0])
    }

    /// The sum that `value` is the carry of. A sum carries exactly when it is below an addend.
    fn carried(&self, value: Value) -> Option<Value> {
        let flag = self.unary(Opcode::Uextend, value)?;
        let [sum, addend] = match definition(self.0, self.unary(Opcode::Uextend, flag).unwrap_or(flag))? {
            InstructionData::IntCompare { cond: IntCC::UnsignedLessThan, args, .. } => args,
            InstructionData::IntCompare { cond: IntCC::UnsignedGreaterThan, args: [x, y], .. } => [y, x],
            _ => return None,
        };
        self.binary(Opcode::Iadd, sum)?.contains(&addend).then_some(sum)
    }

    fn binary(&self, wanted: Opcode, value: Value) -> Option<[Value; 2]> {
        let InstructionData::Binary { opcode, args } = definition(self.0, value)? else { return None };
        (opcode == wanted && self.0.value_type(value) == I64).then_some(args)
    }

    fn unary(&self, wanted: Opcode, value: Value) -> Option<Value> {
        let InstructionData::Unary { opcode, arg } = definition(self.0, value)? else { return None };
        (opcode == wanted).then_some(arg)
    }
}
