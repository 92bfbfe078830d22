//! Unwinding through AArch64 functions that sign their return address.
//!
//! Cranelift marks the address as signed with a DWARF expression, which libgcc misreads, so Eyot writes these unwind
//! tables itself. An unwinder authenticates with the A key and the stack pointer on entry. But a `tail` function signs
//! with zero as the modifier, and `gimli` cannot express the B key. In those two cases the function keeps a stripped
//! copy of the address for unwinders, and still returns through the signed one.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, InstBuilder, StackSlot, StackSlotData, StackSlotKind, types};
use cranelift_codegen::isa::unwind::UnwindInst;
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::{CompiledCode, RegClass};
use eyot_machine::code::{Unwind, UnwindStep};
use eyot_machine::unwind::Description;
use target_lexicon::{Architecture, BinaryFormat};

use super::frames::Overrides;
use super::is_set;

const FP: u16 = 29;
const LR: u16 = 30;
const SP: u16 = 31;
const V0: u16 = 64;
const RECORD_BYTES: i32 = 16;

/// Whether Eyot writes the tables. Apple's unwinder can read Cranelift's, and Windows uses another format.
fn has_own_tables(isa: &dyn TargetIsa) -> bool {
    let triple = isa.triple();
    matches!(triple.architecture, Architecture::Aarch64(_))
        && triple.binary_format == BinaryFormat::Elf
        && isa.flags().unwind_info()
}

/// Whether the code signs its return address, or `None` if its unwind information does not say.
fn signs(code: &CompiledCode) -> Option<bool> {
    code.buffer.unwind_info.iter().find_map(|(_, step)| match *step {
        UnwindInst::Aarch64SetPointerAuth { return_addresses } => Some(return_addresses),
        _ => None,
    })
}

pub(super) fn needs_copy(isa: &dyn TargetIsa, convention: CallConv, code: &CompiledCode) -> bool {
    has_own_tables(isa)
        && signs(code) == Some(true)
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

/// The code's unwind information, or `None` if Cranelift's own is correct.
pub(super) fn describe(
    isa: &dyn TargetIsa,
    code: &CompiledCode,
    copy: Option<StackSlot>,
) -> Option<Description> {
    if !has_own_tables(isa) || (signs(code).is_none() && !is_set(isa, "sign_return_address")) {
        return None;
    }
    let frame_address = |register, offset| UnwindStep::FrameAddress { register, offset };
    let mut steps = vec![(0, frame_address(SP, 0))];
    let mut saved_start = 0;
    for &(at, ref step) in &code.buffer.unwind_info {
        let mut add = |step| steps.push((at, step));
        match *step {
            UnwindInst::Aarch64SetPointerAuth { return_addresses: true } => {
                add(if copy.is_some() { UnwindStep::Lost { register: LR } } else { UnwindStep::Signed })
            }
            UnwindInst::PushFrameRegs { .. } => {
                add(frame_address(SP, RECORD_BYTES));
                add(UnwindStep::Saved { register: FP, offset: -RECORD_BYTES });
                if copy.is_none() {
                    add(UnwindStep::Saved { register: LR, offset: -8 });
                }
            }
            UnwindInst::DefineNewFrame { offset_downward_to_clobbers, .. } => {
                saved_start = -RECORD_BYTES - offset_downward_to_clobbers as i32;
                add(frame_address(FP, RECORD_BYTES));
            }
            UnwindInst::SaveReg { clobber_offset, reg } => {
                let first = if reg.class() == RegClass::Int { 0 } else { V0 };
                let offset = saved_start + clobber_offset as i32;
                add(UnwindStep::Saved { register: first + u16::from(reg.hw_enc()), offset });
            }
            _ => {}
        }
    }
    if let Some(slot) = copy {
        let frame = code.buffer.frame_layout()?;
        let offset = frame.stackslots[slot].offset as i32 - frame.frame_to_fp_offset as i32 - RECORD_BYTES;
        let prologue_end = steps.last()?.0;
        let store = code.buffer.traps().iter().find(|trap| trap.offset >= prologue_end)?;
        steps.push((store.offset + 4, UnwindStep::Saved { register: LR, offset }));
    }
    Some(Description::Native { unwind: Unwind { return_address: LR, steps }, address_size: 8 })
}
