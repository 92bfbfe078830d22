//! The interface to regalloc2: its allocators, and its checker.

use cranelift_codegen::settings::{Flags, RegallocAlgorithm};
use eyot_ir::{Error, ErrorKind, Result};
use regalloc2::checker::Checker;
use regalloc2::{
    Algorithm, Block, Ctx, Function, Inst, InstRange, MachineEnv, Operand, Output, PRegSet, RegAllocError,
    RegClass, RegallocOptions, VReg,
};

use super::program::Program;
use super::slot_units;
use crate::vcode::Ending;

pub(super) fn allocate(
    program: &Program,
    registers: &MachineEnv,
    flags: &Flags,
    context: &mut Ctx,
) -> Result<()> {
    let options = RegallocOptions {
        verbose_log: flags.regalloc_verbose_logs(),
        validate_ssa: flags.regalloc_checker(),
        algorithm: match flags.regalloc_algorithm() {
            RegallocAlgorithm::Backtracking => Algorithm::Ion,
            RegallocAlgorithm::SinglePass => Algorithm::Fastalloc,
        },
    };
    let output = regalloc2::run_with_ctx(program, registers, &options, context).map_err(|error| {
        let is_limit = matches!(error, RegAllocError::TooManyOperands);
        let kind = if is_limit { ErrorKind::Limit } else { ErrorKind::Internal };
        Error::new(kind, format!("register allocation failed: {error}"))
    })?;
    check(program, registers, flags, output)
}

pub(super) fn check(program: &Program, registers: &MachineEnv, flags: &Flags, output: &Output) -> Result<()> {
    if !flags.regalloc_checker() {
        return Ok(());
    }
    let mut checker = Checker::new(program, registers);
    checker.prepare(output);
    checker.run().map_err(|errors| {
        Error::new(ErrorKind::Internal, format!("the register allocation is wrong: {errors:?}"))
    })
}

impl Function for Program<'_> {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let insts = &self.blocks[block.index()].insts;
        InstRange::new(Inst::new(insts.start), Inst::new(insts.end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        self.graph.successors.of(block.index())
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        self.graph.predecessors.of(block.index())
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        self.parameters(block.index())
    }

    fn is_ret(&self, inst: Inst) -> bool {
        self.insts[inst.index()].ends == Some(Ending::Exit)
    }

    fn is_branch(&self, inst: Inst) -> bool {
        self.insts[inst.index()].ends.is_some() && !self.is_ret(inst)
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        self.arguments(block.index())
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        self.operands(inst.index())
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.clobbers[self.insts[inst.index()].clobbers as usize]
    }

    fn num_vregs(&self) -> usize {
        self.bytes.len()
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        slot_units(self.usage, class)
    }

    fn is_block_cold(&self, block: Block) -> bool {
        // A wave's graph has more blocks than the function, and none of them is cold.
        self.order.nodes.get(block.index()).is_some_and(|node| node.cold)
    }
}
