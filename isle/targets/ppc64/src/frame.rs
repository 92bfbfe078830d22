//! The stack frame, with its prologue, epilogue and call sequences.
//!
//! ```text
//! incoming arguments, with room below them for those of any tail call
//! the caller's header, in which this function saves the return address    <- FP, and the frame's top
//! saved registers
//! stack slots, spills and outgoing arguments
//! the header: the back chain, a callee's return address, and the TOC      <- SP
//! ```
//!
//! The header moves with SP, so the back chain and the saved TOC stay valid however much a `tail` callee pops.
//!
//! SP always moves in one instruction. An `addis`/`addi` pair may overshoot, and a signal between the two would corrupt
//! the stack.

use cranelift_codegen::ir::types::{F64, I8X8, I8X16, I64, INVALID};
use cranelift_codegen::ir::{ExternalName, TrapCode, Type};
use cranelift_codegen::isa::CallConv;
use eyot_ir::Result;
use eyot_machine::Call;
use eyot_machine::assembler::Encode;
use eyot_machine::buffer::Position;
use eyot_machine::code::RelocationKind::Elf;
use eyot_machine::code::UnwindStep;
use eyot_machine::emit::{Frame, Incoming, Needs};
use eyot_machine::operand::{Address, Label, Operand, Register, SymbolUse};
use eyot_machine::probes::Probes;
use eyot_machine::stack_limit::StackLimit;
use eyot_risc::loops::unless_equal;
use eyot_risc::{Risc, stack, transfer};
use object::elf::{R_PPC64_REL16_HA, R_PPC64_REL16_LO};
use regalloc2::{PReg, RegClass};

use crate::abi::Target;
use crate::encoding::Encoding;
use crate::link::TOC_SYMBOL;
use crate::registers::{R0, TOC, dwarf_number};
use crate::table::*;

type Assembler<'a> = eyot_machine::assembler::Assembler<'a, Encoding>;

const SP: PReg = Encoding::SP;
const FP: PReg = Encoding::FP;
const SCRATCH: PReg = Encoding::SCRATCH;
/// A function that is called through a pointer finds its own address here.
const ENTRY: PReg = Encoding::SPARE;

const HEADER_BYTES: i32 = 32;
const LINK_SLOT: i32 = 16;
const TOC_SLOT: i32 = 24;
/// This many bytes below SP are safe from signal handlers.
const RED_ZONE: i32 = 288;

pub struct ChainFrame {
    uses_toc: bool,
    calls: bool,
    has_frame_pointer: bool,
    /// Each callee-saved register, and its offset from the frame's top.
    saved: Vec<(PReg, i32)>,
    /// Where a function with landing pads saves its TOC, since after a throw the header at SP may be stale.
    own_toc: Option<i32>,
    /// How far the locals start below the frame's top, and how far SP drops. SP stays put if the frame fits the red
    /// zone.
    depth: i32,
    size: i32,
    realignment: Option<u32>,
    incoming: Incoming,
    stack_limit: Option<StackLimit>,
    probes: Option<Probes>,
    /// A type as wide as the widest value in a vector register.
    vector: Type,
    power9: bool,
}

impl ChainFrame {
    pub fn new(needs: &Needs, target: &Target) -> Result<Self> {
        let Needs { func, usage, locals, written, .. } = needs;
        let (incoming, realignment) = (needs.incoming(), needs.realignment(16));
        let has_frame_pointer = target.flags.preserve_frame_pointers()
            || usage.needs_frame_pointer
            || usage.catches
            || realignment.is_some();
        let mut bytes: u32 = if has_frame_pointer { 8 } else { 0 };
        let mut take = |size: u32| {
            bytes = (bytes + size).next_multiple_of(size);
            -(bytes as i32)
        };
        let own_toc = usage.catches.then(|| take(8));
        let kept = *written & target.registers.preserved(func.signature.call_conv);
        let saved = kept
            .into_iter()
            .map(|saved| (saved, take(if saved.class() == RegClass::Vector { 16 } else { 8 })))
            .collect();
        let depth = (bytes + locals.bytes()).next_multiple_of(16) as i32;
        let size =
            if usage.calls || has_frame_pointer || depth > RED_ZONE { depth + HEADER_BYTES } else { 0 };
        let mut frame = Self {
            uses_toc: usage.calls || usage.has_tail_calls || usage.takes_addresses,
            calls: usage.calls,
            has_frame_pointer,
            saved,
            own_toc,
            depth,
            size,
            realignment,
            incoming,
            stack_limit: None,
            probes: Probes::of(&target.flags),
            vector: if usage.widest(RegClass::Vector) > 8 { I8X16 } else { I8X8 },
            power9: target.legality.power9,
        };
        if frame.reach() > 0 {
            frame.stack_limit = StackLimit::of(needs, &target.legality)?;
        }
        Ok(frame)
    }

