//! The reserved registers, and how callee-saved ones are pushed.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F64, F128, I32, I64};
use eyot_machine::assembler::Assembler;
use eyot_machine::operand::{Label, Operand};
use eyot_machine::table::Instruction;
use eyot_neon::{Arm, Framing, Group, conditions};
use eyot_risc::operands::{v, x};
use eyot_risc::{Common, Risc};
use eyot_target::target_lexicon::BinaryFormat;
use regalloc2::{PReg, PRegSet, RegClass};

use crate::encoding::Encoding;
use crate::sve;
use crate::table::*;

pub const PINNED: PReg = x(21);
pub const PLATFORM: PReg = x(18);
/// It shares the number 31 with SP.
pub const ZR: PReg = x(63);

impl Risc for Encoding {
    const WORD: Type = I64;
    const SP: PReg = x(31);
    const FP: PReg = x(29);
    const SCRATCH: PReg = x(16);
    const SPARE: PReg = x(17);
    const NOT_EQUAL: u8 = conditions::NOT_EQUAL;
    const BELOW: u8 = conditions::BELOW;
    const COMMON: Common<Self> = eyot_risc::common!();

    eyot_risc::branches_on_flags!();
}

eyot_neon::exclusive_accesses!();

impl Arm for Encoding {
    const STACK_ALIGNMENT: u32 = 16;
    const LOOP_ALIGNMENT: u32 = 16;
    const LR: PReg = x(30);
    const FRAMING: Framing<Self> = eyot_neon::framing!();

    /// SP must stay aligned, so an odd register is paired with one that is harmless to save and restore.
    fn groups(saved: PRegSet, vector_bytes: u32, format: BinaryFormat) -> Vec<Group> {
        // An unwind code of Windows describes one callee-saved register, or two in a row.
        let pairs_only_neighbours = format == BinaryFormat::Coff && vector_bytes == 8;
        let mut spare_vectors = (if pairs_only_neighbours { 16 } else { 8 }..32).chain(0..8).map(v);
        let spare_vector = spare_vectors.find(|&register| !saved.contains(register));
        let vector = if vector_bytes > 8 { F128 } else { F64 };
        let mut groups = Vec::new();
        for (class, ty, filler) in [(RegClass::Int, I64, Some(ZR)), (RegClass::Float, vector, spare_vector)] {
            let mut registers = saved.into_iter().filter(|saved| saved.class() == class).peekable();
            while let Some(low) = registers.next() {
                let high =
                    registers.next_if(|high| !pairs_only_neighbours || high.hw_enc() == low.hw_enc() + 1);
                let high = high.or(filler).expect("an odd number of registers leaves one spare");
                groups.push(Group { registers: vec![low, high], ty });
            }
        }
        groups
    }

    fn push(assembler: &mut Assembler<Self>, group: &Group) {
        assembler.emit(&PUSH, group.ty, &pair_moving_by(group, -2));
    }

    fn pop(assembler: &mut Assembler<Self>, group: &Group) {
        assembler.emit(&POP, group.ty, &pair_moving_by(group, 2));
    }

    /// Spills use the predicate of the widest vector.
    fn enter_body(assembler: &mut Assembler<Self>, prerequisites: u8, widest: Type) {
        let for_spills = u8::from(widest.bytes() > 16) << sve::predicate(widest.bytes());
        assembler.state.predicates = prerequisites | for_spills;
        sve::set_predicates(assembler);
    }

    fn resume_body(assembler: &mut Assembler<Self>) {
        sve::set_predicates(assembler);
    }

    fn dwarf_numbers(register: PReg) -> std::ops::Range<u16> {
        let number = register.hw_enc() as u16 + if register.class() == RegClass::Int { 0 } else { 64 };
        number..number + u16::from(register != ZR)
    }
}

fn pair_moving_by(group: &Group, registers: i32) -> [Operand; 3] {
    [group.registers[0].into(), group.registers[1].into(), (registers * group.ty.bytes() as i32).into()]
}
