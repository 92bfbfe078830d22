//! Unwinding through AArch64 functions that sign their return address.
//!
//! A DWARF unwinder authenticates with the A key and the stack pointer on entry. But Cranelift's `tail` functions sign with
//! zero as the modifier, and a `gimli` CIE cannot name the B key. In those two cases the function keeps a stripped copy
//! of the address for unwinders, and still returns through the signed one.

use cranelift_codegen::CompiledCode;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, InstBuilder, StackSlot, StackSlotData, StackSlotKind, types};
use cranelift_codegen::isa::unwind::UnwindInst;
use cranelift_codegen::isa::{CallConv, TargetIsa};
use eyot_machine::code::UnwindStep;
use target_lexicon::BinaryFormat;

use super::frames::Overrides;
use super::is_set;
use super::unwinding::{AARCH64, RECORD_BYTES};

pub(super) fn needs_copy(isa: &dyn TargetIsa, convention: CallConv, code: &CompiledCode) -> bool {
    let signs = |(_, inst): &(_, _)| *inst == UnwindInst::Aarch64SetPointerAuth { return_addresses: true };
    isa.triple().binary_format != BinaryFormat::Coff
        && code.buffer.unwind_info.iter().any(signs)
        && (convention == CallConv::Tail || is_set(isa, "sign_return_address_with_bkey"))
}

/// Stores the stripped return address in a new stack slot on entry, and returns the slot.
pub(super) fn keep_copy(func: &mut Function, flags: &mut Overrides) -> StackSlot {
    flags.push(("preserve_frame_pointers", "on"));
    let slot = func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3));
    let entry = func.layout.entry_block().expect("the function has code");
    let mut cursor = FuncCursor::new(func).at_first_insertion_point(entry);
    let (address, place) =
        (cursor.ins().get_return_address(types::I64), cursor.ins().stack_addr(types::I64, slot, 0));
    // This is the body's first instruction that may trap, so the trap table gives its offset.
    cursor.ins().store(super::probes::probe_flags(), address, place, 0);
    slot
}

/// Makes the unwind steps find the return address in `slot`, and nowhere else.
pub(super) fn describe_copy(steps: &mut Vec<(u32, UnwindStep)>, code: &CompiledCode, slot: StackSlot) {
    let (register, mut depth) = (AARCH64.return_address, RECORD_BYTES);
    for (_, step) in &mut *steps {
        match *step {
            UnwindStep::FrameAddress { offset, .. } => depth = offset,
            UnwindStep::Signed(_) => *step = UnwindStep::Lost { register },
            _ => {}
        }
    }
    steps
        .retain(|(_, step)| !matches!(*step, UnwindStep::Saved { register: saved, .. } if saved == register));
    let prologue_end = steps.last().map_or(0, |&(at, _)| at);
    let store = code.buffer.traps().iter().find(|trap| trap.offset >= prologue_end);
    if let Some((frame, store)) = code.buffer.frame_layout().zip(store) {
        let offset = frame.stackslots[slot].offset as i32 - frame.frame_to_fp_offset as i32 - depth;
        steps.push((store.offset + 4, UnwindStep::Saved { register, offset }));
    }
}
