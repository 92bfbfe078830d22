//! The loops that are one instruction to the allocator. No spill may come between an exclusive load and its store.

use cranelift_codegen::ir::types::{I8, I32, INVALID};
use cranelift_codegen::ir::{AtomicRmwOp, Type};
use eyot_machine::assembler::Assembler;
use eyot_machine::operand::{Address, Base, Condition, Label, Operand};

use crate::Arm;
use crate::conditions::NOT_EQUAL;
use crate::operands::{physical, value};

fn start<A: Arm>(assembler: &mut Assembler<A>) -> Label {
    let label = assembler.pool.label();
    assembler.bind(label);
    label
}

fn unless_equal<A: Arm>(assembler: &mut Assembler<A>, ty: Type, x: Operand, y: Operand, target: Label) {
    assembler.emit(A::COMMON.cmp, ty, &[x, y]);
    assembler.emit(A::COMMON.b_if, INVALID, &[Condition::new(NOT_EQUAL).into(), target.into()]);
}

fn retry_if_failed<A: Arm>(assembler: &mut Assembler<A>, retry: Label) {
    unless_equal(assembler, I32, physical(A::SPARE), 0.into(), retry);
}

pub fn update<A: Arm>(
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
    let retry = start(assembler);
    assembler.emit(common.load_exclusive, ty, &[old, memory]);
    if let Some(instruction) = instruction {
        assembler.emit(instruction, ty, &[new, old, x]);
    }
    if operation == AtomicRmwOp::Nand {
        assembler.emit(common.mvn, ty, &[new, new]);
    }
    assembler.emit(common.store_exclusive, ty, &[physical(A::SPARE), instruction.map_or(x, |_| new), memory]);
    retry_if_failed(assembler, retry);
}

/// `expected` is extended with zeros, as the load's result is.
pub fn swap<A: Arm>(assembler: &mut Assembler<A>, ty: Type, [old, memory, expected, new]: [Operand; 4]) {
    let (retry, done) = (start(assembler), assembler.pool.label());
    assembler.emit(A::COMMON.load_exclusive, ty, &[old, memory]);
    unless_equal(assembler, if ty.bits() < 32 { I32 } else { ty }, old, expected, done);
    assembler.emit(A::COMMON.store_exclusive, ty, &[physical(A::SPARE), new, memory]);
    retry_if_failed(assembler, retry);
    assembler.bind(done);
}

/// Two words were read at one moment only if storing them back succeeds, so a failed comparison does that.
pub fn swap_pair<A: Arm>(assembler: &mut Assembler<A>, operands: [Operand; 7]) {
    let [low, high, memory, expected_low, expected_high, new_low, new_high] = operands;
    let (retry, differs, done) = (start(assembler), assembler.pool.label(), assembler.pool.label());
    let store = |assembler: &mut Assembler<A>, low, high| {
        assembler.emit(A::COMMON.store_exclusive_pair, A::WORD, &[physical(A::SPARE), low, high, memory]);
        retry_if_failed(assembler, retry);
    };
    assembler.emit(A::COMMON.load_exclusive_pair, A::WORD, &[low, high, memory]);
    unless_equal(assembler, A::WORD, low, expected_low, differs);
    unless_equal(assembler, A::WORD, high, expected_high, differs);
    store(assembler, new_low, new_high);
    assembler.emit(A::COMMON.b, INVALID, &[done.into()]);
    assembler.bind(differs);
    store(assembler, low, high);
    assembler.bind(done);
}

/// Copies `count` bytes, of which there is at least one, from the last to the first.
pub fn copy<A: Arm>(assembler: &mut Assembler<A>, [left, byte, to, from, count]: [Operand; 5]) {
    let at = |base: Operand| {
        let base = Base::Register(base.register().expect("the table gives a register"));
        Address { index: left.register(), ..Address::new(base, 0) }.into()
    };
    assembler.emit(A::COMMON.mov, A::WORD, &[left, count]);
    let next = start(assembler);
    assembler.emit(A::COMMON.sub, A::WORD, &[left, left, 1.into()]);
    assembler.emit(A::COMMON.ldr, I8, &[byte, at(from)]);
    assembler.emit(A::COMMON.str, I8, &[byte, at(to)]);
    unless_equal(assembler, A::WORD, left, 0.into(), next);
}

/// The operands of a sequence, whose number its row fixes.
pub fn all<const COUNT: usize>(operands: &[Operand]) -> [Operand; COUNT] {
    operands.try_into().expect("the table gives each sequence its operands")
}
