//! Finds the vectors that POWER8 can hold with their doublewords swapped, which is how it loads and stores them.
//!
//! A lane-wise operation gives swapped results for swapped operands, so it joins its vectors into one web, as does a
//! branch with the parameters that it sets. A web stays swapped unless some instruction depends on its order of lanes.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, Value};
use eyot_ir::partition::Partition;
use eyot_ir::working::{instructions, uniform_bits};

fn is_whole_vector(dfg: &DataFlowGraph, value: Value) -> bool {
    dfg.value_type(value).is_vector() && dfg.value_type(value).bits() == 128
}

/// Whether the instruction works on swapped vectors, if all of its 128-bit vectors are.
fn ignores_order(dfg: &DataFlowGraph, inst: Inst) -> bool {
    let mut values = dfg.inst_args(inst).iter().chain(dfg.inst_results(inst));
    match dfg.insts[inst].opcode() {
        // The rules for these ask whether a vector is swapped.
        Load | Store | Iconcat | Fdemote => true,
        Splat | Select | SelectSpectreGuard | VanyTrue | VallTrue => true,
        Band | Bor | Bxor | Bnot | Bitselect | Ishl | Ushr | Sshr | Rotl | Popcnt => true,
        Iadd | Isub | Imul | Smin | Smax | Umin | Umax | Icmp | AvgRound | SqmulRoundSat => true,
        SaddSat | UaddSat | SsubSat | UsubSat => true,
        Fadd | Fsub | Fmul | Fdiv | Sqrt | Fma | Fmin | Fmax | Fcmp | Fneg | Fabs | Fcopysign => true,
        Ceil | Floor | Trunc | Nearest => true,
        Bitcast | FcvtToSintSat | FcvtToUintSat | FcvtFromSint | FcvtFromUint => {
            values.all(|&value| is_whole_vector(dfg, value))
        }
        Vconst => uniform_bits(dfg, dfg.first_result(inst)).is_some(),
        _ => false,
    }
}

pub fn find(func: &Function, swapped: &mut EntitySet<Value>) {
    let dfg = &func.dfg;
    let is_vector = |value: &Value| is_whole_vector(dfg, *value);
    let entry = func.layout.entry_block().map_or(&[][..], |block| dfg.block_params(block));
    let mut ordered: Vec<Value> = entry.iter().copied().filter(is_vector).collect();
    let (mut webs, mut candidates) = (Partition::default(), Vec::new());
    for inst in instructions(func) {
        let vectors = dfg.inst_args(inst).iter().chain(dfg.inst_results(inst)).copied().filter(is_vector);
        match vectors.clone().next() {
            Some(first) if ignores_order(dfg, inst) => {
                candidates.extend(vectors.clone());
                vectors.for_each(|vector| webs.join(first, vector));
            }
            _ => ordered.extend(vectors),
        }
        for call in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            let parameters = dfg.block_params(call.block(&dfg.value_lists)).iter().copied();
            for (parameter, argument) in
                parameters.zip(call.args(&dfg.value_lists)).filter(|pair| is_vector(&pair.0))
            {
                match argument.as_value() {
                    Some(argument) => webs.join(parameter, argument),
                    None => ordered.push(parameter),
                }
            }
        }
    }
    let mut ordered_webs = EntitySet::new();
    ordered_webs.extend(ordered.into_iter().map(|value| webs.root(value)));
    swapped.extend(candidates.into_iter().filter(|&value| !ordered_webs.contains(webs.root(value))));
}
