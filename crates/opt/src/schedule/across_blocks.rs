//! Undoes the optimizer's copying and sinking of instructions, where that keeps more values live.

use cranelift_codegen::Context;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, DataFlowGraph, Function, Inst, InstructionData, Opcode, Value, ValueDef};
use cranelift_codegen::loop_analysis::Loop;
use cranelift_codegen::packed_option::PackedOption;
use eyot_ir::labels;
use eyot_ir::working::{defining_block, for_each_operand, make_value, uniform_bits};
use rustc_hash::FxHashMap;

use super::{SourceOrder, UseCounts, constant_source};
use crate::flow::terminator;

/// An operation of a value and a constant.
type Step = (Opcode, Value, u64);

fn as_step(dfg: &DataFlowGraph, inst: Inst) -> Option<Step> {
    use Opcode::{Band, Bor, Bxor, Iadd, Isub};
    let InstructionData::Binary { opcode: opcode @ (Iadd | Isub | Band | Bor | Bxor), args: [x, y] } =
        dfg.insts[inst]
    else {
        return None;
    };
    let InstructionData::UnaryImm { .. } = dfg.insts[dfg.value_def(y).inst()?] else { return None };
    Some((opcode, x, uniform_bits(dfg, y)? as u64))
}

/// Merges a copy of a step into a dominating one if its operand then dies there, or if it advances a block parameter,
/// whose old and new values would otherwise both be live. It hoists a step out of a loop that it is invariant in.
pub(super) fn undo_copies(context: &mut Context, uses: &mut UseCounts) {
    let Context { func, domtree, loop_analysis: loops, .. } = context;
    let (mut steps, mut is_passed, mut is_busy) = (Vec::new(), EntitySet::new(), EntitySet::<Loop>::new());
    is_busy.extend(loops.loops().filter_map(|own| loops.loop_parent(own)));
    let mut copies = FxHashMap::<Step, (u32, Option<(Block, Value)>)>::default();
    for &block in domtree.cfg_rpo() {
        for inst in func.layout.block_insts(block) {
            let opcode = func.dfg.insts[inst].opcode();
            if let Some(step) = as_step(&func.dfg, inst) {
                copies.entry(step).or_default().0 += 1;
                steps.push((block, inst, step));
            } else if opcode.is_call() {
                is_busy.extend(loops.innermost_loop(block).filter(|_| !func.layout.is_cold(block)));
            } else if opcode.is_branch() {
                for_each_operand(&func.dfg, inst, |value| _ = is_passed.insert(value));
            }
        }
    }
    let mut has_merged = false;
    for (mut block, inst, step @ (opcode, operand, _)) in steps {
        let (result, (count, earlier)) =
            (func.dfg.first_result(inst), copies.get_mut(&step).expect("it was counted"));
        // An addressing mode absorbs a pointer's offset.
        let may_be_address = opcode == Opcode::Iadd && func.dfg.value_type(result).bits() == 64;
        if let Some(inner) =
            loops.innermost_loop(block).filter(|&inner| !is_busy.contains(inner) && !may_be_address)
            && let Some(above) =
                domtree.idom(loops.loop_header(inner)).filter(|_| !func.layout.is_cold(block))
            && loops.loop_level(above) < loops.loop_level(block)
            && defining_block(func, func.dfg.resolve_aliases(operand))
                .is_some_and(|home| domtree.block_dominates(home, above))
        {
            move_to_end(func, inst, above);
            block = above;
        }
        if let Some((home, first)) = earlier.filter(|earlier| domtree.block_dominates(earlier.0, block)) {
            let advances = matches!(func.dfg.value_def(operand), ValueDef::Param(..))
                && (is_passed.contains(first) || is_passed.contains(result))
                && loops.loop_level(home) >= loops.loop_level(block);
            if advances || uses[operand] == *count || home == block {
                (uses[first], uses[operand], *count) =
                    (uses[first] + uses[result], uses[operand] - 1, *count - 1);
                func.layout.remove_inst(inst);
                func.dfg.clear_results(inst);
                func.dfg.change_to_alias(result, first);
                has_merged = true;
                continue;
            }
        }
        if earlier.is_none_or(|earlier| !domtree.block_dominates(earlier.0, block)) {
            *earlier = Some((block, result));
        }
    }
    if has_merged {
        labels::resolve_all_aliases(&mut func.dfg);
    }
}

