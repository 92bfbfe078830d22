//! Rewrites addresses that point outside their stack slots. Backends add a slot's frame offset to the `stack_addr`
//! offset in 32 bits, or treat that offset as unsigned.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData};

/// Replaces each `stack_addr` that points outside its slot with an `iadd` of the slot's address and the offset.
pub(crate) fn keep_inside(function: &mut Function) {
    if function.sized_stack_slots.is_empty() {
        return;
    }
    let mut cursor = FuncCursor::new(function);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            if let InstructionData::StackAddr { stack_slot, offset, .. } = cursor.func.dfg.insts[inst]
                && !(0..=cursor.func.sized_stack_slots[stack_slot].size.into()).contains(&i64::from(offset))
            {
                let ty = cursor.func.dfg.ctrl_typevar(inst);
                cursor.use_srcloc(inst);
                let start = cursor.ins().stack_addr(ty, stack_slot, 0);
                let offset = cursor.ins().iconst(ty, i64::from(offset));
                cursor.func.replace(inst).iadd(start, offset);
            }
        }
    }
}
