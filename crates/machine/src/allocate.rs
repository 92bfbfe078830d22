//! Register allocation, by regalloc2.

use std::ops::Range;

use cranelift_codegen::settings::{Flags, RegallocAlgorithm};
use eyot_ir::{Error, ErrorKind, Result};
use regalloc2::checker::Checker;
use regalloc2::{
    Algorithm, Allocation, Block, Ctx, Edit, Function, Inst, InstRange, MachineEnv, Operand, Output, PReg,
    PRegSet, RegAllocError, RegClass, RegallocOptions, SpillSlot, VReg,
};

use crate::operand::Label;
use crate::order::Order;
use crate::usage::Usage;
use crate::vcode::{Ending, MachineBlock, VCode};

/// The unit in which spill slots are counted.
pub(crate) const SPILL_UNIT: u32 = 8;

#[derive(Default)]
pub(crate) struct Allocator {
    context: Ctx,
    insts: Vec<Outline>,
    successors: Lists,
    predecessors: Lists,
    edges: Vec<(Block, Block)>,
}

/// What regalloc2 asks about an instruction. It does not depend on the target, so regalloc2, which is generic, is compiled
/// once and not for each backend.
struct Outline {
    constraints: Range<u32>,
    clobbers: u32,
    ends: Option<Ending>,
}

/// A list of blocks for each block.
#[derive(Default)]
struct Lists {
    starts: Vec<usize>,
    blocks: Vec<Block>,
}

impl Lists {
    /// `pairs` is sorted by its first blocks.
    fn fill(&mut self, count: usize, pairs: impl Iterator<Item = (Block, Block)>) {
        self.starts.clear();
        self.blocks.clear();
        for (owner, member) in pairs {
            self.starts.resize(owner.index() + 1, self.blocks.len());
            self.blocks.push(member);
        }
        self.starts.resize(count + 1, self.blocks.len());
    }

    #[inline]
    fn of(&self, block: Block) -> &[Block] {
        &self.blocks[self.starts[block.index()]..self.starts[block.index() + 1]]
    }
}

impl Allocator {
    pub fn run<E>(
        &mut self,
        code: &VCode<E>,
        order: &Order,
        registers: &MachineEnv,
        flags: &Flags,
    ) -> Result<&Output> {
        self.outline(code);
        self.connect(code.blocks.len(), edges(order));
        self.solve(order, Operands::of(code), registers, flags)
    }

    /// Allocates the scalar registers (class `Int`) over the wave's control-flow graph, and the per-lane registers over
    /// the function's own.
    pub fn run_in_lockstep<E>(
        &mut self,
        code: &VCode<E>,
        order: &Order,
        registers: &MachineEnv,
        flags: &Flags,
    ) -> Result<&Output> {
        let count = code.blocks.len();
        if count == 1 {
            return self.run(code, order, registers, flags);
        }
        self.outline(code);
        self.connect(count, edges(order));
        let own = self.solve(order, Projection::of(code, false).operands(code), registers, flags)?;
        let (allocations, edits, slots) = (own.allocs.clone(), own.edits.clone(), own.num_spillslots);
        self.connect(count, order.wave_edges());
        self.solve(order, Projection::of(code, true).operands(code), registers, flags)?;

        let output = &mut self.context.output;
        let after_own = |allocation: &mut Allocation| {
            if let Some(slot) = allocation.as_stack() {
                *allocation = Allocation::stack(SpillSlot::new(slots + slot.index()));
            }
        };
        output.edits.iter_mut().flat_map(|(_, Edit::Move { from, to })| [from, to]).for_each(after_own);
        output.edits.extend(edits);
        output.edits.sort_by_key(|edit| edit.0);
        output.num_spillslots += slots;
        let constraints = code.insts.iter().flat_map(|inst| &code.constraints[inst.constraints()]);
        for ((allocation, own), constraint) in output.allocs.iter_mut().zip(allocations).zip(constraints) {
            if constraint.class() != RegClass::Int {
                *allocation = own;
            }
        }
        Ok(output)
    }

    fn outline<E>(&mut self, code: &VCode<E>) {
        self.insts.clear();
        self.insts.extend(code.insts.iter().map(|inst| {
            let Range { start, end } = inst.constraints();
            Outline { constraints: start as u32..end as u32, clobbers: inst.clobbers, ends: inst.ends }
        }));
    }

    /// `edges` is sorted by its first blocks.
    fn connect(&mut self, count: usize, edges: impl Iterator<Item = (Label, Label)>) {
        self.edges.clear();
        self.edges.extend(edges.map(|(from, to)| (Block(from.0), Block(to.0))));
        self.successors.fill(count, self.edges.iter().copied());
        self.edges.sort_unstable_by_key(|&(from, to)| (to, from));
        self.predecessors.fill(count, self.edges.iter().map(|&(from, to)| (to, from)));
    }

