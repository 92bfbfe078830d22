//! The stack frame, with its prologue, epilogue and call sequences.
//!
//! ```text
//! incoming arguments, with room below them for those of any tail call
//! the return address and the caller's FP, if there is a frame pointer    <- FP
//! saved general registers, then saved vector registers
//! stack slots, spills and outgoing arguments                             <- SP
//! ```

use std::marker::PhantomData;

use cranelift_codegen::ir::types::{F64, I8X16, I8X32, I8X64, INVALID};
use cranelift_codegen::ir::{TrapCode, Type};
use eyot_ir::Result;
use eyot_machine::Call;
use eyot_machine::assembler::Assembler;
use eyot_machine::backend::Backend;
use eyot_machine::buffer::Position;
use eyot_machine::code::UnwindStep;
use eyot_machine::emit::{Frame, Incoming, Needs};
use eyot_machine::operand::{Address, Label, Operand};
use eyot_machine::probes::Probes;
use eyot_machine::select::Select;
use eyot_machine::stack_limit::StackLimit;
use eyot_risc::loops::unless_equal;
use eyot_risc::{stack, transfer};
use regalloc2::{PReg, RegClass};

use crate::{Arm, Group, Protection};

pub struct LinkFrame<A, P> {
    has_frame_pointer: bool,
    saved: Vec<Group>,
    /// How far SP drops after the pushes, and what it is then aligned to if the ABI's alignment is not enough.
    body_bytes: i32,
    realignment: Option<u32>,
    incoming: Incoming,
    stack_limit: Option<StackLimit>,
    /// `None` if the frame is too small to need probes.
    probes: Option<Probes>,
    calls: bool,
    /// A type as wide as the widest value in a vector register. Moves and spills use it.
    vector: Type,
    prerequisites: u8,
    protection: P,
    signs: bool,
    machine: PhantomData<A>,
}

impl<A: Arm, P: Protection<A>> LinkFrame<A, P> {
    pub fn new<T: Select + Backend>(needs: &Needs, target: &T, protection: P) -> Result<Self> {
        let (flags, policy, own) = (target.flags(), target.policy(), needs.func.signature.call_conv);
        let Needs { usage, locals, written, .. } = needs;
        let saved =
            A::groups(*written & target.registers().preserved(own), T::preserved_bytes(own), target.format());
        let pushed = saved.iter().map(Group::bytes).sum::<i32>() as u32;
        let bytes = (pushed + locals.bytes()).next_multiple_of(A::STACK_ALIGNMENT);
        let (incoming, realignment) = (needs.incoming(), needs.realignment(A::STACK_ALIGNMENT));
        let depth = bytes as i32 + incoming.growth;
        let stack_limit = if usage.calls || depth > 0 { StackLimit::of(needs, policy)? } else { None };
        // Pushing the frame record is the first probe, which covers the stack that the caller left unprobed.
        let probes =
            Probes::of(flags).filter(|probes| depth + realignment.unwrap_or(0) as i32 > probes.gap());
        let has_frame_pointer = needs.wants_frame_pointer(flags)
            || realignment.is_some()
            || stack_limit.is_some()
            || probes.is_some();
        Ok(Self {
            has_frame_pointer,
            saved,
            body_bytes: (bytes - pushed) as i32,
            realignment,
            incoming,
            stack_limit,
            probes,
            calls: usage.calls,
            vector: match usage.widest(RegClass::Float) {
                ..=8 => F64,
                9..=16 => I8X16,
                17..=32 => I8X32,
                _ => I8X64,
            },
            prerequisites: usage.prerequisites,
            signs: protection.signs(has_frame_pointer),
            protection,
            machine: PhantomData,
        })
    }

    /// The frame record: the caller's FP and the return address.
    fn record() -> Group {
        Group { registers: vec![A::FP, A::LR], ty: A::WORD }
    }

    fn pushed_bytes(&self) -> i32 {
        self.saved.iter().map(Group::bytes).sum()
    }

    /// The most that the frame extends below its record.
    fn depth(&self) -> i32 {
        self.incoming.growth + self.pushed_bytes() + self.body_bytes + self.realignment.unwrap_or(0) as i32
    }

    /// Defines the CFA, the stack pointer on entry, as `register + offset`.
    fn describe(assembler: &mut Assembler<A>, register: PReg, offset: i32) {
        assembler.unwind(UnwindStep::FrameAddress { register: A::dwarf_numbers(register).start, offset });
    }

    /// Updates the CFA after a change of SP, unless the CFA is based on FP.
    fn moved(&self, assembler: &mut Assembler<A>, depth: i32) {
        if !self.has_frame_pointer {
            Self::describe(assembler, A::SP, depth);
        }
    }

