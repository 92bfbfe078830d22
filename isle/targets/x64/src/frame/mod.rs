//! The stack frame, with its prologue, epilogue and call sequences.
//!
//! ```text
//! incoming arguments, with room below them for those of any tail call
//! return address
//! the caller's RBP, if there is a frame pointer       <- RBP
//! pushed registers
//! stored registers: the vector ones, and on Windows those that only `preserve_all` keeps
//! stack slots, spills and outgoing arguments          <- RSP
//! ```

mod guards;

use cranelift_codegen::ir::types::{F64, I8X16, I8X32, I32, I64, INVALID};
use cranelift_codegen::ir::{TrapCode, Type};
use cranelift_codegen::isa::CallConv;
use eyot_ir::Result;
use eyot_machine::Call;
use eyot_machine::abi::{Place, widest_in_register};
use eyot_machine::assembler::Encode;
use eyot_machine::buffer::Position;
use eyot_machine::code::UnwindStep;
use eyot_machine::emit::{Frame, Incoming, Needs};
use eyot_machine::operand::{Address, Label, Operand};
use eyot_machine::probes::Probes;
use eyot_machine::stack_limit::StackLimit;
use eyot_target::target_lexicon::BinaryFormat;
use regalloc2::{PReg, PRegSet, RegClass};

use crate::abi::{STACK_ALIGNMENT, Target};
use crate::encoding::Encoding;
use crate::legality::Legality;
use crate::registers::*;
use crate::table::*;

type Assembler<'a> = eyot_machine::assembler::Assembler<'a, Encoding>;

/// The most bytes of arguments that `ret` can pop.
const MOST_POPPED_BYTES: i32 = 0xffff;

/// `jmp r11` with a redundant REX.W, by which Windows tells the end of an epilogue from a jump through a table.
const JUMP_OUT_THROUGH_R11: [u8; 3] = [0x49, 0xff, 0xe3];

#[derive(Clone)]
pub struct StackFrame {
    has_frame_pointer: bool,
    pushed: Vec<PReg>,
    /// The registers that are saved in 16-byte slots below the pushed ones, from the top down.
    stored: Vec<PReg>,
    /// How far RSP drops after the pushes, and what it is then aligned to if the ABI's alignment is not enough.
    body_bytes: i32,
    realignment: Option<i32>,
    incoming: Incoming,
    stack_limit: Option<StackLimit>,
    probe_bytes: Option<i32>,
    calls: bool,
    preserves_all: bool,
    /// A type as wide as the widest value in a vector register. Moves and spills use it.
    vector: Type,
    returns_ymm: bool,
    is_windows: bool,
}

impl StackFrame {
    pub fn new(target: &Target, needs: &Needs) -> Result<Self> {
        let Needs { func, assignment, usage, locals, written, .. } = needs;
        let flags = &target.flags;
        let saved: PRegSet = *written & target.preserved(func.signature.call_conv);
        // Windows's unwind codes reach only 240 bytes below RBP, so the registers that it restores go first.
        let is_windows = target.format == BinaryFormat::Coff;
        let goes_last =
            |&register: &PReg| is_windows && !target.preserved(CallConv::WindowsFastcall).contains(register);
        let (pushed, mut stored): (Vec<_>, Vec<_>) =
            saved.into_iter().partition(|register| register.class() == RegClass::Int && !goes_last(register));
        stored.sort_by_key(goes_last);
        let slot_alignment = if stored.is_empty() { 8 } else { 16 };
        let mut body_bytes = locals.bytes().next_multiple_of(slot_alignment) + 16 * stored.len() as u32;
        let (incoming, realignment) = (needs.incoming(), needs.realignment(STACK_ALIGNMENT));

        let uses_stack = usage.calls || body_bytes > 0 || incoming.growth > 0 || !pushed.is_empty();
        let stack_limit = if uses_stack { StackLimit::of(needs, &Legality)? } else { None };
        // A call touches the stack, so a frame needs probes only if it may exceed a page with its return address and
        // RBP.
        let depth =
            incoming.growth + (body_bytes + realignment.unwrap_or(0) + 8 * pushed.len() as u32 + 32) as i32;
        let probe_bytes = Probes::of(flags).map(|probes| probes.page).filter(|&page| depth > page);
        // Windows does not recognize an epilogue that pops arguments itself, and unwinds from there through RBP.
        let drops_arguments =
            usage.has_tail_calls && incoming.bytes > 0 || incoming.popped > MOST_POPPED_BYTES;
        let has_frame_pointer = needs.wants_frame_pointer(flags)
            || (is_windows && drops_arguments)
            || realignment.is_some()
            || stack_limit.is_some()
            || probe_bytes.is_some();
        if usage.calls || locals.alignment().max(slot_alignment) > 8 {
            let above = 8 * (1 + u32::from(has_frame_pointer) + pushed.len() as u32);
            body_bytes = (above + body_bytes).next_multiple_of(STACK_ALIGNMENT) - above;
        }
        Ok(Self {
            has_frame_pointer,
            pushed,
            stored,
            body_bytes: body_bytes as i32,
            realignment: realignment.map(|alignment| alignment as i32),
            incoming,
            stack_limit,
            probe_bytes,
            calls: usage.calls,
            preserves_all: func.signature.call_conv == CallConv::PreserveAll,
            vector: match usage.widest(RegClass::Float) {
                0..=8 => F64,
                9..=16 => I8X16,
                _ => I8X32,
            },
            returns_ymm: widest_in_register(&assignment.results) > 16,
            is_windows,
        })
    }

