//! Finds the `i32`s whose registers are known to hold them sign-extended, so that a comparison can take them as they are.
//!
//! Most 32-bit instructions extend their results. A bitwise operation, a selection or a block parameter is extended if
//! all its inputs are, which is assumed until one turns out not to be.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, DataFlowGraph, Function, Inst, Value};
use eyot_ir::working::{instructions, uniform_bits};
use eyot_machine::order::block_arguments;

/// The operands that must be extended for an instruction's result to be, or `None` if it never is.
fn inputs(dfg: &DataFlowGraph, inst: Inst) -> Option<&[Value]> {
    let operands = dfg.inst_args(inst);
    let clears_sign = |&mask: &Value| uniform_bits(dfg, mask).is_some_and(|bits| bits >> 31 == 0);
    match dfg.insts[inst].opcode() {
        Band if clears_sign(&operands[1]) => Some(&[]),
        Band | Bor | Bxor | Bnot => Some(operands),
        Select | SelectSpectreGuard => Some(&operands[1..]),
        Bitcast if dfg.value_type(operands[0]) == I32 => Some(operands),
        Iconst | Iadd | Isub | Ineg | Imul | Udiv | Sdiv | Urem | Srem | Smin | Smax | Umin | Umax => {
            Some(&[])
        }
        Ishl | Ushr | Sshr | Rotl | Rotr | Clz | Ctz | Popcnt | Bswap | Bmask | Sextend | Uextend => {
            Some(&[])
        }
        Load | AtomicLoad | AtomicRmw | AtomicCas | Bitcast | Extractlane => Some(&[]),
        FcvtToSintSat | FcvtToUintSat => Some(&[]),
        _ => None,
    }
}

/// The arguments or results that the other side of a call has extended. None is found if some are split into pieces.
fn promised<'a>(values: &'a [Value], declared: &'a [AbiParam]) -> impl Iterator<Item = Value> + 'a {
    let is_extended =
        move |own: &AbiParam| values.len() == declared.len() && own.extension == ArgumentExtension::Sext;
    values.iter().zip(declared).filter(move |pair| is_extended(pair.1)).map(|pair| *pair.0)
}

pub fn find(func: &Function, extended: &mut EntitySet<Value>) {
    let dfg = &func.dfg;
    let is_word = |value: &Value| dfg.value_type(*value) == I32;
    // Each input, with the value that depends on it.
    let (mut dependencies, mut lost) = (Vec::new(), Vec::new());
    let entry = func.layout.entry_block().map_or(&[][..], |block| dfg.block_params(block));
    extended.extend(promised(entry, &func.signature.params).filter(is_word));
    for inst in instructions(func) {
        if let Some(callee) = dfg.call_signature(inst) {
            extended
                .extend(promised(dfg.inst_results(inst), &dfg.signatures[callee].returns).filter(is_word));
        }
        if let &[result] = dfg.inst_results(inst)
            && let Some(inputs) = is_word(&result).then(|| inputs(dfg, inst)).flatten()
        {
            extended.insert(result);
            dependencies.extend(inputs.iter().map(|&input| (input, result)));
        }
        for &call in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            for (argument, parameter) in block_arguments(dfg, call).filter(|pair| is_word(&pair.1)) {
                extended.insert(parameter);
                match argument.as_value() {
                    Some(argument) => dependencies.push((argument, parameter)),
                    None => lost.push(parameter),
                }
            }
        }
    }
    dependencies.sort_unstable();
    lost.extend(dependencies.iter().filter(|pair| !extended.contains(pair.0)).map(|pair| pair.1));
    while let Some(value) = lost.pop() {
        if extended.remove(value) {
            let own = &dependencies[dependencies.partition_point(|pair| pair.0 < value)..];
            lost.extend(own.iter().take_while(|pair| pair.0 == value).map(|pair| pair.1));
        }
    }
}
