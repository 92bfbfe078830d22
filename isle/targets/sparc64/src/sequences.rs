//! Pseudo-instructions, which expand to other rows after register allocation.

use cranelift_codegen::ir::types::{I32, I64, INVALID};
use cranelift_codegen::ir::{ExternalName, KnownSymbol, Type};
use eyot_machine::code::RelocationKind::Elf;
use eyot_machine::operand::{Address, Base, Operand, Symbol, SymbolUse};
use eyot_risc::{Risc, loops};
use object::elf::*;

use crate::encoding::{Encoding, Sequence};
use crate::table::*;
use crate::{delay, quads};

type Assembler<'a> = eyot_machine::assembler::Assembler<'a, Encoding>;

const SCRATCH: Operand = Operand::physical(Encoding::SCRATCH);
const SPARE: Operand = Operand::physical(Encoding::SPARE);

pub fn emit(assembler: &mut Assembler, sequence: Sequence, ty: Type, operands: &[Operand]) {
    match (sequence, operands) {
        (Sequence::Jump, [Operand::Label(_)]) => delay::branch(assembler, &BRANCH_ALWAYS, operands),
        (Sequence::Jump, _) => delay::branch(assembler, &JUMP_TO, operands),
        (Sequence::Branch, [_, _]) => delay::branch(assembler, &BRANCH_FLAGS, operands),
        (Sequence::Branch, _) => delay::branch(assembler, &BRANCH_ZERO, operands),
        (Sequence::Constant, &[result, Operand::Immediate(number)]) => {
            constant(assembler, result, if ty == I64 { number } else { (number as i32).into() })
        }
        (Sequence::Move, _) => assembler.emit(&MOV, I64, operands),
        (Sequence::AddressOf, &[result, Operand::Memory(address)]) => address_of(assembler, result, address),
        (Sequence::SymbolAddress, &[result, Operand::Symbol(symbol)]) => {
            symbol_address(assembler, result, symbol)
        }
        (Sequence::TlsAddress, &[result, Operand::Symbol(symbol)]) => tls_address(assembler, result, symbol),
        (Sequence::CopyLoop, _) => loops::copy(assembler, loops::all(operands)),
        (Sequence::QuadMove, &[from, to]) => quads::copy(assembler, &VMOV, to, from),
        (Sequence::QuadNegate, &[from, to]) => quads::copy(assembler, &VNEG, to, from),
        (Sequence::QuadMagnitude, &[from, to]) => quads::copy(assembler, &VABS, to, from),
        (Sequence::QuadChoice, &[condition, from, to]) => quads::choose(assembler, condition, to, from),
        (Sequence::QuadLoad, &[Operand::Memory(address), quad]) => {
            quads::access(assembler, &VLOAD, quad, address)
        }
        (Sequence::QuadStore, &[quad, Operand::Memory(address)]) => {
            quads::access(assembler, &VSTORE, quad, address)
        }
        _ => unreachable!("the table gives each sequence its operands"),
    }
}

/// Only a number of more than 32 bits uses the scratch register.
fn constant(assembler: &mut Assembler, result: Operand, number: i64) {
    let is_word = |number: i64| matches!(number >> 32, 0 | -1);
    let (sign, zeros) = (number >> 63, number.trailing_zeros());
    if MOV.takes_immediate(I64, number) {
        assembler.emit(&MOV, I64, &[result, number.into()]);
    } else if is_word(number) {
        assembler.emit(&SETHI, INVALID, &[result, ((number ^ sign) >> 10).into()]);
        let low = number & 0x3ff | sign << 10;
        if low != 0 {
            assembler.emit(&EOR, I64, &[result, result, low.into()]);
        }
    } else if is_word(number >> zeros) {
        constant(assembler, result, number >> zeros);
        assembler.emit(&LSL, I64, &[result, result, zeros.into()]);
    } else {
        constant(assembler, result, number >> 32);
        assembler.emit(&LSL, I64, &[result, result, 32.into()]);
        let low = second_operand(assembler, number & 0xffff_ffff);
        assembler.emit(&ORR, I64, &[result, result, low]);
    }
}

/// A number of 32 bits as an immediate, or else in the scratch register.
pub fn second_operand(assembler: &mut Assembler, number: i64) -> Operand {
    if MOV.takes_immediate(I64, number) {
        return number.into();
    }
    constant(assembler, SCRATCH, number);
    SCRATCH
}