    fn pushed_bytes(&self) -> i32 {
        8 * self.pushed.len() as i32
    }

    /// The most that the frame extends below the saved RBP.
    fn depth(&self) -> i32 {
        self.incoming.growth + self.pushed_bytes() + self.body_bytes + self.realignment.unwrap_or(0)
    }

    /// Defines the CFA, given that the return address is `offset` above `register`.
    fn describe(assembler: &mut Assembler, register: PReg, offset: i32, growth: i32) {
        assembler.unwind(UnwindStep::FrameAddress {
            register: dwarf_number(register),
            offset: offset + 8 + growth,
        });
    }

    /// Updates the CFA after a change of RSP, unless the CFA is based on RBP.
    fn moved(&self, assembler: &mut Assembler, depth: i32) {
        if !self.has_frame_pointer {
            Self::describe(assembler, RSP, depth, 0);
        }
    }

    /// Moves the return address and the saved RBP down, to make room for the arguments of tail calls.
    fn grow_arguments(&self, assembler: &mut Assembler) {
        assembler.emit(&SUB, I64, &[RSP.into(), self.incoming.growth.into()]);
        for offset in [0, 8] {
            assembler.emit(&MOV, I64, &[R11.into(), Address::at(RBP, offset).into()]);
            assembler.emit(&MOV_TO, I64, &[Address::at(RSP, offset).into(), R11.into()]);
        }
        assembler.emit(&MOV, I64, &[RBP.into(), RSP.into()]);
        let growth = self.incoming.growth;
        Self::describe(assembler, RBP, 8, growth);
        assembler.unwind(UnwindStep::Saved { register: Encoding::RETURN_ADDRESS, offset: -8 - growth });
        assembler.unwind(UnwindStep::Saved { register: dwarf_number(RBP), offset: -16 - growth });
    }

    /// How far the CFA is above the first pushed register's end.
    fn linkage_bytes(&self) -> i32 {
        8 + 8 * i32::from(self.has_frame_pointer) + self.incoming.growth
    }

    /// Each stored register, with its slot and that slot's offset from the CFA.
    fn stored_slots(&self) -> impl Iterator<Item = (PReg, Address, i32)> {
        let top = ((self.linkage_bytes() + self.pushed_bytes()) as u32).next_multiple_of(16) as i32;
        let (base, above) = if self.has_frame_pointer { (RBP, 0) } else { (RSP, self.depth()) };
        let slot = move |(depth, &register): (i32, _)| {
            (register, Address::at(base, above + self.linkage_bytes() - depth), -depth)
        };
        (top + 16..).step_by(16).zip(&self.stored).map(slot)
    }

