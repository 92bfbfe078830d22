//! Turns a row and its operands into bytes.

use std::borrow::Cow;

use cranelift_codegen::binemit::Reloc::RiscvPCRelLo12I;
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F16, F64, I32, I64};
use eyot_machine::Pool;
use eyot_machine::assembler::Encode;
use eyot_machine::listing::Lister;
use eyot_machine::operand::{Address, Base, Operand};
use eyot_machine::table::{Kind, Row};
use eyot_risc::Risc;
use eyot_risc::encoding::Word;
use eyot_risc::operands::{fill, value, x};

use crate::compress::compress;
use crate::encoding::{Assembler, Encoding, JALR, OP_IMM};
use crate::extensions::Extensions;
use crate::registers::{RA, SPARE, V0};
use crate::table::MOV;
use crate::{branches, configuration, print, sequences};

const COMPRESSED_NOP: [u8; 2] = [1, 0];
/// A jump through `t0`, the alternate link register, would be predicted as a return.
const T0: Operand = Operand::physical(x(5));

#[derive(Default)]
pub struct State {
    pub extensions: Extensions,
    /// Whether the last `auipc` names a symbol, so that the instruction with the low part needs a relocation too.
    is_relocating: bool,
}

pub fn is_immediate(number: i64) -> bool {
    (-2048..2048).contains(&number)
}

impl Encode for Encoding {
    type State = State;

    const RETURN_ADDRESS: u16 = RA.hw_enc() as u16;
    const MODE_REGISTERS: u8 = 2;

    fn set_mode(assembler: &mut Assembler, register: u8, mode: u8, previous: Option<u8>) {
        configuration::set(assembler, register, mode, previous);
    }

    fn is_sequence(&self) -> bool {
        matches!(self, Self::Sequence(_))
    }

    fn encode(assembler: &mut Assembler, row: &Row<Self>, ty: Type, operands: &[Operand]) {
        match row.encoding {
            Self::Word(word) => encode_word(assembler, word, ty, operands),
            Self::Sequence(sequence) => sequences::emit(assembler, sequence, ty, operands),
        }
    }

    fn print(names: &mut Lister, pool: &Pool, _: &Kind, _: Type, operand: Operand) -> String {
        print::operand(names, pool, operand)
    }

