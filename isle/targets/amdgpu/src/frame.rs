//! Frames, calls, and the EXEC mask.
//!
//! The stack grows upward, and all lanes share one stack pointer. A frame has its outgoing arguments, spills and slots,
//! then the callee-saved SGPRs, and then the SGPRs of a group that is suspended in the function.

use cranelift_codegen::ir::types::{I32, I64, I128, INVALID};
use cranelift_codegen::ir::{Block, SourceLoc, TrapCode};
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::Call;
use eyot_machine::buffer::Position;
use eyot_machine::code::Resources;
use eyot_machine::emit::{Frame, Needs};
use eyot_machine::lockstep::Lanes;
use eyot_machine::operand::{Address, Label, Operand};
use regalloc2::{PReg, PRegSet, RegClass};

use crate::abi::{STACK_ALIGNMENT, Target};
use crate::encoding::Encoding;
use crate::flow::Waiting;
use crate::groups::Shelf;
use crate::registers::*;
use crate::scalar_spills::{self, with_group};
use crate::sequences::{ABOVE, FLAT_REACH, Out, symbol_address};
use crate::table::*;
use crate::{groups, traps};

/// The stack that a kernel with calls requests beyond its own frame. A runtime may give it more.
const BYTES_FOR_CALLEES: u32 = 4096;
/// The most scratch that a descriptor can ask for, for each lane.
const MOST_SCRATCH: u32 = (256 << 10) - 8;
/// The offset of `private_segment_size`, the scratch bytes for each lane, in the dispatch packet.
const PRIVATE_SIZE_IN_PACKET: u32 = 24;

/// What [`NEXT`] holds during a call through a divergent pointer. No block has these numbers.
const YET_TO_CALL: i32 = -1;
const HAS_CALLED: i32 = -2;

const KEPT_FOR_CALLER: [Operand; 4] = [RETURN_ADDRESS, s(31), s(36), CALLER_LANES];

pub struct WaveFrame<'a> {
    target: &'a Target,
    calls: bool,
    /// The SGPRs that a group saves if it is suspended in the function.
    suspended: Vec<Operand>,
    /// Whether the function has a stack at all.
    is_used: bool,
    local_bytes: u32,
    alignment: u32,
    argument_bytes: u32,
    /// How many bytes of a four-VGPR block a move or a spill copies.
    quad_bytes: u32,
}

impl<'a> WaveFrame<'a> {
    pub fn new(needs: &Needs, target: &'a Target) -> Self {
        let Needs { func, usage, locals, .. } = needs;
        let waits = !target.waiting_loops.is_empty() || !target.rejoins.is_empty();
        Self {
            target,
            calls: usage.calls,
            suspended: if waits {
                scalars_in_use(needs.defined, usage.calls, target.is_kernel)
            } else {
                Vec::new()
            },
            is_used: usage.calls || waits || locals.bytes() > 0 || !func.sized_stack_slots.is_empty(),
            local_bytes: locals.bytes().next_multiple_of(4),
            alignment: locals.alignment(),
            argument_bytes: needs.assignment.argument_bytes,
            quad_bytes: if usage.widest(QUADS) > 8 { 16 } else { 8 },
        }
    }

