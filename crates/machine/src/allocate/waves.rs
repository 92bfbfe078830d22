//! Allocation for a machine whose lanes run in [lockstep](crate::lockstep).

use regalloc2::{Allocation, Edit, Inst, Operand, Output, PReg, ProgPoint, RegClass, SpillSlot, VReg};

use super::program::{Graph, Outline, Program};
use crate::gpu::path::{Path, Step};
use crate::operand::Label;
use crate::vcode::{Ending, MachineBlock, Traits};

/// The code's operands, restricted to class `Int` or to the other classes. Placeholders keep the operands' positions.
pub(super) struct Projection {
    blocks: Vec<MachineBlock>,
    block_registers: Vec<VReg>,
    constraints: Vec<Operand>,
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
        Self { blocks, block_registers, constraints: constraints.collect() }
    }

    pub fn program<'a>(&'a self, whole: Program<'a>) -> Program<'a> {
        let Self { blocks, block_registers, constraints } = self;
        Program { blocks, block_registers, constraints, ..whole }
    }
}

/// A move of a scalar register at a block's gate, or on the edge that skips the block.
#[derive(Clone, Copy)]
pub(crate) struct GateMove {
    pub block: Label,
    pub is_on_skip: bool,
    pub to: Allocation,
    pub from: Allocation,
}

/// The scalar operands over the wave's graph, in which each gate and each skip is a block with one empty instruction.
pub(super) struct Wave {
    scalars: Projection,
    graph: Graph,
    insts: Vec<Outline>,
    /// For each instruction, its number in the code, or else its step.
    origins: Vec<Result<usize, Step>>,
}

impl Wave {
    pub fn of(code: &Program, path: &Path) -> Self {
        let (mut scalars, mut graph) = (Projection::of(code, true), Graph::default());
        graph.connect(path.steps.len(), path.edges.iter().map(|&(from, to)| (Label(from), Label(to))));
        let (blocks, mut insts, mut origins) = (std::mem::take(&mut scalars.blocks), Vec::new(), Vec::new());
        for &step in &path.steps {
            let (start, mut block) = (insts.len(), MachineBlock::default());
            if let Step::Block(label) = step {
                block = blocks[label.0 as usize].clone();
                insts.extend_from_slice(&code.insts[block.insts.clone()]);
                origins.extend(block.insts.clone().map(Ok));
            } else {
                let (ends, traits) = (Some(Ending::Branch), Traits::default());
                insts.push(Outline { constraints: 0..0, clobbers: 0, ends, traits });
                origins.push(Err(step));
            }
            scalars.blocks.push(MachineBlock { insts: start..insts.len(), ..block });
        }
        Self { scalars, graph, insts, origins }
    }

    pub fn program<'a>(&'a self, whole: Program<'a>) -> Program<'a> {
        Program { graph: &self.graph, insts: &self.insts, ..self.scalars.program(whole) }
    }

    /// Turns the wave's allocation into one of `code`, and adds that of the per-lane registers.
    pub fn combine(
        &self,
        code: &Program,
        scalars: &mut Output,
        lanes: Output,
        gate_moves: &mut Vec<GateMove>,
    ) {
        let after_lanes = |allocation: Allocation| match allocation.as_stack() {
            Some(slot) => Allocation::stack(SpillSlot::new(lanes.num_spillslots + slot.index())),
            None => allocation,
        };
        for (point, Edit::Move { from, to }) in std::mem::take(&mut scalars.edits) {
            let (to, from) = (after_lanes(to), after_lanes(from));
            match self.origins[point.inst().index()] {
                Ok(inst) => scalars
                    .edits
                    .push((ProgPoint::new(Inst::new(inst), point.pos()), Edit::Move { from, to })),
                Err(step @ (Step::Gate(block) | Step::Skip(block) | Step::Block(block))) => {
                    gate_moves.push(GateMove { block, is_on_skip: matches!(step, Step::Skip(_)), to, from });
                }
            }
        }
        scalars.edits.extend(lanes.edits);
        scalars.edits.sort_by_key(|edit| edit.0);
        scalars.num_spillslots += lanes.num_spillslots;
        scalars.inst_alloc_offsets = lanes.inst_alloc_offsets;
        let constraints = (0..code.insts.len()).flat_map(|inst| code.operands(inst));
        for ((allocation, own), constraint) in scalars.allocs.iter_mut().zip(lanes.allocs).zip(constraints) {
            if constraint.class() != RegClass::Int {
                *allocation = own;
            }
        }
    }
}
