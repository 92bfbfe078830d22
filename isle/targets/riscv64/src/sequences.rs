//! Pseudo-instructions, which expand to other rows after register allocation.

use cranelift_codegen::binemit::Reloc::*;
use cranelift_codegen::ir::types::{I64, INVALID};
use cranelift_codegen::ir::{ExternalName, LibCall, Type};
use eyot_machine::code::RelocationKind::Cranelift;
use eyot_machine::operand::{Address, Base, Condition, Operand, Symbol, SymbolUse};
use eyot_risc::Risc;
use eyot_risc::loops::{self, all, unless_equal};

use crate::branches::{EQUAL, LESS};
use crate::configuration;
use crate::constants::{self, high_part, load_nearby};
use crate::encode::is_immediate;
use crate::encoding::{Assembler, Encoding, Sequence};
use crate::registers::{SCRATCH, SPARE, ZERO};
use crate::table::*;
use crate::vector_memory::Access;

/// The rounding mode of a conversion to an integer, and the code of a signed 64-bit one.
const TOWARD_ZERO: Operand = Operand::Immediate(1);
const LONG: Operand = Operand::Immediate(2);

pub fn emit(assembler: &mut Assembler, sequence: Sequence, ty: Type, operands: &[Operand]) {
    use Operand::{Immediate, Memory};
    match (sequence, operands) {
        (Sequence::Constant, &[result, Immediate(bits)]) => constants::integer(assembler, ty, result, bits),
        (Sequence::FloatConstant, &[result, Immediate(bits)]) => {
            constants::float(assembler, ty, result, bits)
        }
        (Sequence::VectorConstant, &[result, Immediate(bits)]) => {
            constants::integer(assembler, ty, SCRATCH, bits);
            assembler.emit(&VSPLAT, ty, &[result, SCRATCH]);
        }
        (Sequence::Move, _) => assembler.emit(&MOV, I64, operands),
        (Sequence::AddressOf, &[result, Memory(address)]) => address_of(assembler, result, address),
        (Sequence::SymbolAddress, &[result, Operand::Symbol(symbol)]) => {
            symbol_address(assembler, result, symbol)
        }
        (Sequence::TlsAddress, &[result, Operand::Symbol(symbol)]) => tls_address(assembler, result, symbol),
        (Sequence::CopyLoop, _) => loops::copy(assembler, all(operands)),
        (Sequence::KeepIf, _) => keep_if(assembler, ty, all(operands)),
        (Sequence::CompareAndSwap, _) => compare_and_swap(assembler, ty, all(operands)),
        (Sequence::Saturate, _) => saturate(assembler, ty, all(operands)),
        (Sequence::Extreme, _) => extreme(assembler, ty, all(operands)),
        (Sequence::Round, _) => round(assembler, ty, all(operands)),
        (
            Sequence::VectorLoad | Sequence::VectorStore,
            &[register, Memory(address), Immediate(alignment)],
        ) => {
            let instruction =
                if let Sequence::VectorLoad = sequence { &LOAD_ELEMENTS } else { &STORE_ELEMENTS };
            Access { instruction, register, address, bytes: ty.bytes() }.emit(assembler, alignment as u32);
        }
        // Whatever the register holds, subtracting it from itself leaves only the borrow.
        (Sequence::MaskLanes, &[result, mask]) => {
            assembler.emit(&VSUB_BORROW, ty, &[result, result, result, mask])
        }
        (Sequence::ConvertRounding, &[result, x, rounding]) => {
            assembler.emit(&SWAP_ROUNDING, INVALID, &[SCRATCH, rounding]);
            assembler.emit(&VROUND_TO_INTEGER, ty, &[true.into(), result, x]);
            assembler.emit(&SET_ROUNDING, INVALID, &[SCRATCH]);
        }
        _ => unreachable!("the table gives each sequence its operands"),
    }
}

/// An indexed address has no offset.
fn address_of(assembler: &mut Assembler, result: Operand, address: Address) {
    match (address.base, address.index, i64::from(address.offset)) {
        (Base::Label(label), ..) => {
            add_nearby(assembler, result, label.into());
            let base = Base::Register(result.register().expect("the table says so"));
            address_of(assembler, result, Address { base, ..address });
        }
        (Base::Register(base), None, 0) if result == Operand::Register(base) => {}
        (Base::Register(base), None, 0) => assembler.emit(&MOV, I64, &[result, Operand::Register(base)]),
        (Base::Register(base), index, offset) => {
            let rest = match index {
                Some(index) => Operand::Register(index),
                None if is_immediate(offset) => offset.into(),
                None => {
                    constants::integer(assembler, I64, SCRATCH, offset);
                    SCRATCH
                }
            };
            assembler.emit(&ADD, I64, &[result, Operand::Register(base), rest]);
        }
        _ => unreachable!("the frame has been placed"),
    }
}

fn add_nearby(assembler: &mut Assembler, result: Operand, target: Operand) {
    let high = high_part(assembler, result, target);
    assembler.emit(&ADD_LOW, INVALID, &[result, result, high.into()]);
}

