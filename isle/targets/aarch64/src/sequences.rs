//! Pseudo-instructions, which expand to other rows after register allocation.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::types::{I32, I64, INVALID};
use cranelift_codegen::ir::{ArgumentExtension, Type};
use eyot_machine::code::RelocationKind::{Coff, Cranelift};
use eyot_machine::operand::{Address, Base, Operand, Register, Symbol};
use eyot_neon::Arm;
use eyot_neon::operands::{LSL, UXTB, shifted};
use eyot_risc::operands::x;
use eyot_risc::{Risc, exclusive, loops};
use object::pe::IMAGE_REL_ARM64_SECREL_LOW12A;

use crate::encode::index_extension;
use crate::encoding::{Encoding, Sequence};
use crate::registers::ZR;
use crate::table::*;

type Assembler<'a> = eyot_machine::assembler::Assembler<'a, Encoding>;

pub fn emit(assembler: &mut Assembler, sequence: Sequence, ty: Type, operands: &[Operand]) {
    match (sequence, operands) {
        (Sequence::Constant, &[result, Operand::Immediate(number)]) => {
            constant(assembler, ty, result, number)
        }
        (Sequence::Move, _) => assembler.emit(&MOV, I64, operands),
        (Sequence::AddressOf, &[result, Operand::Memory(address)]) => address_of(assembler, result, address),
        (Sequence::SymbolAddress, &[result, Operand::Symbol(symbol)]) => {
            symbol_address(assembler, result, symbol)
        }
        (Sequence::TlsAddress, &[result, Operand::Symbol(symbol)]) => {
            match assembler.pool[symbol].kind {
                Cranelift(Reloc::MachOAarch64TlsAdrPage21) => macho_tls_address(assembler, result, symbol),
                _ => elf_tls_address(assembler, result, symbol),
            }
            Encoding::resume_body(assembler);
        }
        (Sequence::SectionOffset, &[result, start, Operand::Symbol(high)]) => {
            let low = assembler.rekind(high, Coff(IMAGE_REL_ARM64_SECREL_LOW12A));
            assembler.emit(&ADD_LOW, INVALID, &[result, start, high.into()]);
            assembler.emit(&ADD_LOW, INVALID, &[result, result, low.into()]);
        }
        // The frame record holds the return address, so LR is free.
        (Sequence::Strip, &[result, signed]) => {
            assembler.emit(&MOV, I64, &[Encoding::LR.into(), signed]);
            assembler.emit(&XPACLRI, INVALID, &[]);
            assembler.emit(&MOV, I64, &[result, Encoding::LR.into()]);
        }
        (Sequence::CopyLoop, _) => loops::copy(assembler, loops::all(operands)),
        (Sequence::Update, _) => exclusive::update(assembler, ty, loops::all(operands)),
        (Sequence::Swap, _) => exclusive::swap(assembler, ty, loops::all(operands)),
        (Sequence::SwapPair, _) => exclusive::swap_pair(assembler, loops::all(operands)),
        _ => unreachable!("the table gives each sequence its operands"),
    }
}

/// Starts from zeros or from ones, whichever leaves fewer halfwords to replace.
fn constant(assembler: &mut Assembler, ty: Type, result: Operand, number: i64) {
    let ty = if ty == I64 && number >> 32 != 0 { I64 } else { I32 };
    let masks = (0..ty.bits()).step_by(16).map(|shift| 0xffff_i64 << shift);
    let unlike = |background: i64| masks.clone().filter(move |mask| (number ^ background) & mask != 0);
    let background = if unlike(-1).count() < unlike(0).count() { -1 } else { 0 };
    if unlike(background).count() > 1 && ORR.takes_immediate(ty, number) {
        return assembler.emit(&ORR, ty, &[result, ZR.into(), number.into()]);
    }
    let mut masks = unlike(background);
    let first = (number ^ background) & masks.next().unwrap_or(0);
    assembler.emit(if background == 0 { &MOVZ } else { &MOVN }, ty, &[result, first.into()]);
    for mask in masks {
        let index = mask.trailing_zeros();
        assembler.emit(&MOVK, ty, &[result, ((number & mask) >> index & 0xffff).into(), index.into()]);
    }
}

