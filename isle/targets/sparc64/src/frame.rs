//! The register window and the stack frame, with their prologue, epilogue and call sequences.
//!
//! ```text
//! incoming arguments, with room below them for those of any tail call
//! the caller's header                                                     <- FP + 2047
//! what `preserve_all` saves
//! stack slots, spills and outgoing arguments
//! the header: room for the window, and for six arguments                  <- SP + 2047
//! ```
//!
//! Registers are allocated as if there were a window. A leaf that needs none has its ins renamed to its caller's outs.

use cranelift_codegen::ir::types::{F32, F64, F128, I64, INVALID};
use cranelift_codegen::ir::{TrapCode, Type};
use cranelift_codegen::isa::CallConv;
use eyot_ir::Result;
use eyot_machine::Call;
use eyot_machine::abi::{Passing, Place};
use eyot_machine::buffer::{Position, Reference};
use eyot_machine::code::UnwindStep;
use eyot_machine::emit::{Frame, Incoming, Needs};
use eyot_machine::operand::{Address, Label, Operand};
use eyot_machine::probes::Probes;
use eyot_machine::stack_limit::StackLimit;
use eyot_risc::loops::unless_equal;
use eyot_risc::operands::{q, v};
use eyot_risc::{Risc, stack, transfer};
use regalloc2::{PReg, RegClass};

use crate::abi::Target;
use crate::encoding::Encoding;
use crate::registers::{ARGUMENTS, HOME, I7, LOCALS, O7, OUTS, is_among, outside};
use crate::sequences::second_operand;
use crate::table::*;
use crate::{delay, encode};

type Assembler<'a> = eyot_machine::assembler::Assembler<'a, Encoding>;

const SP: PReg = Encoding::SP;
const FP: PReg = Encoding::FP;
const BIAS: i32 = Encoding::STACK_BIAS;
/// How many register windows the machines have.
const WINDOWS: i32 = 8;

/// A value whose ABI register is not allocatable: its type, the ABI's register, and the allocator's.
type Crossing = (Type, PReg, PReg);

/// The ABI passes an f128 in the lower half of the float registers, and a lone f32 result in `%f0`.
fn crossings(convention: CallConv, values: &[Passing], are_results: bool) -> impl Iterator<Item = Crossing> {
    values.iter().filter_map(move |passing| match *passing {
        _ if convention == CallConv::PreserveAll => None,
        Passing::Direct { ty: F128, place: Place::Register(own), .. } => {
            Some((F128, q(own.hw_enc() - 32), own))
        }
        Passing::Direct { ty: F32, place: Place::Register(own), .. } if are_results && values.len() == 1 => {
            Some((F32, v(1), own))
        }
        _ => None,
    })
}

fn send(assembler: &mut Assembler, values: impl IntoIterator<Item = Crossing>) {
    values.into_iter().for_each(|(ty, abi, own)| assembler.emit(&VMOV, ty, &[abi.into(), own.into()]));
}

fn receive(assembler: &mut Assembler, values: impl IntoIterator<Item = Crossing>) {
    send(assembler, values.into_iter().map(|(ty, abi, own)| (ty, own, abi)));
}

pub struct WindowFrame {
    /// Zero if the function has no register window.
    size: i32,
    /// Each register, and its offset from FP.
    saved: Vec<(PReg, i32)>,
    realignment: Option<u32>,
    incoming: Incoming,
    stack_limit: Option<StackLimit>,
    /// `None` if the frame is too small to need probes.
    probes: Option<Probes>,
    calls: bool,
    parameters: Vec<Crossing>,
    results: Vec<Crossing>,
}

