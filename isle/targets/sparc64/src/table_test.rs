//! Checks every row of the instruction tables against LLVM, at each of its types and with varied operands.

use cranelift_codegen::ir::{ExternalName, TrapCode, Type};
use eyot_machine::assembler::Assembler;
use eyot_machine::code::RelocationKind::Elf;
use eyot_machine::operand::{Address, Condition, Operand, Register, SymbolUse};
use eyot_machine::table::{Accepts, Row};
use eyot_risc::operands::{q, v, x};
use eyot_table_check::{Llvm, fitting, here, samples};
use object::elf::{R_SPARC_LO10, R_SPARC_PC22, R_SPARC_TLS_GD_ADD, R_SPARC_WPLT30};
use regalloc2::RegClass;

use crate::encoding::Encoding;
use crate::table::ALL;

fn address(sample: usize) -> Address {
    let plain = Address::at(x([14, 30, 9][sample % 3]), 0);
    match [0, 8, -4096, 4095].get(sample % 5) {
        Some(&offset) => Address { offset, ..plain },
        None => Address { index: Some(Register::Physical(x(2 + sample % 30))), ..plain },
    }
}

fn operands(
    row: &Row<Encoding>,
    _: Type,
    sample: usize,
    assembler: &mut Assembler<Encoding>,
) -> Vec<Operand> {
    let Encoding::Word(word) = row.encoding else { unreachable!() };
    let places = word.places().chain([b' ']).zip(row.slots).enumerate();
    let operands = places.map(|(position, (place, slot))| {
        let number = sample * 7 + position;
        match slot.kind.accepts {
            Accepts::Flexible(..) if place == b'<' && sample % 2 == 1 => (sample as i64 % 32).into(),
            Accepts::Flexible(_, fits) if sample % 2 == 1 => fitting(fits, 64, sample / 2).into(),
            Accepts::Register(RegClass::Int) | Accepts::Flexible(..) => x(1 + number % 31).into(),
            Accepts::Register(RegClass::Float) => v(number % 16 * 2).into(),
            Accepts::Register(RegClass::Vector) => q(number % 16 * 4).into(),
            Accepts::Immediate(fits) => fitting(fits, 64, sample).into(),
            Accepts::Memory => address(sample).into(),
            Accepts::Condition => Condition::new(((sample % 3) << 4 | (2 + sample % 14)) as u8).into(),
            Accepts::Label => here(assembler).into(),
            Accepts::Symbol => {
                let r_type =
                    [R_SPARC_WPLT30, R_SPARC_PC22, R_SPARC_LO10, R_SPARC_TLS_GD_ADD][row.slots.len() - 1];
                assembler
                    .pool
                    .symbol(SymbolUse { name: ExternalName::testcase("far"), kind: Elf(r_type), offset: 0 })
                    .into()
            }
            _ => TrapCode::INTEGER_OVERFLOW.into(),
        }
    });
    operands.collect()
}

#[test]
fn every_row_agrees_with_llvm() {
    if let Some(llvm) = Llvm::find(&["--triple=sparcv9", "--mcpu=niagara4"]) {
        llvm.expect_same_bytes(samples(ALL, operands));
    }
}
