//! Removes dead values, including block parameters that feed only each other.

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, Function, Inst, Value, ValueDef};
use eyot_ir::working::{instructions, is_pure};

use super::Intrinsic;
use super::arrange::unshare_table;
use crate::order::block_arguments;

/// Lets `edit` change the arguments of each destination of a block's branch.
pub(super) fn edit_destinations(
    func: &mut Function,
    block: Block,
    mut edit: impl FnMut(Block, &mut Vec<BlockArg>),
) {
    let branch = func.layout.last_inst(block).expect("a block ends in a terminator");
    let dfg = &mut func.stencil.dfg;
    unshare_table(dfg, branch);
    for destination in
        dfg.insts[branch].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
    {
        let (target, mut arguments) =
            (destination.block(&dfg.value_lists), destination.args(&dfg.value_lists).collect());
        edit(target, &mut arguments);
        *destination = BlockCall::new(target, arguments, &mut dfg.value_lists);
    }
}

pub(super) fn remove_dead(func: &mut Function) {
    let dfg = &func.dfg;
    let has_effect = |inst| match Intrinsic::called_by(func, inst) {
        Some(intrinsic) => intrinsic.is_collective(),
        None => !is_pure(&dfg.insts[inst]),
    };
    let (mut incoming, mut pending) = (SecondaryMap::<Value, Vec<Value>>::new(), Vec::new());
    pending.extend(func.layout.entry_block().iter().flat_map(|&entry| dfg.block_params(entry)));
    for inst in instructions(func).filter(|&inst| has_effect(inst)) {
        pending.extend(dfg.inst_args(inst));
        for &destination in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            block_arguments(dfg, destination)
                .for_each(|(own, parameter)| incoming[parameter].extend(own.as_value()));
        }
    }
    let mut live = EntitySet::new();
    while let Some(value) = pending.pop() {
        match dfg.value_def(value) {
            _ if !live.insert(value) => {}
            ValueDef::Result(inst, _) => pending.extend(dfg.inst_args(inst)),
            _ => pending.extend(&incoming[value]),
        }
    }

    let is_dead =
        |&inst: &Inst| !has_effect(inst) && !dfg.inst_results(inst).iter().any(|&own| live.contains(own));
    let (dead, blocks): (Vec<Inst>, Vec<Block>) =
        (instructions(func).filter(is_dead).collect(), func.layout.blocks().collect());
    dead.into_iter().for_each(|inst| func.layout.remove_inst(inst));
    let mut is_kept = SecondaryMap::<Block, Vec<bool>>::new();
    for &block in &blocks {
        let parameters = func.dfg.detach_block_params(block).as_slice(&func.dfg.value_lists).to_vec();
        is_kept[block] = parameters.iter().map(|&parameter| live.contains(parameter)).collect();
        for parameter in parameters.into_iter().filter(|&parameter| live.contains(parameter)) {
            func.dfg.attach_block_param(block, parameter);
        }
    }
    for block in blocks {
        edit_destinations(func, block, |target, arguments| {
            let mut is_kept = is_kept[target].iter();
            arguments.retain(|_| is_kept.next() == Some(&true));
        });
    }
}
