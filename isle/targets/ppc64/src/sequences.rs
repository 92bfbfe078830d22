//! Pseudo-instructions, which expand to other rows after register allocation.

use cranelift_codegen::ir::types::{I8, I64, INVALID};
use cranelift_codegen::ir::{ExternalName, LibCall, Type};
use eyot_machine::code::RelocationKind::Elf;
use eyot_machine::operand::{Address, Base, Condition, Operand, Symbol, SymbolUse};
use eyot_risc::{exclusive, loops};
use object::elf::*;

use crate::encoding::{Encoding, Sequence};
use crate::registers::{R0, TOC};
use crate::table::*;

type Assembler<'a> = eyot_machine::assembler::Assembler<'a, Encoding>;

pub fn emit(assembler: &mut Assembler, sequence: Sequence, ty: Type, operands: &[Operand]) {
    match (sequence, operands) {
        (Sequence::Constant, &[result, Operand::Immediate(number)]) => {
            constant(assembler, result, if ty == I64 { number } else { (number as i32).into() })
        }
        (Sequence::Move, _) => assembler.emit(&MOV, I64, operands),
        (Sequence::Choice, &[result, Operand::Condition(condition), x, y]) => {
            choice(assembler, result, condition, x, y)
        }
        (Sequence::SignedByte, &[result, _]) => {
            assembler.emit(&LDR, I8, operands);
            assembler.emit(&SXT, I8, &[result, result]);
        }
        (Sequence::Jump, _) => {
            assembler.emit(&TO_COUNT, INVALID, operands);
            assembler.emit(&BCTR, INVALID, &[]);
        }
        (Sequence::AddressOf, &[result, Operand::Memory(address)]) => address_of(assembler, result, address),
        (Sequence::SymbolAddress, &[result, Operand::Symbol(symbol)]) => {
            symbol_address(assembler, result, symbol)
        }
        (Sequence::TlsAddress, &[result, Operand::Symbol(symbol)]) => tls_address(assembler, result, symbol),
        (Sequence::CopyLoop, _) => loops::copy(assembler, loops::all(operands)),
        (Sequence::LoadPair, [_low, high_and_address @ ..]) => {
            assembler.emit(&LOAD_QUAD, INVALID, high_and_address)
        }
        (Sequence::ReservePair, [_low, high_and_address @ ..]) => {
            assembler.emit(&LOAD_QUAD_EXCLUSIVE, INVALID, high_and_address)
        }
        (Sequence::Update, _) => exclusive::update(assembler, ty, loops::all(operands)),
        (Sequence::Swap, _) => exclusive::swap(assembler, ty, loops::all(operands)),
        (Sequence::SwapPair, _) => exclusive::swap_pair(assembler, loops::all(operands)),
        _ => unreachable!("the table gives each sequence its operands"),
    }
}

/// A number wider than 32 bits is a 32-bit one shifted left, with any remaining halfwords ORed in.
fn constant(assembler: &mut Assembler, result: Operand, number: i64) {
    let is_word = |number| i32::try_from(number).is_ok();
    let mut rest = number & 0xffff;
    if i16::try_from(number).is_ok() {
        return assembler.emit(&LI, INVALID, &[result, number.into()]);
    } else if is_word(number) {
        assembler.emit(&LIS, INVALID, &[result, (number >> 16).into()]);
    } else {
        let zeros = number.trailing_zeros();
        let shift = if is_word(number >> zeros) { zeros } else { 32 };
        constant(assembler, result, number >> shift);
        if number >> shift != 0 {
            assembler.emit(&LSL, I64, &[result, result, shift.into()]);
        }
        rest = number & !(-1 << shift);
    }
    if rest >> 16 != 0 {
        assembler.emit(&OR_HIGH, INVALID, &[result, result, (rest >> 16).into()]);
    }
    if rest & 0xffff != 0 {
        assembler.emit(&ORR, I64, &[result, result, (rest & 0xffff).into()]);
    }
}

/// `isel` tests only for a set bit, and only its first choice reads R0 as zero.
fn choice(assembler: &mut Assembler, result: Operand, condition: Condition, x: Operand, y: Operand) {
    let (if_set, if_clear) = if condition.code & 1 == 0 { (x, y) } else { (y, x) };
    if if_clear == R0.into() {
        assembler.emit(&LI, INVALID, &[if_clear, 0.into()]);
    }
    assembler.emit(&ISEL, INVALID, &[result, if_set, if_clear, condition.into()]);
}

/// An indexed address has no offset.
fn address_of(assembler: &mut Assembler, result: Operand, address: Address) {
    let mut base = match address.base {
        Base::Register(base) => Operand::Register(base),
        Base::Label(label) => {
            assembler.emit(&ADD_HIGH, INVALID, &[result, TOC.into(), label.into()]);
            assembler.emit(&ADD_LOW, INVALID, &[result, result, label.into()]);
            result
        }
        _ => unreachable!("the frame has been placed"),
    };
    if let Some(index) = address.index {
        return assembler.emit(&ADD, I64, &[result, base, Operand::Register(index)]);
    }
    let low = i64::from(address.offset as i16);
    let mut high = (i64::from(address.offset) - low) >> 16;
    while high != 0 {
        let part = high.min(i16::MAX.into());
        assembler.emit(&ADD_HIGH, INVALID, &[result, base, part.into()]);
        (base, high) = (result, high - part);
    }
    if low != 0 || base != result {
        assembler.emit(&ADD, I64, &[result, base, low.into()]);
    }
}

fn symbol_address(assembler: &mut Assembler, result: Operand, symbol: Symbol) {
    assembler.emit(&ADD_HIGH, INVALID, &[result, TOC.into(), symbol.into()]);
    let r_type = match assembler.pool[symbol].kind {
        Elf(R_PPC64_GOT16_HA) => R_PPC64_GOT16_LO_DS,
        Elf(R_PPC64_TOC16_HA) => R_PPC64_TOC16_LO,
        _ => R_PPC64_GOT_TLSGD16_LO,
    };
    let low = assembler.rekind(symbol, Elf(r_type)).into();
    match r_type {
        R_PPC64_GOT16_LO_DS => assembler.emit(&LOAD_LOW, INVALID, &[result, low, result]),
        _ => assembler.emit(&ADD_LOW, INVALID, &[result, result, low]),
    }
}

/// ELF's general-dynamic TLS sequence, which linkers recognise and may relax.
fn tls_address(assembler: &mut Assembler, result: Operand, variable: Symbol) {
    symbol_address(assembler, result, variable);
    let mark = assembler.rekind(variable, Elf(R_PPC64_TLSGD));
    let name = ExternalName::LibCall(LibCall::ElfTlsGetAddr);
    let resolver = assembler.pool.symbol(SymbolUse { name, kind: Elf(R_PPC64_REL24), offset: 0 });
    assembler.emit(&BL_RESOLVER, INVALID, &[resolver.into(), mark.into()]);
    assembler.emit(&NO_OPERATION, INVALID, &[]);
}
