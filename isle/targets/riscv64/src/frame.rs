//! The stack frame, with its prologue, epilogue and call sequences.
//!
//! ```text
//! incoming arguments, with room below them for those of any tail call
//! the return address and the caller's FP, if there is a frame pointer    <- FP
//! saved registers
//! stack slots, spills and outgoing arguments                             <- SP
//! ```
//!
//! FP points at the frame record, as in Cranelift, and not above it, as in C. Wasmtime walks the stack that way.

use cranelift_codegen::ir::types::{F64, I8, I64, INVALID};
use cranelift_codegen::ir::{SourceLoc, TrapCode, Type};
use cranelift_codegen::isa::CallConv;
use eyot_ir::Result;
use eyot_ir::working::with_lanes;
use eyot_machine::Call;
use eyot_machine::abi::{Conventions, Place};
use eyot_machine::buffer::Position;
use eyot_machine::code::UnwindStep;
use eyot_machine::emit::{Frame, Incoming, Needs};
use eyot_machine::operand::{Address, Label, Operand};
use eyot_machine::probes::Probes;
use eyot_machine::stack_limit::StackLimit;
use eyot_risc::loops::unless_equal;
use eyot_risc::operands::q;
use eyot_risc::{Risc, stack, transfer};
use regalloc2::{PReg, PRegSet, RegClass};

use crate::abi::{FS1, Target};
use crate::configuration::{Shape, whole_move};
use crate::encoding::{Assembler, Encoding};
use crate::extensions::{Extension, Extensions};
use crate::registers::{RA, SCRATCH, SPARE, ZERO, dwarf_number};
use crate::table::*;
use crate::vector_memory::Access;

const SP: PReg = Encoding::SP;
const FP: PReg = Encoding::FP;
const RECORD_BYTES: i32 = 16;
/// How much of a vector register `preserve_all` saves.
const VECTOR_BYTES: u32 = 16;
/// The largest frame that one instruction can allocate or free.
const SMALL_FRAME: i32 = 2032;

pub struct RecordFrame {
    extensions: Extensions,
    /// The size of the frame record, which is zero without a frame pointer.
    record: i32,
    /// Each register, and how far it is below the record.
    saved: Vec<(PReg, i32)>,
    /// How far the saved registers and the whole frame extend below the record. Both are multiples of 16.
    saved_bytes: i32,
    size: i32,
    realignment: Option<u32>,
    incoming: Incoming,
    stack_limit: Option<StackLimit>,
    /// `None` if the frame is too small to need probes.
    probes: Option<Probes>,
    calls: bool,
    widest_vector: u32,
}

/// The registers that a function must save.
fn to_save(needs: &Needs, target: &Target) -> PRegSet {
    let convention = needs.func.signature.call_conv;
    let mut saved = needs.written & target.registers().preserved(convention);
    if matches!(convention, CallConv::SystemV | CallConv::PreserveAll) && needs.written.contains(FS1) {
        saved.add(FS1);
    }
    let widest = needs.usage.widest(RegClass::Vector);
    if convention == CallConv::PreserveAll
        && target.extensions.has(Extension::V)
        && (widest > 0 || needs.usage.calls)
    {
        // The allocator knows neither of the mask nor of a group's second register.
        saved.add(q(0));
        let firsts = saved
            .into_iter()
            .filter(|own| own.class() == RegClass::Vector && widest > target.extensions.register_bytes);
        saved.union_from(firsts.map(|first| q(first.hw_enc() | 1)).collect());
    }
    saved
}