    /// What a launch must give this kernel.
    pub fn resources(&self, needs: &Needs) -> Result<Resources> {
        let end = |register: PReg| code_of(register).saturating_sub(FIRST_VECTOR) / 4 * 4 + 4;
        let own = if self.is_used { self.start_in_kernel() + self.bytes() } else { 0 };
        let stack_bytes = own + if self.calls { BYTES_FOR_CALLEES } else { 0 };
        if stack_bytes > MOST_SCRATCH {
            let message =
                format!("the kernel needs {stack_bytes} bytes of stack, and the limit is {MOST_SCRATCH}");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let vector_registers = needs.written.into_iter().map(end).max().unwrap_or(4);
        Ok(Resources {
            vector_registers,
            stack_bytes,
            shared_bytes: self.target.shared_start,
            calls: self.calls,
        })
    }

    fn start_in_kernel(&self) -> u32 {
        self.alignment.max(FLAT_REACH as u32)
    }

    fn keeps_for_caller(&self) -> bool {
        self.calls && !self.target.is_kernel
    }

    /// Whether lanes may be suspended while the function runs.
    fn may_split(&self) -> bool {
        self.calls || !self.suspended.is_empty()
    }

    fn end_of_kept(&self) -> u32 {
        self.local_bytes + if self.keeps_for_caller() { 4 * KEPT_FOR_CALLER.len() as u32 } else { 0 }
    }

    fn bytes(&self) -> u32 {
        let suspended = if self.suspended.is_empty() { 0 } else { Shelf::bytes(self.suspended.len()) };
        (self.end_of_kept() + suspended).next_multiple_of(STACK_ALIGNMENT)
    }

    fn shelf(&self) -> Shelf {
        let place = Address::at(self.base(), self.end_of_kept() as i32);
        Shelf { scalars: self.suspended.clone(), frame: self.base().into(), place }
    }

    fn base(&self) -> PReg {
        match (self.calls || self.target.is_kernel, self.alignment > STACK_ALIGNMENT) {
            (true, _) => FRAME,
            (false, true) => LEAF_FRAME,
            (false, false) => STACK_TOP,
        }
    }

    fn entry_lanes(&self) -> Operand {
        if self.calls { CALLER_LANES } else { LEAF_LANES }
    }

    /// Gives a device function its frame, or traps if the launch has no room for it.
    fn take_stack(&self, out: Out) {
        let ([end, _], base) = (SCALAR_TEMPORARIES, self.base().into());
        if self.alignment > STACK_ALIGNMENT {
            out.emit(&S_ADD, I32, &[base, STACK_TOP.into(), (self.alignment - 1).into()]);
            out.emit(&S_AND, I32, &[base, base, self.alignment.wrapping_neg().into()]);
        } else if self.calls {
            out.emit(&S_MOV, I32, &[base, STACK_TOP.into()]);
        }
        let overflow = out.pool.trap(TrapCode::STACK_OVERFLOW, SourceLoc::default());
        out.emit(&S_ADD, I32, &[end, base, self.bytes().into()]);
        out.emit(&S_CMP, I32, &[ABOVE, end, STACK_LIMIT]);
        out.emit(&S_CBRANCH_SCC1, INVALID, &[overflow.into()]);
    }

    fn call_through(&self, out: Out, pointer: Operand) {
        out.emit(&S_ADD, I32, &[STACK_TOP.into(), FRAME.into(), self.bytes().into()]);
        out.emit(&S_SWAPPC, INVALID, &[RETURN_ADDRESS, pointer]);
    }

    /// A waterfall loop: calls the first active lane's callee with all the lanes that share it, until none is left.
    fn call_each(&self, out: Out, pointers: Operand) {
        let (again, [low, high]) = (out.pool.label(), SCALAR_TEMPORARIES);
        out.emit(&V_MOV, I32, &[NEXT, YET_TO_CALL.into()]);
        out.bind(again);
        out.emit(&V_READFIRSTLANE, I32, &[low, pointers]);
        out.emit(&V_READFIRSTLANE, I32, &[high, further(pointers, 4)]);
        out.emit(&V_CMPX_EQ, I64, &[low, pointers]);
        self.call_through(out, low);
        out.emit(&V_MOV, I32, &[NEXT, HAS_CALLED.into()]);
        self.enable_all(out);
        out.emit(&V_CMPX_EQ, I32, &[YET_TO_CALL.into(), NEXT]);
        out.emit(&S_CBRANCH_EXECNZ, INVALID, &[again.into()]);
        self.enable_all(out);
        out.emit(&V_CMPX_EQ, I32, &[HAS_CALLED.into(), NEXT]);
    }
}

/// The SGPRs that may be live in the function or its caller, except the one with its own frame's address.
fn scalars_in_use(allocated: PRegSet, calls: bool, is_kernel: bool) -> Vec<Operand> {
    let pairs = allocated.into_iter().filter(|own| own.class() == PAIRS).map(Operand::from);
    let with_roles: &[Operand] = match (calls, is_kernel) {
        (true, _) => &[CALLER_FRAME.into(), CALLER_LANES],
        (false, true) => &[LEAF_LANES],
        (false, false) => &[&KEPT_FOR_CALLER[..], &[FRAME.into(), LEAF_LANES]].concat(),
    };
    pairs.flat_map(|pair| [pair, further(pair, 4)]).chain(with_roles.iter().copied()).collect()
}

impl Frame for WaveFrame<'_> {
    type Encoding = Encoding;

    const FUNCTION_ALIGNMENT: u32 = 4;
    const LOOP_ALIGNMENT: u32 = 4;
    const STACK_ALIGNMENT: u32 = STACK_ALIGNMENT;

    fn locals(&self) -> Address {
        Address::at(self.base(), 0)
    }

    fn incoming_end(&self) -> Address {
        Address::at(if self.calls { CALLER_FRAME } else { FRAME }, self.argument_bytes as i32)
    }

    fn return_address(&self) -> Address {
        Address::at(FRAME, self.local_bytes as i32)
    }

    fn size(&self) -> Option<u32> {
        None
    }

    fn enter(&self, out: Out) {
        out.state.under_way.expect_loops(self.target.path.loop_headers());
        if self.keeps_for_caller() {
            out.emit(&S_MOV, I32, &[LEAF_FRAME.into(), FRAME.into()]);
            self.take_stack(out);
            with_group(out, |out| {
                scalar_spills::store(out, &KEPT_FOR_CALLER, &[CALLER_LANES], self.return_address())
            });
            out.emit(&S_MOV, I32, &[CALLER_FRAME.into(), LEAF_FRAME.into()]);
        } else if self.is_used && self.target.is_kernel {
            out.emit(&S_MOV, I32, &[FRAME.into(), self.start_in_kernel().into()]);
            out.emit(&S_MOV, I32, &[GROUP, EXEC]);
        } else if self.is_used {
            self.take_stack(out);
        }
        if self.calls && self.target.is_kernel {
            out.emit(&S_LOAD, I32, &[STACK_LIMIT, DISPATCH_PACKET, PRIVATE_SIZE_IN_PACKET.into()]);
        }
        match self.target.is_kernel {
            true if self.may_split() => groups::start(out),
            false if self.target.polls => groups::count_poll(out),
            _ => {}
        }
        if self.calls || self.target.path.has_gates() {
            out.emit(&S_MOV, I32, &[self.entry_lanes(), EXEC]);
        }
    }