    /// Restores the callee-saved registers, pops `dropped` bytes of arguments from above the return address, and runs
    /// `exit`. It clobbers `scratch` if it pops any.
    fn exit(
        &self,
        assembler: &mut Assembler,
        keeps_ymm: bool,
        (dropped, scratch): (i32, PReg),
        exit: impl FnOnce(&mut Assembler),
    ) {
        if dropped > 0 {
            let old = self.return_address();
            assembler.emit(&MOV, I64, &[scratch.into(), old.into()]);
            assembler.emit(
                &MOV_TO,
                I64,
                &[Address { offset: old.offset + dropped, ..old }.into(), scratch.into()],
            );
        }
        if self.vector == I8X32 && !keeps_ymm {
            assembler.emit(&VZEROUPPER, INVALID, &[]);
        }
        let has_frame = self.has_frame_pointer || self.depth() > 0;
        if has_frame {
            assembler.unwind(UnwindStep::Remember);
        }
        for (register, slot, _) in self.stored_slots() {
            transfer(assembler, saved_type(register), register.into(), slot.into());
        }
        if self.realignment.is_some() {
            assembler.emit(&LEA, I64, &[RSP.into(), Address::at(RBP, -self.pushed_bytes()).into()]);
        } else if self.body_bytes > 0 {
            assembler.emit(&ADD, I64, &[RSP.into(), self.body_bytes.into()]);
            self.moved(assembler, self.pushed_bytes());
        }
        for (index, &register) in self.pushed.iter().enumerate().rev() {
            assembler.emit(&POP, INVALID, &[register.into()]);
            assembler.unwind(UnwindStep::Restored { register: dwarf_number(register) });
            self.moved(assembler, 8 * index as i32);
        }
        if self.has_frame_pointer {
            assembler.emit(&POP, INVALID, &[RBP.into()]);
            assembler.unwind(UnwindStep::Restored { register: dwarf_number(RBP) });
            Self::describe(assembler, RSP, 0, self.incoming.growth);
        }
        if dropped > 0 {
            assembler.emit(&ADD, I64, &[RSP.into(), dropped.into()]);
            Self::describe_entry(assembler);
        }
        exit(assembler);
        if has_frame {
            assembler.unwind(UnwindStep::Recall);
        }
    }

    fn describe_entry(assembler: &mut Assembler) {
        Self::describe(assembler, RSP, 0, 0);
        assembler.unwind(UnwindStep::Saved { register: Encoding::RETURN_ADDRESS, offset: -8 });
    }
}

impl Frame for StackFrame {
    type Encoding = Encoding;

    const FUNCTION_ALIGNMENT: u32 = 16;
    const LOOP_ALIGNMENT: u32 = 32;
    const TIGHT_LOOP_ALIGNMENT: u32 = 64;
    const STACK_ALIGNMENT: u32 = STACK_ALIGNMENT;
    const SHRINK_WRAPS: bool = true;

    fn locals(&self) -> Address {
        Address::at(RSP, 0)
    }

    fn incoming_end(&self) -> Address {
        let start = self.return_address();
        Address { offset: start.offset + 8 + self.incoming.bytes, ..start }
    }

    fn return_address(&self) -> Address {
        if self.has_frame_pointer { Address::at(RBP, 8) } else { Address::at(RSP, self.depth()) }
    }

    fn size(&self) -> Option<u32> {
        self.realignment.is_none().then_some((self.pushed_bytes() + self.body_bytes) as u32)
    }

    fn dwarf_register(register: PReg, _: Type) -> Option<u16> {
        Some(dwarf_number(register))
    }

    fn spill_origin(&self, _: Type) -> Option<i32> {
        Some(-self.linkage_bytes() - self.size()? as i32)
    }

    fn enter(&self, assembler: &mut Assembler) {
        Self::describe_entry(assembler);
        if self.has_frame_pointer {
            assembler.emit(&PUSH, INVALID, &[RBP.into()]);
            Self::describe(assembler, RSP, 8, 0);
            assembler.unwind(UnwindStep::Saved { register: dwarf_number(RBP), offset: -16 });
            assembler.emit(&MOV, I64, &[RBP.into(), RSP.into()]);
            Self::describe(assembler, RBP, 8, 0);
        }
        self.complete(assembler);
    }

    /// It keeps the frame record, so that a trap in it has a backtrace. Windows allows only one prologue.
    fn bare(&self) -> Option<(Self, PRegSet)> {
        let is_plain =
            !self.is_windows && !self.preserves_all && self.stored.is_empty() && self.incoming.growth == 0;
        let mut reserved: PRegSet = self.pushed.iter().copied().collect();
        if self.stack_limit.is_some() || self.probe_bytes.is_some() {
            reserved = reserved.with(R10).with(R11);
        }
        if let Some(StackLimit { context: Place::Register(context), .. }) = self.stack_limit {
            reserved.add(context);
        }
        let (pushed, realignment, stack_limit, probe_bytes) = Default::default();
        let bare = || Self { pushed, body_bytes: 0, realignment, stack_limit, probe_bytes, ..self.clone() };
        (is_plain && !self.pushed.is_empty()).then(|| (bare(), reserved))
    }

    fn describe_bare(&self, assembler: &mut Assembler) {
        self.moved(assembler, 0);
        for &register in &self.pushed {
            assembler.unwind(UnwindStep::Restored { register: dwarf_number(register) });
        }
    }

