//! Replaces the product of an induction variable and a constant with a new induction variable, which
//! needs only an addition.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode, Value};
use rustc_hash::FxHashMap;

use super::find::{CountedLoop, Counter};
use super::sum::Sum;
use super::{add_index, add_preheader};
use crate::induction::constant;

/// The induction variable and the constant that an `imul` multiplies. The variable may be truncated by an `ireduce`.
fn factors<'a>(dfg: &DataFlowGraph, inner: &'a CountedLoop, inst: Inst) -> Option<(&'a Counter, i64)> {
    let InstructionData::Binary { opcode: Opcode::Imul, args: [x, y] } = dfg.insts[inst] else { return None };
    let whole = match dfg.value_def(x).inst().map(|inst| dfg.insts[inst]) {
        Some(InstructionData::Unary { opcode: Opcode::Ireduce, arg }) => arg,
        _ => x,
    };
    Some((inner.counter(whole)?, constant(dfg, y)?))
}

/// Adds at most `registers` induction variables. Returns whether it changed the loop, which leaves aliases to resolve.
pub(super) fn replace(func: &mut Function, inner: &mut CountedLoop, registers: usize) -> bool {
    if !inner.body.iter().any(|&inst| factors(&func.dfg, inner, inst).is_some()) {
        return false;
    }
    add_preheader(func, inner);
    let mut made = FxHashMap::<(Value, i64), Value>::default();
    for &inst in &inner.body {
        let Some((counter, factor)) = factors(&func.dfg, inner, inst) else { continue };
        if made.len() == registers && !made.contains_key(&(counter.value, factor)) {
            continue;
        }
        let new = *made.entry((counter.value, factor)).or_insert_with(|| {
            let mut start = Sum::default();
            start.add_value(&func.dfg, counter.first, factor);
            add_index(func, inner, start, counter.step.wrapping_mul(factor), inst).value
        });
        let product = func.dfg.first_result(inst);
        let (ty, mut cursor) = (func.dfg.value_type(product), FuncCursor::new(func).at_inst(inst));
        let new = if ty == inner.ty { new } else { cursor.ins().ireduce(ty, new) };
        func.layout.remove_inst(inst);
        func.dfg.clear_results(inst);
        func.dfg.change_to_alias(product, new);
    }
    true
}