    /// The most that the frame extends below the stack pointer on entry.
    fn reach(&self) -> i32 {
        self.incoming.growth + self.size.max(self.depth) + self.realignment.unwrap_or(0) as i32
    }

    fn saves_link(&self) -> bool {
        self.calls || self.has_frame_pointer
    }

    fn top(&self, offset: i32) -> Address {
        if self.has_frame_pointer { Address::at(FP, offset) } else { Address::at(SP, self.size + offset) }
    }

    /// Defines the CFA, the stack pointer on entry, as `register + offset`.
    fn describe(assembler: &mut Assembler, register: PReg, offset: i32) {
        assembler.unwind(UnwindStep::FrameAddress { register: dwarf_number(register), offset });
    }

    fn note_saved(&self, assembler: &mut Assembler, register: u16, offset: i32) {
        assembler.unwind(UnwindStep::Saved { register, offset: offset - self.incoming.growth });
    }

    fn load(assembler: &mut Assembler, register: PReg, address: Address) {
        assembler.emit(&LDR, I64, &[register.into(), address.into()]);
    }

    fn store(assembler: &mut Assembler, register: PReg, address: Address) {
        assembler.emit(&STR, I64, &[register.into(), address.into()]);
    }

    /// The address `SP + distance`, in a form that one instruction can encode.
    fn stack_address(assembler: &mut Assembler, distance: i32) -> Address {
        if i16::try_from(distance).is_ok() {
            return Address::at(SP, distance);
        }
        assembler.emit(&MOV_CONSTANT, I64, &[SCRATCH.into(), distance.into()]);
        Self::sp_plus(SCRATCH)
    }

    fn sp_plus(distance: PReg) -> Address {
        Address { index: Some(Register::Physical(distance)), ..Address::at(SP, 0) }
    }

    /// Moves SP, and the header with it. If the CFA is based on SP, `described` is its new offset.
    fn move_header(assembler: &mut Assembler, distance: i32, described: Option<i32>) {
        let copy_toc = |assembler: &mut Assembler, from: i32, to: i32| {
            Self::load(assembler, R0, Address::at(SP, from + TOC_SLOT));
            Self::store(assembler, R0, Address::at(SP, to + TOC_SLOT));
        };
        if distance == 0 {
            return;
        }
        // The TOC is copied while both headers are above SP.
        if distance > 0 {
            copy_toc(assembler, 0, distance);
        }
        Self::load(assembler, R0, Address::at(SP, 0));
        let header = Self::stack_address(assembler, distance);
        assembler.emit(&STORE_UPDATE, I64, &[R0.into(), header.into()]);
        described.into_iter().for_each(|offset| Self::describe(assembler, SP, offset));
        if distance < 0 {
            copy_toc(assembler, -distance, 0);
        }
    }

    /// Stores a back chain on each page, from the top. Before 5.9, Linux grows the stack only for a store that updates
    /// SP. Every prologue ends with such a store, so less than a page needs no probe.
    fn probe(&self, assembler: &mut Assembler, probes: Probes) {
        let Some(span) = probes.span(self.reach()) else { return };
        assembler.emit(&MOV, I64, &[R0.into(), SP.into()]);
        Self::describe(assembler, R0, 0);
        Encoding::set(assembler, ENTRY, SP, -span);
        let next_page = Self::stack_address(assembler, -probes.page);
        let next = assembler.mark();
        assembler.emit(&STORE_UPDATE, I64, &[R0.into(), next_page.into()]);
        unless_equal(assembler, I64, SP.into(), ENTRY.into(), next);
        assembler.emit(&MOV, I64, &[SP.into(), R0.into()]);
        Self::describe(assembler, SP, 0);
    }