impl WindowFrame {
    pub fn new(needs: &Needs, target: &Target) -> Result<Self> {
        let Needs { func, assignment, usage, locals, written, .. } = needs;
        let (convention, incoming) = (func.signature.call_conv, needs.incoming());
        let is_in_window = |register| is_among(OUTS, register) || is_among(LOCALS, register);
        let kept = written
            .into_iter()
            .filter(|&register| convention == CallConv::PreserveAll && !is_in_window(register));
        let saved: Vec<_> = kept.zip((1..).map(|count| BIAS - 16 * count)).collect();
        let bytes = (locals.bytes().next_multiple_of(16) as usize + 16 * saved.len()) as i32;
        let has_window = bytes > 0
            || needs.wants_frame_pointer(&target.flags)
            || usage.has_tail_calls
            || incoming.popped > 0
            || written.into_iter().any(is_in_window);
        let mut frame = Self {
            size: if has_window { ARGUMENTS - BIAS + bytes } else { 0 },
            saved,
            realignment: needs.realignment(16).filter(|_| has_window),
            incoming,
            stack_limit: if has_window { StackLimit::of(needs, &target.legality)? } else { None },
            probes: None,
            calls: usage.calls,
            parameters: crossings(convention, &assignment.parameters, false).collect(),
            results: crossings(convention, &assignment.results, true).collect(),
        };
        // `save` does not touch the stack, but spilling a window writes to its frame. So the small frames that are
        // untouched at any one time add up to less than a page.
        frame.probes = Probes::of(&target.flags).filter(|probes| frame.reach() > probes.page / WINDOWS);
        // The limit is checked before `save`, when the arguments are still in the caller's outs.
        if let Some(StackLimit { context: Place::Register(context), .. }) = &mut frame.stack_limit {
            *context = outside(*context);
        }
        Ok(frame)
    }

    /// The most that the frame extends below the stack pointer on entry.
    fn reach(&self) -> i32 {
        self.incoming.growth + self.size + self.realignment.unwrap_or(0) as i32
    }

    /// Defines the CFA. An unwinder finds the caller's spilled window there, so it follows the caller's SP as that
    /// moves.
    fn describe(assembler: &mut Assembler, register: PReg) {
        assembler.unwind(UnwindStep::FrameAddress { register: register.hw_enc() as u16, offset: BIAS });
    }

    /// Probes the top of the frame, each page, and for its callees the bottom. SP does not move, since a window may be
    /// spilled there at any time.
    fn probe(&self, assembler: &mut Assembler, probes: Probes) {
        let (scratch, place) = (Encoding::SCRATCH, Encoding::SPARE);
        stack::touch(assembler, 0);
        if let Some(span) = probes.span(self.reach()) {
            Encoding::set(assembler, place, SP, BIAS);
            let next = assembler.mark();
            Encoding::set(assembler, place, place, -probes.page);
            assembler.emit(&LDR, I64, &[scratch.into(), Address::at(place, 0).into()]);
            Encoding::set(assembler, scratch, SP, BIAS - span);
            unless_equal(assembler, I64, place.into(), scratch.into(), next);
        }
        if self.calls {
            stack::touch(assembler, self.reach());
        }
    }

    /// Emits a jump with `restore` in its delay slot, which also pops `dropped` bytes of arguments.
    fn exit(&self, assembler: &mut Assembler, dropped: i32, jump: impl FnOnce(&mut Assembler)) {
        for &(saved, offset) in &self.saved {
            self.copy(assembler, saved.class(), saved.into(), Address::at(FP, offset).into());
        }
        let distance = (dropped > 0).then(|| second_operand(assembler, dropped.into()));
        jump(assembler);
        assembler.emit(if dropped > 0 { &RESTORE_LESS } else { &RESTORE }, INVALID, distance.as_slice());
        assembler.buffer.pin(0);
    }
}

impl Frame for WindowFrame {
    type Encoding = Encoding;

    const FUNCTION_ALIGNMENT: u32 = 4;
    const LOOP_ALIGNMENT: u32 = 4;
    const STACK_ALIGNMENT: u32 = 16;
    const TABLE_ENTRY: &'static Reference = &encode::TABLE_ENTRY;

    fn locals(&self) -> Address {
        Address::at(SP, ARGUMENTS)
    }

    fn incoming_end(&self) -> Address {
        Address::at(self.renamed(FP), ARGUMENTS + self.incoming.bytes)
    }

    /// The return address is in this slot only after the window has been flushed, so the rule reads the register.
    fn return_address(&self) -> Address {
        Address::at(SP, HOME - 8)
    }

    fn size(&self) -> Option<u32> {
        self.realignment.is_none().then_some(self.size as u32)
    }

    fn renamed(&self, register: PReg) -> PReg {
        if self.size == 0 { outside(register) } else { register }
    }