    fn leave(&self, out: Out) {
        if self.target.is_kernel {
            return if self.may_split() { groups::end(out) } else { out.emit(&S_ENDPGM, INVALID, &[]) };
        }
        if self.calls {
            out.emit(&S_MOV, I32, &[LEAF_FRAME.into(), CALLER_FRAME.into()]);
            with_group(out, |out| {
                scalar_spills::load(out, &KEPT_FOR_CALLER, &[CALLER_LANES], self.return_address())
            });
            out.emit(&S_MOV, I32, &[FRAME.into(), LEAF_FRAME.into()]);
        }
        out.emit(&S_SETPC, INVALID, &[RETURN_ADDRESS]);
    }

    fn call(&self, out: Out, _: &Call, callee: Operand) -> [Position; 2] {
        let start = out.buffer.position();
        match callee {
            Operand::Symbol(symbol) => {
                symbol_address(out, SCALAR_TEMPORARIES[0], symbol);
                self.call_through(out, SCALAR_TEMPORARIES[0]);
            }
            _ if is_in_lanes(callee) => self.call_each(out, callee),
            _ => self.call_through(out, callee),
        }
        [start, out.buffer.position()]
    }

    fn tail_call(&self, _: Out, _: &Call, _: Operand) {
        unreachable!("a GPU refuses tail calls");
    }

    fn copy(&self, out: Out, class: RegClass, to: Operand, from: Operand) {
        let bytes = if class == SINGLES { 4 } else { self.quad_bytes };
        let ty = [I32, I64, I128][bytes as usize / 8];
        match (class, to, from) {
            (PAIRS, Operand::Memory(place), _) => {
                with_group(out, |out| scalar_spills::store(out, &[from, further(from, 4)], &[], place));
            }
            (PAIRS, _, Operand::Memory(place)) => {
                with_group(out, |out| scalar_spills::load(out, &[to, further(to, 4)], &[], place));
            }
            (PAIRS, ..) => out.emit(&S_MOV, I64, &[to, from]),
            (_, Operand::Memory(_), _) => out.emit(&WRITE, ty, &[to, from]),
            (_, _, Operand::Memory(_)) => out.emit(&READ, ty, &[to, from]),
            _ => (0..bytes)
                .step_by(4)
                .for_each(|at| out.emit(&V_MOV, I32, &[further(to, at), further(from, at)])),
        }
    }

    fn jump(out: Out, target: Label) {
        out.emit(&S_BRANCH, INVALID, &[target.into()]);
    }

    fn trap(out: Out, code: TrapCode) {
        traps::trap(out, code);
    }
}

impl Lanes for WaveFrame<'_> {
    fn enable_all(&self, out: Out) {
        match self.may_split() {
            true => out.emit(&S_AND, I32, &[EXEC, self.entry_lanes(), GROUP]),
            false => out.emit(&S_MOV, I32, &[EXEC, self.entry_lanes()]),
        }
    }

    fn rejoins_at(&self, block: Block) -> bool {
        self.target.rejoins.contains(block)
    }

    fn rejoin(&self, out: Out, finishing: Option<Label>) {
        self.shelf().rejoin(out, finishing);
    }

    fn yields_at(&self, block: Block) -> bool {
        self.target.waiting_loops.contains_key(&block)
    }

    fn offer_to_yield(&self, out: Out, latch: Block, past: Label) {
        if self.target.waiting_loops[&latch] == Waiting::Polls {
            groups::count_poll(out);
        }
        self.shelf().yield_if_stuck(out, past);
    }

    fn may_lose_all_lanes(&self) -> bool {
        !self.target.is_kernel && (self.calls || !self.target.waiting_loops.is_empty())
    }

    fn does_nothing_if_idle(encoding: &Encoding) -> bool {
        encoding.is_vector_arithmetic()
    }

    fn jump_if_active(out: Out, target: Label) {
        out.emit(&S_CBRANCH_EXECNZ, INVALID, &[target.into()]);
    }

    fn keep_bound_for(out: Out, block: Label) {
        out.emit(&V_CMPX_EQ, I32, &[block.0.into(), NEXT]);
    }

    fn send(out: Out, block: Label) {
        out.emit(&V_MOV, I32, &[NEXT, block.0.into()]);
    }

    fn jump_if_idle(out: Out, target: Label) {
        out.emit(&S_CBRANCH_EXECZ, INVALID, &[target.into()]);
    }
}
