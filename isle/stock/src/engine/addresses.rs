//! Rewrites the addresses that Cranelift's backends miscompile or panic on: over-aligned stack slots, large symbol
//! offsets, and access offsets that could overflow.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Function, GlobalValueData, Inst, InstBuilder, InstructionData, Opcode, StackSlotData, Value,
};
use cranelift_codegen::isa::TargetIsa;
use eyot_machine::select::symbols::is_addend;
use target_lexicon::Architecture;

/// The backends add the offsets of an access, its second half and its stack slot in 32 bits. This bounds both the frame
/// and an access's offset, so the sum cannot overflow.
pub(super) const MAX_FRAME_BYTES: i64 = 1 << 30;

pub(super) fn bring_in_reach(isa: &dyn TargetIsa, func: &mut Function) {
    let out_of_reach: Vec<Inst> =
        super::instructions(func).filter(|&inst| !is_in_reach(isa, func, inst)).collect();
    for inst in out_of_reach {
        let cursor = &mut FuncCursor::new(func).at_inst(inst);
        cursor.use_srcloc(inst);
        let (base, offset) = start_and_offset(cursor, inst);
        let ty = cursor.func.dfg.value_type(base);
        let offset = cursor.ins().iconst(ty, offset);
        if !matches!(
            cursor.func.dfg.insts[inst],
            InstructionData::Load { .. } | InstructionData::Store { .. }
        ) {
            cursor.func.replace(inst).iadd(base, offset);
            continue;
        }
        let sum = cursor.ins().iadd(base, offset);
        if let InstructionData::Load { arg: address, offset, .. }
        | InstructionData::Store { args: [_, address], offset, .. } = &mut cursor.func.dfg.insts[inst]
        {
            (*address, *offset) = (sum, 0.into());
        }
    }
    // The address is now rounded up from the slot's start, so grow the slot by its alignment.
    for slot in func.sized_stack_slots.values_mut().filter(|slot| is_overaligned(isa, slot)) {
        slot.size = slot.size.saturating_add(1 << slot.align_shift.min(31));
        slot.align_shift = stack_alignment_shift(isa);
    }
}

fn stack_alignment_shift(isa: &dyn TargetIsa) -> u8 {
    if isa.triple().architecture == Architecture::S390x { 3 } else { 4 }
}

fn is_overaligned(isa: &dyn TargetIsa, slot: &StackSlotData) -> bool {
    slot.align_shift > stack_alignment_shift(isa)
}

fn is_in_reach(isa: &dyn TargetIsa, func: &Function, inst: Inst) -> bool {
    // The legalizer may split an access, so the offset of each part must be in range too.
    let is_near = |start: i64, value| {
        -MAX_FRAME_BYTES <= start && start + i64::from(func.dfg.value_type(value).bytes()) < MAX_FRAME_BYTES
    };
    match func.dfg.insts[inst] {
        InstructionData::Load { offset, .. } => is_near(offset.into(), func.dfg.first_result(inst)),
        InstructionData::Store { args: [value, _], offset, .. } => is_near(offset.into(), value),
        InstructionData::StackAddr { stack_slot, .. } => {
            !is_overaligned(isa, &func.sized_stack_slots[stack_slot])
        }
        InstructionData::UnaryGlobalValue { opcode, global_value } => {
            match func.global_values[global_value] {
                // The backends drop the offset of a thread-local symbol.
                GlobalValueData::Symbol { offset, .. } if opcode == Opcode::TlsValue => offset.bits() == 0,
                GlobalValueData::Symbol { offset, .. } => is_addend(offset.bits()),
                _ => true,
            }
        }
        _ => true,
    }
}

fn start_and_offset(cursor: &mut FuncCursor, inst: Inst) -> (Value, i64) {
    let ty = cursor.func.dfg.ctrl_typevar(inst);
    match cursor.func.dfg.insts[inst] {
        InstructionData::Load { arg: address, offset, .. }
        | InstructionData::Store { args: [_, address], offset, .. } => (address, offset.into()),
        InstructionData::StackAddr { stack_slot, offset, .. } => {
            let start = cursor.ins().stack_addr(ty, stack_slot, 0);
            let alignment = 1 << cursor.func.sized_stack_slots[stack_slot].align_shift.min(31);
            let (slack, mask) = (cursor.ins().iconst(ty, alignment - 1), cursor.ins().iconst(ty, -alignment));
            let past = cursor.ins().iadd(start, slack);
            (cursor.ins().band(past, mask), offset.into())
        }
        InstructionData::UnaryGlobalValue { opcode, global_value } => {
            let mut symbol = cursor.func.global_values[global_value].clone();
            let GlobalValueData::Symbol { offset, .. } = &mut symbol else {
                unreachable!("only symbols have offsets")
            };
            let offset = std::mem::replace(offset, 0.into());
            let symbol = cursor.func.create_global_value(symbol);
            let (start, dfg) = cursor.ins().UnaryGlobalValue(opcode, ty, symbol);
            (dfg.first_result(start), offset.bits())
        }
        _ => unreachable!("all else is in reach"),
    }
}
