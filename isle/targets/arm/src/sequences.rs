//! Pseudo-instructions, which expand to other rows after register allocation.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::types::{F64, I32, INVALID};
use cranelift_codegen::ir::{ExternalName, LibCall, Type};
use eyot_machine::code::RelocationKind::{Cranelift, Elf};
use eyot_machine::operand::{Address, Base, Operand, Symbol, SymbolUse};
use eyot_machine::table::Instruction;
use eyot_neon::operands::{LSL, shifted};
use eyot_risc::operands::value;
use eyot_risc::{exclusive, loops};
use object::elf::{R_ARM_GOT_PREL, R_ARM_REL32};

use crate::encoding::{Encoding, Sequence};
use crate::immediates::rotated;
use crate::registers::PC;
use crate::table::*;

type Assembler<'a> = eyot_machine::assembler::Assembler<'a, Encoding>;

/// The instructions that the code operand of `interleaved` indexes.
static INTERLEAVINGS: [&Instruction<Encoding>; 3] = [&VTRN, &VZIP, &VUZP];

pub fn emit(assembler: &mut Assembler, sequence: Sequence, ty: Type, operands: &[Operand]) {
    match (sequence, operands) {
        (Sequence::Constant, &[result, number]) => constant(assembler, result, value(number) as u32),
        (Sequence::Move, _) => assembler.emit(&MOV, I32, operands),
        (Sequence::AddressOf, &[result, Operand::Memory(address)]) => address_of(assembler, result, address),
        (Sequence::SymbolAddress, &[result, Operand::Symbol(symbol)]) => {
            symbol_address(assembler, result, symbol)
        }
        (Sequence::TlsAddress, &[result, Operand::Symbol(symbol)]) => tls_address(assembler, result, symbol),
        (Sequence::CopyLoop, _) => loops::copy(assembler, loops::all(operands)),
        (Sequence::Update, _) => exclusive::update(assembler, ty, loops::all(operands)),
        (Sequence::Swap, _) => exclusive::swap(assembler, ty, loops::all(operands)),
        (Sequence::SwapPair, _) => exclusive::swap_pair(assembler, loops::all(operands)),
        // The instruction overwrites both its operands, so the one whose result is not wanted is a copy.
        (Sequence::Interleave, &[result, copy, other, code, which]) => {
            assembler.emit(&VMOV, ty, &[copy, other]);
            let pair = if value(which) == 0 { [result, copy] } else { [copy, result] };
            assembler.emit(INTERLEAVINGS[value(code) as usize], ty, &pair);
        }
        (Sequence::Reload, _) => assembler.emit(if ty == F64 { &VLDR } else { &VLD1 }, ty, operands),
        (Sequence::Spill, _) => assembler.emit(if ty == F64 { &VSTR } else { &VST1 }, ty, operands),
        _ => unreachable!("the table gives each sequence its operands"),
    }
}

fn constant(assembler: &mut Assembler, result: Operand, bits: u32) {
    if rotated(bits.into()).is_some() {
        assembler.emit(&MOV, I32, &[result, bits.into()]);
    } else if rotated((!bits).into()).is_some() {
        assembler.emit(&MVN, I32, &[result, (!bits).into()]);
    } else {
        assembler.emit(&MOVW, INVALID, &[result, (bits & 0xffff).into()]);
        if bits >> 16 != 0 {
            assembler.emit(&MOVT, INVALID, &[result, (bits >> 16).into()]);
        }
    }
}

/// An indexed address has no offset. An offset is added eight bits at a time, which needs no scratch register.
fn address_of(assembler: &mut Assembler, result: Operand, address: Address) {
    let mut base = match address.base {
        Base::Register(base) => Operand::Register(base),
        Base::Label(label) => {
            assembler.emit(&MOVW, INVALID, &[result, label.into()]);
            assembler.emit(&MOVT, INVALID, &[result, label.into()]);
            return assembler.emit(&ADD, I32, &[result, PC.into(), result]);
        }
        _ => unreachable!("the frame has been placed"),
    };
    if let Some(index) = address.index {
        return assembler.emit(&ADD, I32, &[result, base, shifted(index, LSL, address.shift.into())]);
    }
    let mut distance = address.offset.unsigned_abs();
    if distance == 0 && base != result {
        assembler.emit(&MOV, I32, &[result, base]);
    }
    while distance != 0 {
        let part = distance & 0xff << (distance.trailing_zeros() & !1);
        assembler.emit(if address.offset < 0 { &SUB } else { &ADD }, I32, &[result, base, part.into()]);
        (base, distance) = (result, distance - part);
    }
}

/// Loads an inline literal. If that is PC-relative, the next instruction reads PC as the literal's own address.
fn symbol_address(assembler: &mut Assembler, result: Operand, symbol: Symbol) {
    let kind = assembler.pool[symbol].kind;
    let is_absolute = kind == Cranelift(Reloc::Abs4);
    assembler.emit(&LDR, I32, &[result, Address::at(PC, if is_absolute { 0 } else { 4 }).into()]);
    if kind == Elf(R_ARM_GOT_PREL) {
        assembler.emit(
            &LDR,
            I32,
            &[result, Address { index: result.register(), ..Address::at(PC, 0) }.into()],
        );
    } else if !is_absolute {
        assembler.emit(&ADD, I32, &[result, PC.into(), result]);
    }
    assembler.emit(&SKIP_WORD, INVALID, &[]);
    let modifier = match kind {
        Cranelift(_) => "",
        Elf(R_ARM_REL32) => " - .",
        Elf(R_ARM_GOT_PREL) => "(GOT_PREL)",
        _ => "(TLSGD)",
    };
    assembler.relocated(symbol, 4, |name| format!(".long {name}{modifier}"));
}

/// ELF's general-dynamic TLS sequence.
fn tls_address(assembler: &mut Assembler, result: Operand, variable: Symbol) {
    let name = ExternalName::LibCall(LibCall::ElfTlsGetAddr);
    let resolver = assembler.pool.symbol(SymbolUse { name, kind: Reloc::Arm32Call.into(), offset: 0 });
    symbol_address(assembler, result, variable);
    assembler.emit(&BL, INVALID, &[resolver.into()]);
}
