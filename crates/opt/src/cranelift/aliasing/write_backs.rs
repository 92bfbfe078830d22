//! Keeps the optimizer from eliminating a store of the value that was just loaded, since it traps on read-only memory.
//!
//! Simplification can expose such a store, as in `x | 0`, so this module hides any stored value that could simplify to
//! a load's result. It uses a `bitcast` to the same type, which no optimizer rule looks through.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Value, ValueDef,
};
use eyot_ir::labels;
use eyot_ir::working::{low_bits, uniform_bits};

use super::{Effect, Survey, cursor_at};

/// The search limit, both for an expression's depth and for the number of loads before a store.
const REACH: usize = 4;

/// Returns whether it hid any value.
pub(super) fn hide(func: &mut Function, survey: &Survey) -> bool {
    let mut has_hidden = false;
    for (index, &(store, effect)) in survey.effects.iter().enumerate() {
        let Effect::Store(flags, shape) = effect else { continue };
        let InstructionData::Store { opcode: Opcode::Store, args: [value, _], .. } = func.dfg.insts[store]
        else {
            continue;
        };
        if flags.notrap() || !survey.loaded.contains(&shape) || !may_be_loaded(func, value, REACH) {
            continue;
        }
        let loads =
            survey.effects[..index].iter().rev().take(REACH).map_while(|&(inst, effect)| match effect {
                Effect::Load(own) => Some((own.alias_region() == flags.alias_region()).then_some(inst)),
                _ => None,
            });
        let is_just_loaded = |value| loads.clone().any(|load| load.is_some() && load == source(func, value));
        let (inst, operand) = match update(func, value, is_just_loaded) {
            Some((inst, operand)) if is_real_change(func, inst, operand) => continue,
            Some((inst, operand)) if constant(func, inst, operand).is_none() => (inst, operand),
            _ => (store, 0),
        };
        let seen = func.dfg.inst_args(inst)[operand];
        let ty = func.dfg.value_type(seen);
        let hidden = cursor_at(func, inst).ins().bitcast(ty, MemFlagsData::new(), seen);
        func.dfg.inst_args_mut(inst)[operand] = hidden;
        has_hidden = true;
    }
    has_hidden
}

/// Removes every cast of a value to its own type.
pub(super) fn reveal(func: &mut Function) {
    for inst in (0..func.dfg.num_insts()).map(Inst::new) {
        if let InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. } = func.dfg.insts[inst]
            && func.layout.inst_block(inst).is_some()
            && let result = func.dfg.first_result(inst)
            && func.dfg.value_type(result) == func.dfg.value_type(arg)
        {
            func.layout.remove_inst(inst);
            func.dfg.clear_results(inst);
            func.dfg.change_to_alias(result, arg);
        }
    }
    labels::resolve_all_aliases(&mut func.dfg);
}

fn source(func: &Function, value: Value) -> Option<Inst> {
    func.dfg.value_def(func.dfg.resolve_aliases(value)).inst()
}

/// Whether the optimizer might simplify `value` to the result of a `load`.
fn may_be_loaded(func: &Function, value: Value, depth: usize) -> bool {
    if is_opaque(func, value) {
        return false;
    }
    let Some(inst) = source(func, value).filter(|_| depth > 0) else { return true };
    match func.dfg.insts[inst] {
        InstructionData::Load { opcode, .. } => opcode == Opcode::Load,
        _ => func.dfg.inst_args(inst).iter().any(|&operand| may_be_loaded(func, operand, depth - 1)),
    }
}

/// Whether the optimizer cannot rewrite `value`, except by folding it to a float constant.
fn is_opaque(func: &Function, value: Value) -> bool {
    use Opcode::*;
    match func.dfg.value_def(func.dfg.resolve_aliases(value)) {
        ValueDef::Param(block, _) => func.layout.entry_block() == Some(block),
        ValueDef::Result(inst, _) => {
            let opcode = func.dfg.insts[inst].opcode();
            opcode.is_call()
                || matches!(opcode, Bitcast | Extractlane | Fadd | Fsub | Fmul | Fdiv | Fma | Sqrt)
        }
        ValueDef::Union(..) => false,
    }
}

/// If `value` is the modify step of a read-modify-write, returns its instruction and the index of the operand that was
/// not just loaded. Hiding only that operand lets a backend still select one read-modify-write instruction.
fn update(func: &Function, value: Value, is_just_loaded: impl Fn(Value) -> bool) -> Option<(Inst, usize)> {
    use Opcode::{Band, Bor, Bxor, Iadd, Isub};
    let inst = source(func, value)?;
    let InstructionData::Binary { opcode: Iadd | Isub | Band | Bor | Bxor, args } = func.dfg.insts[inst]
    else {
        return None;
    };
    Some((inst, 1 - args.into_iter().position(is_just_loaded)?))
}

fn constant(func: &Function, inst: Inst, operand: usize) -> Option<u128> {
    uniform_bits(&func.dfg, func.dfg.resolve_aliases(func.dfg.inst_args(inst)[operand]))
}

/// Whether the optimizer can never fold this operand to the operation's identity element.
fn is_real_change(func: &Function, inst: Inst, operand: usize) -> bool {
    let value = func.dfg.inst_args(inst)[operand];
    let ones = low_bits(func.dfg.value_type(value).lane_bits());
    let neutral = if func.dfg.insts[inst].opcode() == Opcode::Band { ones } else { 0 };
    constant(func, inst, operand).map_or_else(|| is_opaque(func, value), |bits| bits != neutral)
}