/// Moves a sunken instruction back up to its operands, if two of them then die there.
pub(super) fn undo_sinking(
    context: &mut Context,
    source: &SourceOrder,
    uses: &UseCounts,
    far_uses: &UseCounts,
) {
    let Context { func, domtree, loop_analysis: loops, .. } = context;
    // How far each value could rise without adding to the live ones.
    let mut ceilings = SecondaryMap::<Value, PackedOption<Block>>::new();
    let mut pending = Vec::new();
    for &block in domtree.cfg_rpo() {
        let mut next = func.layout.first_inst(block).filter(|_| !func.layout.is_cold(block));
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            if !is_cheap(func.dfg.insts[inst].opcode()) || source.within(inst, block).is_some() {
                continue;
            }
            let operands =
                func.dfg.inst_args(inst).iter().filter(|&&own| constant_source(&func.dfg, own).is_none());
            let ended = operands
                .clone()
                .filter(|&&own| {
                    uses[own] == 1 || far_uses[own] == 1 && defining_block(func, own) != Some(block)
                })
                .count();
            let limits =
                operands.filter_map(|&own| ceilings[own].expand().or_else(|| defining_block(func, own)));
            let ceiling = limits.reduce(|a, b| if domtree.block_dominates(a, b) { b } else { a });
            let Some(ceiling) = ceiling
                .filter(|&own| own != block && loops.innermost_loop(own) == loops.innermost_loop(block))
            else {
                continue;
            };
            if ended == 1 {
                ceilings[func.dfg.first_result(inst)] = ceiling.into();
            } else if ended > 1 {
                pending.push(inst);
                while let Some(&inst) = pending.last() {
                    let is_below = |&&own: &&Value| {
                        defining_block(func, own).is_some_and(|home| !domtree.block_dominates(home, ceiling))
                    };
                    match func
                        .dfg
                        .inst_args(inst)
                        .iter()
                        .filter(|&&own| ceilings[own].is_some())
                        .find(is_below)
                    {
                        Some(&operand) => pending.push(func.dfg.value_def(operand).unwrap_inst()),
                        None => pending.pop().into_iter().for_each(|inst| move_to_end(func, inst, ceiling)),
                    }
                }
            }
        }
    }
}

fn is_cheap(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(
        opcode,
        Iadd | Isub
            | Imul
            | Band
            | Bor
            | Bxor
            | Ishl
            | Ushr
            | Sshr
            | Rotl
            | Rotr
            | Uextend
            | Sextend
            | Ireduce
    ) || matches!(opcode, Smin | Smax | Umin | Umax | Fadd | Fsub | Fmul | Fma)
}

/// Moves an instruction to the end of a block, with copies of its constants.
fn move_to_end(func: &mut Function, inst: Inst, block: Block) {
    let end = terminator(func, block);
    for position in 0..func.dfg.inst_args(inst).len() {
        let operand = func.dfg.inst_args(inst)[position];
        if let Some(constant) = constant_source(&func.dfg, operand) {
            let (data, ty) = (func.dfg.insts[constant], func.dfg.value_type(operand));
            let copy = make_value(&mut func.dfg, data, ty);
            let definition = func.dfg.value_def(copy).unwrap_inst();
            func.layout.insert_inst(definition, end);
            func.srclocs[definition] = func.srclocs[constant];
            func.dfg.inst_args_mut(inst)[position] = copy;
        }
    }
    func.layout.remove_inst(inst);
    func.layout.insert_inst(inst, end);
}
