//! Turns a row and its operands into a word.

use std::borrow::Cow;

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::I64;
use eyot_machine::Pool;
use eyot_machine::assembler::{Assembler, Encode};
use eyot_machine::buffer::Reference;
use eyot_machine::listing::Lister;
use eyot_machine::operand::{Address, Base, Label, Operand, Register};
use eyot_machine::table::{Kind, Row};
use eyot_risc::Risc;
use eyot_risc::encoding::{Word, form};
use eyot_risc::operands::{fill, set_bits, value};

use crate::conditions::{self, OF_FLOATS, OF_WORD};
use crate::encoding::{Encoding, NOP, alu};
use crate::table::MOV_CONSTANT;
use crate::{print, sequences};

const IMMEDIATE: u32 = 1 << 13;
const BRANCH_ALWAYS: u32 = 8 << 25 | 2 << 22;

pub static TABLE_ENTRY: Reference =
    Reference { reach: -0x7fff_0000..=0x7fff_0000, patch: |bytes, to| set(bytes, to, 32) };
static JUMP: Reference =
    Reference { reach: -1 << 23..=(1 << 23) - 1, patch: |bytes, to| set(bytes, to >> 2, 22) };
static THIRD_JUMP: Reference =
    Reference { reach: 8 - (1 << 23)..=1 << 23, patch: |bytes, to| (JUMP.patch)(&mut bytes[8..], to - 8) };
static ON_FLAGS: Reference =
    Reference { reach: -1 << 20..=(1 << 20) - 1, patch: |bytes, to| set(bytes, to >> 2, 19) };
static ON_REGISTER: Reference = Reference {
    reach: -1 << 17..=(1 << 17) - 1,
    patch: |bytes, to| set(bytes, (to >> 16 & 3) << 20 | to >> 2 & 0x3fff, 22),
};
static NEAR: Reference = Reference { reach: -4096..=4088, patch: |bytes, to| set(bytes, to + 4, 13) };
/// For `sethi` and `xor`. The `xor` of a negative immediate sign-extends a backward distance.
static FAR: Reference = Reference {
    reach: -0x7fff_0000..=0x7fff_0000,
    patch: |bytes, to| {
        let (distance, sign) = (to + 4, (to + 4) >> 63);
        set(bytes, (distance ^ sign) >> 10, 22);
        set(&mut bytes[4..], distance & 0x3ff | sign << 10, 13);
    },
};

/// Sets the low bits of the instruction that starts `bytes`.
fn set(bytes: &mut [u8], number: i64, width: u32) {
    set_bits(bytes, (number as u32 & u32::MAX >> (32 - width)).swap_bytes());
}

impl Encode for Encoding {
    type State = ();

    const RETURN_ADDRESS: u16 = 15;
    const HAS_RESULT_LAST: bool = true;

    fn is_sequence(&self) -> bool {
        matches!(self, Self::Sequence(_))
    }

    fn encode(assembler: &mut Assembler<Self>, row: &Row<Self>, ty: Type, operands: &[Operand]) {
        match row.encoding {
            Self::Word(word) => encode_word(assembler, row, word, ty, operands),
            Self::Sequence(sequence) => sequences::emit(assembler, sequence, ty, operands),
        }
    }

    fn print(names: &mut Lister, pool: &Pool, kind: &Kind, ty: Type, operand: Operand) -> String {
        print::operand(names, pool, (kind.bytes)(ty), operand)
    }

