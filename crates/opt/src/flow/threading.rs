//! Jump threading: an edge that passes a constant to a block which only tests it goes straight to the outcome.

use cranelift_codegen::Context;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockArg, DataFlowGraph, Function, Inst, InstructionData, Opcode, Value};
use eyot_ir::working::{defining_block, for_each_operand, is_pure, low_bits, sign_extend, uniform_bits};
use rustc_hash::FxHashMap;

use super::{arguments, block_call, destinations, terminator};
use crate::labels::Assignments;

/// The most instructions that a testing block may have.
const MOST_INSTS: usize = 8;

/// A block that only tests its parameters.
struct Test {
    block: Block,
    successors: [Block; 2],
    /// Each edge whose outcome is known: a branch, the position of its destination, and the successor that follows.
    edges: Vec<(Inst, usize, usize)>,
    /// The uses of the block's parameters that each successor dominates.
    uses: [Vec<(Inst, Value)>; 2],
    is_possible: bool,
}

/// Needs the control-flow graph and the dominator tree, and no aliases. Returns whether it changed any edge.
pub(crate) fn thread(context: &mut Context, assignments: &mut Assignments) -> bool {
    let mut tests = find_tests(context);
    if !tests.is_empty() {
        find_uses(context, &mut tests);
        tests.retain(|test| test.is_possible);
    }
    for test in &tests {
        test.edges.iter().for_each(|&(from, ..)| assignments.skip(&context.func, test.block, from));
    }
    tests.iter().for_each(|test| pass_parameters_on(&mut context.func, test));
    tests.iter().for_each(|test| redirect(&mut context.func, test));
    !tests.is_empty()
}

fn find_tests(Context { func, cfg, domtree, .. }: &Context) -> Vec<Test> {
    let (dfg, mut tests, mut is_involved) = (&func.dfg, Vec::new(), EntitySet::new());
    for &block in domtree.cfg_rpo().filter(|&&block| dfg.num_block_params(block) > 0) {
        let branch = terminator(func, block);
        let InstructionData::Brif { arg, blocks: calls, .. } = dfg.insts[branch] else { continue };
        let successors = calls.map(|call| call.block(&dfg.value_lists));
        let mut insts = func.layout.block_insts(block).take(MOST_INSTS);
        let is_idle = insts.find(|&inst| !is_pure(&dfg.insts[inst])) == Some(branch);
        // An edge past a loop's header would make the loop irreducible.
        if !is_idle
            || successors[0] == successors[1]
            || successors.iter().chain([&block]).any(|&own| is_involved.contains(own))
            || cfg.pred_iter(block).any(|from| domtree.block_dominates(block, from.block))
        {
            continue;
        }
        let mut edges = Vec::new();
        for from in cfg
            .pred_iter(block)
            .filter(|from| matches!(dfg.insts[from.inst].opcode(), Opcode::Jump | Opcode::Brif))
        {
            for (position, &call) in destinations(dfg, from.inst).iter().enumerate() {
                if call.block(&dfg.value_lists) == block
                    && let Some(condition) = evaluate(func, block, &arguments(dfg, call), arg, MOST_INSTS / 2)
                {
                    edges.push((from.inst, position, usize::from(condition == 0)));
                }
            }
        }
        // Tests that share a successor, or that follow one another, would invalidate each other's dominators.
        if !edges.is_empty() {
            is_involved.extend(successors.into_iter().chain([block]));
            tests.push(Test { block, successors, edges, uses: Default::default(), is_possible: true });
        }
    }
    tests
}

/// The value in `block` when it is entered with these arguments, if that is a constant.
fn evaluate(func: &Function, block: Block, arguments: &[Value], value: Value, depth: usize) -> Option<u128> {
    let dfg = &func.dfg;
    if !dfg.value_type(value).is_int() {
        return None;
    } else if defining_block(func, value) != Some(block) {
        return uniform_bits(dfg, value);
    }
    let Some(inst) = dfg.value_def(value).inst() else {
        return uniform_bits(dfg, arguments[dfg.value_def(value).num()]);
    };
    let operand = |operand| evaluate(func, block, arguments, operand, depth.checked_sub(1)?);
    match dfg.insts[inst] {
        InstructionData::Unary { opcode: Opcode::Uextend | Opcode::Ireduce, arg } => {
            Some(operand(arg)? & low_bits(dfg.value_type(value).bits()))
        }
        InstructionData::Binary { opcode: Opcode::Band, args: [x, y] } => Some(operand(x)? & operand(y)?),
        InstructionData::IntCompare { cond, args: [x, y], .. } => {
            Some(holds(cond, dfg.value_type(x).bits(), operand(x)?, operand(y)?).into())
        }
        _ => uniform_bits(dfg, value),
    }
}