    fn spell(text: &'static str, ty: Type) -> Cow<'static, str> {
        let format = ["h", "s", "d"][ty.bytes().clamp(2, 8).ilog2() as usize - 1];
        let (narrow, width) = if ty == I32 { ("w", "w") } else { ("", "d") };
        text.replace("{f}", format).replace("{w}", narrow).replace("{a}", width).into()
    }

    fn reach(assembler: &mut Assembler, row: &Row<Self>, _: Type, address: Address) -> Address {
        let Self::Word(word) = row.encoding else { return address };
        let low = if word.places().any(|place| place == b'A') { 0 } else { address.offset << 20 >> 20 };
        match address {
            Address { base: Base::Register(_), index: None, offset, .. } if offset == low => address,
            // The rest of the offset must fit 32 bits too.
            Address { base: Base::Register(_), index: None, offset, .. }
                if offset.checked_sub(low).is_some() =>
            {
                Self::through_scratch(assembler, address, low)
            }
            _ => Self::through_scratch(assembler, address, 0),
        }
    }

    fn prepare(assembler: &mut Assembler, row: &Row<Self>, ty: Type, operands: &mut [Operand]) {
        let Self::Word(word) = row.encoding else { return };
        if word.bits & 0x7f == 0x57 {
            configuration::prepare(assembler, row, word, ty, operands);
            keep_apart(assembler, word, ty, operands);
        } else if word.bits & 0x7f == JALR && operands.first() == Some(&T0) {
            assembler.emit(&MOV, I64, &[SPARE, T0]);
            operands[0] = SPARE;
        }
    }

    fn nops(bytes: &mut [u8]) {
        let (odd, words) = bytes.split_at_mut(bytes.len() % 4);
        odd.iter_mut().zip(COMPRESSED_NOP).for_each(|(byte, own)| *byte = own);
        fill(words, OP_IMM);
    }
}

/// One value can be several of an instruction's operands, through casts, and so share a register that it must not. Such
/// a source is copied to `v0`, or to the group that starts there.
fn keep_apart(assembler: &mut Assembler, word: Word, ty: Type, operands: &mut [Operand]) {
    let places = || word.places().zip(0..);
    let is_apart = |place: u8| matches!(place, b'S' | b'T');
    let mut copied = None;
    for (_, index) in places().filter(|own| is_apart(own.0)) {
        let source = operands[index];
        if places().any(|(place, other)| !is_apart(place) && operands[other] == source) {
            if copied.replace(source).is_none() {
                assembler.emit(
                    configuration::whole_move(assembler.state.extensions, ty.bytes()),
                    ty,
                    &[V0, source],
                );
            }
            operands[index] = V0;
        }
    }
}

fn encode_word(assembler: &mut Assembler, word: Word, ty: Type, operands: &[Operand]) {
    let mut bits = word.type_fields().fold(word.bits, |bits, letter| bits ^ type_field(letter, ty));
    let mut is_patched = false;
    for (place, &operand) in word.places().zip(operands) {
        match (place, operand) {
            (b'B', Operand::Label(target)) => return branches::branch(assembler, bits, target),
            (b'J', Operand::Label(target)) => return branches::jump(assembler, target),
            (b'H', Operand::Label(target)) => {
                assembler.buffer.refer(target, 0, &branches::PAIR);
                assembler.state.is_relocating = false;
            }
            (b'H' | b'C', Operand::Symbol(symbol)) => {
                assembler.relocate(symbol, 0);
                assembler.state.is_relocating = true;
            }
            (b'l', Operand::Label(high)) => {
                if assembler.state.is_relocating {
                    assembler.relocate_label(RiscvPCRelLo12I.into(), high);
                }
                is_patched = true;
            }
            (b'u', _) => bits ^= u32::from(value(operand) == 0) << word.sign_bit.expect("the row names it"),
            (b'-', _) => {}
            (_, Operand::Memory(address)) => bits ^= address_field(place, address),
            _ => bits ^= field(place, value(operand) as u32),
        }
    }
    if word.places().next() == Some(b'C') {
        // The `auipc` writes the register that the `jalr` reads.
        assembler.buffer.put(&(crate::encoding::AUIPC | (bits >> 15 & 31) << 7).to_le_bytes());
        is_patched = true;
    }
    match compress(bits, assembler.state.extensions).filter(|_| !is_patched) {
        Some(half) => assembler.buffer.put(&half.to_le_bytes()),
        None => assembler.buffer.put(&bits.to_le_bytes()),
    }
}

fn type_field(letter: u8, ty: Type) -> u32 {
    match (letter, ty) {
        (b'w', I32) => 8,
        (b'a', I64) => 1 << 12,
        (b'F', F16) => 2 << 25,
        (b'F', F64) => 1 << 25,
        _ => 0,
    }
}

fn field(place: u8, number: u32) -> u32 {
    match place {
        b'd' => (number & 31) << 7,
        b's' | b'S' | b'j' => (number & 31) << 15,
        b't' | b'T' => (number & 31) << 20,
        b'D' => field(b's', number) | field(b't', number),
        b'r' | b'm' => (number & 31) << 27,
        b'f' | b'U' => number << 12,
        b'x' => number << 13,
        b'i' => number << 20,
        b'n' => number.wrapping_neg() << 20,
        _ => unreachable!("`{}` is no place for a number", place as char),
    }
}

fn address_field(place: u8, address: Address) -> u32 {
    let (Base::Register(base), offset) = (address.base, address.offset as u32) else {
        unreachable!("it has been reached")
    };
    let offset = if place == b'W' { (offset & 31) << 7 | offset >> 5 << 25 } else { offset << 20 };
    base.number() << 15 | offset
}
