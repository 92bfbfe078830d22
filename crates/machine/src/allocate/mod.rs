//! Register allocation. `docs/register-allocation.md` describes the method.
//!
//! Eyot's own allocator runs [`liveness`], [`webs`], [`homes`], [`walk`] and [`slots`], in that order. regalloc2 serves
//! `regalloc_algorithm=single_pass` and the lockstep machines, and checks any allocation under `regalloc_checker`.

mod general;
mod homes;
mod liveness;
mod masks;
mod moves;
mod program;
mod slots;
mod walk;
mod waves;
mod webs;

use std::ops::Range;

use cranelift_codegen::settings::{Flags, RegallocAlgorithm};
use eyot_ir::Result;
use regalloc2::{Ctx, Output, RegClass};

use self::homes::Homes;
use self::liveness::Liveness;
use self::masks::Bank;
use self::program::{Graph, Outline, Program};
use self::slots::Slots;
use self::walk::Decisions;
pub(crate) use self::waves::GateMove;
use self::waves::{Projection, Wave};
use self::webs::Webs;
use crate::allocatable::Allocatable;
use crate::gpu::path::Path;
use crate::operand::Label;
use crate::order::Order;
use crate::usage::Usage;
use crate::vcode::VCode;

/// The unit in which spill slots are counted.
pub(crate) const SPILL_UNIT: u32 = 8;

fn slot_units(usage: &Usage, class: RegClass) -> usize {
    usage.widest(class).div_ceil(SPILL_UNIT).max(1) as usize
}

/// Where each operand is, and the moves between instructions.
#[derive(Clone, Copy)]
pub(crate) struct Assigned<'a> {
    /// A slot past `num_spillslots` stands for a constant: see [`constant_in`](Self::constant_in).
    pub output: &'a Output,
    /// How many bytes of each spill slot matter, if that is known.
    pub slot_bytes: &'a [u8],
    /// In the order of their blocks.
    pub gate_moves: &'a [GateMove],
}

impl Assigned<'_> {
    /// The instruction that makes the constant which this allocation stands for. That instruction is not emitted in
    /// its own place, but for each move from the allocation.
    pub fn constant_in(&self, allocation: regalloc2::Allocation) -> Option<usize> {
        allocation.as_stack()?.index().checked_sub(self.output.num_spillslots)
    }
}

#[derive(Default)]
pub(crate) struct Allocator {
    insts: Vec<Outline>,
    graph: Graph,
    context: Ctx,
    liveness: Liveness,
    webs: Webs,
    homes: Homes,
    decisions: Decisions,
    slots: Slots,
    gate_moves: Vec<GateMove>,
}

impl Allocator {
    pub fn run<E>(
        &mut self,
        code: &VCode<E>,
        order: &Order,
        registers: &Allocatable,
        flags: &Flags,
    ) -> Result<Assigned<'_>> {
        self.outline(code, order);
        let Self { insts, graph, context, liveness, webs, homes, decisions, slots, .. } = self;
        let (program, environment) = (program(code, order, insts, graph), registers.environment(&code.usage));
        if flags.regalloc_algorithm() == RegallocAlgorithm::SinglePass {
            general::allocate(&program, environment, flags, context)?;
            return Ok(Assigned { output: &context.output, slot_bytes: &[], gate_moves: &[] });
        }
        let mut bank = Bank::new(environment, registers.callee_saved());
        liveness.compute(&program);
        webs.coalesce(&program, liveness);
        homes.choose(&program, webs, &mut bank);
        decisions.make(program, liveness, webs, homes, bank)?;
        slots.place(&program, liveness, webs, decisions)?;
        let commuted = Program { constraints: &decisions.constraints, ..program };
        general::check(&commuted, environment, flags, &slots.output)?;
        Ok(Assigned { output: &slots.output, slot_bytes: &slots.bytes, gate_moves: &[] })
    }

    /// Allocates the scalar registers (class `Int`) over the wave's control-flow graph, and the per-lane registers over
    /// the function's own.
    pub fn run_in_lockstep<E>(
        &mut self,
        code: &VCode<E>,
        path: &Path,
        registers: &Allocatable,
        flags: &Flags,
    ) -> Result<Assigned<'_>> {
        self.outline(code, &path.order);
        let Self { insts, graph, context, gate_moves, .. } = self;
        let (whole, environment) =
            (program(code, &path.order, insts, graph), registers.environment(&code.usage));
        gate_moves.clear();
        if code.blocks.len() == 1 {
            general::allocate(&whole, environment, flags, context)?;
        } else {
            general::allocate(&Projection::of(&whole, false).program(whole), environment, flags, context)?;
            let (lanes, wave) = (context.output.clone(), Wave::of(&whole, path));
            general::allocate(&wave.program(whole), environment, flags, context)?;
            wave.combine(&whole, &mut context.output, lanes, gate_moves);
        }
        Ok(Assigned { output: &context.output, slot_bytes: &[], gate_moves })
    }

    fn outline<E>(&mut self, code: &VCode<E>, order: &Order) {
        self.insts.clear();
        self.insts.extend(code.insts.iter().map(|inst| {
            let Range { start, end } = inst.constraints();
            let constraints = start as u32..end as u32;
            Outline { constraints, clobbers: inst.clobbers, ends: inst.ends, traits: inst.traits }
        }));
        let blocks = (0..order.nodes.len() as u32).map(Label);
        let edges = blocks.flat_map(|from| order.successors(from).iter().map(move |&to| (from, to)));
        self.graph.connect(code.blocks.len(), edges);
    }
}

fn program<'a, E>(
    code: &'a VCode<E>,
    order: &'a Order,
    insts: &'a [Outline],
    graph: &'a Graph,
) -> Program<'a> {
    let VCode { blocks, block_registers, constraints, clobbers, bytes, usage, .. } = code;
    Program { insts, order, graph, blocks, block_registers, constraints, clobbers, bytes, usage }
}

/// Empties a buffer, and fills it with `count` copies of `value`.
fn reset<T: Clone>(buffer: &mut Vec<T>, count: usize, value: T) {
    buffer.clear();
    buffer.resize(count, value);
}
