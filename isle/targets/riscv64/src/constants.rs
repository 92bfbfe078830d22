//! Puts constants in registers.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F16, F32, F64, I32, I64, INVALID};
use eyot_ir::working::sign_extend;
use eyot_machine::operand::{Base, Label, Operand};
use eyot_machine::table::Instruction;

use crate::encode::is_immediate;
use crate::encoding::{Assembler, Encoding};
use crate::extensions::{Extension, Extensions};
use crate::registers::{SCRATCH, ZERO};
use crate::table::*;

/// The most instructions that are spent on an integer. A load from the constant pool takes two.
const MOST_STEPS: usize = 3;

/// An instruction that updates the result, which is zero at first.
#[derive(Clone, Copy)]
enum Step {
    Upper(i64),
    Apply(&'static Instruction<Encoding>, Type, i64),
}

#[derive(Clone, Copy, Default)]
struct Recipe([Option<Step>; MOST_STEPS]);

impl Recipe {
    fn len(self) -> usize {
        self.0.iter().flatten().count()
    }

    fn then(mut self, step: Step) -> Option<Self> {
        *self.0.iter_mut().find(|own| own.is_none())? = Some(step);
        Some(self)
    }

    /// The shortest that this finds, of at most `steps` steps.
    fn find(number: i64, steps: usize, extensions: Extensions) -> Option<Self> {
        let (low, empty) = (number << 52 >> 52, Self::default());
        let upper = Step::Upper(number.wrapping_sub(low) >> 12 & 0xf_ffff);
        if steps == 0 {
            return None;
        } else if is_immediate(number) {
            return empty.then(Step::Apply(&ADD, I64, number));
        } else if i32::try_from(number).is_ok() && low == 0 {
            return empty.then(upper);
        } else if number.count_ones() == 1 && extensions.has(Extension::Zbs) {
            return empty.then(Step::Apply(&SET_BIT, INVALID, number.trailing_zeros().into()));
        } else if i32::try_from(number).is_ok() {
            return empty.then(upper)?.then(Step::Apply(&ADD, I32, low)).filter(|_| steps > 1);
        }
        let (trailing, leading) = (number.trailing_zeros(), number.leading_zeros());
        let ways = [
            (trailing > 0).then(|| (number >> trailing, &LSL, trailing.into())),
            (trailing > 12).then(|| (number >> trailing << 12, &LSL, (trailing - 12).into())),
            (leading > 0).then(|| (!(!number << leading), &LSR, leading.into())),
            (leading > 0).then(|| (number << leading, &LSR, leading.into())),
            (low != 0).then(|| (number.wrapping_sub(low), &ADD, low)),
        ];
        let each = ways.into_iter().flatten().filter_map(|(start, instruction, operand)| {
            Self::find(start, steps - 1, extensions)?.then(Step::Apply(instruction, I64, operand))
        });
        each.min_by_key(|recipe| recipe.len())
    }

    fn emit(self, assembler: &mut Assembler, result: Operand) {
        for (step, source) in self.0.into_iter().flatten().zip([ZERO, result, result]) {
            match step {
                Step::Upper(bits) => assembler.emit(&LOAD_UPPER, INVALID, &[result, bits.into()]),
                Step::Apply(instruction, ty, operand) => {
                    assembler.emit(instruction, ty, &[result, source, operand.into()])
                }
            }
        }
    }
}

/// A narrow integer is sign-extended. No scratch register is used.
pub fn integer(assembler: &mut Assembler, ty: Type, result: Operand, bits: i64) {
    let number = sign_extend(bits as u128, ty.lane_bits()) as i64;
    match Recipe::find(number, MOST_STEPS, assembler.state.extensions) {
        Some(recipe) => recipe.emit(assembler, result),
        None => from_pool(assembler, I64, result, result, number),
    }
}

pub fn float(assembler: &mut Assembler, ty: Type, result: Operand, bits: i64) {
    let extensions = assembler.state.extensions;
    if ty == F16 && !extensions.has(Extension::Zfhmin) {
        return float(assembler, F32, result, bits | 0xffff_0000);
    }
    let is_loadable = extensions.has(Extension::Zfa) && (ty != F16 || extensions.has(Extension::Zfh));
    if let Some(index) = (0..32).find(|&index| is_loadable && immediate_bits(ty, index) == Some(bits)) {
        return assembler.emit(&FLOAT_IMMEDIATE, ty, &[result, index.into()]);
    }
    match bits {
        0 => assembler.emit(&TO_FLOAT_REGISTER, ty, &[result, ZERO]),
        _ if ty == F64 && Recipe::find(bits, 2, extensions).is_none() => {
            from_pool(assembler, ty, result, SCRATCH, bits)
        }
        _ => {
            integer(assembler, ty, SCRATCH, bits);
            assembler.emit(&TO_FLOAT_REGISTER, ty, &[result, SCRATCH]);
        }
    }
}

fn from_pool(assembler: &mut Assembler, ty: Type, result: Operand, base: Operand, bits: i64) {
    let Base::Label(label) = assembler.pool.constant(&bits.to_le_bytes()).base else {
        unreachable!("a constant has a label")
    };
    load_nearby(assembler, ty, result, base, label.into());
}

/// Puts the upper bits of the address of a label or a symbol in `base`, and returns the instruction's own label.
pub fn high_part(assembler: &mut Assembler, base: Operand, target: Operand) -> Label {
    let here = assembler.mark();
    assembler.emit(&ADD_PC, INVALID, &[base, target]);
    here
}

pub fn load_nearby(assembler: &mut Assembler, ty: Type, result: Operand, base: Operand, target: Operand) {
    let high = high_part(assembler, base, target);
    assembler.emit(&LOAD_LOW, ty, &[result, high.into(), base]);
}

/// The numbers that `fli` loads, by their index. The second stands for the format's least normal number.
const IMMEDIATES: [f64; 32] = {
    const fn power(exponent: i64) -> f64 {
        f64::from_bits((1023 + exponent).cast_unsigned() << 52)
    }
    [
        -1.0,
        0.0,
        power(-16),
        power(-15),
        power(-8),
        power(-7),
        0.0625,
        0.125,
        0.25,
        0.3125,
        0.375,
        0.4375,
        0.5,
        0.625,
        0.75,
        0.875,
        1.0,
        1.25,
        1.5,
        1.75,
        2.0,
        2.5,
        3.0,
        4.0,
        8.0,
        16.0,
        128.0,
        256.0,
        power(15),
        power(16),
        f64::INFINITY,
        f64::NAN,
    ]
};

/// The bits of one of `fli`'s numbers, unless it is subnormal or overflows in this format.
pub fn immediate_bits(ty: Type, index: i64) -> Option<i64> {
    let (fraction, bias) = match ty {
        F16 => (10, 15),
        F32 => (23, 127),
        _ => (52, 1023),
    };
    let double = IMMEDIATES[index as usize].to_bits() as i64;
    let (exponent, quarters) = match index {
        1 => (1, 0),
        30 | 31 => (2 * bias + 1, 2 * (index - 30)),
        _ => (
            Some((double >> 52 & 0x7ff) - 1023 + bias).filter(|own| (1..=2 * bias).contains(own))?,
            double >> 50 & 3,
        ),
    };
    Some(i64::from(index == 0) << (ty.bits() - 1) | (exponent << 2 | quarters) << (fraction - 2))
}

pub fn show_immediate(index: i64) -> String {
    if index == 1 { "min".to_owned() } else { format!("{:?}", IMMEDIATES[index as usize]).to_lowercase() }
}
