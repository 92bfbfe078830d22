//! The addresses that Cranelift's backends get wrong or panic on: stack slots aligned past the stack itself, and
//! offsets outside a slot or far from a symbol.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Function, GlobalValueData, Inst, InstBuilder, InstructionData, Opcode, StackSlotData, Value,
};
use cranelift_codegen::isa::TargetIsa;
use target_lexicon::Architecture;

pub(super) fn bring_in_reach(isa: &dyn TargetIsa, func: &mut Function) {
    if func.sized_stack_slots.is_empty() && func.global_values.is_empty() {
        return;
    }
    let out_of_reach: Vec<Inst> =
        super::instructions(func).filter(|&inst| !is_in_reach(isa, func, inst)).collect();
    for inst in out_of_reach {
        let cursor = &mut FuncCursor::new(func).at_inst(inst);
        cursor.use_srcloc(inst);
        let (base, offset) = start_and_offset(isa, cursor, inst);
        let ty = cursor.func.dfg.value_type(base);
        let offset = cursor.ins().iconst(ty, offset);
        cursor.func.replace(inst).iadd(base, offset);
    }
    // An address is now rounded up from the slot's start, so the slot grows by as much.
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
    match func.dfg.insts[inst] {
        InstructionData::StackAddr { stack_slot, offset, .. } => {
            let slot = &func.sized_stack_slots[stack_slot];
            !is_overaligned(isa, slot) && (0..=slot.size.into()).contains(&i64::from(offset))
        }
        InstructionData::UnaryGlobalValue { opcode, global_value } => {
            match func.global_values[global_value] {
                // The backends drop the offset of a thread-local symbol.
                GlobalValueData::Symbol { offset, .. } if opcode == Opcode::TlsValue => offset.bits() == 0,
                GlobalValueData::Symbol { offset, .. } => i32::try_from(offset.bits()).is_ok(),
                _ => true,
            }
        }
        _ => true,
    }
}

fn start_and_offset(isa: &dyn TargetIsa, cursor: &mut FuncCursor, inst: Inst) -> (Value, i64) {
    let ty = cursor.func.dfg.ctrl_typevar(inst);
    match cursor.func.dfg.insts[inst] {
        InstructionData::StackAddr { stack_slot, offset, .. } => {
            let mut start = cursor.ins().stack_addr(ty, stack_slot, 0);
            let slot = &cursor.func.sized_stack_slots[stack_slot];
            if is_overaligned(isa, slot) {
                let alignment = 1 << slot.align_shift.min(31);
                let (slack, mask) =
                    (cursor.ins().iconst(ty, alignment - 1), cursor.ins().iconst(ty, -alignment));
                let past = cursor.ins().iadd(start, slack);
                start = cursor.ins().band(past, mask);
            }
            (start, offset.into())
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
