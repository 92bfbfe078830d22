//! Register allocation, by regalloc2.

use cranelift_codegen::settings::{Flags, RegallocAlgorithm};
use eyot_ir::{Error, ErrorKind, Result};
use regalloc2::checker::Checker;
use regalloc2::{
    Algorithm, Block, Ctx, Function, Inst, InstRange, MachineEnv, Operand, Output, PRegSet, RegAllocError,
    RegClass, RegallocOptions, VReg,
};

use crate::operand::Label;
use crate::order::Order;
use crate::vcode::{Ending, VCode};

/// The unit in which spill slots are counted.
pub(crate) const SPILL_UNIT: u32 = 8;

#[derive(Default)]
pub(crate) struct Allocator {
    context: Ctx,
    successors: Lists,
    predecessors: Lists,
    edges: Vec<(Block, Block)>,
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
        let count = code.blocks.len();
        self.edges.clear();
        for from in 0..count as u32 {
            self.edges.extend(order.successors(Label(from)).iter().map(|to| (Block(from), Block(to.0))));
        }
        self.successors.fill(count, self.edges.iter().copied());
        self.edges.sort_unstable_by_key(|&(from, to)| (to, from));
        self.predecessors.fill(count, self.edges.iter().map(|&(from, to)| (to, from)));

        let view = View { code, order, successors: &self.successors, predecessors: &self.predecessors };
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

struct View<'a, E: 'static> {
    code: &'a VCode<E>,
    order: &'a Order,
    successors: &'a Lists,
    predecessors: &'a Lists,
}

impl<E> Function for View<'_, E> {
    fn num_insts(&self) -> usize {
        self.code.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.code.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let insts = &self.code.blocks[block.index()].insts;
        InstRange::new(Inst::new(insts.start), Inst::new(insts.end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        self.successors.of(block)
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        self.predecessors.of(block)
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.code.block_registers[self.code.blocks[block.index()].parameters.clone()]
    }

    fn is_ret(&self, inst: Inst) -> bool {
        self.code.insts[inst.index()].ends == Some(Ending::Exit)
    }

    fn is_branch(&self, inst: Inst) -> bool {
        self.code.insts[inst.index()].ends == Some(Ending::Branch)
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        &self.code.block_registers[self.code.blocks[block.index()].arguments.clone()]
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.code.constraints[self.code.insts[inst.index()].constraints.clone()]
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.code.insts[inst.index()].clobbers
    }

    fn num_vregs(&self) -> usize {
        self.code.aliases.len()
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        self.code.usage.widest(class).div_ceil(SPILL_UNIT).max(1) as usize
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.order.nodes[block.index()].cold
    }
}