fn symbol_address(assembler: &mut Assembler, result: Operand, symbol: Symbol) {
    match assembler.pool[symbol].kind {
        Cranelift(RiscvPCRelHi20) => add_nearby(assembler, result, symbol.into()),
        Cranelift(RiscvGotHi20) => load_nearby(assembler, I64, result, result, symbol.into()),
        _ => {
            let literal = assembler.pool.address_of(symbol);
            load_nearby(assembler, I64, result, result, literal.into());
        }
    }
}

/// ELF's general-dynamic TLS sequence.
fn tls_address(assembler: &mut Assembler, result: Operand, variable: Symbol) {
    add_nearby(assembler, result, variable.into());
    let name = ExternalName::LibCall(LibCall::ElfTlsGetAddr);
    let resolver = assembler.pool.symbol(SymbolUse { name, kind: RiscvCallPlt.into(), offset: 0 });
    assembler.emit(&CALL_TO, INVALID, &[resolver.into()]);
}

/// Emits `body`, which is skipped if the condition holds.
fn unless(assembler: &mut Assembler, code: u8, compared: [Operand; 2], body: impl FnOnce(&mut Assembler)) {
    let done = assembler.pool.label();
    Encoding::branch_if(assembler, code, I64, compared, done);
    body(assembler);
    assembler.bind(done);
}

/// A branch over one move, which cores with short-forward-branch fusion run as a conditional move.
fn keep_if(assembler: &mut Assembler, ty: Type, [condition, x, y, kept, other]: [Operand; 5]) {
    let Operand::Condition(Condition { code, .. }) = condition else { unreachable!("the table says so") };
    let copy = match ty {
        _ if ty.is_int() => &MOV,
        _ if ty.is_float() => &FLOAT_MOVE,
        _ => {
            // The move's own demand must be met on both paths.
            configuration::require(assembler, |_| true);
            configuration::whole_move(assembler.state.extensions, ty.bytes())
        }
    };
    unless(assembler, code, [x, y], |assembler| assembler.emit(copy, ty, &[kept, other]));
}

/// The loop is one for which the ISA guarantees progress. `expected` is sign-extended, as the load's result is.
fn compare_and_swap(assembler: &mut Assembler, ty: Type, [old, memory, expected, new]: [Operand; 4]) {
    let retry = assembler.mark();
    assembler.emit(&LOAD_RESERVED, ty, &[old, memory]);
    unless(assembler, Encoding::NOT_EQUAL, [old, expected], |assembler| {
        assembler.emit(&STORE_CONDITIONAL, ty, &[SPARE, new, memory]);
        unless_equal(assembler, I64, SPARE, ZERO, retry);
    });
}

/// The instruction saturates, but converts NaN to the maximum. For a NaN, the comparison leaves the 0 that CLIF wants.
fn saturate(assembler: &mut Assembler, ty: Type, [result, x, integer]: [Operand; 3]) {
    assembler.emit(&FLOAT_EQUAL, ty, &[result, x, x]);
    unless(assembler, EQUAL, [result, ZERO], |assembler| {
        assembler.emit(&TO_INT, ty, &[integer, result, x, TOWARD_ZERO]);
    });
}

/// The instructions ignore a single NaN. The sum of the operands is then the canonical NaN.
fn extreme(assembler: &mut Assembler, ty: Type, [result, x, y, is_maximum]: [Operand; 4]) {
    assembler.emit(&FLOAT_EQUAL, ty, &[SCRATCH, x, x]);
    assembler.emit(&FLOAT_EQUAL, ty, &[SPARE, y, y]);
    assembler.emit(&AND_BITS, I64, &[SCRATCH, SCRATCH, SPARE]);
    assembler.emit(&EXTREME_NUMBER, ty, &[is_maximum, result, x, y]);
    unless(assembler, Encoding::NOT_EQUAL, [SCRATCH, ZERO], |assembler| {
        assembler.emit(&FLOAT_ADD, ty, &[result, x, y])
    });
}

/// Rounds through a 64-bit integer. If the top two bits of that differ, `x` is an integer already, or is a NaN, which
/// `fmax` makes canonical.
fn round(assembler: &mut Assembler, ty: Type, [result, x, rounding]: [Operand; 3]) {
    assembler.emit(&TO_INT, ty, &[LONG, SCRATCH, x, rounding]);
    assembler.emit(&EXTREME_NUMBER, ty, &[true.into(), result, x, x]);
    assembler.emit(&LSL, I64, &[SPARE, SCRATCH, 1.into()]);
    assembler.emit(&EOR, I64, &[SPARE, SPARE, SCRATCH]);
    unless(assembler, LESS, [SPARE, ZERO], |assembler| {
        assembler.emit(&FROM_INT, ty, &[LONG, result, SCRATCH]);
        assembler.emit(&FLOAT_COPY_SIGN, ty, &[result, result, x]);
    });
}
