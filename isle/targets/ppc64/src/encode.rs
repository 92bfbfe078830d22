//! Turns a row and its operands into a word.

use std::borrow::Cow;

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F32, F64, I64, INVALID};
use eyot_machine::Pool;
use eyot_machine::assembler::{Assembler, Encode};
use eyot_machine::buffer::Reference;
use eyot_machine::code::RelocationKind::Elf;
use eyot_machine::listing::Lister;
use eyot_machine::operand::{Address, Base, Label, Operand, Register};
use eyot_machine::table::{Kind, Row};
use eyot_risc::Risc;
use eyot_risc::encoding::{Word, form};
use eyot_risc::operands::{fill, set_bits, value};
use object::elf::{R_PPC64_TOC16_HA, R_PPC64_TOC16_LO};

use crate::encoding::{Encoding, NOP, d, six_at_5, word_run};
use crate::table::LI;
use crate::{print, sequences};

static JUMP: Reference =
    Reference { reach: -1 << 25..=(1 << 25) - 1, patch: |bytes, to| set_bits(bytes, to as u32 & 0x3ff_fffc) };
static BRANCH: Reference =
    Reference { reach: -1 << 15..=(1 << 15) - 1, patch: |bytes, to| set_bits(bytes, to as u32 & 0xfffc) };
static SECOND_JUMP: Reference =
    Reference { reach: 4 - (1 << 25)..=1 << 25, patch: |bytes, to| (JUMP.patch)(&mut bytes[4..], to - 4) };

impl Encode for Encoding {
    type State = ();

    const RETURN_ADDRESS: u16 = 65;

    fn is_sequence(&self) -> bool {
        matches!(self, Self::Sequence(_))
    }

    fn encode(assembler: &mut Assembler<Self>, row: &Row<Self>, ty: Type, operands: &[Operand]) {
        match row.encoding {
            Self::Word(word) => encode_word(assembler, word, ty, operands),
            Self::Sequence(sequence) => sequences::emit(assembler, sequence, ty, operands),
        }
    }

    fn print(names: &mut Lister, pool: &Pool, _: &Kind, _: Type, operand: Operand) -> String {
        print::operand(names, pool, operand)
    }

