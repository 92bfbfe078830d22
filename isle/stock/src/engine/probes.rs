//! Closes the gaps in Cranelift's stack probes.
//!
//! | Backend | Gap |
//! | --- | --- |
//! | AArch64, RISC-V | A caller can leave nearly a page unprobed, but C callees assume at most 1 KiB |
//! | RISC-V | The probe loop starts at the lowest address, and skips the first page |
//! | s390x | Nothing probes a frame of under a page, or the stack arguments of a `tail` callee |
//! | x86-64, RISC-V | The probes clobber a register that `preserve_all` has not yet saved |

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, MemFlagsData, Opcode, TrapCode, types};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa, TargetIsa};
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::probes::Probes;
use target_lexicon::Architecture::{Aarch64, Riscv64, S390x, X86_64};

use super::frames::{Overrides, run, with_flags};

/// An allowance for the unprobed bytes of a frame beyond its slots, spills and arguments.
const PADDING_BYTES: i64 = 32;
/// An upper bound on RISC-V's register save area.
const SAVED_BYTES: i64 = 1024;
/// A caller with more values than this is always probed: two more instructions are cheaper than compiling it twice.
const MANY_VALUES: usize = 2000;

/// The same ISA, with a probe interval as short as its backend needs.
pub(super) fn spaced(isa: OwnedTargetIsa) -> OwnedTargetIsa {
    let asked = isa.flags().probestack_size_log2();
    let needed = match isa.triple().architecture {
        // On s390x, two unprobed frames then fit in a page. The maximums are what each probe loop's step can encode.
        S390x => (asked - 2).clamp(4, 14),
        Aarch64(_) => asked.min(23),
        _ => asked,
    };
    if needed == asked || !isa.flags().enable_probestack() {
        return isa;
    }
    with_flags(&*isa, &[("probestack_size_log2", &needed.to_string())])
}

/// Adds the probes that the function is known to need before it is compiled.
pub(super) fn prepare(isa: &dyn TargetIsa, func: &mut Function) {
    let Some(probes) = Probes::of(isa.flags()) else { return };
    match isa.triple().architecture {
        Aarch64(_) | Riscv64(_) => {
            let Some(arguments) = most_argument_bytes(func, |_| true) else { return };
            let is_large = func.dfg.num_values() > MANY_VALUES;
            if is_large || slot_bytes(func) + arguments + PADDING_BYTES > probes.gap().into() {
                touch(func, [0]);
            }
        }
        S390x => {
            // The call itself allocates a `tail` callee's stack arguments, below the frame.
            let arguments = most_argument_bytes(func, |callee| callee == CallConv::Tail).unwrap_or(0);
            if arguments > probes.page.into() {
                touch(func, (0..=arguments).step_by(probes.page as usize).map(|depth| -depth));
            }
        }
        _ => {}
    }
}

/// Adds the probes that the compiled frame's size calls for, and returns whether the function must be recompiled.
pub(super) fn complete(
    isa: &dyn TargetIsa,
    func: &mut Function,
    frame_bytes: i64,
    flags: &mut Overrides,
) -> bool {
    let Some(probes) = Probes::of(isa.flags()) else { return false };
    if overwrites_register(isa, func, frame_bytes + PADDING_BYTES) {
        flags.push(("enable_probestack", "off"));
        let pages = (0..frame_bytes).rev().step_by(probes.page as usize / 2);
        insert_loads(func, pages.map(|offset| offset & !3).chain([0]));
        return true;
    }
    matches!(isa.triple().architecture, Aarch64(_) | Riscv64(_))
        && frame_bytes + PADDING_BYTES > probes.gap().into()
        && most_argument_bytes(func, |_| true).is_some()
        && touch(func, [0])
}

/// Rejects a function that needs the fix in [`complete`], which a user's own `Context::compile` would skip.
pub(super) fn check_for_own_pipeline(isa: &dyn TargetIsa, func: &Function) -> Result<()> {
    if !isa.flags().enable_probestack() || !overwrites_register(isa, func, slot_bytes(func) + SAVED_BYTES) {
        return Ok(());
    }
    let message = "Cranelift's probes of so large a frame overwrite a register that `preserve_all` keeps: compile the \
                   function with Eyot, or set `enable_probestack=false`";
    Err(Error::new(ErrorKind::Unsupported, message))
}

fn overwrites_register(isa: &dyn TargetIsa, func: &Function, frame_bytes: i64) -> bool {
    let pages = frame_bytes >> isa.flags().probestack_size_log2();
    func.signature.call_conv == CallConv::PreserveAll
        && matches!((isa.triple().architecture, pages), (X86_64, 5..) | (Riscv64(_), 1..))
}