    /// Moves SP between two depths below the CFA, when the CFA is based on it. A large move takes two instructions, and a
    /// signal may come between them.
    fn move_between(assembler: &mut Assembler<A>, mut depth: i32, to: i32) {
        let low = (to - depth) % 4096;
        for part in [to - depth - low, low].into_iter().filter(|&part| part != 0) {
            depth += part;
            A::set(assembler, A::SP, A::SP, -part);
            Self::describe(assembler, A::SP, depth);
        }
    }

    /// Allocates or frees the body, whose top is `depth` below the CFA.
    fn move_over_body(&self, assembler: &mut Assembler<A>, depth: i32, is_allocated: bool) {
        let (from, to) = if is_allocated { (0, self.body_bytes) } else { (self.body_bytes, 0) };
        if !self.has_frame_pointer {
            Self::move_between(assembler, depth + from, depth + to);
        } else if from != to {
            A::set(assembler, A::SP, A::SP, from - to);
        }
    }

    /// Pushes a group, whose first register lands `depth` below the stack pointer on entry.
    fn save(assembler: &mut Assembler<A>, group: &Group, depth: i32) {
        A::push(assembler, group);
        for (start, &saved) in (-depth..).step_by(group.ty.bytes() as usize).zip(&group.registers) {
            for (offset, register) in (start..).step_by(8).zip(A::dwarf_numbers(saved)) {
                assembler.unwind(UnwindStep::Saved { register, offset });
            }
        }
    }

    fn restore(assembler: &mut Assembler<A>, group: &Group) {
        A::pop(assembler, group);
        for register in group.registers.iter().flat_map(|&saved| A::dwarf_numbers(saved)) {
            assembler.unwind(UnwindStep::Restored { register });
        }
    }

    fn push_record(assembler: &mut Assembler<A>, growth: i32) {
        let depth = growth + Self::record().bytes();
        Self::save(assembler, &Self::record(), depth);
        Self::describe(assembler, A::SP, depth);
        A::set(assembler, A::FP, A::SP, 0);
        Self::describe(assembler, A::FP, depth);
    }

    fn pop_record(assembler: &mut Assembler<A>, growth: i32) {
        Self::restore(assembler, &Self::record());
        Self::describe(assembler, A::SP, growth);
    }

    /// Writes to each page of the frame, from the top. SP follows, as some systems require.
    fn probe(&self, assembler: &mut Assembler<A>, probes: Probes) {
        let Some(span) = probes.span(self.depth()) else { return };
        A::set(assembler, A::LR, A::SP, -span);
        let next = assembler.mark();
        A::set(assembler, A::SP, A::SP, -probes.page);
        assembler.emit(A::COMMON.str, A::WORD, &[A::LR.into(), Address::at(A::SP, 0).into()]);
        A::set(assembler, A::SCRATCH, A::SP, 0);
        unless_equal(assembler, A::WORD, A::SCRATCH.into(), A::LR.into(), next);
        A::set(assembler, A::SP, A::FP, 0);
    }

    /// Restores the callee-saved registers, pops `dropped` bytes of arguments, and jumps to `callee` or returns.
    fn exit(&self, assembler: &mut Assembler<A>, dropped: i32, callee: Option<Operand>) {
        let has_frame = self.has_frame_pointer || self.signs || self.depth() + dropped > 0;
        if has_frame {
            assembler.unwind(UnwindStep::Remember);
        }
        let mut depth = self.pushed_bytes();
        if self.realignment.is_some() {
            A::set(assembler, A::SP, A::FP, -depth);
        } else {
            self.move_over_body(assembler, depth, false);
        }
        for group in self.saved.iter().rev() {
            Self::restore(assembler, group);
            depth -= group.bytes();
            self.moved(assembler, depth);
        }
        if self.has_frame_pointer {
            Self::pop_record(assembler, self.incoming.growth);
        }
        if self.signs {
            self.protection.authenticate(assembler, self.incoming.growth, callee == Some(A::SPARE.into()));
        }
        if dropped > 0 {
            A::set(assembler, A::SP, A::SP, dropped);
            Self::describe(assembler, A::SP, 0);
        }
        match callee {
            Some(callee) => assembler.emit(A::COMMON.b, INVALID, &[callee]),
            None => assembler.emit(A::FRAMING.ret, INVALID, &[]),
        }
        if has_frame {
            assembler.unwind(UnwindStep::Recall);
        }
    }
}

impl<A: Arm, P: Protection<A>> Frame for LinkFrame<A, P> {
    type Encoding = A;

    const FUNCTION_ALIGNMENT: u32 = 4;
    const LOOP_ALIGNMENT: u32 = A::LOOP_ALIGNMENT;
    const STACK_ALIGNMENT: u32 = A::STACK_ALIGNMENT;

