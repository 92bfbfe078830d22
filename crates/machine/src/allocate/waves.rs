//! Allocation for a machine whose lanes run in [lockstep](crate::lockstep).

use regalloc2::{Allocation, Edit, Operand, Output, PReg, RegClass, SpillSlot, VReg};

use super::program::Program;
use crate::vcode::MachineBlock;

/// The code's operands, restricted to class `Int` or to the other classes. Placeholders keep the operands' positions.
pub(super) struct Projection {
    blocks: Vec<MachineBlock>,
    block_registers: Vec<VReg>,
    constraints: Vec<Operand>,
    is_wave: bool,
}

impl Projection {
    pub fn of(code: &Program, is_wave: bool) -> Self {
        let is_kept = |class| (class == RegClass::Int) == is_wave;
        let (mut blocks, mut block_registers) = (code.blocks.to_vec(), Vec::new());
        for range in blocks.iter_mut().flat_map(|block| [&mut block.parameters, &mut block.arguments]) {
            let start = block_registers.len();
            block_registers
                .extend(code.block_registers[range.clone()].iter().filter(|own| is_kept(own.class())));
            *range = start..block_registers.len();
        }
        let placeholder = Operand::fixed_nonallocatable(PReg::new(0, RegClass::Int));
        let constraints =
            code.constraints.iter().map(|&own| if is_kept(own.class()) { own } else { placeholder });
        Self { blocks, block_registers, constraints: constraints.collect(), is_wave }
    }

    pub fn program<'a>(&'a self, whole: Program<'a>) -> Program<'a> {
        let Self { blocks, block_registers, constraints, is_wave } = self;
        Program { blocks, block_registers, constraints, is_wave: *is_wave, ..whole }
    }
}

/// Adds the allocation of the per-lane registers to that of the scalar ones.
pub(super) fn combine(code: &Program, scalars: &mut Output, lanes: Output) {
    let after_lanes = |allocation: &mut Allocation| {
        if let Some(slot) = allocation.as_stack() {
            *allocation = Allocation::stack(SpillSlot::new(lanes.num_spillslots + slot.index()));
        }
    };
    scalars.edits.iter_mut().flat_map(|(_, Edit::Move { from, to })| [from, to]).for_each(after_lanes);
    scalars.edits.extend(lanes.edits);
    scalars.edits.sort_by_key(|edit| edit.0);
    scalars.num_spillslots += lanes.num_spillslots;
    let constraints = (0..code.insts.len()).flat_map(|inst| code.operands(inst));
    for ((allocation, own), constraint) in scalars.allocs.iter_mut().zip(lanes.allocs).zip(constraints) {
        if constraint.class() != RegClass::Int {
            *allocation = own;
        }
    }
}
