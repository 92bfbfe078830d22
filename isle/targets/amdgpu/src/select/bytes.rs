//! Where the bytes of a value come from. A *view* is a constant, or a value that only rearranges the bytes of others.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, Value};
use eyot_ir::working::uniform_bits;

/// How many nested views a byte is traced through, which keeps the time linear.
pub const DEPTH: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Byte {
    Any,
    Known(u8),
    Of(Value, u32),
}

pub fn is_view(dfg: &DataFlowGraph, value: Value) -> bool {
    step(dfg, value, 0).is_some()
}

/// Whether a view may hold some bytes of an operand several times.
pub fn repeats(dfg: &DataFlowGraph, view: Value) -> bool {
    let opcode = dfg.value_def(view).inst().map(|inst| dfg.insts[inst].opcode());
    matches!(opcode, Some(Opcode::Splat | Opcode::Shuffle))
}

/// Where a view takes one of its bytes from.
pub fn step(dfg: &DataFlowGraph, view: Value, index: u32) -> Option<Byte> {
    let (inst, ty) = (dfg.value_def(view).inst()?, dfg.value_type(view));
    let size = ty.lane_type().bytes();
    let (lane, within) = (index / size, index % size);
    let bytes = |value| dfg.value_type(value).bytes();
    let lane_bytes = |value| dfg.value_type(value).lane_type().bytes();
    let or_zero = |byte: Option<(Value, u32)>| byte.map_or(Byte::Known(0), |(value, at)| Byte::Of(value, at));
    let of_either = |[x, y]: [Value; 2], at: u32| match at / bytes(x) {
        0 => Byte::Of(x, at),
        1 => Byte::Of(y, at - bytes(x)),
        _ => Byte::Any,
    };
    Some(match dfg.insts[inst] {
        InstructionData::UnaryConst { constant_handle, .. } => {
            Byte::Known(dfg.constants.get(constant_handle).as_slice()[index as usize])
        }
        InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. } if dfg.value_type(arg) != ty => {
            Byte::Of(arg, index)
        }
        InstructionData::BinaryImm8 { opcode: Opcode::Extractlane | Opcode::ExtractVector, arg, imm } => {
            let at = u32::from(imm) * size + index;
            if at < bytes(arg) { Byte::Of(arg, at) } else { Byte::Any }
        }
        InstructionData::TernaryImm8 { args: [vector, scalar], imm, .. } => {
            if lane == u32::from(imm) {
                Byte::Of(scalar, within)
            } else {
                Byte::Of(vector, index)
            }
        }
        InstructionData::Shuffle { args, imm, .. } => {
            of_either(args, u32::from(dfg.immediates[imm].as_slice()[lane as usize]) * size + within)
        }
        InstructionData::Binary { opcode: Opcode::Iconcat, args } => of_either(args, index),
        InstructionData::Binary { opcode, args: [x, y] } if ty == I64 => {
            match (opcode, uniform_bits(dfg, y)?) {
                (Opcode::Ushr, 32) => or_zero((index < 4).then_some((x, index + 4))),
                (Opcode::Ishl, 32) => or_zero(index.checked_sub(4).map(|at| (x, at))),
                (Opcode::Band, 0xffff_ffff) => or_zero((index < 4).then_some((x, index))),
                _ => return None,
            }
        }
        InstructionData::Unary { opcode, arg } => match opcode {
            Opcode::Splat => Byte::Of(arg, within),
            Opcode::ScalarToVector => or_zero((lane == 0).then_some((arg, within))),
            Opcode::Bswap => Byte::Of(arg, lane * size + size - 1 - within),
            Opcode::Ireduce | Opcode::Uextend => {
                or_zero((within < lane_bytes(arg)).then_some((arg, lane * lane_bytes(arg) + within)))
            }
            _ => return None,
        },
        _ => Byte::Known((uniform_bits(dfg, view)? >> (8 * index)) as u8),
    })
}

/// Traces a byte through views to its source.
pub fn origin(dfg: &DataFlowGraph, value: Value, index: u32) -> Byte {
    if index >= dfg.value_type(value).bytes() {
        return Byte::Any;
    }
    let next = |&byte: &Byte| if let Byte::Of(value, index) = byte { step(dfg, value, index) } else { None };
    std::iter::successors(Some(Byte::Of(value, index)), next).take(DEPTH).last().unwrap_or(Byte::Any)
}

/// The constant in `size` bytes of a value from `start`, if they are all known.
pub fn known(dfg: &DataFlowGraph, value: Value, start: u32, size: u32) -> Option<i64> {
    (start..start + size).rev().try_fold(0, |number: i64, index| match origin(dfg, value, index) {
        Byte::Any => Some(number << 8),
        Byte::Known(byte) => Some(number << 8 | i64::from(byte)),
        Byte::Of(..) => None,
    })
}

/// The value that holds these bytes contiguously and in order, and their offset in it.
pub fn run(bytes: &[Byte]) -> Option<(Value, u32)> {
    let mut placed = (0..).zip(bytes).filter(|&(_, &byte)| byte != Byte::Any);
    let (position, &Byte::Of(value, index)) = placed.next()? else { return None };
    let start = index.checked_sub(position)?;
    placed.all(|(position, &byte)| byte == Byte::Of(value, start + position)).then_some((value, start))
}
