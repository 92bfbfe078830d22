//! The types that the working IR's own operations take, and the lane-wise operations that it widens to any lane count.

use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Opcode, Type};
use smallvec::SmallVec;

use super::{Verdict, require};
use crate::working::is_wide_udiv;

pub(super) fn check(dfg: &DataFlowGraph, inst: Inst) -> Verdict {
    use Opcode::*;
    let (data, &[result]) = (&dfg.insts[inst], dfg.inst_results(inst)) else { return Ok(()) };
    let ty = dfg.value_type(result);
    let operands: SmallVec<[Type; 3]> = dfg.inst_args(inst).iter().map(|&arg| dfg.value_type(arg)).collect();
    let Some(&from) = operands.first() else { return Ok(()) };
    let are_alike = operands.iter().all(|&operand| operand == from);
    let is_int = |ty: Type| ty.lane_type().is_int();
    let keeps_lanes = ty.lane_count() == from.lane_count();
    let converts = |ints: [bool; 2]| keeps_lanes && [from, ty].map(is_int) == ints;
    match data.opcode() {
        _ if is_wide_udiv(data) => {
            require(are_alike && ty == from && ty.is_int(), "`wide_udiv` has one scalar integer type")
        }
        opcode @ (Sextend | Uextend | Fpromote) => require(
            converts([opcode != Fpromote; 2]) && ty.lane_bits() > from.lane_bits(),
            "an extension widens each lane",
        ),
        opcode @ (Ireduce | Fdemote) => require(
            converts([opcode == Ireduce; 2]) && ty.lane_bits() < from.lane_bits(),
            "a truncation narrows each lane",
        ),
        FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat => {
            require(converts([false, true]), "a conversion to integers goes lane by lane")
        }
        FcvtFromSint | FcvtFromUint => {
            require(converts([true, false]), "a conversion to floats goes lane by lane")
        }
        Iconcat => require(
            are_alike
                && ty.bits() == 2 * from.bits()
                && (!ty.is_vector() || ty.lane_type() == from.lane_type()),
            "a concatenation joins two halves of its result",
        ),
        ExtractVector => {
            let is_aligned = |first: u32| first < from.lane_count() && first.is_multiple_of(ty.lane_count());
            require(
                ty.lane_type() == from.lane_type()
                    && matches!(*data, InstructionData::BinaryImm8 { imm, .. } if is_aligned(imm.into())),
                "a `subvector` starts at a multiple of its lane count, inside its operand",
            )
        }
        Shuffle => {
            let InstructionData::Shuffle { imm, .. } = *data else { return Err("a `shuffle` has a mask") };
            let mask = dfg.immediates[imm].as_slice();
            require(
                are_alike
                    && ty == from
                    && mask.len() == ty.lane_count() as usize
                    && mask.iter().all(|&lane| u32::from(lane) < 2 * ty.lane_count()),
                "a `shuffle` has one index into its operands for each lane",
            )
        }
        // The shield disguises instructions in this format.
        _ if matches!(data, InstructionData::Shuffle { .. }) => Err("only a `shuffle` has a mask"),
        Bitcast => require(ty.bits() == from.bits(), "a `bitcast` keeps the width"),
        Splat => require(ty.lane_type() == from, "a `splat` takes a lane"),
        Extractlane => require(from.lane_type() == ty, "`extractlane` gives a lane"),
        Insertlane => require(ty == from && operands[1] == ty.lane_type(), "`insertlane` takes a lane"),
        Icmp | Fcmp => require(are_alike && keeps_lanes && is_int(ty), "a comparison goes lane by lane"),
        Select | SelectSpectreGuard => require(
            from.is_int() && operands[1..] == [ty; 2],
            "a `select` has a scalar condition and arms of its type",
        ),
        Ishl | Ushr | Sshr | Rotl | Rotr => {
            require(ty == from && operands[1].is_int(), "a shift has a scalar amount")
        }
        Iadd | Isub | Ineg | Iabs | Imul | Umulhi | Smulhi | Udiv | Sdiv | Urem | Srem | Smin | Smax
        | Umin | Umax | UaddSat | SaddSat | UsubSat | SsubSat | AvgRound | SqmulRoundSat | Band | Bor
        | Bxor | Bnot | Bitselect | Clz | Cls | Ctz | Popcnt | Bitrev | Bswap | Fadd | Fsub | Fmul | Fdiv
        | Fma | Sqrt | Fneg | Fabs | Fcopysign | Fmin | Fmax | Ceil | Floor | Trunc | Nearest => {
            require(are_alike && ty == from, "a lane-wise operation has one type")
        }
        _ => Ok(()),
    }
}
