//! Replaces calls with their callees' bodies.

use std::borrow::Cow;
use std::collections::HashMap;

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::inline::{Inline, InlineCommand};
use cranelift_codegen::ir::{
    Block, FuncRef, Function, Inst, InstBuilder, InstructionData, Opcode, SourceLoc, Value, ValueDef,
};

use crate::{Error, ErrorKind, Result};

/// The callee of each call that is to be inlined.
type Chosen<'a> = HashMap<Inst, &'a Function>;

pub(super) fn substitute(mut function: Function, chosen: Chosen) -> Result<Function> {
    if chosen.is_empty() {
        return Ok(function);
    }
    split_long_blocks(&mut function, &chosen);
    let (mut context, mut inliner) =
        (Context::for_function(function), Inliner { chosen, copies: Vec::new() });
    context
        .inline(&mut inliner)
        .map_err(|error| Error::new(ErrorKind::Limit, format!("cannot inline: {error}")))?;
    // Cranelift gives the copies no source location. With the call's, the caller's frame in a backtrace stays the same.
    let mut function = context.func;
    let mut end = function.dfg.num_insts();
    for (start, location) in inliner.copies.into_iter().rev() {
        (start..end).for_each(|index| function.set_srcloc(Inst::new(index), location));
        end = start;
    }
    join_blocks(&mut function);
    Ok(function)
}

struct Inliner<'a> {
    chosen: Chosen<'a>,
    /// For each inlined call, the index of the first instruction that replaces it, and its source location.
    copies: Vec<(usize, SourceLoc)>,
}

impl Inline for Inliner<'_> {
    fn inline(
        &mut self,
        caller: &Function,
        call: Inst,
        _: Opcode,
        _: FuncRef,
        _: &[Value],
    ) -> InlineCommand<'_> {
        let Some(&callee) = self.chosen.get(&call) else { return InlineCommand::KeepCall };
        self.copies.push((caller.dfg.num_insts(), caller.srcloc(call)));
        InlineCommand::Inline { callee: Cow::Borrowed(callee), visit_callee: false }
    }
}

/// Cranelift moves the rest of a block for each call that it inlines, which would be quadratic in a long block.
fn split_long_blocks(function: &mut Function, chosen: &Chosen) {
    const LONGEST_REST: usize = 64;
    for block in function.layout.blocks().collect::<Vec<_>>() {
        let (mut next, mut rest) = (function.layout.last_inst(block), 0);
        while let Some(inst) = next {
            (next, rest) = (function.layout.prev_inst(inst), rest + 1);
            if rest > LONGEST_REST && next.is_some() && chosen.contains_key(&inst) {
                let second = function.dfg.make_block();
                function.layout.split_block(second, inst);
                FuncCursor::new(function).at_bottom(block).ins().jump(second, &[]);
                rest = 0;
            }
        }
    }
}

/// Joins each block to the next if nothing else leads there. Selection and scheduling see only one block at a time.
fn join_blocks(function: &mut Function) {
    let mut predecessors = SecondaryMap::<Block, u32>::new();
    for block in function.layout.blocks() {
        function.block_successors(block).for_each(|successor| predecessors[successor] += 1);
    }
    let mut current = function.layout.entry_block();
    while let Some(block) = current {
        let next = function.layout.next_block(block);
        if next.filter(|&next| predecessors[next] == 1).and_then(|next| join(function, block, next)).is_none()
        {
            current = next;
        }
    }
}

fn join(function: &mut Function, block: Block, next: Block) -> Option<()> {
    let (dfg, layout) = (&mut function.stencil.dfg, &mut function.stencil.layout);
    let jump = layout.last_inst(block)?;
    let InstructionData::Jump { destination, .. } = dfg.insts[jump] else { return None };
    if destination.block(&dfg.value_lists) != next || layout.is_cold(block) != layout.is_cold(next) {
        return None;
    }
    let arguments = destination.args(&dfg.value_lists).map(|argument| argument.as_value());
    let arguments = arguments.collect::<Option<Vec<_>>>()?;
    // In an unreachable loop, a parameter can be its own argument.
    if arguments
        .iter()
        .any(|&value| matches!(dfg.value_def(value), ValueDef::Param(owner, _) if owner == next))
    {
        return None;
    }
    let parameters = dfg.detach_block_params(next).as_slice(&dfg.value_lists).to_vec();
    for (parameter, argument) in parameters.into_iter().zip(arguments) {
        dfg.change_to_alias(parameter, argument);
    }
    layout.remove_inst(jump);
    while let Some(inst) = layout.first_inst(next) {
        layout.remove_inst(inst);
        layout.append_inst(inst, block);
    }
    layout.remove_block(next);
    Some(())
}