impl RecordFrame {
    pub fn new(needs: &Needs, target: &Target) -> Result<Self> {
        let mut used = 0;
        let place = |register: PReg| {
            used += if register.class() == RegClass::Vector { VECTOR_BYTES } else { 8 };
            (register, used as i32)
        };
        let saved = to_save(needs, target).into_iter().map(place).collect();
        let size = (used + needs.locals.bytes()).next_multiple_of(16) as i32;
        let (incoming, realignment) = (needs.incoming(), needs.realignment(16));
        let reach = incoming.growth + size + realignment.unwrap_or(0) as i32;
        let is_checked = needs.usage.calls || reach > 0;
        let stack_limit = if is_checked { StackLimit::of(needs, &target.extensions)? } else { None };
        // Storing the frame record is the first probe, which covers the stack that the caller left unprobed.
        let probes = Probes::of(&target.flags).filter(|probes| reach > probes.gap());
        let reasons = [realignment.is_some(), stack_limit.is_some(), probes.is_some()];
        let has_record = needs.wants_frame_pointer(&target.flags) || reasons.contains(&true);
        Ok(Self {
            extensions: target.extensions,
            record: if has_record { RECORD_BYTES } else { 0 },
            saved,
            saved_bytes: used.next_multiple_of(16) as i32,
            size,
            realignment,
            incoming,
            stack_limit,
            probes,
            calls: needs.usage.calls,
            widest_vector: needs.usage.widest(RegClass::Vector),
        })
    }

    /// How far below the record SP is while the registers are saved and restored.
    fn saving_depth(&self) -> i32 {
        let is_small = self.record + self.size <= SMALL_FRAME && self.realignment.is_none();
        if is_small { self.size } else { self.saved_bytes }
    }

    /// The distance from the frame record to the CFA, which is the stack pointer on entry.
    fn top(&self) -> i32 {
        self.incoming.growth + self.record
    }

    fn describe(assembler: &mut Assembler, register: PReg, offset: i32) {
        assembler.unwind(UnwindStep::FrameAddress { register: dwarf_number(register), offset });
    }

    /// Moves SP between two distances below the record.
    fn move_between(&self, assembler: &mut Assembler, from: i32, to: i32) {
        Encoding::set(assembler, SP, SP, from - to);
        if self.record == 0 && from != to {
            Self::describe(assembler, SP, to);
        }
    }

    /// Allocates a record that ends `growth` bytes below the CFA, where SP is, and `more` bytes below it.
    fn push_record(assembler: &mut Assembler, growth: i32, more: i32) {
        let top = growth + RECORD_BYTES;
        Encoding::set(assembler, SP, SP, -RECORD_BYTES - more);
        Self::describe(assembler, SP, top + more);
        for (register, offset) in [(RA, 8), (FP, 0)] {
            assembler.emit(&STR, I64, &[register.into(), Address::at(SP, more + offset).into()]);
            assembler.unwind(UnwindStep::Saved { register: dwarf_number(register), offset: offset - top });
        }
        Encoding::set(assembler, FP, SP, more);
        Self::describe(assembler, FP, top);
    }

    /// Reloads a record that is `depth` bytes above SP, and `top` below the CFA.
    fn load_record(assembler: &mut Assembler, depth: i32, top: i32) {
        Self::describe(assembler, SP, top + depth);
        for (register, offset) in [(RA, 8), (FP, 0)] {
            assembler.emit(&LDR, I64, &[register.into(), Address::at(SP, depth + offset).into()]);
            assembler.unwind(UnwindStep::Restored { register: dwarf_number(register) });
        }
    }

    /// Stores or loads the saved registers, when SP is at its [`saving_depth`](Self::saving_depth).
    fn transfer_saved(&self, assembler: &mut Assembler, is_store: bool) {
        if self.saved.iter().any(|(register, _)| register.class() == RegClass::Vector) {
            Shape::of_bytes(VECTOR_BYTES).set(assembler, None);
        }
        for &(saved, below) in &self.saved {
            let (register, address) = (saved.into(), Address::at(SP, self.saving_depth() - below));
            if saved.class() == RegClass::Vector {
                let instruction = if is_store { &STORE_ELEMENTS } else { &LOAD_ELEMENTS };
                Access { instruction, register, address, bytes: VECTOR_BYTES }.in_elements_of(assembler, 1);
                continue;
            }
            let (to, from) = if is_store { (address.into(), register) } else { (register, address.into()) };
            self.copy(assembler, saved.class(), to, from);
            let register = dwarf_number(saved);
            let offset = -self.top() - below;
            assembler.unwind(if is_store {
                UnwindStep::Saved { register, offset }
            } else {
                UnwindStep::Restored { register }
            });
        }
    }