fn holds(condition: IntCC, bits: u32, x: u128, y: u128) -> bool {
    let is_signed = condition.unsigned() != condition;
    let order = if is_signed { sign_extend(x, bits).cmp(&sign_extend(y, bits)) } else { x.cmp(&y) };
    match condition.unsigned() {
        IntCC::Equal => order.is_eq(),
        IntCC::NotEqual => order.is_ne(),
        IntCC::UnsignedLessThan => order.is_lt(),
        IntCC::UnsignedLessThanOrEqual => order.is_le(),
        IntCC::UnsignedGreaterThan => order.is_gt(),
        _ => order.is_ge(),
    }
}

/// A threaded edge skips the definitions in a test. So only its parameters may be used elsewhere, and only where a
/// successor can take them over.
fn find_uses(Context { func, cfg, domtree, .. }: &Context, tests: &mut [Test]) {
    let (dfg, mut owners) = (&func.dfg, SecondaryMap::<Value, Option<u32>>::new());
    for (index, test) in (0..).zip(&mut *tests) {
        let results = func.layout.block_insts(test.block).flat_map(|inst| dfg.inst_results(inst));
        results.chain(dfg.block_params(test.block)).for_each(|&value| owners[value] = Some(index));
        let mut passed =
            destinations(dfg, terminator(func, test.block)).iter().flat_map(|&call| arguments(dfg, call));
        test.is_possible =
            !passed.any(|value| owners[value] == Some(index) && dfg.value_def(value).inst().is_some());
    }
    for block in func.layout.blocks() {
        for inst in func.layout.block_insts(block) {
            for_each_operand(dfg, inst, |value| {
                let Some(test) = owners[value].map(|index| &mut tests[index as usize]) else { return };
                let covers = |&successor: &Block| {
                    cfg.pred_iter(successor).nth(1).is_none() && domtree.block_dominates(successor, block)
                };
                match test.successors.iter().position(covers) {
                    _ if block == test.block => {}
                    Some(side) if dfg.value_def(value).inst().is_none() => {
                        test.uses[side].push((inst, value))
                    }
                    _ => test.is_possible = false,
                }
            });
        }
    }
}

/// Gives each successor its own parameters for those of the test that are used beyond it.
fn pass_parameters_on(func: &mut Function, test: &Test) {
    let branch = terminator(func, test.block);
    for side in (0..2).filter(|&side| test.edges.iter().any(|edge| edge.2 == side)) {
        let (dfg, mut renamed) = (&mut func.dfg, FxHashMap::default());
        for &(_, value) in &test.uses[side] {
            renamed.entry(value).or_insert_with(|| {
                let calls =
                    dfg.insts[branch].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
                calls[side].append_argument(BlockArg::Value(value), &mut dfg.value_lists);
                dfg.append_block_param(test.successors[side], dfg.value_type(value))
            });
        }
        for uses in test.uses[side].chunk_by(|a, b| a.0 == b.0) {
            dfg.map_inst_values(uses[0].0, |value| renamed.get(&value).copied().unwrap_or(value));
        }
    }
}

fn redirect(func: &mut Function, test: &Test) {
    let branch = terminator(func, test.block);
    let dfg = &mut func.dfg;
    for &(from, position, side) in &test.edges {
        let received = arguments(dfg, destinations(dfg, from)[position]);
        let passed = arguments(dfg, destinations(dfg, branch)[side]);
        let passed: Vec<_> =
            passed.into_iter().map(|value| substituted(dfg, test.block, &received, value)).collect();
        let call = block_call(dfg, test.successors[side], passed);
        dfg.insts[from].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)[position] =
            call;
    }
}

fn substituted(dfg: &DataFlowGraph, block: Block, arguments: &[Value], value: Value) -> Value {
    let position = dfg.value_def(value).num();
    if dfg.block_params(block).get(position) == Some(&value) { arguments[position] } else { value }
}
