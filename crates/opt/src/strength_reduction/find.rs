//! Finds the innermost loops, their induction variables, and the addresses that have a constant stride.

use cranelift_codegen::Context;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, DataFlowGraph, Function, Inst, InstructionData, Type, Value, ValueDef,
};
use cranelift_codegen::loop_analysis::Loop;

use super::sum::Sum;
use crate::induction::step;

/// A loop whose header has more parameters than this has no registers to spare.
const MAX_PARAMETERS: usize = 64;

/// One destination of a `jump` or a `brif`.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub branch: Inst,
    pub side: usize,
}

/// A basic induction variable: a parameter of the loop header that changes by a constant `step` in each iteration.
pub(super) struct Counter {
    pub value: Value,
    pub first: Value,
    pub next: Value,
    pub step: i64,
}

/// The loop's exit test, expressed as a comparison of `sum` with zero.
pub(super) struct Test {
    pub condition: Value,
    pub sum: Sum,
    pub holds_at_zero: bool,
}

/// A load or a store that has a non-zero stride.
pub(super) struct Access {
    pub inst: Inst,
    pub ty: Type,
    /// Includes the instruction's own offset.
    pub address: Sum,
}

/// A loop with one entry edge and one latch. The terms of its sums are induction variables and loop-invariant values.
pub(super) struct CountedLoop {
    /// The type of a pointer, and so of every sum.
    pub ty: Type,
    pub header: Block,
    pub entry: Edge,
    pub latch: Edge,
    pub body: Vec<Inst>,
    pub counters: Vec<Counter>,
    pub accesses: Vec<Access>,
    pub test: Option<Test>,
}

impl Edge {
    pub fn call(self, dfg: &DataFlowGraph) -> BlockCall {
        destinations(dfg, self.branch)[self.side]
    }

    pub fn edit(self, dfg: &mut DataFlowGraph, change: impl FnOnce(Block, &mut Vec<BlockArg>) -> Block) {
        let old = self.call(dfg);
        let mut arguments = old.args(&dfg.value_lists).collect();
        let block = change(old.block(&dfg.value_lists), &mut arguments);
        let new = BlockCall::new(block, arguments, &mut dfg.value_lists);
        dfg.insts[self.branch].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
            [self.side] = new;
    }
}

fn destinations(dfg: &DataFlowGraph, branch: Inst) -> &[BlockCall] {
    match &dfg.insts[branch] {
        InstructionData::Jump { destination, .. } => std::slice::from_ref(destination),
        InstructionData::Brif { blocks, .. } => blocks,
        _ => &[],
    }
}

/// A cheap test for a possible induction variable, which saves the loop analysis in other functions.
pub(super) fn has_counter(func: &Function, ty: Type) -> bool {
    let dfg = &func.dfg;
    let branches = func.layout.blocks().filter_map(|block| func.layout.last_inst(block));
    branches.flat_map(|branch| destinations(dfg, branch)).any(|call| {
        let mut pairs =
            dfg.block_params(call.block(&dfg.value_lists)).iter().zip(call.args(&dfg.value_lists));
        pairs.any(|(&value, next)| step(dfg, ty, value, next).is_some())
    })
}

pub(super) fn loops(context: &mut Context, ty: Type) -> Vec<CountedLoop> {
    context.flowgraph();
    context.compute_loop_analysis();
    let (func, loops) = (&context.func, &context.loop_analysis);
    let mut outer = EntitySet::new();
    outer.extend(loops.loops().filter_map(|inner| loops.loop_parent(inner)));
    let mut bodies = SecondaryMap::<Loop, Vec<Inst>>::new();
    for block in func.layout.blocks() {
        if let Some(own) = loops.innermost_loop(block).filter(|&own| !outer.contains(own)) {
            bodies[own].extend(func.layout.block_insts(block));
        }
    }
    loops
        .loops()
        .filter_map(|own| CountedLoop::of(context, ty, own, std::mem::take(&mut bodies[own])))
        .collect()
}

impl Access {
    pub fn set_address(&self, dfg: &mut DataFlowGraph, pointer: Value, displacement: i32) {
        match &mut dfg.insts[self.inst] {
            InstructionData::Load { arg, offset, .. }
            | InstructionData::Store { args: [_, arg], offset, .. } => {
                (*arg, *offset) = (pointer, displacement.into())
            }
            _ => unreachable!("an access is a load or a store"),
        }
    }
}

