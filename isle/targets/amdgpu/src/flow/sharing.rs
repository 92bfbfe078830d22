//! Chooses the *shared* values: the wave-uniform ones that live in SGPRs.

use std::borrow::Cow;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{BlockArg, Function, Inst, InstBuilder, MemFlagsData, Value, ValueDef};
use eyot_ir::working::{defining_block, instructions, is_constant};
use eyot_machine::gpu::path::{Entry, Path};
use eyot_machine::gpu::{Intrinsic, Spaces};
use eyot_machine::order::block_arguments;

use crate::legality::has_scalar_form;

/// After this many passes, no block parameter is shared, which keeps the time linear.
const ROUNDS: usize = 8;
const MOST_BYTES: u32 = 8;

/// An SGPR does not reach a use that the wave can get to without passing its definition, or one after a divergent loop.
/// Such a use gets a VGPR copy, which also keeps patterns from reading the value's operands. A constant is made again.
pub fn copy_stranded_values(func: &mut Cow<Function>, path: &Path, spaces: &mut Spaces) {
    if func.layout.entry_block() == func.layout.last_block() {
        return;
    }
    let is_stranded = |func: &Function, value: Value, user: Inst| {
        let blocks = defining_block(func, value).zip(func.layout.inst_block(user));
        blocks.is_some_and(|(definition, user)| !path.carries(definition, user))
    };
    let users =
        instructions(func).filter(|&user| func.dfg.inst_values(user).any(|own| is_stranded(func, own, user)));
    let mut copies = SecondaryMap::<Value, Option<Value>>::new();
    for user in users.collect::<Vec<Inst>>() {
        let (func, mut replaced) = (func.to_mut(), Vec::new());
        for value in func.dfg.inst_values(user).collect::<Vec<Value>>() {
            let new = match func.dfg.value_def(value) {
                _ if !is_stranded(func, value, user) => value,
                ValueDef::Result(inst, _) if is_constant(&func.dfg, value) => {
                    let again = func.dfg.clone_inst(inst);
                    func.layout.insert_inst(again, user);
                    func.dfg.first_result(again)
                }
                _ => *copies[value].get_or_insert_with(|| copy(func, value)),
            };
            spaces[new] = spaces[value];
            replaced.push(new);
        }
        func.dfg.overwrite_inst_values(user, replaced.into_iter());
    }
}

fn copy(func: &mut Function, value: Value) -> Value {
    let (ty, definition) = (func.dfg.value_type(value), func.dfg.value_def(value));
    let mut cursor = match definition {
        ValueDef::Result(inst, _) => FuncCursor::new(func).after_inst(inst),
        _ => FuncCursor::new(func).at_first_inst(definition.unwrap_block()),
    };
    cursor.ins().bitcast(ty, MemFlagsData::new(), value)
}

pub fn find(func: &Function, is_kernel: bool, path: &Path, shared: &mut SecondaryMap<Value, bool>) {
    let dfg = &func.dfg;
    let fits = |value: Value| dfg.value_type(value).bytes() <= MOST_BYTES;
    // The lanes at a gate may have come by different edges.
    let direct = func.layout.blocks().skip(1).filter(|&block| path[path.label(block)].entry == Entry::Direct);
    let carried: Vec<Value> = direct.flat_map(|block| dfg.block_params(block)).copied().collect();
    let launched = func.layout.entry_block().filter(|_| is_kernel).map(|entry| dfg.block_params(entry));
    shared.clear();
    carried
        .iter()
        .chain(launched.unwrap_or_default())
        .for_each(|&parameter| shared[parameter] = fits(parameter));
    for round in 1.. {
        let mut has_changed = false;
        for inst in instructions(func) {
            if let &[result] = dfg.inst_results(inst) {
                shared[result] = fits(result) && is_scalar(func, inst, shared);
            }
            for &destination in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
                for (argument, parameter) in block_arguments(dfg, destination) {
                    if !matches!(argument, BlockArg::Value(value) if shared[value]) {
                        has_changed |= std::mem::take(&mut shared[parameter]);
                    }
                }
            }
        }
        if !has_changed {
            break;
        }
        if round == ROUNDS {
            carried.iter().for_each(|&parameter| shared[parameter] = false);
        }
    }
}

fn is_scalar(func: &Function, inst: Inst, shared: &SecondaryMap<Value, bool>) -> bool {
    use Intrinsic::*;
    let (dfg, result, operands) = (&func.dfg, func.dfg.first_result(inst), func.dfg.inst_args(inst));
    match Intrinsic::called_by(func, inst) {
        Some(Shuffle) => shared[operands[1]],
        Some(other) => matches!(other, BlockIndex { .. } | BlockSize { .. } | SharedMemory | Ballot),
        None => {
            let [ty, from] =
                [result, operands.first().copied().unwrap_or(result)].map(|own| dfg.value_type(own));
            is_constant(dfg, result)
                || has_scalar_form(dfg.insts[inst].opcode(), ty, from)
                    && operands.iter().all(|&own| shared[own])
        }
    }
}