/// Rejects a function whose code would need [`mend_loop`], which a user's own `Context::compile` would skip.
pub(super) fn refuse_upward_loop(isa: &dyn TargetIsa, func: &Function) -> Result<()> {
    /// Cranelift unrolls the probes of a smaller frame.
    const LOOP_PAGES: i64 = 4;
    if !may_probe_upward(isa) {
        return Ok(());
    }
    // Only compiling reveals the size of the spill area, so compile the function if its frame could be large enough.
    let signatures = func.dfg.signatures.values().map(|callee| callee.params.len() + callee.returns.len());
    let values = func.dfg.num_values() + signatures.max().unwrap_or(0);
    let most_bytes = slot_bytes(func) + SAVED_BYTES + 16 * values as i64;
    if most_bytes >> isa.flags().probestack_size_log2() < LOOP_PAGES
        || upward_loop(run(isa, &mut Context::for_function(func.clone()))?.code_buffer()).is_none()
    {
        return Ok(());
    }
    let message = "Cranelift's probes of so large a frame start at its far end, and so write past the guard page: \
                   compile the function with Eyot, which turns them round";
    Err(Error::new(ErrorKind::Unsupported, message))
}

/// Patches RISC-V's probe loop so that it probes downward.
pub(super) fn mend_loop(isa: &dyn TargetIsa, code: &mut [u8]) {
    if may_probe_upward(isa)
        && let Some((at, downward)) = upward_loop(code)
    {
        code[at..][..downward.len()].copy_from_slice(&downward);
    }
}

fn may_probe_upward(isa: &dyn TargetIsa) -> bool {
    matches!(isa.triple().architecture, Riscv64(_)) && isa.flags().enable_probestack()
}

/// The offset of RISC-V's probe loop, and its replacement. T3 holds the page size, and T6 the number of bytes to probe.
fn upward_loop(code: &[u8]) -> Option<(usize, Vec<u8>)> {
    /// `1: bleu t6, t3, 2f; sub t5, sp, t6; sb zero, (t5); sub t6, t6, t3; j 1b; 2:`, each paired with a `mv t5, sp` of
    /// the same size as its jump. The second form uses compressed instructions.
    const FORMS: [(&[u8], &[u8]); 2] = [
        (b"\x63\x7a\xfe\x01\x33\x0f\xf1\x41\x23\0\x0f\0\xb3\x8f\xcf\x41\x6f\xf0\x1f\xff", b"\x13\x0f\x01\0"),
        (b"\x63\x79\xfe\x01\x33\x0f\xf1\x41\x23\0\x0f\0\xb3\x8f\xcf\x41\xc5\xbf", b"\x0a\x8f"),
    ];
    /// `1: sub t5, t5, t3; sb zero, (t5); sub t6, t6, t3; bnez t6, 1b`
    const DOWNWARD: &[u8] = b"\x33\x0f\xcf\x41\x23\0\x0f\0\xb3\x8f\xcf\x41\xe3\x9a\x0f\xfe";
    /// How far to search. Only the frame record's setup and the stack limit check precede the loop.
    const PROLOGUE_BYTES: usize = 1024;
    FORMS.into_iter().find_map(|(upward, start)| {
        let at = code.windows(upward.len()).take(PROLOGUE_BYTES).position(|bytes| bytes == upward)?;
        Some((at, [start, DOWNWARD].concat()))
    })
}

fn slot_bytes(func: &Function) -> i64 {
    func.sized_stack_slots.values().map(|slot| i64::from(slot.size.div_ceil(16)) * 16).sum()
}

/// An upper bound on the bytes of stack arguments and results, over the non-tail calls whose convention `counts`. It is
/// `None` if there are no such calls.
fn most_argument_bytes(func: &Function, counts: impl Fn(CallConv) -> bool) -> Option<i64> {
    /// Every backend passes at least this many values of each register class in registers.
    const IN_REGISTERS: usize = 2;
    let returns = |&inst: &Inst| !func.dfg.insts[inst].opcode().is_return();
    let signatures =
        super::instructions(func).filter(returns).filter_map(|inst| func.dfg.call_signature(inst));
    let callees = signatures.map(|signature| &func.dfg.signatures[signature]);
    let values = callees
        .filter(|callee| counts(callee.call_conv))
        .map(|callee| callee.params.len() + callee.returns.len());
    values.max().map(|count| 16 * count.saturating_sub(IN_REGISTERS) as i64)
}

/// Inserts probing loads at these offsets from the stack pointer, unless the entry block has probes already. Returns
/// whether it inserted them.
fn touch(func: &mut Function, offsets: impl IntoIterator<Item = i64>) -> bool {
    let is_probe = |inst: Inst| {
        let data = &func.dfg.insts[inst];
        data.opcode() == Opcode::Load && data.memflags_data(&func.dfg) == Some(probe_flags())
    };
    let is_needed =
        func.layout.entry_block().is_some_and(|entry| !func.layout.block_insts(entry).any(is_probe));
    if is_needed {
        insert_loads(func, offsets);
    }
    is_needed
}

fn insert_loads(func: &mut Function, offsets: impl IntoIterator<Item = i64>) {
    let entry = func.layout.entry_block().expect("the function has code");
    let mut cursor = FuncCursor::new(func).at_first_insertion_point(entry);
    let top = cursor.ins().get_stack_pointer(types::I64);
    for offset in offsets {
        cursor.ins().load(types::I32, probe_flags(), top, offset as i32);
    }
}

/// A load that may trap is neither removed nor reordered, even if its value is unused.
pub(super) fn probe_flags() -> MemFlagsData {
    MemFlagsData::new().with_aligned().with_trap_code(Some(TrapCode::STACK_OVERFLOW))
}