/// An indexed address has no offset.
fn address_of(assembler: &mut Assembler, result: Operand, address: Address) {
    match (address.base, address.index) {
        (Base::Label(label), _) => {
            assembler.emit(&READ_PC, INVALID, &[result]);
            assembler.emit(&ADD_DISTANCE, INVALID, &[result, result, label.into()]);
            let base = Base::Register(result.register().expect("the table says so"));
            address_of(assembler, result, Address { base, ..address });
        }
        (Base::Register(base), None) if address.offset == 0 && result == Operand::Register(base) => {}
        (Base::Register(base), index) => {
            let rest =
                index.map_or_else(|| second_operand(assembler, address.offset.into()), Operand::Register);
            assembler.emit(&ADD, I64, &[result, Operand::Register(base), rest]);
        }
        _ => unreachable!("the frame has been placed"),
    }
}

/// Sets the upper 22 bits of a word by one relocation, and adds the rest by another.
fn word_of(assembler: &mut Assembler, result: Operand, symbol: SymbolUse, low_type: u32, low_offset: i64) {
    let low =
        SymbolUse { kind: Elf(low_type), offset: symbol.offset.wrapping_add(low_offset), ..symbol.clone() };
    let [high, low] = [symbol, low].map(|part| assembler.pool.symbol(part).into());
    assembler.emit(&SETHI, INVALID, &[result, high]);
    assembler.emit(&ADD_LOW, INVALID, &[result, result, low]);
}

/// A PC-relative address. Each relocation counts from its own instruction, and `rd %pc` is one before the first.
fn nearby(assembler: &mut Assembler, result: Operand, name: ExternalName, offset: i64) {
    assembler.emit(&READ_PC, INVALID, &[SCRATCH]);
    let symbol = SymbolUse { name, kind: Elf(R_SPARC_PC22), offset: offset.wrapping_add(4) };
    word_of(assembler, result, symbol, R_SPARC_PC10, 4);
    assembler.emit(&ASR, I32, &[result, result, 0.into()]);
    assembler.emit(&ADD, I64, &[result, result, SCRATCH]);
}

/// Puts the GOT's address in the spare register, and the offset of the symbol's GOT entry in `result`.
fn table_entry(assembler: &mut Assembler, result: Operand, symbol: Symbol, low_type: u32) {
    nearby(assembler, SPARE, ExternalName::KnownSymbol(KnownSymbol::ElfGlobalOffsetTable), 0);
    word_of(assembler, result, assembler.pool[symbol].clone(), low_type, 0);
}

fn symbol_address(assembler: &mut Assembler, result: Operand, symbol: Symbol) {
    let own = assembler.pool[symbol].clone();
    match own.kind {
        Elf(R_SPARC_PC22) => nearby(assembler, result, own.name, own.offset),
        Elf(R_SPARC_GOT22) => {
            table_entry(assembler, result, symbol, R_SPARC_GOT10);
            let entry = Address { index: result.register(), ..Address::at(Encoding::SPARE, 0) };
            assembler.emit(&LDR, I64, &[result, entry.into()]);
        }
        _ => {
            word_of(assembler, SCRATCH, own.clone(), R_SPARC_HM10, 0);
            word_of(assembler, result, SymbolUse { kind: Elf(R_SPARC_LM22), ..own }, R_SPARC_LO10, 0);
            assembler.emit(&LSL, I64, &[SCRATCH, SCRATCH, 32.into()]);
            assembler.emit(&ORR, I64, &[result, result, SCRATCH]);
        }
    }
}

/// ELF's general-dynamic TLS sequence, which linkers recognise and may relax.
fn tls_address(assembler: &mut Assembler, result: Operand, variable: Symbol) {
    table_entry(assembler, result, variable, R_SPARC_TLS_GD_LO10);
    let [add, call] =
        [R_SPARC_TLS_GD_ADD, R_SPARC_TLS_GD_CALL].map(|r_type| assembler.rekind(variable, Elf(r_type)));
    assembler.emit(&ADD_MARKED, INVALID, &[SPARE, result, result, add.into()]);
    delay::branch(assembler, &CALL_TO, &[call.into()]);
}
