//! Moves an f128 as two doubles, since processors leave each quad instruction to the kernel to emulate.

use cranelift_codegen::ir::types::F64;
use eyot_machine::operand::{Address, Base, Operand};
use eyot_machine::table::Instruction;
use eyot_risc::Risc;
use eyot_risc::operands::{v, value};

use crate::encoding::Encoding;
use crate::table::{VCSEL, VMOV};

type Assembler<'a> = eyot_machine::assembler::Assembler<'a, Encoding>;

/// The half with the sign comes first.
fn halves(quad: Operand) -> [Operand; 2] {
    [0, 2].map(|step| v(value(quad) as usize + step).into())
}

/// `on_sign` is the instruction for the half with the sign. The other half is moved.
pub fn copy(assembler: &mut Assembler, on_sign: &Instruction<Encoding>, to: Operand, from: Operand) {
    let ([to_high, to_low], [high, low]) = (halves(to), halves(from));
    assembler.emit(on_sign, F64, &[to_high, high]);
    if to != from {
        assembler.emit(&VMOV, F64, &[to_low, low]);
    }
}

pub fn choose(assembler: &mut Assembler, condition: Operand, to: Operand, from: Operand) {
    for (to, from) in halves(to).into_iter().zip(halves(from)) {
        assembler.emit(&VCSEL, F64, &[condition, from, to]);
    }
}

/// The address is aligned, so if the second half faults, the first has too.
pub fn access(
    assembler: &mut Assembler,
    transfer: &Instruction<Encoding>,
    quad: Operand,
    mut address: Address,
) {
    let is_direct =
        matches!(address, Address { base: Base::Register(_), index: None, offset: -4096..4088, .. });
    if !is_direct {
        address = Encoding::through_scratch(assembler, address, 0);
    }
    for (half, step) in halves(quad).into_iter().zip([0, 8]) {
        assembler.emit(transfer, F64, &[half, Address { offset: address.offset + step, ..address }.into()]);
    }
}
