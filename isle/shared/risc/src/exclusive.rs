//! Load-linked/store-conditional loops. Each is one instruction to the register allocator, since no spill may come
//! between the load and the store.

use cranelift_codegen::ir::types::{I32, INVALID};
use cranelift_codegen::ir::{AtomicRmwOp, Type};
use eyot_machine::assembler::Assembler;
use eyot_machine::operand::{Label, Operand};
use eyot_machine::table::Instruction;

use crate::Risc;
use crate::loops::unless_equal;
use crate::operands::value;

pub trait Exclusive: Risc {
    const LOAD: &'static Instruction<Self>;
    /// Its first result is the low word.
    const LOAD_PAIR: &'static Instruction<Self>;

    /// The operands are one register, or a low and a high one, and then the address.
    fn store_or_retry(assembler: &mut Assembler<Self>, ty: Type, operands: &[Operand], retry: Label);
}

pub fn update<A: Exclusive>(
    assembler: &mut Assembler<A>,
    ty: Type,
    [old, new, memory, x, operation]: [Operand; 5],
) {
    let common = A::COMMON;
    let operation = AtomicRmwOp::all()[value(operation) as usize];
    let instruction = match operation {
        AtomicRmwOp::Add => Some(common.add),
        AtomicRmwOp::Sub => Some(common.sub),
        AtomicRmwOp::And | AtomicRmwOp::Nand => Some(common.and),
        AtomicRmwOp::Or => Some(common.orr),
        AtomicRmwOp::Xor => Some(common.eor),
        AtomicRmwOp::Xchg => None,
        _ => unreachable!("the legalizer makes {operation} from compare-and-swap"),
    };
    let retry = assembler.mark();
    assembler.emit(A::LOAD, ty, &[old, memory]);
    if let Some(instruction) = instruction {
        assembler.emit(instruction, ty, &[new, old, x]);
    }
    if operation == AtomicRmwOp::Nand {
        assembler.emit(common.mvn, ty, &[new, new]);
    }
    A::store_or_retry(assembler, ty, &[instruction.map_or(x, |_| new), memory], retry);
}

/// Compare-and-swap. `expected` is zero-extended, as the load's result is.
pub fn swap<A: Exclusive>(
    assembler: &mut Assembler<A>,
    ty: Type,
    [old, memory, expected, new]: [Operand; 4],
) {
    let (retry, done) = (assembler.mark(), assembler.pool.label());
    assembler.emit(A::LOAD, ty, &[old, memory]);
    unless_equal(assembler, if ty.bits() < 32 { I32 } else { ty }, old, expected, done);
    A::store_or_retry(assembler, ty, &[new, memory], retry);
    assembler.bind(done);
}

/// Compare-and-swap of two words. The load is atomic only if a store then succeeds, so a failed comparison stores the
/// old words back.
pub fn swap_pair<A: Exclusive>(assembler: &mut Assembler<A>, operands: [Operand; 7]) {
    let [low, high, memory, expected_low, expected_high, new_low, new_high] = operands;
    let (retry, differs, done) = (assembler.mark(), assembler.pool.label(), assembler.pool.label());
    assembler.emit(A::LOAD_PAIR, A::WORD, &[low, high, memory]);
    unless_equal(assembler, A::WORD, low, expected_low, differs);
    unless_equal(assembler, A::WORD, high, expected_high, differs);
    A::store_or_retry(assembler, A::WORD, &[new_low, new_high, memory], retry);
    assembler.emit(A::COMMON.b, INVALID, &[done.into()]);
    assembler.bind(differs);
    A::store_or_retry(assembler, A::WORD, &[low, high, memory], retry);
    assembler.bind(done);
}
