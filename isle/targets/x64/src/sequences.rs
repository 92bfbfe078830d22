//! Pseudo-instructions, which expand to other rows after register allocation.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::types::{F32X4, I32, I32X4, I32X8, I64, INVALID};
use cranelift_codegen::ir::{AtomicRmwOp, ExternalName, LibCall, Type};
use eyot_machine::assembler::Assembler;
use eyot_machine::code::RelocationKind::Cranelift;
use eyot_machine::operand::{Address, Base, Condition, Operand, Symbol, SymbolUse};

use crate::encoding::{Encoding, Sequence};
use crate::registers::{ABOVE, BELOW, GREATER, LESS, NOT_EQUAL, RDI};
use crate::table::*;

pub fn emit(assembler: &mut Assembler<Encoding>, sequence: Sequence, ty: Type, operands: &[Operand]) {
    match (sequence, operands) {
        (Sequence::Zero, &[result]) if assembler.flags_are_live => {
            assembler.emit(&MOV_CONSTANT, INVALID, &[result, 0.into()]);
        }
        (Sequence::Zero, &[result]) => assembler.emit(&XOR_BITS, I32, &[result; 2]),
        (Sequence::VectorZero, &[result]) => assembler.emit(&VXOR, F32X4, &[result; 3]),
        (Sequence::VectorOnes, &[result]) => {
            assembler.emit(&VPCMPEQ, if ty.bits() > 128 { I32X8 } else { I32X4 }, &[result; 3]);
        }
        (Sequence::Sum, &[result, y]) => sum(assembler, ty, result, result, y),
        (Sequence::Sum, &[result, x, y]) => sum(assembler, ty, result, x, y),
        // `ror` is shorter. `rorx` saves a move, and writes its result even if the amount is zero.
        (Sequence::Rotate, &[result, x, amount]) if result == x && amount != 0.into() => {
            assembler.emit(&ROR, ty, &[result, amount])
        }
        (Sequence::Rotate, _) => assembler.emit(&RORX, ty, operands),
        (Sequence::VectorMoveIf, &[Operand::Condition(condition), result, source]) => {
            let skip = assembler.pool.label();
            assembler.emit(&JCC, INVALID, &[condition.negated().into(), skip.into()]);
            assembler.emit(&VMOVAPS, ty, &[result, source]);
            assembler.bind(skip);
        }
        (Sequence::AtomicUpdate, &[old, new, memory, x, Operand::Immediate(operation)]) => {
            atomic_update(assembler, ty, AtomicRmwOp::all()[operation as usize], [old, new, memory, x]);
        }
        (Sequence::TlsAddress, &[_, Operand::Symbol(variable)]) => match assembler.pool[variable].kind {
            Cranelift(Reloc::MachOX86_64Tlv) => macho_tls_address(assembler, variable),
            _ => elf_tls_address(assembler, variable),
        },
        _ => unreachable!("the table gives each sequence its operands"),
    }
}

/// `add` if the result has the register of an operand, and otherwise `lea`, which saves a move.
fn sum(assembler: &mut Assembler<Encoding>, ty: Type, result: Operand, x: Operand, y: Operand) {
    let address = match (x, y) {
        _ if result == x => return assembler.emit(&ADD, ty, &[result, y]),
        _ if result == y => return assembler.emit(&ADD, ty, &[result, x]),
        (Operand::Register(x), Operand::Register(y)) => {
            Address { index: Some(y), ..Address::new(Base::Register(x), 0) }
        }
        (Operand::Register(x), Operand::Immediate(y)) => Address::new(Base::Register(x), y as i32),
        (Operand::Memory(_), other) | (other, Operand::Memory(_)) => {
            assembler.emit(&MOV, ty, &[result, if other == x { y } else { x }]);
            return assembler.emit(&ADD, ty, &[result, other]);
        }
        _ => unreachable!("the table gives a sum a register, and a register or an immediate"),
    };
    assembler.emit(&LEA, ty, &[result, address.into()]);
}

/// A compare-and-swap loop. `old` is RAX, which a failed swap reloads.
fn atomic_update(
    assembler: &mut Assembler<Encoding>,
    ty: Type,
    operation: AtomicRmwOp,
    operands: [Operand; 4],
) {
    let [old, new, memory, x] = operands;
    assembler.emit(if ty == I64 { &MOV } else { &MOVZX }, ty, &[old, memory]);
    let retry = assembler.mark();
    assembler.emit(&MOV, ty, &[new, old]);
    let mut take_x_if = |code| {
        assembler.emit(&CMP, ty, &[x, old]);
        assembler.emit(&CMOV, ty, &[Condition::new(code).into(), new, x]);
    };
    match operation {
        AtomicRmwOp::Smin => take_x_if(LESS),
        AtomicRmwOp::Smax => take_x_if(GREATER),
        AtomicRmwOp::Umin => take_x_if(BELOW),
        AtomicRmwOp::Umax => take_x_if(ABOVE),
        AtomicRmwOp::Or => assembler.emit(&OR_BITS, ty, &[new, x]),
        AtomicRmwOp::Xor => assembler.emit(&XOR_BITS, ty, &[new, x]),
        AtomicRmwOp::And | AtomicRmwOp::Nand => assembler.emit(&AND_BITS, ty, &[new, x]),
        AtomicRmwOp::Add | AtomicRmwOp::Sub | AtomicRmwOp::Xchg => unreachable!("{operation} needs no loop"),
    }
    if operation == AtomicRmwOp::Nand {
        assembler.emit(&NOT, ty, &[new]);
    }
    assembler.emit(&CMPXCHG, ty, &[memory, new, old]);
    assembler.emit(&JCC, INVALID, &[Condition::new(NOT_EQUAL).into(), retry.into()]);
}

/// ELF's general-dynamic TLS sequence. Linkers relax only these exact bytes, including the redundant prefixes.
fn elf_tls_address(assembler: &mut Assembler<Encoding>, variable: Symbol) {
    let name = ExternalName::LibCall(LibCall::ElfTlsGetAddr);
    let resolver = assembler.pool.symbol(SymbolUse { name, kind: Reloc::X86CallPLTRel4.into(), offset: 0 });
    assembler.data(&[0x66]);
    assembler.emit(&LEA, I64, &[RDI.into(), Address::new(Base::Symbol(variable), 0).into()]);
    assembler.data(&[0x66, 0x66, 0x48]);
    assembler.emit(&CALL_TO, INVALID, &[resolver.into()]);
}

/// Calls the function at the start of the variable's descriptor.
fn macho_tls_address(assembler: &mut Assembler<Encoding>, variable: Symbol) {
    assembler.emit(&MOV, I64, &[RDI.into(), Address::new(Base::Symbol(variable), 0).into()]);
    assembler.emit(&CALL_TO, INVALID, &[Address::at(RDI, 0).into()]);
}
