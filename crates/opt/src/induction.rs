//! Reads and builds the constants of induction variables, which are integers of at most 64 bits.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    BlockArg, DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode, Type, Value,
};
use eyot_ir::working::{low_bits, sign_extend, uniform_bits};

pub(crate) fn constant(dfg: &DataFlowGraph, value: Value) -> Option<i64> {
    uniform_bits(dfg, value).map(|bits| sign_extend(bits, dfg.value_type(value).lane_bits()) as i64)
}

pub(crate) fn number(cursor: &mut FuncCursor, ty: Type, number: i64) -> Value {
    cursor.ins().iconst(ty, number & low_bits(ty.bits()) as i64)
}

/// `next - value`, if that is a constant of type `ty`.
pub(crate) fn step(dfg: &DataFlowGraph, ty: Type, value: Value, next: BlockArg) -> Option<i64> {
    let next = next.as_value().filter(|_| dfg.value_type(value) == ty)?;
    match dfg.insts[dfg.value_def(next).inst()?] {
        InstructionData::Binary { opcode: Opcode::Iadd, args: [x, y] } if x == value => constant(dfg, y),
        InstructionData::Binary { opcode: Opcode::Isub, args: [x, y] } if x == value => {
            constant(dfg, y).map(i64::wrapping_neg)
        }
        _ => None,
    }
}

/// A cursor that inserts before `next`, with the source location of `origin`.
pub(crate) fn cursor_for(func: &mut Function, origin: Inst, next: Inst) -> FuncCursor<'_> {
    let mut cursor = FuncCursor::new(func).at_inst(next);
    cursor.use_srcloc(origin);
    cursor
}