    fn complete(&self, assembler: &mut Assembler) {
        self.guard_stack(assembler);
        if self.incoming.growth > 0 {
            self.grow_arguments(assembler);
        }
        let above = self.linkage_bytes();
        for (depth, &register) in (8..).step_by(8).zip(&self.pushed) {
            assembler.emit(&PUSH, INVALID, &[register.into()]);
            self.moved(assembler, depth);
            assembler.unwind(UnwindStep::Saved { register: dwarf_number(register), offset: -above - depth });
        }
        if self.body_bytes > 0 {
            assembler.emit(&SUB, I64, &[RSP.into(), self.body_bytes.into()]);
            self.moved(assembler, self.depth());
        }
        if let Some(alignment) = self.realignment {
            assembler.emit(&AND_BITS, I64, &[RSP.into(), (-alignment).into()]);
        }
        for (register, slot, offset) in self.stored_slots() {
            transfer(assembler, saved_type(register), slot.into(), register.into());
            // Other systems' unwinders have no vector registers to restore, and some refuse a rule for one.
            if self.is_windows {
                assembler.unwind(UnwindStep::Saved { register: dwarf_number(register), offset });
            }
        }
    }

    fn leave(&self, assembler: &mut Assembler) {
        let popped = self.incoming.popped;
        let dropped = if popped > MOST_POPPED_BYTES { popped } else { 0 };
        self.exit(assembler, self.returns_ymm, (dropped, R11), |assembler| match popped - dropped {
            0 => assembler.emit(&RET, INVALID, &[]),
            bytes => assembler.emit(&RET_AND_POP, INVALID, &[bytes.into()]),
        });
    }

    fn call(&self, assembler: &mut Assembler, call: &Call, callee: Operand) -> [Position; 2] {
        if self.vector == I8X32 && widest_in_register(&call.callee.parameters) <= 16 {
            assembler.emit(&VZEROUPPER, INVALID, &[]);
        }
        let start = assembler.buffer.position();
        assembler.emit(&CALL_TO, INVALID, &[callee]);
        let end = assembler.buffer.position();
        if call.popped_bytes > 0 {
            assembler.emit(&SUB, I64, &[RSP.into(), call.popped_bytes.into()]);
        }
        [start, end]
    }

    fn tail_call(&self, assembler: &mut Assembler, call: &Call, callee: Operand) {
        let keeps_ymm = widest_in_register(&call.callee.parameters) > 16;
        self.exit(assembler, keeps_ymm, (self.incoming.popped_before(call), R10), |assembler| {
            match self.is_windows && call.symbol.is_none() {
                true => assembler.data(&JUMP_OUT_THROUGH_R11),
                false => assembler.emit(&JMP, INVALID, &[callee]),
            }
        });
    }

    fn copy(&self, assembler: &mut Assembler, class: RegClass, to: Operand, from: Operand) {
        transfer(assembler, if class == RegClass::Int { I64 } else { self.vector }, to, from);
    }

    /// A load is forwarded fastest from a store of the same width.
    fn copy_part(&self, assembler: &mut Assembler, class: RegClass, bytes: u32, to: Operand, from: Operand) {
        let ty = match class {
            RegClass::Int if bytes <= 4 => I32,
            RegClass::Int => I64,
            _ if bytes <= 16 && self.vector == I8X32 => I8X16,
            _ => self.vector,
        };
        transfer(assembler, ty, to, from);
    }

    fn jump(assembler: &mut Assembler, target: Label) {
        assembler.emit(&JMP, INVALID, &[target.into()]);
    }

    fn trap(assembler: &mut Assembler, code: TrapCode) {
        assembler.emit(&UD2, INVALID, &[code.into()]);
    }
}

/// The part of a callee-saved register that is preserved.
fn saved_type(register: PReg) -> Type {
    if register.class() == RegClass::Int { I64 } else { I8X16 }
}

/// Emits a move, a load or a store.
fn transfer(assembler: &mut Assembler, ty: Type, to: Operand, from: Operand) {
    let instruction = match (ty.is_int(), to, from) {
        (true, Operand::Memory(_), _) => &MOV_TO,
        (true, ..) => &MOV,
        (_, Operand::Memory(_), _) => &VSTORE,
        (_, _, Operand::Memory(_)) => &VLOAD,
        _ => &VMOVAPS,
    };
    assembler.emit(instruction, ty, &[to, from]);
}
