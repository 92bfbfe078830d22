//! Loops that the register allocator sees as one instruction.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::I8;
use eyot_machine::assembler::Assembler;
use eyot_machine::operand::{Address, Base, Label, Operand};

use crate::Risc;

pub fn unless_equal<A: Risc>(assembler: &mut Assembler<A>, ty: Type, x: Operand, y: Operand, target: Label) {
    A::branch_if(assembler, A::NOT_EQUAL, ty, [x, y], target);
}

/// Copies `count` bytes, of which there is at least one, from the last to the first.
pub fn copy<A: Risc>(assembler: &mut Assembler<A>, [left, byte, to, from, count]: [Operand; 5]) {
    let at = |base: Operand| {
        let base = Base::Register(base.register().expect("the table gives a register"));
        Address { index: left.register(), ..Address::new(base, 0) }.into()
    };
    assembler.emit(A::COMMON.mov, A::WORD, &[left, count]);
    let next = assembler.mark();
    assembler.emit(A::COMMON.sub, A::WORD, &[left, left, 1.into()]);
    assembler.emit(A::COMMON.ldr, I8, &[byte, at(from)]);
    assembler.emit(A::COMMON.str, I8, &[byte, at(to)]);
    unless_equal(assembler, A::WORD, left, 0.into(), next);
}

/// The operands of a sequence, whose number its row fixes.
pub fn all<const COUNT: usize>(operands: &[Operand]) -> [Operand; COUNT] {
    operands.try_into().expect("the table gives each sequence its operands")
}
