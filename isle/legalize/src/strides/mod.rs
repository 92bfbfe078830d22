//! Strength reduction: has a loop reach memory as `base + (index << shift)`, with as few indices as it can.
//!
//! An address that advances by a constant gets a base, computed before the loop, and an index that advances in step
//! with it. A counter that served only such addresses and the test that ends the loop gives way to one that ends at zero.

mod find;
mod products;
mod sum;

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{BlockArg, DataFlowGraph, Function, InstBuilder, InstructionData, Value};
use eyot_ir::working::{instructions, is_pure};
use rustc_hash::{FxHashMap, FxHashSet};

use self::find::{Edge, Walk, address_operand};
use self::sum::{Sum, multiple, offset};
use crate::tidy::remove_dead_code;

/// A loop is left alone if its bases and indices could take more registers than this.
const MAX_REGISTERS: usize = 12;

/// A parameter of the loop's header that addresses can add.
struct Index {
    value: Value,
    start: Sum,
    step: i64,
}

/// `max_shift` is the largest shift that an address does at no cost.
pub(crate) fn reduce(context: &mut Context, max_shift: u32) {
    if !find::has_counter(&context.func) {
        return;
    }
    let mut walks = find::walks(context);
    if walks
        .iter_mut()
        .map(|walk| products::replace(&mut context.func, walk))
        .filter(|&changed| changed)
        .count()
        > 0
    {
        context.func.dfg.resolve_all_aliases();
        walks = find::walks(context);
    }
    walks.retain(|walk| !walk.accesses.is_empty() && fits_in_registers(walk));
    if walks.is_empty() {
        return;
    }
    let func = &mut context.func;
    for walk in &mut walks {
        give_own_entry(func, walk);
        detach(&mut func.dfg, walk);
    }
    let mut needed = needed_values(func, &walks);
    for mut walk in walks {
        restore_needed(&mut func.dfg, &mut walk, &mut needed);
        rewrite(func, &walk, &needed, max_shift);
    }
    remove_dead_code(func);
}

fn fits_in_registers(walk: &Walk) -> bool {
    let bases: FxHashSet<_> = walk.accesses.iter().map(|(_, address)| &address.terms).collect();
    let strides: FxHashSet<_> = walk.accesses.iter().map(|(_, address)| walk.stride(address)).collect();
    bases.len() + strides.len() <= MAX_REGISTERS
}

/// The block that a `brif` enters from may be in another loop, or may seldom come here.
fn give_own_entry(func: &mut Function, walk: &mut Walk) {
    if let InstructionData::Brif { .. } = func.dfg.insts[walk.entry.branch] {
        let (block, mut arguments) = (func.dfg.make_block(), Vec::new());
        walk.entry.edit(&mut func.dfg, |_, passed| {
            arguments.append(passed);
            block
        });
        func.layout.insert_block(block, walk.header);
        if func.layout.is_cold(walk.header) {
            func.layout.set_cold(block);
        }
        let branch = FuncCursor::new(func).at_bottom(block).ins().jump(walk.header, &arguments);
        walk.entry = Edge { branch, side: 0 };
    }
}

fn position(dfg: &DataFlowGraph, parameter: Value) -> usize {
    dfg.value_def(parameter).num()
}

fn pass_back(dfg: &mut DataFlowGraph, walk: &Walk, parameter: Value, next: Value) {
    let position = position(dfg, parameter);
    walk.latch.edit(dfg, |header, arguments| {
        arguments[position] = BlockArg::Value(next);
        header
    });
}

/// Puts a placeholder in each use that may be rewritten, so that what is still used is needed for something else.
fn detach(dfg: &mut DataFlowGraph, walk: &Walk) {
    let placeholder = walk.counters[0].first;
    for &(inst, _) in &walk.accesses {
        let operand = address_operand(&dfg.insts[inst]).expect("an access has an address");
        dfg.inst_args_mut(inst)[operand] = placeholder;
    }
    walk.counters.iter().for_each(|counter| pass_back(dfg, walk, counter.value, placeholder));
    if walk.test.is_some() {
        dfg.inst_args_mut(walk.latch.branch)[0] = placeholder;
    }
}