    fn find_toc(assembler: &mut Assembler) {
        for (instruction, from, r_type, offset) in
            [(&ADD_HIGH, ENTRY, R_PPC64_REL16_HA, 0), (&ADD_LOW, TOC, R_PPC64_REL16_LO, 4)]
        {
            let name = ExternalName::testcase(TOC_SYMBOL);
            let distance = assembler.pool.symbol(SymbolUse { name, kind: Elf(r_type), offset });
            assembler.emit(instruction, INVALID, &[TOC.into(), from.into(), distance.into()]);
        }
        assembler.list(|lister| lister.directive(&format!(".localentry {}, 8", lister.function())));
    }

    /// One instruction moves SP and stores the back chain.
    fn allocate(&self, assembler: &mut Assembler) {
        let address = match self.realignment {
            Some(alignment) => {
                stack::align_down(assembler, -self.depth, alignment);
                assembler.emit(&SUB, I64, &[SCRATCH.into(), SCRATCH.into(), SP.into()]);
                Encoding::set(assembler, SCRATCH, SCRATCH, -HEADER_BYTES);
                Self::sp_plus(SCRATCH)
            }
            None => Self::stack_address(assembler, -self.size),
        };
        assembler.emit(&STORE_UPDATE, I64, &[SP.into(), address.into()]);
        if !self.has_frame_pointer {
            Self::describe(assembler, SP, self.incoming.growth + self.size);
        }
    }

    fn release(&self, assembler: &mut Assembler) {
        let top =
            if self.has_frame_pointer { self.top(0) } else { Self::stack_address(assembler, self.size) };
        assembler.emit(&LEA, INVALID, &[SP.into(), top.into()]);
    }

    fn transfer(&self, assembler: &mut Assembler, class: RegClass, vector: Type, to: Operand, from: Operand) {
        let (instructions, ty) = match class {
            RegClass::Int => ([&MOV, &LDR, &STR], I64),
            RegClass::Float => ([&VMOV, &VLOAD, &VSTORE], F64),
            _ if self.power9 || vector != I8X16 => ([&VMOV, &VLOAD, &VSTORE], vector),
            _ => ([&VMOV, &LOAD_ALIGNED, &STORE_ALIGNED], vector),
        };
        transfer(assembler, instructions, ty, to, from);
    }

    /// Restores the callee-saved registers, pops `dropped` bytes of arguments, and runs `exit`.
    fn exit(&self, assembler: &mut Assembler, dropped: i32, exit: impl FnOnce(&mut Assembler)) {
        let has_frame = self.reach() + dropped > 0;
        if has_frame {
            assembler.unwind(UnwindStep::Remember);
        }
        for &(saved, offset) in &self.saved {
            self.transfer(assembler, saved.class(), I8X16, saved.into(), self.top(offset).into());
            assembler.unwind(UnwindStep::Restored { register: dwarf_number(saved) });
        }
        if self.size > 0 {
            self.release(assembler);
            Self::describe(assembler, SP, self.incoming.growth);
        }
        if self.has_frame_pointer {
            Self::load(assembler, FP, Address::at(SP, -8));
            assembler.unwind(UnwindStep::Restored { register: dwarf_number(FP) });
        }
        if self.saves_link() {
            Self::load(assembler, R0, Address::at(SP, LINK_SLOT));
            assembler.emit(&TO_LINK, INVALID, &[R0.into()]);
            assembler.unwind(UnwindStep::Restored { register: Encoding::RETURN_ADDRESS });
        }
        Self::move_header(assembler, dropped, Some(0));
        exit(assembler);
        if has_frame {
            assembler.unwind(UnwindStep::Recall);
        }
    }
}

fn is_short_vector(ty: Type) -> bool {
    ty.is_vector() && ty.bytes() < 16
}

impl Frame for ChainFrame {
    type Encoding = Encoding;

    const FUNCTION_ALIGNMENT: u32 = 16;
    const LOOP_ALIGNMENT: u32 = 16;
    const STACK_ALIGNMENT: u32 = 16;

    fn locals(&self) -> Address {
        Address::at(SP, self.size - self.depth)
    }

    fn incoming_end(&self) -> Address {
        self.top(HEADER_BYTES + self.incoming.bytes)
    }

    /// The rule that reads the return address forces a frame pointer.
    fn return_address(&self) -> Address {
        self.top(LINK_SLOT)
    }

    fn size(&self) -> Option<u32> {
        self.realignment.is_none().then_some(self.size as u32)
    }

    /// A short vector is in the left doubleword, which is the register's upper half to a debugger.
    fn dwarf_register(register: PReg, ty: Type) -> Option<u16> {
        (!is_short_vector(ty)).then(|| dwarf_number(register))
    }

