//! Replaces calls with their callees' bodies.

use std::borrow::Cow;
use std::collections::HashMap;

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::inline::{Inline, InlineCommand};
use cranelift_codegen::ir::{FuncRef, Function, Inst, InstBuilder, Opcode, SourceLoc, Value};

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
