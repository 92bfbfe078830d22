//! Loop strength reduction: addresses memory through the target's addressing modes, with as few induction variables
//! as it can.
//!
//! An address with a constant stride becomes a pointer with that step, or a base that the preheader computes plus an index
//! with a matching step. An induction variable that only such addresses and the exit test use is replaced by one that
//! ends at zero.

mod addresses;
mod find;
mod products;
mod sum;

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{
    BlockArg, DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Type, Value,
};
use eyot_ir::labels;
use eyot_ir::tuning::LoopAddressing;
use eyot_ir::working::{instructions, is_pure};

use self::find::{CountedLoop, Edge};
use self::sum::{Sum, offset};
use crate::dead_code;
use crate::induction::cursor_for;

/// An induction variable that addresses can use as their index.
#[derive(Clone)]
struct Index {
    value: Value,
    /// Its value in the next iteration.
    next: Value,
    start: Sum,
    step: i64,
}

pub(crate) fn reduce(context: &mut Context, pointer: Type, target: &LoopAddressing) {
    if !find::has_counter(&context.func, pointer) {
        return;
    }
    let mut loops = find::loops(context, pointer);
    if loops
        .iter_mut()
        .map(|inner| products::replace(&mut context.func, inner, target.product_registers))
        .filter(|&changed| changed)
        .count()
        > 0
    {
        labels::resolve_all_aliases(&mut context.func.dfg);
        loops = find::loops(context, pointer);
    }
    let func = &mut context.func;
    loops.retain(|inner| {
        !inner.accesses.is_empty() && addresses::registers_needed(inner, target) <= target.registers
    });
    if loops.is_empty() {
        return;
    }
    for inner in &mut loops {
        add_preheader(func, inner);
        detach(&mut func.dfg, inner);
    }
    let mut needed = needed_values(func, &loops);
    for mut inner in loops {
        restore_needed(&mut func.dfg, &mut inner, &mut needed);
        rewrite(func, &inner, &needed, target);
    }
    dead_code::remove(func);
}

/// Creates a preheader, so that the setup runs only on entry to the loop.
fn add_preheader(func: &mut Function, inner: &mut CountedLoop) {
    if let InstructionData::Brif { .. } = func.dfg.insts[inner.entry.branch] {
        let (block, mut arguments) = (func.dfg.make_block(), Vec::new());
        inner.entry.edit(&mut func.dfg, |_, passed| {
            arguments.append(passed);
            block
        });
        func.layout.insert_block(block, inner.header);
        if func.layout.is_cold(inner.header) {
            func.layout.set_cold(block);
        }
        let branch = FuncCursor::new(func).at_bottom(block).ins().jump(inner.header, &arguments);
        func.srclocs[branch] = func.srclocs[inner.entry.branch];
        inner.entry = Edge { branch, side: 0 };
    }
}

fn position(dfg: &DataFlowGraph, parameter: Value) -> usize {
    dfg.value_def(parameter).num()
}

fn pass_back(dfg: &mut DataFlowGraph, inner: &CountedLoop, parameter: Value, next: Value) {
    let position = position(dfg, parameter);
    inner.latch.edit(dfg, |header, arguments| {
        arguments[position] = BlockArg::Value(next);
        header
    });
}

/// Replaces each use that may be rewritten with a placeholder, so that the remaining uses show which values must stay.
fn detach(dfg: &mut DataFlowGraph, inner: &CountedLoop) {
    let placeholder = inner.counters[0].first;
    inner.accesses.iter().for_each(|access| access.set_address(dfg, placeholder, 0));
    inner.counters.iter().for_each(|counter| pass_back(dfg, inner, counter.value, placeholder));
    if inner.test.is_some() {
        dfg.inst_args_mut(inner.latch.branch)[0] = placeholder;
    }
}