    fn locals(&self) -> Address {
        Address::at(A::SP, 0)
    }

    fn incoming_end(&self) -> Address {
        match self.has_frame_pointer {
            true => Address::at(A::FP, Self::record().bytes() + self.incoming.bytes),
            false => Address::at(A::SP, self.depth() + self.incoming.bytes),
        }
    }

    /// The rule that reads the return address forces a frame pointer.
    fn return_address(&self) -> Address {
        Address::at(A::FP, A::WORD.bytes() as i32)
    }

    fn size(&self) -> Option<u32> {
        self.realignment.is_none().then_some((self.pushed_bytes() + self.body_bytes) as u32)
    }

    /// ARMv7 numbers only the two halves of a vector register, and AArch64's number stands for its low 16 bytes.
    fn dwarf_register(register: PReg, ty: Type) -> Option<u16> {
        let numbers = A::dwarf_numbers(register);
        (ty.bytes() <= if numbers.len() == 1 { 16 } else { 8 }).then_some(numbers.start)
    }

    fn spill_origin(&self, _: Type) -> Option<i32> {
        let record = if self.has_frame_pointer { Self::record().bytes() } else { 0 };
        self.realignment.is_none().then(|| -record - self.depth())
    }

    fn enter(&self, assembler: &mut Assembler<A>) {
        Self::describe(assembler, A::SP, 0);
        self.protection.enter(assembler, self.signs);
        let mut depth = 0;
        if self.has_frame_pointer {
            Self::push_record(assembler, 0);
            depth = self.incoming.growth + Self::record().bytes();
        }
        if let Some(limit) = &self.stack_limit {
            // A callee's record counts too. LR is saved, and so is free.
            let record = Self::record().bytes();
            stack::check_limit(
                assembler,
                limit,
                Address::at(A::FP, record),
                A::LR,
                self.depth() + record,
                true,
            );
        }
        if let Some(probes) = self.probes {
            self.probe(assembler, probes);
        }
        if self.incoming.growth > 0 {
            Self::pop_record(assembler, 0);
            Self::move_between(assembler, 0, self.incoming.growth);
            Self::push_record(assembler, self.incoming.growth);
        }
        for group in &self.saved {
            depth += group.bytes();
            Self::save(assembler, group, depth);
            self.moved(assembler, depth);
        }
        self.move_over_body(assembler, depth, true);
        if let Some(alignment) = self.realignment {
            stack::align_down(assembler, 0, alignment);
            A::set(assembler, A::SP, A::SCRATCH, 0);
        }
        let untouched = self.body_bytes + self.realignment.unwrap_or(0) as i32;
        if self.calls && self.probes.is_some_and(|probes| untouched > probes.gap()) {
            stack::touch(assembler, 0);
        }
        A::enter_body(assembler, self.prerequisites, self.vector);
    }

    fn land(&self, assembler: &mut Assembler<A>) {
        A::resume_body(assembler);
    }

    fn admit_indirect_jump(&self, assembler: &mut Assembler<A>) {
        self.protection.admit_indirect_jump(assembler);
    }

    fn leave(&self, assembler: &mut Assembler<A>) {
        self.exit(assembler, self.incoming.popped, None);
    }

    fn call(&self, assembler: &mut Assembler<A>, call: &Call, callee: Operand) -> [Position; 2] {
        let start = assembler.buffer.position();
        assembler.emit(A::FRAMING.bl, INVALID, &[callee]);
        let end = assembler.buffer.position();
        if call.popped_bytes > 0 {
            A::set(assembler, A::SP, A::SP, -(call.popped_bytes as i32));
        }
        A::resume_body(assembler);
        [start, end]
    }

    fn tail_call(&self, assembler: &mut Assembler<A>, call: &Call, mut callee: Operand) {
        if call.symbol.is_none() {
            assembler.emit(A::COMMON.mov, A::WORD, &[A::SPARE.into(), callee]);
            callee = A::SPARE.into();
        }
        self.exit(assembler, self.incoming.popped_before(call), Some(callee));
    }

    fn copy(&self, assembler: &mut Assembler<A>, class: RegClass, to: Operand, from: Operand) {
        let (common, framing) = (A::COMMON, A::FRAMING);
        match class {
            RegClass::Int => transfer(assembler, [common.mov, common.ldr, common.str], A::WORD, to, from),
            _ => transfer(assembler, [framing.vmov, framing.vload, framing.vstore], self.vector, to, from),
        }
    }

    fn jump(assembler: &mut Assembler<A>, target: Label) {
        assembler.emit(A::COMMON.b, INVALID, &[target.into()]);
    }

    fn trap(assembler: &mut Assembler<A>, code: TrapCode) {
        assembler.emit(A::COMMON.udf, INVALID, &[code.into()]);
    }
}
