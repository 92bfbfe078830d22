//! The instructions whose results depend on their operands alone.

use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, Type};

use crate::datum::ones;
use crate::{Config, Datum, Lane, Nans, Stop, float, integer};

/// The value of a constant instruction, or `None` if `data` is not one.
pub fn constant(dfg: &DataFlowGraph, data: &InstructionData, ty: Type) -> Option<Datum> {
    let bits = match *data {
        InstructionData::UnaryImm { imm, .. } => imm.bits() as u128,
        InstructionData::UnaryIeee16 { imm, .. } => imm.bits().into(),
        InstructionData::UnaryIeee32 { imm, .. } => imm.bits().into(),
        InstructionData::UnaryIeee64 { imm, .. } => imm.bits().into(),
        InstructionData::UnaryConst { constant_handle, .. } => {
            return Some(Datum::from_le_bytes(ty, dfg.constants.get(constant_handle).as_slice()));
        }
        _ => return None,
    };
    Some(Datum::from_bits(ty, bits))
}

/// The result, of type `ty`, of an instruction that has one result and at least one operand.
pub fn single(
    dfg: &DataFlowGraph,
    data: &InstructionData,
    operands: &[&Datum],
    ty: Type,
    config: &Config,
) -> Result<Datum, Stop> {
    let (x, y) = (operands[0].lanes(), operands[operands.len() - 1].lanes());
    let width = operands[0].ty().lane_bits();
    let truth = |truth| Lane::from_truth(truth, if ty.is_vector() { u128::MAX } else { 1 });
    Ok(match *data {
        InstructionData::IntCompare { cond, .. } => {
            Datum::from_fn(ty, |i| truth(integer::compare(cond, x[i], y[i], width)))
        }
        InstructionData::FloatCompare { cond, .. } => {
            Datum::from_fn(ty, |i| truth(float::compare(cond, x[i], y[i], width)))
        }
        InstructionData::BinaryImm8 { opcode: Opcode::Extractlane, imm, .. } => {
            Datum::filled(ty, x[usize::from(imm)])
        }
        InstructionData::BinaryImm8 { opcode: Opcode::ExtractVector, imm, .. } => {
            let part = x.chunks(ty.lane_count() as usize).nth(imm.into());
            let part =
                part.ok_or_else(|| Stop::Undefined("an index past the end of a dynamic vector".into()))?;
            Datum::from_fn(ty, |i| part[i])
        }
        InstructionData::TernaryImm8 { imm, .. } => {
            Datum::from_fn(ty, |i| if i == usize::from(imm) { y[0] } else { x[i] })
        }
        InstructionData::Shuffle { imm, .. } => {
            Datum::from_fn(ty, |i| joined(x, y, dfg.immediates[imm].as_slice()[i].into()))
        }
        InstructionData::LoadNoOffset { flags, .. } => {
            let order = dfg.mem_flags[flags].endianness(config.byte_order);
            operands[0].to_bytes(order).read(0, ty, order)
        }
        InstructionData::IntAddTrap { code, .. } => {
            let (x, y) = (x[0].require()?, y[0].require()?);
            match integer::overflowing(Opcode::UaddOverflow, x, y, false, width) {
                (sum, false) => Datum::from_bits(ty, sum),
                (_, true) => return Err(Stop::Trap(code)),
            }
        }
        _ => plain(data.opcode(), operands, ty, config.nans)?,
    })
}

/// The result of an instruction that has no immediate.
pub fn plain(opcode: Opcode, operands: &[&Datum], ty: Type, nans: Nans) -> Result<Datum, Stop> {
    if let Some(result) = across_lanes(opcode, operands, ty, nans) {
        return Ok(result);
    }
    let from = operands[0].ty();
    if from.lane_count() != ty.lane_count() {
        return Err(Stop::Unsupported(format!("{opcode} from {from} to {ty}")));
    }
    let mut stop = None;
    let result = Datum::from_fn(ty, |i| {
        let mut lanes = [Lane::ZERO; 3];
        for (lane, operand) in lanes.iter_mut().zip(operands) {
            // A shift has one amount for all lanes.
            *lane = operand.lanes().get(i).copied().unwrap_or(operand.scalar());
        }
        lane_wise(opcode, lanes, from.lane_bits(), ty.lane_bits(), nans).unwrap_or_else(|error| {
            stop = Some(error);
            Lane::ZERO
        })
    });
    stop.map_or(Ok(result), Err)
}