    fn spell(text: &'static str, ty: Type) -> Cow<'static, str> {
        text.replace("{f}", if ty.bytes() == 4 { "s" } else { "d" }).into()
    }

    fn reach(assembler: &mut Assembler<Self>, row: &Row<Self>, _: Type, address: Address) -> Address {
        let Self::Word(word) = row.encoding else { return address };
        let place = word.places().find(|place| b"MXB".contains(place)).expect("the row has an address");
        if address_field(place, address).is_some() {
            return address;
        }
        let indexed = Address { index: Some(Register::Physical(Self::SCRATCH)), offset: 0, ..address };
        if address.index.is_none() && address_field(place, indexed).is_some() {
            assembler.emit(&MOV_CONSTANT, I64, &[Self::SCRATCH.into(), address.offset.into()]);
            return indexed;
        }
        Self::through_scratch(assembler, address, 0)
    }

    fn nops(bytes: &mut [u8]) {
        fill(bytes, NOP.swap_bytes());
    }
}

fn encode_word(
    assembler: &mut Assembler<Encoding>,
    row: &Row<Encoding>,
    word: Word,
    ty: Type,
    operands: &[Operand],
) {
    let precision = |letter| (ty.bytes().ilog2() - 1) << if letter == b'F' { 5 } else { 7 };
    let mut bits = word.type_fields().fold(word.bits, |bits, letter| bits ^ precision(letter));
    let mut label = None;
    for ((place, &operand), slot) in word.places().zip(operands).zip(row.slots) {
        match operand {
            Operand::Label(target) => label = Some(target),
            Operand::Symbol(symbol) => assembler.relocate(symbol, 0),
            Operand::Memory(address) => bits ^= address_field(place, address).expect("it has been reached"),
            Operand::Condition(condition) => bits ^= condition_field(place, condition.code),
            Operand::Register(register) => {
                let number = print::number(register, (slot.kind.bytes)(ty));
                bits ^= (number & 31 | number >> 5) << register_position(place);
            }
            _ if place == b'u' => {
                bits ^= u32::from(value(operand) == 0) << word.sign_bit.expect("the row names it")
            }
            _ => bits ^= immediate_field(place, value(operand) as u32),
        }
    }
    match label {
        Some(target) => refer(assembler, bits, target),
        None => assembler.buffer.put(&bits.to_be_bytes()),
    }
}

/// A conditional branch that is out of range becomes the inverted branch over a jump. Both paths run the delay slot.
fn refer(assembler: &mut Assembler<Encoding>, bits: u32, target: Label) {
    let form = |words: &[u32], reference| form(words, u32::to_be_bytes, reference);
    let over_jump = |opposite: u32| form(&[bits ^ opposite ^ 3, NOP, BRANCH_ALWAYS], &THIRD_JUMP);
    let spare = Encoding::SPARE.hw_enc() as u32;
    let (short, long) = match (bits >> 30, bits >> 22 & 7) {
        (0, 2) => {
            assembler.buffer.refer(target, 0, &JUMP);
            return assembler.buffer.put(&bits.to_be_bytes());
        }
        (0, 3) => (&ON_REGISTER, over_jump(4 << 25)),
        (0, _) => (&ON_FLAGS, over_jump(8 << 25)),
        _ => {
            let flip = alu(0x03) | spare << 25 | spare << 14 | IMMEDIATE;
            (&NEAR, form(&[NOP | spare << 25, flip, bits ^ IMMEDIATE ^ spare], &FAR))
        }
    };
    assembler.buffer.branch(target, form(&[bits], short), long);
}

fn register_position(place: u8) -> u32 {
    match place {
        b'd' => 25,
        b's' => 14,
        b'c' => 9,
        _ => 0,
    }
}

fn immediate_field(place: u8, number: u32) -> u32 {
    match place {
        b'i' => number,
        b'o' => IMMEDIATE | number & 0x1fff,
        b'e' => IMMEDIATE | number & 0x7ff,
        b'<' => IMMEDIATE | number & 63,
        _ => unreachable!("`{}` is no place for a number", place as char),
    }
}

fn condition_field(place: u8, code: u8) -> u32 {
    let (number, of_integers) = (conditions::number(code), u32::from(code & OF_FLOATS == 0));
    let width = u32::from(code & (OF_WORD | OF_FLOATS) == 0) << 1;
    match place {
        b'b' => number << 25 | (5 - 4 * of_integers) << 22 | width << 20,
        b'm' => of_integers << 18 | number << 14 | width << 11,
        b'f' => number << 14 | of_integers << 13 | width << 11,
        _ => (1 + 4 * u32::from(code & 1)) << 25,
    }
}

/// The fields for an address, if an instruction with this letter can encode it.
fn address_field(place: u8, address: Address) -> Option<u32> {
    let Base::Register(base) = address.base else { return None };
    let rest = match (place, address.index, address.offset) {
        (_, None, 0) => 0,
        (b'M' | b'X', Some(index), 0) => index.number(),
        (b'M', None, offset @ -4096..4096) => immediate_field(b'o', offset as u32),
        _ => return None,
    };
    Some(base.number() << 14 | rest)
}