    /// Traps unless there are `room` bytes between SP and the limit. SP is at the frame record.
    fn check_limit(assembler: &mut Assembler, limit: &StackLimit, room: i32) {
        let (Place::Register(context), ..=SMALL_FRAME) = (limit.context, room) else {
            return stack::check_limit(
                assembler,
                limit,
                Address::at(FP, RECORD_BYTES),
                Encoding::SPARE,
                room,
                true,
            );
        };
        // No stack lies so near address zero that this subtraction wraps.
        let mut bound = context;
        for &(offset, loads) in &limit.steps {
            let (instruction, ty) = if loads { (&LDR, I64) } else { (&LEA, INVALID) };
            assembler.emit(instruction, ty, &[SPARE, Address::at(bound, offset).into()]);
            bound = Encoding::SPARE;
        }
        Encoding::set(assembler, Encoding::SCRATCH, SP, -room);
        let overflow = assembler.pool.trap(TrapCode::STACK_OVERFLOW, SourceLoc::default());
        Encoding::branch_if(assembler, Encoding::BELOW, I64, [SCRATCH, bound.into()], overflow);
    }

    /// Checks the limit and writes to each page of the frame, from the top. SP is at the frame record, and follows.
    fn guard(&self, assembler: &mut Assembler) {
        let reach = self.incoming.growth + self.size + self.realignment.unwrap_or(0) as i32;
        if let Some(limit) = &self.stack_limit {
            // A callee's record counts too.
            Self::check_limit(assembler, limit, reach + RECORD_BYTES);
        }
        let Some((probes, span)) = self.probes.and_then(|probes| Some((probes, probes.span(reach)?))) else {
            return;
        };
        Encoding::set(assembler, Encoding::SPARE, SP, -span);
        let next = assembler.mark();
        Encoding::set(assembler, SP, SP, -probes.page);
        assembler.emit(&STR, I64, &[ZERO, Address::at(SP, 0).into()]);
        unless_equal(assembler, I64, SP.into(), SPARE, next);
        Encoding::set(assembler, SP, FP, 0);
    }

    /// Builds the frame record, and returns how far below it SP is.
    fn build_record(&self, assembler: &mut Assembler) -> i32 {
        let growth = self.incoming.growth;
        if self.stack_limit.is_some() || self.probes.is_some() {
            Self::push_record(assembler, 0, 0);
            self.guard(assembler);
            if growth == 0 {
                return 0;
            }
            Self::load_record(assembler, 0, RECORD_BYTES);
            Encoding::set(assembler, SP, SP, RECORD_BYTES - growth);
        } else {
            Encoding::set(assembler, SP, SP, -growth);
        }
        if growth > 0 {
            Self::describe(assembler, SP, growth);
        }
        Self::push_record(assembler, growth, self.saving_depth());
        self.saving_depth()
    }

    /// Restores the callee-saved registers, pops `dropped` bytes of arguments, and jumps to `callee` or returns.
    fn exit(&self, assembler: &mut Assembler, dropped: i32, callee: Option<Operand>) {
        let (depth, has_frame) = (self.saving_depth(), self.top() + self.size + dropped > 0);
        if has_frame {
            assembler.unwind(UnwindStep::Remember);
        }
        if self.realignment.is_some() {
            Encoding::set(assembler, SP, FP, -depth);
        } else {
            self.move_between(assembler, self.size, depth);
        }
        self.transfer_saved(assembler, false);
        if self.record > 0 {
            Self::load_record(assembler, depth, self.top());
        }
        if has_frame {
            Encoding::set(assembler, SP, SP, depth + self.record + dropped);
            Self::describe(assembler, SP, if dropped > 0 { 0 } else { self.incoming.growth });
        }
        assembler.emit(if callee.is_some() { &B } else { &RET }, INVALID, callee.as_slice());
        if has_frame {
            assembler.unwind(UnwindStep::Recall);
        }
    }
}

impl Frame for RecordFrame {
    type Encoding = Encoding;