    /// An f32 is spilled as it is held, in double precision.
    fn spill_origin(&self, ty: Type) -> Option<i32> {
        let is_as_in_memory = !is_short_vector(ty) && (!ty.is_float() || ty.bytes() >= 8);
        (is_as_in_memory && self.realignment.is_none()).then_some(-self.incoming.growth - self.depth)
    }

    fn enter(&self, assembler: &mut Assembler) {
        Self::describe(assembler, SP, 0);
        if self.uses_toc {
            Self::find_toc(assembler);
        }
        if let Some(limit) = &self.stack_limit {
            stack::check_limit(assembler, limit, Address::at(SP, HEADER_BYTES), ENTRY, self.reach(), false);
        }
        if let Some(probes) = self.probes {
            self.probe(assembler, probes);
        }
        Self::move_header(assembler, -self.incoming.growth, Some(self.incoming.growth));
        if self.saves_link() {
            assembler.emit(&FROM_LINK, INVALID, &[R0.into()]);
            Self::store(assembler, R0, Address::at(SP, LINK_SLOT));
            self.note_saved(assembler, Encoding::RETURN_ADDRESS, LINK_SLOT);
        }
        if self.has_frame_pointer {
            Self::store(assembler, FP, Address::at(SP, -8));
            self.note_saved(assembler, dwarf_number(FP), -8);
            assembler.emit(&MOV, I64, &[FP.into(), SP.into()]);
            Self::describe(assembler, FP, self.incoming.growth);
        }
        if self.size > 0 {
            self.allocate(assembler);
        }
        if self.calls {
            Self::store(assembler, TOC, Address::at(SP, TOC_SLOT));
        }
        self.own_toc.into_iter().for_each(|offset| Self::store(assembler, TOC, self.top(offset)));
        for &(saved, offset) in &self.saved {
            self.transfer(assembler, saved.class(), I8X16, self.top(offset).into(), saved.into());
            self.note_saved(assembler, dwarf_number(saved), offset);
        }
    }

    fn land(&self, assembler: &mut Assembler) {
        Self::load(assembler, TOC, self.top(self.own_toc.expect("the function catches")));
        Self::store(assembler, TOC, Address::at(SP, TOC_SLOT));
        Self::store(assembler, FP, Address::at(SP, 0));
    }

    fn leave(&self, assembler: &mut Assembler) {
        self.exit(assembler, self.incoming.popped, |assembler| assembler.emit(&RET, INVALID, &[]));
    }

    /// A linker turns the `nop` after a direct call into a reload of the TOC if the callee has a different one. It
    /// cannot see where a `tail` callee jumps to, so those calls always reload it.
    fn call(&self, assembler: &mut Assembler, call: &Call, callee: Operand) -> [Position; 2] {
        let is_direct = call.symbol.is_some();
        if !is_direct {
            assembler.emit(&MOV, I64, &[ENTRY.into(), callee]);
            assembler.emit(&TO_COUNT, INVALID, &[ENTRY.into()]);
        }
        let start = assembler.buffer.position();
        assembler.emit(if is_direct { &BL } else { &BCTRL }, INVALID, &[callee][..is_direct.into()]);
        let end = assembler.buffer.position();
        if is_direct {
            assembler.emit(&NO_OPERATION, INVALID, &[]);
        }
        if !is_direct || call.convention == CallConv::Tail {
            Self::load(assembler, TOC, Address::at(SP, TOC_SLOT));
        }
        Self::move_header(assembler, -(call.popped_bytes as i32), None);
        [start, end]
    }

    fn tail_call(&self, assembler: &mut Assembler, call: &Call, mut callee: Operand) {
        if call.symbol.is_none() {
            assembler.emit(&MOV, I64, &[ENTRY.into(), callee]);
            callee = ENTRY.into();
        }
        let dropped = self.incoming.popped_before(call);
        self.exit(assembler, dropped, |assembler| assembler.emit(&B, INVALID, &[callee]));
    }

    fn copy(&self, assembler: &mut Assembler, class: RegClass, to: Operand, from: Operand) {
        self.transfer(assembler, class, self.vector, to, from);
    }

    fn jump(assembler: &mut Assembler, target: Label) {
        assembler.emit(&B, INVALID, &[target.into()]);
    }

    fn trap(assembler: &mut Assembler, code: TrapCode) {
        assembler.emit(&UDF, INVALID, &[code.into()]);
    }
}
