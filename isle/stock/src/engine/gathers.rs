//! Keeps the indices of RISC-V's `vrgather` below 16.
//!
//! Cranelift's `swizzle` and `shuffle` expect zero from any larger index. That holds only where registers have 128 bits:
//! a longer machine reads the rest of the register. Its `swizzle` by a splat also reads the scalar's undefined upper bits.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I8X16;
use cranelift_codegen::ir::{
    DataFlowGraph, Function, InstBuilder, InstructionData, MemFlagsData, Opcode, Value,
};
use cranelift_codegen::isa::TargetIsa;
use eyot_ir::working::definition;
use target_lexicon::Architecture;

const LAST_LANE: u8 = 15;

pub(super) fn bound_indices(isa: &dyn TargetIsa, function: &mut Function) {
    if !matches!(isa.triple().architecture, Architecture::Riscv64(_)) {
        return;
    }
    let cursor = &mut FuncCursor::new(function);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            cursor.use_srcloc(inst);
            match cursor.func.dfg.insts[inst] {
                InstructionData::Shuffle { args: [x, y], imm, .. } => {
                    let lanes = cursor.func.dfg.immediates[imm].clone().into_vec();
                    let indices = constant(cursor, lanes.iter().map(|lane| lane & LAST_LANE));
                    if x == y || lanes.iter().all(|&lane| lane <= LAST_LANE) {
                        cursor.func.replace(inst).swizzle(x, indices);
                        continue;
                    }
                    let in_x =
                        constant(cursor, lanes.iter().map(|&lane| if lane <= LAST_LANE { 0xff } else { 0 }));
                    let [x, y] = [x, y].map(|source| cursor.ins().swizzle(source, indices));
                    cursor.func.replace(inst).bitselect(in_x, x, y);
                }
                InstructionData::Binary { opcode: Opcode::Swizzle, args: [x, indices] }
                    if !is_bounded(&cursor.func.dfg, indices) =>
                {
                    let last = constant(cursor, [LAST_LANE; 16]);
                    let wrapped = cursor.ins().band(indices, last);
                    // The cast keeps the optimizer from making these a splat again.
                    let wrapped = cursor.ins().bitcast(I8X16, MemFlagsData::new(), wrapped);
                    let gathered = cursor.ins().swizzle(x, wrapped);
                    let in_range = cursor.ins().icmp(IntCC::Equal, indices, wrapped);
                    cursor.func.replace(inst).band(gathered, in_range);
                }
                _ => {}
            }
        }
    }
}

fn constant(cursor: &mut FuncCursor, bytes: impl IntoIterator<Item = u8>) -> Value {
    let handle = cursor.func.dfg.constants.insert(bytes.into_iter().collect());
    cursor.ins().vconst(I8X16, handle)
}

/// Recognizes what [`bound_indices`] writes, so that legalizing again changes nothing.
fn is_bounded(dfg: &DataFlowGraph, indices: Value) -> bool {
    let is_small = |value| {
        matches!(definition(dfg, value), Some(InstructionData::UnaryConst { constant_handle, .. })
            if dfg.constants.get(constant_handle).iter().all(|&byte| byte <= LAST_LANE))
    };
    match definition(dfg, indices) {
        Some(InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. }) => matches!(
            definition(dfg, arg),
            Some(InstructionData::Binary { opcode: Opcode::Band, args: [_, mask] }) if is_small(mask)
        ),
        _ => is_small(indices),
    }
}
