//! Loop strength reduction: addresses memory as `base + (index << shift)`, with as few induction variables as it can.
//!
//! An address with a constant stride gets a base, computed in the preheader, and an index with a matching step. An
//! induction variable that only such addresses and the exit test use is replaced by one that ends at zero.

mod find;
mod products;
mod sum;

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{BlockArg, DataFlowGraph, Function, InstBuilder, InstructionData, Value};
use eyot_ir::tuning::LoopAddressing;
use eyot_ir::working::{instructions, is_pure};
use rustc_hash::{FxHashMap, FxHashSet};

use self::find::{CountedLoop, Edge, address_operand};
use self::sum::{Sum, multiple, offset};
use crate::dead_code;

/// An induction variable that addresses can use as their index.
struct Index {
    value: Value,
    start: Sum,
    step: i64,
}

pub(crate) fn reduce(context: &mut Context, target: &LoopAddressing) {
    if !find::has_counter(&context.func) {
        return;
    }
    let mut loops = find::loops(context);
    if loops
        .iter_mut()
        .map(|inner| products::replace(&mut context.func, inner, target.product_registers))
        .filter(|&changed| changed)
        .count()
        > 0
    {
        context.func.dfg.resolve_all_aliases();
        loops = find::loops(context);
    }
    loops.retain(|inner| !inner.accesses.is_empty() && registers_needed(inner) <= target.registers);
    if loops.is_empty() {
        return;
    }
    let func = &mut context.func;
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

/// An upper bound on the bases and indices that the rewritten loop keeps live.
fn registers_needed(inner: &CountedLoop) -> usize {
    let bases: FxHashSet<_> = inner.accesses.iter().map(|(_, address)| &address.terms).collect();
    let strides: FxHashSet<_> = inner.accesses.iter().map(|(_, address)| inner.stride(address)).collect();
    bases.len() + strides.len()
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
    for &(inst, _) in &inner.accesses {
        let operand = address_operand(&dfg.insts[inst]).expect("an access has an address");
        dfg.inst_args_mut(inst)[operand] = placeholder;
    }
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
        let sums =
            inner.accesses.iter().map(|access| &access.1).chain(inner.test.iter().map(|test| &test.sum));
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
            indices.push(Index { value: counter.value, start, step: counter.step });
        } else {
            remove_parameter(&mut func.dfg, inner, counter.value);
        }
    }
    if let Some(test) = &inner.test {
        // Give the new induction variable the direction of the addresses, so that it can be their index.
        let sign = inner.stride(&test.sum).signum() * inner.stride(&inner.accesses[0].1).signum();
        let tested = Sum::default().plus(&test.sum, sign);
        let (mut start, step) = (inner.start(&func.dfg, &tested), inner.stride(&tested));
        start.constant = start.constant.wrapping_sub(step);
        let (index, next) = add_index(func, inner, start, step);
        indices.push(index);
        func.dfg.inst_args_mut(inner.latch.branch)[0] = next;
    }
    rewrite_addresses(func, inner, indices, target);
    if let InstructionData::Brif { blocks, .. } = &mut func.dfg.insts[inner.latch.branch]
        && inner.test.as_ref().is_some_and(|test| test.holds_at_zero)
    {
        blocks.reverse();
    }
}

fn rewrite_addresses(
    func: &mut Function,
    inner: &CountedLoop,
    mut indices: Vec<Index>,
    target: &LoopAddressing,
) {
    // Take the shortest strides first: scaling lets their index serve a longer stride, but not the reverse.
    let mut accesses: Vec<_> = inner.accesses.iter().collect();
    accesses.sort_by_key(|(_, address)| inner.stride(address).unsigned_abs());
    let (mut bases, mut addresses) = (FxHashMap::default(), FxHashMap::default());
    for (inst, address) in accesses {
        let stride = inner.stride(address);
        let shift_of =
            |index: &Index| (0..=target.max_index_shift).find(|&shift| index.step << shift == stride);
        if !indices.iter().any(|index| shift_of(index).is_some()) {
            indices.push(add_index(func, inner, Sum::default(), stride).0);
        }
        let (index, shift) =
            indices.iter().find_map(|index| Some((index, shift_of(index)?))).expect("one was added");
        let new = *addresses.entry(address).or_insert_with(|| {
            let mut base = inner.start(&func.dfg, address).plus(&index.start, -1 << shift);
            base.terms.retain(|term| term.1 != 0);
            let is_near = target.displacements.contains(&base.constant);
            let displacement = if is_near { std::mem::take(&mut base.constant) } else { 0 };
            let cursor = &mut FuncCursor::new(func).at_inst(inner.entry.branch);
            let base = (base != Sum::default())
                .then(|| *bases.entry(base).or_insert_with_key(|base: &Sum| base.build(cursor)));
            // Instruction selection folds these into each access, so they are free. The header dominates
            // all the accesses.
            cursor.goto_first_inst(inner.header);
            let scaled = multiple(cursor, index.value, 1 << shift);
            let indexed = base.map_or(scaled, |base| cursor.ins().iadd(base, scaled));
            offset(cursor, indexed, displacement)
        });
        let operand = address_operand(&func.dfg.insts[*inst]).expect("an access has an address");
        func.dfg.inst_args_mut(*inst)[operand] = new;
    }
}

/// Adds an induction variable, and returns it with its value for the next iteration.
fn add_index(func: &mut Function, inner: &CountedLoop, start: Sum, step: i64) -> (Index, Value) {
    let value = func.dfg.append_block_param(inner.header, I64);
    let first = start.build(&mut FuncCursor::new(func).at_inst(inner.entry.branch));
    let next = offset(&mut FuncCursor::new(func).at_inst(inner.latch.branch), value, step);
    for (edge, argument) in [(inner.entry, first), (inner.latch, next)] {
        edge.edit(&mut func.dfg, |header, arguments| {
            arguments.push(BlockArg::Value(argument));
            header
        });
    }
    (Index { value, start, step }, next)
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