    /// An f64 goes by its even half, as in GCC. An f128 is in the upper registers, which compilers number differently.
    fn dwarf_register(register: PReg, ty: Type) -> Option<u16> {
        let number = register.hw_enc() as u16;
        match register.class() {
            RegClass::Int => Some(number),
            RegClass::Float => Some(32 + number + u16::from(ty == F32)),
            RegClass::Vector => None,
        }
    }

    /// A spill is at least a doubleword, which ends with a narrower value.
    fn spill_origin(&self, ty: Type) -> Option<i32> {
        Some(ARGUMENTS - BIAS - self.size()? as i32 + 8_u32.saturating_sub(ty.bytes()) as i32)
    }

    fn keeps_arguments(&self) -> bool {
        self.size == 0 && self.parameters.is_empty()
    }

    fn enter(&self, assembler: &mut Assembler) {
        Self::describe(assembler, SP);
        if let Some(limit) = &self.stack_limit {
            stack::check_limit(
                assembler,
                limit,
                Address::at(SP, ARGUMENTS),
                Encoding::SPARE,
                self.reach(),
                false,
            );
        }
        if let Some(probes) = self.probes {
            self.probe(assembler, probes);
        }
        if self.size > 0 {
            Encoding::set(assembler, SP, SP, -self.incoming.growth);
            let distance = second_operand(assembler, (-self.size).into());
            assembler.emit(&SAVE, INVALID, &[distance]);
            Self::describe(assembler, FP);
            assembler.unwind(UnwindStep::WindowSaved);
            assembler.unwind(UnwindStep::Moved { register: O7.hw_enc() as u16, other: I7.hw_enc() as u16 });
        }
        if let Some(alignment) = self.realignment {
            stack::align_down(assembler, ARGUMENTS, alignment);
            Encoding::set(assembler, SP, Encoding::SCRATCH, -ARGUMENTS);
        }
        for &(saved, offset) in &self.saved {
            self.copy(assembler, saved.class(), Address::at(FP, offset).into(), saved.into());
        }
        receive(assembler, self.parameters.iter().copied());
    }

    fn leave(&self, assembler: &mut Assembler) {
        send(assembler, self.results.iter().copied());
        if self.size == 0 {
            return delay::branch(assembler, &RET_LEAF, &[]);
        }
        self.exit(assembler, self.incoming.popped, |assembler| assembler.emit(&RET, INVALID, &[]));
    }

    fn call(&self, assembler: &mut Assembler, call: &Call, callee: Operand) -> [Position; 2] {
        send(assembler, crossings(call.convention, &call.callee.parameters, false));
        // An embedder may overwrite the call and its delay slot, so nothing else may move there.
        if call.patchable {
            assembler.buffer.pin(0);
        }
        let start = assembler.buffer.position();
        delay::branch(assembler, &CALL_TO, &[callee]);
        let end = assembler.buffer.position();
        Encoding::set(assembler, SP, SP, -(call.popped_bytes as i32));
        receive(assembler, crossings(call.convention, &call.callee.results, true));
        [start, end]
    }

    /// A direct tail call uses `call`, and `restore` discards the return address that it writes.
    fn tail_call(&self, assembler: &mut Assembler, call: &Call, callee: Operand) {
        send(assembler, crossings(call.convention, &call.callee.parameters, false));
        let dropped = self.incoming.popped_before(call);
        let jump = if call.symbol.is_some() { &CALL_TO } else { &JUMP_TO };
        self.exit(assembler, dropped, |assembler| assembler.emit(jump, INVALID, &[callee]));
    }

    fn copy(&self, assembler: &mut Assembler, class: RegClass, to: Operand, from: Operand) {
        match class {
            RegClass::Int => transfer(assembler, [&MOV, &LDR, &STR], I64, to, from),
            RegClass::Float => transfer(assembler, [&VMOV, &VLOAD, &VSTORE], F64, to, from),
            RegClass::Vector => transfer(assembler, [&VMOV, &VLOAD, &VSTORE], F128, to, from),
        }
    }

    fn jump(assembler: &mut Assembler, target: Label) {
        assembler.emit(&B, INVALID, &[target.into()]);
    }

    fn trap(assembler: &mut Assembler, code: TrapCode) {
        assembler.emit(&UDF, INVALID, &[code.into()]);
    }
}