/// One lane of a result of `to` bits, from a first operand of `width` bits. Missing operands are zero.
fn lane_wise(opcode: Opcode, [x, y, z]: [Lane; 3], width: u32, to: u32, nans: Nans) -> Result<Lane, Stop> {
    use Opcode::*;
    let sign = 1 << (width - 1);
    let from_exact =
        |convert: &dyn Fn(u128) -> u128| x.known().map_or(Lane::ANY, |x| Lane::exact(convert(x)));
    Ok(match opcode {
        Band => x.and(y),
        Bor => x.or(y),
        Bxor => x.xor(y),
        Bnot => x.complement(),
        Bitselect => x.and(y).or(x.complement().and(z)),
        Blendv => Lane::choose(x.masked(sign).truth(), y, z),
        Bmask => Lane::from_truth(x.truth(), u128::MAX),
        Bitrev => x.rearrange(|x| x.reverse_bits() >> (128 - width)),
        Bswap => x.rearrange(|x| x.swap_bytes() >> (128 - width)),
        Ishl | Ushr | Sshr | Rotl | Rotr => integer::shift(opcode, x, y, width),
        Udiv | Sdiv | Urem | Srem => integer::divide(opcode, x, y, width)?,
        Uextend | Ireduce => x,
        Sextend => integer::sign_extend(x, width),
        Iconcat => x.or(y.rearrange(|y| y << width)),
        Fneg => x.xor(Lane::exact(sign)),
        Fabs => x.masked(!sign),
        Fcopysign => x.masked(!sign).or(y.masked(sign)),
        Sqrt | Ceil | Floor | Trunc | Nearest => float::arithmetic(opcode, &[x], width, nans),
        Fadd | Fsub | Fmul | Fdiv | Fmin | Fmax => float::arithmetic(opcode, &[x, y], width, nans),
        Fma => float::arithmetic(opcode, &[x, y, z], width, nans),
        Fpromote | Fdemote => float::reformat(x, width, to, nans),
        FcvtToUint | FcvtToSint | FcvtToUintSat | FcvtToSintSat | X86Cvtt2dq => {
            float::to_integer(opcode, x, width, to)?
        }
        FcvtFromUint => from_exact(&|x| float::from_integer(x, false, to)),
        FcvtFromSint => {
            from_exact(&|x| float::from_integer(integer::signed(x, width).unsigned_abs(), x & sign != 0, to))
        }
        _ => integer::arithmetic(opcode, x, y, width).ok_or_else(|| Stop::Unsupported(opcode.to_string()))?,
    })
}

/// Lane `index` of the concatenation of `x` and `y`.
fn joined(x: &[Lane], y: &[Lane], index: usize) -> Lane {
    if index < x.len() { x[index] } else { y[index - x.len()] }
}

/// The result of a cross-lane instruction, or `None` if `opcode` is lane-wise.
fn across_lanes(opcode: Opcode, operands: &[&Datum], ty: Type, nans: Nans) -> Option<Datum> {
    use Opcode::*;
    let (x, y) = (operands[0].lanes(), operands[operands.len() - 1].lanes());
    let width = operands[0].ty().lane_bits();
    let half = x.len() / 2;
    let truths = || x.iter().map(|lane| Lane::from_truth(lane.truth(), 1));
    Some(match opcode {
        Select | SelectSpectreGuard => {
            Datum::from_fn(ty, |i| Lane::choose(x[0].truth(), operands[1].lanes()[i], y[i]))
        }
        Splat => Datum::filled(ty, x[0]),
        ScalarToVector => Datum::from_fn(ty, |i| if i == 0 { x[0] } else { Lane::ZERO }),
        Swizzle | X86Pshufb => Datum::from_fn(ty, |i| {
            let index = if opcode == Swizzle { y[i] } else { y[i].masked(0x8f) };
            index.known().map_or(Lane::ANY, |index| x.get(index as usize).copied().unwrap_or(Lane::ZERO))
        }),
        VanyTrue => Datum::filled(ty, truths().fold(Lane::ZERO, Lane::or)),
        VallTrue => Datum::filled(ty, truths().fold(Lane::exact(1), Lane::and)),
        VhighBits => {
            let signs = x.iter().zip(0..ty.bits()).map(|(lane, i)| lane.rearrange(|x| x >> (width - 1) << i));
            Datum::filled(ty, signs.fold(Lane::ZERO, Lane::or))
        }
        UwidenLow => Datum::from_fn(ty, |i| x[i]),
        UwidenHigh => Datum::from_fn(ty, |i| x[half + i]),
        SwidenLow => Datum::from_fn(ty, |i| integer::sign_extend(x[i], width)),
        SwidenHigh => Datum::from_fn(ty, |i| integer::sign_extend(x[half + i], width)),
        Snarrow | Unarrow | Uunarrow => {
            Datum::from_fn(ty, |i| integer::narrow(opcode, joined(x, y, i), width))
        }
        IaddPairwise => Datum::from_fn(ty, |i| {
            integer::arithmetic(Iadd, joined(x, y, 2 * i), joined(x, y, 2 * i + 1), width).expect("iadd")
        }),
        X86Pmaddubsw => Datum::from_fn(ty, |i| {
            let product = |i: usize| Some(integer::signed(x[i].known()?, 8) * y[i].known()? as i128);
            let products = product(2 * i).zip(product(2 * i + 1));
            products.map_or(Lane::ANY, |(even, odd)| Lane::exact(integer::clamp_signed(even + odd, 16)))
        }),
        FvpromoteLow => Datum::from_fn(ty, |i| float::reformat(x[i], 32, 64, nans)),
        Fvdemote => {
            Datum::from_fn(ty, |i| x.get(i).map_or(Lane::ZERO, |&x| float::reformat(x, 64, 32, nans)))
        }
        _ => return None,
    })
}

/// The results of `isplit`, or of an operation with an overflow flag.
pub fn pair(opcode: Opcode, operands: &[&Datum]) -> [Lane; 2] {
    let (x, width) = (operands[0].scalar(), operands[0].ty().bits());
    if opcode == Opcode::Isplit {
        return [x.masked(ones(width / 2)), x.rearrange(|x| x >> (width / 2))];
    }
    let carry = operands.get(2).map_or(Some(false), |carry| carry.scalar().truth());
    let (Some(x), Some(y), Some(carry)) = (x.known(), operands[1].scalar().known(), carry) else {
        return [Lane::ANY, Lane::from_truth(None, 1)];
    };
    let (result, overflow) = integer::overflowing(opcode, x, y, carry, width);
    [Lane::exact(result), Lane::exact(overflow.into())]
}