    const FUNCTION_ALIGNMENT: u32 = 4;
    const LOOP_ALIGNMENT: u32 = 4;
    const STACK_ALIGNMENT: u32 = 16;

    fn locals(&self) -> Address {
        Address::at(SP, 0)
    }

    fn incoming_end(&self) -> Address {
        let (base, below) = if self.record > 0 { (FP, self.record) } else { (SP, self.size) };
        Address::at(base, below + self.incoming.bytes)
    }

    /// The rule that reads the return address forces a frame pointer.
    fn return_address(&self) -> Address {
        Address::at(FP, 8)
    }

    fn size(&self) -> Option<u32> {
        self.realignment.is_none().then_some(self.size as u32)
    }

    /// A debugger cannot know whether a vector goes on into the next register.
    fn dwarf_register(register: PReg, ty: Type) -> Option<u16> {
        (ty.bytes() <= VECTOR_BYTES).then(|| dwarf_number(register))
    }

    fn spill_origin(&self, _: Type) -> Option<i32> {
        self.realignment.is_none().then(|| -self.top() - self.size)
    }

    fn enter(&self, assembler: &mut Assembler) {
        assembler.state.extensions = self.extensions;
        Self::describe(assembler, SP, 0);
        let depth = if self.record > 0 { self.build_record(assembler) } else { 0 };
        self.move_between(assembler, depth, self.saving_depth());
        self.transfer_saved(assembler, true);
        self.move_between(assembler, self.saving_depth(), self.size);
        if let Some(alignment) = self.realignment {
            stack::align_down(assembler, 0, alignment);
            Encoding::set(assembler, SP, Encoding::SCRATCH, 0);
        }
        let untouched = self.size + self.realignment.unwrap_or(0) as i32;
        if self.calls && self.probes.is_some_and(|probes| untouched > probes.gap()) {
            stack::touch(assembler, 0);
        }
    }

    fn leave(&self, assembler: &mut Assembler) {
        self.exit(assembler, self.incoming.popped, None);
    }

    fn call(&self, assembler: &mut Assembler, call: &Call, callee: Operand) -> [Position; 2] {
        let start = assembler.buffer.position();
        assembler.emit(&CALL_TO, INVALID, &[callee]);
        let extent = [start, assembler.buffer.position()];
        Encoding::set(assembler, SP, SP, -(call.popped_bytes as i32));
        extent
    }

    fn tail_call(&self, assembler: &mut Assembler, call: &Call, callee: Operand) {
        let is_restored = self.saved.iter().any(|&(saved, _)| callee == saved.into());
        if is_restored {
            assembler.emit(&MOV, I64, &[SPARE, callee]);
        }
        self.exit(
            assembler,
            self.incoming.popped_before(call),
            Some(if is_restored { SPARE } else { callee }),
        );
    }

    fn copy(&self, assembler: &mut Assembler, class: RegClass, to: Operand, from: Operand) {
        self.copy_part(assembler, class, self.widest_vector, to, from);
    }

    fn copy_part(&self, assembler: &mut Assembler, class: RegClass, bytes: u32, to: Operand, from: Operand) {
        let vector = || with_lanes(I8, bytes.clamp(1, self.widest_vector));
        match (class, to, from) {
            (RegClass::Int, ..) => transfer(assembler, [&MOV, &LDR, &STR], I64, to, from),
            (RegClass::Float, ..) => {
                transfer(assembler, [&FLOAT_MOVE, &FLOAT_LOAD, &FLOAT_STORE], F64, to, from)
            }
            (_, Operand::Memory(_), _) => assembler.emit(&VSTORE, vector(), &[from, to, 1.into()]),
            (_, _, Operand::Memory(_)) => assembler.emit(&VLOAD, vector(), &[to, from, 1.into()]),
            _ => assembler.emit(whole_move(self.extensions, self.widest_vector), I8, &[to, from]),
        }
    }

    fn jump(assembler: &mut Assembler, target: Label) {
        assembler.emit(&B, INVALID, &[target.into()]);
    }

    fn trap(assembler: &mut Assembler, code: TrapCode) {
        assembler.emit(&UDF, INVALID, &[code.into()]);
    }
}