    fn solve(
        &mut self,
        order: &Order,
        operands: Operands,
        registers: &MachineEnv,
        flags: &Flags,
    ) -> Result<&Output> {
        let view = View {
            insts: &self.insts,
            order,
            operands,
            successors: &self.successors,
            predecessors: &self.predecessors,
        };
        let options = RegallocOptions {
            verbose_log: flags.regalloc_verbose_logs(),
            validate_ssa: flags.regalloc_checker(),
            algorithm: match flags.regalloc_algorithm() {
                RegallocAlgorithm::Backtracking => Algorithm::Ion,
                RegallocAlgorithm::SinglePass => Algorithm::Fastalloc,
            },
        };
        let output =
            regalloc2::run_with_ctx(&view, registers, &options, &mut self.context).map_err(|error| {
                let is_limit = matches!(error, RegAllocError::TooManyOperands);
                let kind = if is_limit { ErrorKind::Limit } else { ErrorKind::Internal };
                Error::new(kind, format!("register allocation failed: {error}"))
            })?;
        if flags.regalloc_checker() {
            let mut checker = Checker::new(&view, registers);
            checker.prepare(output);
            checker.run().map_err(|errors| {
                Error::new(ErrorKind::Internal, format!("the register allocation is wrong: {errors:?}"))
            })?;
        }
        Ok(output)
    }
}

fn edges(order: &Order) -> impl Iterator<Item = (Label, Label)> {
    (0..order.nodes.len() as u32)
        .map(Label)
        .flat_map(|from| order.successors(from).iter().map(move |&to| (from, to)))
}

/// The operands that one run of regalloc2 sees.
#[derive(Clone, Copy)]
struct Operands<'a> {
    blocks: &'a [MachineBlock],
    block_registers: &'a [VReg],
    constraints: &'a [Operand],
    clobbers: &'a [PRegSet],
    register_count: usize,
    usage: &'a Usage,
    /// Whether this is the wave's graph. There every block but the last has a successor, even if its lanes never leave
    /// it.
    is_wave: bool,
}

impl<'a> Operands<'a> {
    fn of<E>(code: &'a VCode<E>) -> Self {
        let VCode { blocks, block_registers, constraints, clobbers, usage, .. } = code;
        Self {
            blocks,
            block_registers,
            constraints,
            clobbers,
            register_count: code.register_count,
            usage,
            is_wave: false,
        }
    }
}

/// The code's operands, restricted to class `Int` or to the other classes. Placeholders keep the operands' positions.
struct Projection {
    blocks: Vec<MachineBlock>,
    block_registers: Vec<VReg>,
    constraints: Vec<Operand>,
    is_wave: bool,
}

impl Projection {
    fn of<E>(code: &VCode<E>, is_wave: bool) -> Self {
        let is_kept = |class| (class == RegClass::Int) == is_wave;
        let (mut blocks, mut block_registers) = (code.blocks.clone(), Vec::new());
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

    fn operands<'a, E>(&'a self, code: &'a VCode<E>) -> Operands<'a> {
        let Self { blocks, block_registers, constraints, is_wave } = self;
        Operands { blocks, block_registers, constraints, is_wave: *is_wave, ..Operands::of(code) }
    }
}

struct View<'a> {
    insts: &'a [Outline],
    operands: Operands<'a>,
    order: &'a Order,
    successors: &'a Lists,
    predecessors: &'a Lists,
}

impl Function for View<'_> {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.operands.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let insts = &self.operands.blocks[block.index()].insts;
        InstRange::new(Inst::new(insts.start), Inst::new(insts.end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        self.successors.of(block)
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        self.predecessors.of(block)
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.operands.block_registers[self.operands.blocks[block.index()].parameters.clone()]
    }

    fn is_ret(&self, inst: Inst) -> bool {
        match self.operands.is_wave {
            true => {
                inst.index() + 1 == self.num_insts()
                    && self.block_succs(Block::new(self.num_blocks() - 1)).is_empty()
            }
            false => self.insts[inst.index()].ends == Some(Ending::Exit),
        }
    }

    fn is_branch(&self, inst: Inst) -> bool {
        self.insts[inst.index()].ends.is_some() && !self.is_ret(inst)
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        &self.operands.block_registers[self.operands.blocks[block.index()].arguments.clone()]
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        let Range { start, end } = self.insts[inst.index()].constraints;
        &self.operands.constraints[start as usize..end as usize]
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.operands.clobbers[self.insts[inst.index()].clobbers as usize]
    }

    fn num_vregs(&self) -> usize {
        self.operands.register_count
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        self.operands.usage.widest(class).div_ceil(SPILL_UNIT).max(1) as usize
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.order.nodes[block.index()].cold
    }
}