fn needed_values(func: &Function, walks: &[Walk]) -> EntitySet<Value> {
    let dfg = &func.dfg;
    let effects = instructions(func).filter(|&inst| !is_pure(&dfg.insts[inst]));
    let mut pending: Vec<Value> = effects.flat_map(|inst| dfg.inst_values(inst)).collect();
    for walk in walks {
        let sums = walk.accesses.iter().map(|access| &access.1).chain(walk.test.iter().map(|test| &test.sum));
        let terms = sums.flat_map(|sum| &sum.terms).map(|term| term.0);
        pending.extend(terms.filter(|&value| walk.counter(value).is_none()));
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

/// A test stays as it was if one of its counters has to stay, since a new one would only add work.
fn restore_needed(dfg: &mut DataFlowGraph, walk: &mut Walk, needed: &mut EntitySet<Value>) {
    let tested = walk.test.iter().flat_map(|test| &test.sum.terms).map(|term| term.0);
    let tested: Vec<Value> = tested.filter(|&value| walk.counter(value).is_some()).collect();
    if let Some(test) = walk.test.take_if(|_| tested.iter().any(|&counter| needed.contains(counter))) {
        dfg.inst_args_mut(walk.latch.branch)[0] = test.condition;
        needed.extend(tested);
    }
    for counter in walk.counters.iter().filter(|counter| needed.contains(counter.value)) {
        pass_back(dfg, walk, counter.value, counter.next);
    }
}

fn rewrite(func: &mut Function, walk: &Walk, needed: &EntitySet<Value>, max_shift: u32) {
    let mut indices = Vec::new();
    for counter in &walk.counters {
        if needed.contains(counter.value) {
            let start = walk.start(&func.dfg, &Sum { terms: vec![(counter.value, 1)], constant: 0 });
            indices.push(Index { value: counter.value, start, step: counter.step });
        } else {
            remove_parameter(&mut func.dfg, walk, counter.value);
        }
    }
    if let Some(test) = &walk.test {
        // The new counter runs the way that the addresses do, so that it can be their index.
        let sign = walk.stride(&test.sum).signum() * walk.stride(&walk.accesses[0].1).signum();
        let tested = Sum::default().plus(&test.sum, sign);
        let (mut start, step) = (walk.start(&func.dfg, &tested), walk.stride(&tested));
        start.constant = start.constant.wrapping_sub(step);
        let (index, next) = add_index(func, walk, start, step);
        indices.push(index);
        func.dfg.inst_args_mut(walk.latch.branch)[0] = next;
    }
    rewrite_addresses(func, walk, indices, max_shift);
    if let InstructionData::Brif { blocks, .. } = &mut func.dfg.insts[walk.latch.branch]
        && walk.test.as_ref().is_some_and(|test| test.holds_at_zero)
    {
        blocks.reverse();
    }
}

fn rewrite_addresses(func: &mut Function, walk: &Walk, mut indices: Vec<Index>, max_shift: u32) {
    // An index for a short stride may serve a longer one, but not the other way round.
    let mut accesses: Vec<_> = walk.accesses.iter().collect();
    accesses.sort_by_key(|(_, address)| walk.stride(address).unsigned_abs());
    let (mut bases, mut addresses) = (FxHashMap::default(), FxHashMap::default());
    for (inst, address) in accesses {
        let stride = walk.stride(address);
        let shift_of = |index: &Index| (0..=max_shift).find(|&shift| index.step << shift == stride);
        if !indices.iter().any(|index| shift_of(index).is_some()) {
            indices.push(add_index(func, walk, Sum::default(), stride).0);
        }
        let (index, shift) =
            indices.iter().find_map(|index| Some((index, shift_of(index)?))).expect("one was added");
        let new = *addresses.entry(address).or_insert_with(|| {
            let mut base = walk.start(&func.dfg, address).plus(&index.start, -1 << shift);
            base.terms.retain(|term| term.1 != 0);
            let is_near = i32::try_from(base.constant).is_ok();
            let displacement = if is_near { std::mem::take(&mut base.constant) } else { 0 };
            let cursor = &mut FuncCursor::new(func).at_inst(walk.entry.branch);
            let base = (base != Sum::default())
                .then(|| *bases.entry(base).or_insert_with_key(|base: &Sum| base.build(cursor)));
            // Selection folds these into each access, so they cost nothing here, where all can see them.
            cursor.goto_first_inst(walk.header);
            let scaled = multiple(cursor, index.value, 1 << shift);
            let indexed = base.map_or(scaled, |base| cursor.ins().iadd(base, scaled));
            offset(cursor, indexed, displacement)
        });
        let operand = address_operand(&func.dfg.insts[*inst]).expect("an access has an address");
        func.dfg.inst_args_mut(*inst)[operand] = new;
    }
}

/// Returns the index, and its value for the next time round.
fn add_index(func: &mut Function, walk: &Walk, start: Sum, step: i64) -> (Index, Value) {
    let value = func.dfg.append_block_param(walk.header, I64);
    let first = start.build(&mut FuncCursor::new(func).at_inst(walk.entry.branch));
    let next = offset(&mut FuncCursor::new(func).at_inst(walk.latch.branch), value, step);
    for (edge, argument) in [(walk.entry, first), (walk.latch, next)] {
        edge.edit(&mut func.dfg, |header, arguments| {
            arguments.push(BlockArg::Value(argument));
            header
        });
    }
    (Index { value, start, step }, next)
}

fn remove_parameter(dfg: &mut DataFlowGraph, walk: &Walk, parameter: Value) {
    let position = position(dfg, parameter);
    for edge in [walk.entry, walk.latch] {
        edge.edit(dfg, |header, arguments| {
            arguments.remove(position);
            header
        });
    }
    dfg.remove_block_param(parameter);
}