/// An indexed address has no offset. A large offset is built in the scratch register, which must not be the base.
fn address_of(assembler: &mut Assembler, result: Operand, address: Address) {
    let Base::Register(base) = address.base else { unreachable!("the frame has been placed") };
    let mut base = Operand::Register(base);
    if let Some(index) = address.index {
        // The shifted form is faster, but cannot read SP.
        let shifts = address.extension == ArgumentExtension::None && base != Encoding::SP.into();
        let (add, how) = if shifts { (&ADD, LSL) } else { (&ADD_EXTENDED, index_extension(address)) };
        return assembler.emit(add, I64, &[result, base, shifted(index, how, address.shift.into())]);
    }
    let (instruction, distance) =
        (if address.offset < 0 { &SUB } else { &ADD }, address.offset.unsigned_abs());
    if distance >> 24 != 0 {
        constant(assembler, I64, Encoding::SCRATCH.into(), address.offset.into());
        let distance = shifted(Register::Physical(Encoding::SCRATCH), UXTB + 3, 0);
        return assembler.emit(&ADD_EXTENDED, I64, &[result, base, distance]);
    }
    for part in [distance & !0xfff, distance & 0xfff] {
        if part != 0 || (distance == 0 && base != result) {
            assembler.emit(instruction, I64, &[result, base, part.into()]);
            base = result;
        }
    }
}

fn symbol_address(assembler: &mut Assembler, result: Operand, symbol: Symbol) {
    let (instruction, kind) = match assembler.pool[symbol].kind {
        Cranelift(Reloc::Aarch64AdrGotPage21) => (&LDR_LOW, Reloc::Aarch64Ld64GotLo12Nc),
        Cranelift(Reloc::Aarch64AdrPrelPgHi21) => (&ADD_LOW, Reloc::Aarch64AddAbsLo12Nc),
        _ => {
            assembler.emit(&LDR_AHEAD, INVALID, &[result]);
            assembler.emit(&SKIP_ADDRESS, INVALID, &[]);
            return assembler.relocated(symbol, 8, |name| format!(".quad {name}"));
        }
    };
    let low = assembler.rekind(symbol, kind);
    assembler.emit(&ADRP, INVALID, &[result, symbol.into()]);
    assembler.emit(instruction, INVALID, &[result, result, low.into()]);
}

/// ELF's TLS descriptor sequence, which linkers recognise and may relax.
fn elf_tls_address(assembler: &mut Assembler, result: Operand, variable: Symbol) {
    let other = x(1).into();
    let [load, add, call] =
        [Reloc::Aarch64TlsDescLd64Lo12, Reloc::Aarch64TlsDescAddLo12, Reloc::Aarch64TlsDescCall]
            .map(|kind| assembler.rekind(variable, kind));
    assembler.emit(&ADRP, INVALID, &[result, variable.into()]);
    assembler.emit(&LDR_LOW, INVALID, &[other, result, load.into()]);
    assembler.emit(&ADD_LOW, INVALID, &[result, result, add.into()]);
    assembler.relocated(call, 0, |name| format!(".tlsdesccall {name}"));
    assembler.emit(&BL, INVALID, &[other]);
    assembler.emit(&THREAD_POINTER, INVALID, &[other]);
    assembler.emit(&ADD, I64, &[result, result, other]);
}

/// Calls the function at the start of the variable's descriptor.
fn macho_tls_address(assembler: &mut Assembler, result: Operand, variable: Symbol) {
    let (low, function) = (assembler.rekind(variable, Reloc::MachOAarch64TlsAdrPageOff12), x(1).into());
    assembler.emit(&ADRP, INVALID, &[result, variable.into()]);
    assembler.emit(&LDR_LOW, INVALID, &[result, result, low.into()]);
    assembler.emit(&LDR, I64, &[function, Address::at(x(0), 0).into()]);
    assembler.emit(&BL, INVALID, &[function]);
}