    fn spell(text: &'static str, ty: Type) -> Cow<'static, str> {
        print::spell(text, ty).into()
    }

    fn reach(assembler: &mut Assembler<Self>, row: &Row<Self>, _: Type, address: Address) -> Address {
        let Self::Word(word) = row.encoding else { return address };
        let place = word.places().find(|place| b"DSQX".contains(place)).expect("the row has an address");
        if address_field(place, address).is_some() {
            return address;
        }
        if place == b'X' && matches!(address.base, Base::Register(_)) && i16::try_from(address.offset).is_ok()
        {
            assembler.emit(&LI, INVALID, &[Self::SCRATCH.into(), address.offset.into()]);
            return Address { index: Some(Register::Physical(Self::SCRATCH)), offset: 0, ..address };
        }
        let low = Address::at(Self::SCRATCH, (address.offset as i16).into());
        let splits = address.offset.checked_sub(low.offset).is_some() && address_field(place, low).is_some();
        Self::through_scratch(assembler, address, if splits { low.offset } else { 0 })
    }

    fn nops(bytes: &mut [u8]) {
        fill(bytes, NOP);
    }
}

fn encode_word(assembler: &mut Assembler<Encoding>, word: Word, ty: Type, operands: &[Operand]) {
    let mut bits = word.type_fields().fold(word.bits, |bits, letter| bits ^ type_field(letter, ty));
    // A second symbol is a TLS marker on the call, and linkers need that relocation first.
    for operand in operands.iter().rev() {
        if let Operand::Symbol(symbol) = *operand {
            assembler.relocate(symbol, 0);
        }
    }
    for (place, &operand) in word.places().zip(operands) {
        match (place, operand) {
            (b'H', Operand::Label(label)) => assembler.relocate_label(Elf(R_PPC64_TOC16_HA), label),
            (b'L', Operand::Label(label)) => assembler.relocate_label(Elf(R_PPC64_TOC16_LO), label),
            (_, Operand::Label(target)) => return branch(assembler, bits, target),
            (_, Operand::Symbol(_)) => {}
            (_, Operand::Memory(address)) => {
                bits ^= address_field(place, address).expect("it has been reached")
            }
            (b's', _) => bits ^= u32::from(value(operand) == 0) << word.sign_bit.expect("the row names it"),
            _ => bits ^= field(place, operand),
        }
    }
    assembler.buffer.put(&bits.to_le_bytes());
}

/// A conditional branch that is out of range becomes the inverted branch over a jump.
fn branch(assembler: &mut Assembler<Encoding>, bits: u32, target: Label) {
    if bits == d(18) {
        assembler.buffer.refer(target, 0, &JUMP);
        return assembler.buffer.put(&bits.to_le_bytes());
    }
    let long = form(&[bits ^ 8 << 21 ^ 8, d(18)], u32::to_le_bytes, &SECOND_JUMP);
    assembler.buffer.branch(target, form(&[bits], u32::to_le_bytes, &BRANCH), long);
}

fn type_field(letter: u8, ty: Type) -> u32 {
    let size = ty.lane_type().bytes().ilog2();
    match letter {
        b'W' => u32::from(ty == I64) << 21,
        b'L' => size << 6,
        b'K' => [0, 64, 1088][size as usize - 1],
        b'S' => u32::from(ty == F32) << 28,
        b'P' => u32::from(ty.lane_type() == F64) << 8,
        _ => unreachable!("`{}` is no field of a type", letter as char),
    }
}

fn field(place: u8, operand: Operand) -> u32 {
    let (full, number) = (value(operand), value(operand) as u32);
    let sixth = || print::vsx_number(operand) >> 5;
    let rotation = |bits: u32| (bits & 31) << 11 | (bits & 32) >> 4;
    match place {
        b't' => number << 21,
        b'a' => number << 16,
        b'b' => number << 11,
        b'c' => number << 6,
        b'p' => number << 8,
        b'T' => number << 21 | sixth(),
        b'U' => number << 21 | sixth() << 3,
        b'A' => number << 16 | sixth() << 2,
        b'B' => number << 11 | sixth() << 1,
        b'C' => number << 6 | sixth() << 3,
        b'2' => field(b't', operand) | field(b'b', operand),
        b'3' => field(b'A', operand) | field(b'B', operand),
        b'4' => field(b'a', operand) | field(b'b', operand),
        b'i' => number & 0xffff,
        b'n' => number.wrapping_neg() & 0xffff,
        b'5' => (number & 31) << 16,
        b'6' => rotation(number),
        b'[' => number << 11 | (31 - number) << 1,
        b']' => ((32 - number) & 31) << 11 | number << 6,
        b'(' => rotation(number) | six_at_5(63 - number),
        b')' => rotation(64 - number) | six_at_5(number),
        b'r' => word_run(full).map(|(first, last)| first << 6 | last << 1).expect("the row takes it"),
        b'<' => six_at_5(full.leading_zeros()),
        b'>' => six_at_5(63 - full.trailing_zeros()),
        b'j' => (12 - 8 * (number & 1)) << 21 | (number / 2) << 16,
        b'k' => (number / 2) << 6,
        _ => unreachable!("`{}` is no place for {operand:?}", place as char),
    }
}

/// The fields for an address, if an instruction with this letter can encode it.
fn address_field(place: u8, address: Address) -> Option<u32> {
    let Base::Register(base) = address.base else { return None };
    let step = match (place, address.index, address.offset) {
        (b'X', Some(index), 0) => return Some(base.number() << 16 | index.number() << 11),
        (b'X', None, 0) => return Some(base.number() << 11),
        (b'D', None, _) => 1,
        (b'S', None, _) => 4,
        (b'Q', None, _) => 16,
        _ => return None,
    };
    let offset = i16::try_from(address.offset).ok().filter(|offset| offset % step == 0)?;
    Some(base.number() << 16 | u32::from(offset.cast_unsigned()))
}