impl CountedLoop {
    fn of(context: &Context, ty: Type, own: Loop, body: Vec<Inst>) -> Option<Self> {
        let (dfg, layout, loops) = (&context.func.dfg, &context.func.layout, &context.loop_analysis);
        let header = loops.loop_header(own);
        // A new value that is live across a call would be spilled.
        let calls = body.iter().any(|&inst| dfg.insts[inst].opcode().is_call());
        if body.is_empty() || calls || dfg.num_block_params(header) > MAX_PARAMETERS {
            return None;
        }
        let is_inside = |block| loops.innermost_loop(block) == Some(own);
        let (mut entry, mut latch) = (None, None);
        for predecessor in context.cfg.pred_iter(header) {
            let calls = destinations(dfg, predecessor.inst);
            let mut sides = (0..calls.len()).filter(|&side| calls[side].block(&dfg.value_lists) == header);
            let edge = Edge { branch: predecessor.inst, side: sides.next()? };
            let place = if is_inside(predecessor.block) { &mut latch } else { &mut entry };
            if place.replace(edge).is_some() || sides.next().is_some() {
                return None;
            }
        }
        let (entry, latch) = (entry?, latch?);

        let [firsts, nexts] =
            [entry, latch].map(|edge| edge.call(dfg).args(&dfg.value_lists).collect::<Vec<_>>());
        let counter = |(index, &value): (usize, &Value)| {
            let (first, next) = (firsts[index].as_value()?, nexts[index].as_value()?);
            Some(Counter { value, first, next, step: step(dfg, ty, value, nexts[index])? })
        };
        let counters = dfg.block_params(header).iter().enumerate().filter_map(counter).collect();
        let mut inner = Self { ty, header, entry, latch, body, counters, accesses: Vec::new(), test: None };

        let is_term = |value| match dfg.value_def(value) {
            ValueDef::Param(block, _) => !is_inside(block) || inner.counter(value).is_some(),
            definition => !definition.inst().and_then(|inst| layout.inst_block(inst)).is_some_and(is_inside),
        };
        let read = |value| Sum::read(dfg, ty, value, &is_term);
        let access = |&inst: &Inst| {
            let (value, pointer, offset) = match dfg.insts[inst] {
                InstructionData::Load { arg, offset, .. } => (dfg.first_result(inst), arg, offset),
                InstructionData::Store { args, offset, .. } => (args[0], args[1], offset),
                _ => return None,
            };
            let mut address = read(pointer)?;
            address.constant = address.constant.wrapping_add(offset.into());
            (inner.stride(&address) != 0).then_some(Access { inst, ty: dfg.value_type(value), address })
        };
        let accesses = inner.body.iter().filter_map(access).collect();
        inner.test = Test::of(dfg, latch.branch, read).filter(|test| inner.stride(&test.sum) != 0);
        inner.accesses = accesses;
        Some(inner)
    }

    pub fn counter(&self, value: Value) -> Option<&Counter> {
        self.counters.iter().find(|counter| counter.value == value)
    }

    /// How much a sum changes in each iteration.
    pub fn stride(&self, sum: &Sum) -> i64 {
        let growth = |&(value, factor): &(Value, i64)| Some(self.counter(value)?.step.wrapping_mul(factor));
        sum.terms.iter().filter_map(growth).fold(0, i64::wrapping_add)
    }

    /// The value of a sum in the first iteration.
    pub fn start(&self, dfg: &DataFlowGraph, sum: &Sum) -> Sum {
        let mut start = Sum { terms: Vec::new(), constant: sum.constant };
        for &(value, factor) in &sum.terms {
            start.add_value(dfg, self.counter(value).map_or(value, |counter| counter.first), factor);
        }
        start
    }
}

impl Test {
    fn of(dfg: &DataFlowGraph, branch: Inst, read: impl Fn(Value) -> Option<Sum>) -> Option<Self> {
        let InstructionData::Brif { arg: condition, .. } = dfg.insts[branch] else { return None };
        let (sum, holds_at_zero) = match dfg.insts[dfg.value_def(condition).inst()?] {
            InstructionData::IntCompare {
                cond: cond @ (IntCC::Equal | IntCC::NotEqual),
                args: [x, y],
                ..
            } => (read(x)?.plus(&read(y)?, -1), cond == IntCC::Equal),
            _ => (read(condition)?, false),
        };
        Some(Self { condition, sum, holds_at_zero })
    }
}
