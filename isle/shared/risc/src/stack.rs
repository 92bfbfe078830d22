//! The parts of a prologue that check, probe and realign the stack.

use cranelift_codegen::ir::types::INVALID;
use cranelift_codegen::ir::{SourceLoc, TrapCode};
use eyot_machine::abi::Place;
use eyot_machine::assembler::Assembler;
use eyot_machine::operand::{Address, Operand};
use eyot_machine::stack_limit::StackLimit;
use regalloc2::PReg;

use crate::Risc;

/// Traps unless there are `depth` bytes between the stack pointer and the limit. The stack arguments start at
/// `arguments`, and `free` is clobbered. The trap goes out of line only with `is_framed`, which says that the body's
/// unwind rules already apply.
pub fn check_limit<A: Risc>(
    assembler: &mut Assembler<A>,
    limit: &StackLimit,
    arguments: Address,
    free: PReg,
    depth: i32,
    is_framed: bool,
) {
    let (common, bound, room) = (A::COMMON, Operand::from(free), Operand::from(A::SCRATCH));
    match limit.context {
        Place::Register(register) => A::set(assembler, free, register, 0),
        Place::Stack(offset) => {
            let context = Address { offset: arguments.offset + offset as i32, ..arguments };
            assembler.emit(common.ldr, A::WORD, &[bound, context.into()]);
        }
    }
    for &(offset, loads) in &limit.steps {
        match loads {
            true => assembler.emit(common.ldr, A::WORD, &[bound, Address::at(free, offset).into()]),
            false => A::set(assembler, free, free, offset),
        }
    }
    let code = TrapCode::STACK_OVERFLOW;
    let overflow =
        if is_framed { assembler.pool.trap(code, SourceLoc::default()) } else { assembler.pool.label() };
    A::set(assembler, A::SCRATCH, A::SP, A::STACK_BIAS);
    A::branch_if(assembler, A::BELOW, A::WORD, [room, bound], overflow);
    assembler.emit(common.sub, A::WORD, &[room, room, bound]);
    assembler.emit(common.mov_constant, A::WORD, &[bound, depth.into()]);
    if is_framed {
        return A::branch_if(assembler, A::BELOW, A::WORD, [room, bound], overflow);
    }
    let enough = assembler.pool.label();
    A::branch_if(assembler, A::BELOW ^ 1, A::WORD, [room, bound], enough);
    assembler.bind(overflow);
    assembler.emit(common.udf, INVALID, &[code.into()]);
    assembler.bind(enough);
}

/// Probes the stack with a load, `depth` bytes below its top.
pub fn touch<A: Risc>(assembler: &mut Assembler<A>, depth: i32) {
    let place = Address::at(A::SP, A::STACK_BIAS - depth);
    assembler.emit(A::COMMON.ldr, A::WORD, &[A::SCRATCH.into(), place.into()]);
}

/// Puts `SP + offset`, rounded down to `alignment`, in the scratch register.
pub fn align_down<A: Risc>(assembler: &mut Assembler<A>, offset: i32, alignment: u32) {
    A::set(assembler, A::SCRATCH, A::SP, offset);
    for shift in [A::COMMON.lsr, A::COMMON.lsl] {
        assembler.emit(shift, A::WORD, &[A::SCRATCH.into(), A::SCRATCH.into(), alignment.ilog2().into()]);
    }
}
