//! Widens the `i32` block parameters that are zero-extended, as Wasm's pointers are at each access.
//!
//! The extension moves to the arguments, where it is free on a machine whose 32-bit operations clear the upper half.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    Block, BlockArg, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Value, ValueDef,
};
use cranelift_codegen::packed_option::PackedOption;
use eyot_ir::working::{instructions, uniform_bits};

use crate::flow::{destinations, terminator};

pub(crate) fn widen(func: &mut Function) {
    let extensions: Vec<(Inst, Value)> =
        instructions(func).filter_map(|inst| extended_parameter(func, inst)).collect();
    if extensions.is_empty() {
        return;
    }
    // Each edge, as its target, its branch and its position among the branch's destinations.
    let mut edges = Vec::new();
    for branch in func.layout.blocks().map(|block| terminator(func, block)) {
        let targets = destinations(&func.dfg, branch).iter().map(|call| call.block(&func.dfg.value_lists));
        edges.extend(targets.enumerate().map(|(position, target)| (target, branch, position)));
    }
    edges.sort_unstable();
    let edges_to = |block: Block| {
        edges[edges.partition_point(|edge| edge.0 < block)..].iter().take_while(move |edge| edge.0 == block)
    };
    // Branches may share a jump table, and a `try_call` passes results that do not exist before it.
    let mut is_fixed: EntitySet<Block> = EntitySet::new();
    is_fixed.extend(
        edges
            .iter()
            .filter(|edge| !matches!(func.dfg.insts[edge.1].opcode(), Opcode::Jump | Opcode::Brif))
            .map(|edge| edge.0),
    );
    is_fixed.extend(func.layout.entry_block());

    let (mut wide, mut widened) = (SecondaryMap::<Value, PackedOption<Value>>::new(), Vec::new());
    let mut pending: Vec<Value> = extensions.iter().map(|own| own.1).collect();
    while let Some(narrow) = pending.pop() {
        let ValueDef::Param(block, index) = func.dfg.value_def(narrow) else { continue };
        if !is_fixed.contains(block) {
            wide[narrow] = func.dfg.replace_block_param(narrow, I64).into();
            FuncCursor::new(func)
                .at_first_insertion_point(block)
                .ins()
                .with_result(narrow)
                .ireduce(I32, wide[narrow].unwrap());
            widened.push((block, index));
            pending.extend(
                edges_to(block).filter_map(|&(_, branch, position)| argument(func, branch, position, index)),
            );
        }
    }
    widened.sort_unstable();
    for own in widened.chunk_by(|a, b| a.0 == b.0) {
        for &(_, branch, position) in edges_to(own[0].0) {
            let mut call = destinations(&func.dfg, branch)[position];
            let mut arguments: Vec<BlockArg> = call.args(&func.dfg.value_lists).collect();
            for &(_, index) in own {
                let narrow = arguments[index].as_value().expect("only a `try_call` passes anything else");
                arguments[index] =
                    wide[narrow].expand().unwrap_or_else(|| extend(func, branch, narrow)).into();
            }
            let mut arguments = arguments.into_iter();
            call.update_args(&mut func.dfg.value_lists, |old| arguments.next().unwrap_or(old));
        }
    }
    for (inst, wide) in
        extensions.into_iter().filter_map(|(inst, narrow)| Some((inst, wide[narrow].expand()?)))
    {
        // Selection makes no code for this, and it is cheaper than an alias.
        func.replace(inst).bitcast(I64, MemFlagsData::new(), wide);
    }
}

fn extended_parameter(func: &Function, inst: Inst) -> Option<(Inst, Value)> {
    let dfg = &func.dfg;
    let InstructionData::Unary { opcode: Opcode::Uextend, arg } = dfg.insts[inst] else { return None };
    let types = [arg, dfg.first_result(inst)].map(|value| dfg.value_type(value));
    (types == [I32, I64] && dfg.value_def(arg).inst().is_none()).then_some((inst, arg))
}

fn argument(func: &Function, branch: Inst, position: usize, index: usize) -> Option<Value> {
    destinations(&func.dfg, branch)[position].args(&func.dfg.value_lists).nth(index)?.as_value()
}

fn extend(func: &mut Function, branch: Inst, narrow: Value) -> Value {
    let constant = uniform_bits(&func.dfg, narrow);
    let mut cursor = FuncCursor::new(func).at_inst(branch);
    cursor.use_srcloc(branch);
    match constant {
        Some(bits) => cursor.ins().iconst(I64, bits as i64),
        None => cursor.ins().uextend(I64, narrow),
    }
}
