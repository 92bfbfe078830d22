//! The reserved registers, and how callee-saved ones are pushed. A vector register's number is that of a Q register.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F128, I32, INVALID};
use eyot_machine::assembler::Assembler;
use eyot_machine::operand::{Label, Operand};
use eyot_machine::table::Instruction;
use eyot_neon::{Arm, Framing, Group, conditions};
use eyot_risc::operands::x;
use eyot_risc::{Common, Risc};
use eyot_target::target_lexicon::BinaryFormat;
use regalloc2::{PReg, PRegSet, RegClass};

use crate::encoding::Encoding;
use crate::table::*;

pub const PINNED: PReg = x(9);
pub const PC: PReg = x(15);

impl Risc for Encoding {
    const WORD: Type = I32;
    const SP: PReg = x(13);
    const FP: PReg = x(11);
    const SCRATCH: PReg = x(12);
    const SPARE: PReg = x(12);
    const NOT_EQUAL: u8 = conditions::NOT_EQUAL;
    const BELOW: u8 = conditions::BELOW;
    const COMMON: Common<Self> = eyot_risc::common!();

    eyot_risc::branches_on_flags!();
}

eyot_neon::exclusive_accesses!();

impl Arm for Encoding {
    const STACK_ALIGNMENT: u32 = 8;
    const LOOP_ALIGNMENT: u32 = 4;
    const LR: PReg = x(14);
    const FRAMING: Framing<Self> = eyot_neon::framing!();

    fn groups(saved: PRegSet, _: u32, _: BinaryFormat) -> Vec<Group> {
        let (general, vectors): (Vec<_>, Vec<_>) =
            saved.into_iter().partition(|saved| saved.class() == RegClass::Int);
        let general = (!general.is_empty()).then_some(Group { registers: general, ty: I32 });
        general
            .into_iter()
            .chain(vectors.into_iter().map(|saved| Group { registers: vec![saved], ty: F128 }))
            .collect()
    }

    fn push(assembler: &mut Assembler<Self>, group: &Group) {
        transfer(assembler, group, &PUSH, &VPUSH);
    }

    fn pop(assembler: &mut Assembler<Self>, group: &Group) {
        transfer(assembler, group, &POP, &VPOP);
    }

    fn dwarf_numbers(register: PReg) -> std::ops::Range<u16> {
        match (register.class(), register.hw_enc() as u16) {
            (RegClass::Int, number) => number..number + 1,
            (_, number) => 256 + 2 * number..258 + 2 * number,
        }
    }
}

fn transfer(
    assembler: &mut Assembler<Encoding>,
    group: &Group,
    general: &Instruction<Encoding>,
    vector: &Instruction<Encoding>,
) {
    let list: u32 = group.registers.iter().map(|register| 1 << register.hw_enc()).sum();
    match group.ty {
        I32 => assembler.emit(general, INVALID, &[list.into()]),
        _ => assembler.emit(vector, INVALID, &[group.registers[0].into()]),
    }
}