fn needed_values(func: &Function, loops: &[CountedLoop]) -> EntitySet<Value> {
    let dfg = &func.dfg;
    let effects = instructions(func).filter(|&inst| !is_pure(&dfg.insts[inst]));
    let mut pending: Vec<Value> = effects.flat_map(|inst| dfg.inst_values(inst)).collect();
    for inner in loops {
        let sums = inner
            .accesses
            .iter()
            .map(|access| &access.address)
            .chain(inner.test.iter().map(|test| &test.sum));
        let terms = sums.flat_map(|sum| &sum.terms).map(|term| term.0);
        pending.extend(terms.filter(|&value| inner.counter(value).is_none()));
    }
    let mut needed = EntitySet::with_capacity(dfg.num_values());
    while let Some(value) = pending.pop() {
        if needed.insert(value) {
            let definition = dfg.value_def(value).inst().filter(|&inst| is_pure(&dfg.insts[inst]));
            pending.extend(definition.into_iter().flat_map(|inst| dfg.inst_values(inst)));
        }
    }
    needed
}

/// Restores the induction variables that must stay. An exit test that uses one is restored too, since a new induction
/// variable would only add work.
fn restore_needed(dfg: &mut DataFlowGraph, inner: &mut CountedLoop, needed: &mut EntitySet<Value>) {
    let tested = inner.test.iter().flat_map(|test| &test.sum.terms).map(|term| term.0);
    let tested: Vec<Value> = tested.filter(|&value| inner.counter(value).is_some()).collect();
    if let Some(test) = inner.test.take_if(|_| tested.iter().any(|&counter| needed.contains(counter))) {
        dfg.inst_args_mut(inner.latch.branch)[0] = test.condition;
        needed.extend(tested);
    }
    for counter in inner.counters.iter().filter(|counter| needed.contains(counter.value)) {
        pass_back(dfg, inner, counter.value, counter.next);
    }
}

fn rewrite(func: &mut Function, inner: &CountedLoop, needed: &EntitySet<Value>, target: &LoopAddressing) {
    let mut indices = Vec::new();
    for counter in &inner.counters {
        if needed.contains(counter.value) {
            let start = inner.start(&func.dfg, &Sum { terms: vec![(counter.value, 1)], constant: 0 });
            indices.push(Index { value: counter.value, next: counter.next, start, step: counter.step });
        } else {
            remove_parameter(&mut func.dfg, inner, counter.value);
        }
    }
    if let Some(test) = &inner.test {
        // Give the new induction variable the direction of the addresses, so that it can be their index.
        let sign = inner.stride(&test.sum).signum() * inner.stride(&inner.accesses[0].address).signum();
        let tested = Sum::default().plus(&test.sum, sign);
        let (mut start, step) = (inner.start(&func.dfg, &tested), inner.stride(&tested));
        start.constant = start.constant.wrapping_sub(step);
        let counter = test.sum.terms.iter().find_map(|term| inner.counter(term.0));
        let update = counter.and_then(|counter| func.dfg.value_def(counter.next).inst());
        let index = add_index(func, inner, start, step, update.unwrap_or(inner.latch.branch));
        func.dfg.inst_args_mut(inner.latch.branch)[0] = index.next;
        indices.push(index);
    }
    addresses::rewrite(func, inner, indices, target);
    if let InstructionData::Brif { blocks, .. } = &mut func.dfg.insts[inner.latch.branch]
        && inner.test.as_ref().is_some_and(|test| test.holds_at_zero)
    {
        blocks.reverse();
    }
}

/// The update gets the source location of `origin`, whose work it takes over.
fn add_index(func: &mut Function, inner: &CountedLoop, start: Sum, step: i64, origin: Inst) -> Index {
    let value = func.dfg.append_block_param(inner.header, inner.ty);
    let first = start.build(&mut cursor_for(func, inner.entry.branch, inner.entry.branch), inner.ty);
    let next = offset(&mut cursor_for(func, origin, inner.latch.branch), value, step);
    for (edge, argument) in [(inner.entry, first), (inner.latch, next)] {
        edge.edit(&mut func.dfg, |header, arguments| {
            arguments.push(BlockArg::Value(argument));
            header
        });
    }
    Index { value, next, start, step }
}

fn remove_parameter(dfg: &mut DataFlowGraph, inner: &CountedLoop, parameter: Value) {
    let position = position(dfg, parameter);
    for edge in [inner.entry, inner.latch] {
        edge.edit(dfg, |header, arguments| {
            arguments.remove(position);
            header
        });
    }
    dfg.remove_block_param(parameter);
}
