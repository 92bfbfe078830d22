//! The shapes of a vector operand that a backend may fold into an instruction as a scalar, a lane or a memory operand.

use std::fmt;

use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Endianness, InstBuilder, MemFlagsData, Opcode, Value};

use crate::{Dice, Writer, values};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    /// A splat of a loaded scalar.
    LoadedSplat,
    /// A splat of a computed or extended scalar, which is in a register.
    Splat,
    ConstantSplat,
    /// A splat of one lane of a vector of any length.
    LaneSplat,
    /// The result of a `shuffle`, which often broadcasts one lane.
    Shuffled,
}

impl Shape {
    pub const ALL: [Self; 5] =
        [Self::LoadedSplat, Self::Splat, Self::ConstantSplat, Self::LaneSplat, Self::Shuffled];

    pub fn fits(self, ty: Type) -> bool {
        ty.is_vector() && (self != Self::Shuffled || ty.bits() == 128)
    }

    /// A new vector of a type that [`fits`](Self::fits).
    pub fn write(self, writer: &mut Writer, ty: Type, dice: &mut Dice) -> Value {
        let lane = ty.lane_type();
        let scalar = match self {
            Self::LoadedSplat => writer.input(lane),
            Self::Splat => computed(writer, lane, dice),
            Self::ConstantSplat if lane.is_int() && dice.one_in(2) => {
                // Vector instructions have immediates of about five bits.
                writer.uniform(lane, u128::from(dice.below(50)).wrapping_sub(17))
            }
            Self::ConstantSplat => writer.uniform(lane, values::lane(lane, dice)),
            Self::LaneSplat => {
                let count = dice
                    .pick(&[ty.lane_count(), 64 / lane.bits(), 128 / lane.bits(), 256 / lane.bits()])
                    .max(2);
                let source = writer.input(lane.by(count).expect("a vector"));
                writer.at().ins().extractlane(source, dice.below(count) as u8)
            }
            Self::Shuffled => return shuffled(writer, ty, dice),
        };
        let splat = writer.at().ins().splat(ty, scalar);
        if dice.one_in(6) { writer.unary(negation(lane, dice), ty, splat) } else { splat }
    }
}

fn negation(lane: Type, dice: &mut Dice) -> Opcode {
    if lane.is_float() { Opcode::Fneg } else { dice.pick(&[Opcode::Bnot, Opcode::Ineg]) }
}

fn computed(writer: &mut Writer, lane: Type, dice: &mut Dice) -> Value {
    match lane.half_width().filter(|_| lane.is_int() && dice.one_in(2)) {
        Some(half) => {
            let narrow = writer.input(dice.pick(&[half, half, I8]));
            writer.unary(dice.pick(&[Opcode::Uextend, Opcode::Sextend]), lane, narrow)
        }
        None => {
            let input = writer.input(lane);
            writer.unary(negation(lane, dice), lane, input)
        }
    }
}

fn shuffled(writer: &mut Writer, ty: Type, dice: &mut Dice) -> Value {
    let x = writer.input(I8X16);
    let y = if dice.one_in(3) { writer.input(I8X16) } else { x };
    let size = ty.lane_type().bytes();
    let start = dice.below(32 / size) * size;
    let one_lane = std::array::from_fn(|byte| (start + byte as u32 % size) as u8);
    let mask = if dice.one_in(2) { values::shuffle_mask(dice) } else { one_lane };
    let mask = writer.function.dfg.immediates.push(mask[..].into());
    let bytes = writer.at().ins().shuffle(x, y, mask);
    writer.at().ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), bytes)
}

/// Part of a case's name.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::LoadedSplat => "loadsplat",
            Self::Splat => "splat",
            Self::ConstantSplat => "constsplat",
            Self::LaneSplat => "lanesplat",
            Self::Shuffled => "shuffled",
        })
    }
}
