//! Prepares a legalized function for SIMT execution: address spaces, the wave's path, SGPR values and spin loops.

mod sharing;
mod waiting;

use std::borrow::Cow;

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode};
use eyot_ir::working::instructions;
use eyot_machine::gpu::path::{Demands, Path};
use eyot_machine::gpu::{self, Intrinsic, Loops, Space, Start, is_collective, is_real_call, split_before};

use self::waiting::Polls;
pub use self::waiting::Waiting;
use crate::abi::Target;
use crate::sequences::FLAT_REACH;

/// Returns the function in the form that [`lockstep`](eyot_machine::lockstep) needs, and stores the analyses in
/// `target`.
pub fn prepare<'a>(func: &'a Function, target: &mut Target) -> Cow<'a, Function> {
    let mut func = Cow::Borrowed(func);
    target.spaces = gpu::find_spaces(&func, target.is_kernel);
    target.shared_start = if may_reach_shared_flatly(&func, target) { FLAT_REACH as u32 } else { 0 };
    gpu::use_offsets(&mut func, &mut target.spaces, Start::At(target.shared_start));
    let polls = Polls::of(&func);
    let loops = match func.layout.entry_block() == func.layout.last_block() {
        true => Loops { all: Vec::new(), is_reducible: true },
        false => gpu::arrange(func.to_mut()),
    };
    (target.polls, target.waiting_loops) = (polls.exist(), polls.waiting_loops(&func, &loops.all));

    let mut demands = Demands::default();
    demands.gated.extend(split_after_calls(&mut func));
    target.rejoins = split_for_rejoining(&mut func, target);
    demands.gated.extend(target.waiting_loops.keys().copied().chain(target.rejoins.iter()));
    target.path = Path::of(&func, target.is_kernel, &loops, &target.spaces, &demands);
    // Every group must get to each place where groups rejoin, even one that none of its lanes is bound for. In a device
    // function, a group may consist of lanes that did not make the call.
    let may_be_empty = !target.is_kernel && may_split(&func, target);
    if target
        .rejoins
        .iter()
        .any(|block| may_be_empty || target.path[target.path.label(block)].waiting.is_some())
    {
        loops.add_latches(&func, &mut target.rejoins, |_| true);
        demands.unskippable = target.rejoins.clone();
        target.path = Path::of(&func, target.is_kernel, &loops, &target.spaces, &demands);
    }
    sharing::copy_stranded_values(&mut func, &target.path, &mut target.spaces);
    sharing::find(&func, target.is_kernel, &target.path, &mut target.shared);
    func
}

/// Whether some function of the launch may access shared memory through a generic pointer.
fn may_reach_shared_flatly(func: &Function, target: &Target) -> bool {
    let is_generic =
        |inst| gpu::address_of(func, inst).is_some_and(|own| target.spaces[own] == Space::Generic);
    let takes_address = |inst| Intrinsic::called_by(func, inst) == Some(Intrinsic::SharedMemory);
    !target.is_kernel
        || instructions(func).any(|inst| is_real_call(func, inst))
        || instructions(func).any(takes_address) && instructions(func).any(is_generic)
}

/// A callee may suspend all its lanes, so the code after a call needs a gate, unless it only returns.
fn split_after_calls(func: &mut Cow<Function>) -> Vec<Block> {
    let returns = |inst: Inst| func.dfg.insts[inst].opcode() == Opcode::Return;
    let leaves = |inst: Inst| match func.dfg.insts[inst]
        .branch_destination(&func.dfg.jump_tables, &func.dfg.exception_tables)
    {
        [only] if func.dfg.insts[inst].opcode() == Opcode::Jump => {
            let target = only.block(&func.dfg.value_lists);
            Some(target) == func.layout.last_block() && func.layout.first_inst(target).is_some_and(returns)
        }
        _ => returns(inst),
    };
    let calls = instructions(func).filter(|&inst| is_real_call(func, inst));
    let after: Vec<Inst> =
        calls.filter_map(|call| func.layout.next_inst(call)).filter(|&next| !leaves(next)).collect();
    // Splitting from the end moves each instruction only once.
    after.into_iter().rev().map(|inst| split_before(func.to_mut(), inst)).collect()
}

fn may_split(func: &Function, target: &Target) -> bool {
    !target.waiting_loops.is_empty() || instructions(func).any(|inst| is_real_call(func, inst))
}

/// A barrier or a wave operation needs all the groups of a wave. Returns the blocks at whose gates they rejoin.
fn split_for_rejoining(func: &mut Cow<Function>, target: &Target) -> EntitySet<Block> {
    let cooperates = instructions(func).any(|inst| is_collective(func, inst));
    if cooperates && may_split(func, target) {
        return gpu::split_before_collectives(func.to_mut());
    }
    // Only a caller can have split the wave.
    let (start, mut blocks) =
        (instructions(func).next().filter(|_| cooperates && !target.is_kernel), EntitySet::new());
    blocks.extend(start.map(|inst| split_before(func.to_mut(), inst)));
    blocks
}
