//! Turns a row and its operands into a word.

use std::borrow::Cow;

use cranelift_codegen::ir::types::INVALID;
use cranelift_codegen::ir::{ArgumentExtension, Type};
use eyot_machine::Pool;
use eyot_machine::assembler::{Assembler, Encode};
use eyot_machine::buffer::{Form, Reference};
use eyot_machine::code::RelocationKind::Coff;
use eyot_machine::listing::Lister;
use eyot_machine::operand::{Address, Base, Label, Operand};
use eyot_machine::table::{Kind, Row};
use eyot_neon::immediates::{self, shift_field};
use eyot_neon::operands::{UXTB, shift_of};
use eyot_risc::Risc;
use eyot_risc::encoding::Word;
use eyot_risc::operands::{fill, set_bits, value};
use object::pe::IMAGE_REL_ARM64_SECREL_HIGH12A;

use crate::encoding::Encoding;
use crate::immediates::{halfword, logical};
use crate::table::ADDRESS_OF_LABEL;
use crate::{print, sequences, sve};

const JUMP: u32 = 0x1400_0000;

static JUMP_26: Reference =
    Reference { reach: -1 << 27..=(1 << 27) - 1, patch: |bytes, to| words(bytes, to, 26, 0) };
static JUMP_19: Reference =
    Reference { reach: -1 << 20..=(1 << 20) - 1, patch: |bytes, to| words(bytes, to, 19, 5) };
static JUMP_14: Reference =
    Reference { reach: -1 << 15..=(1 << 15) - 1, patch: |bytes, to| words(bytes, to, 14, 5) };
static SECOND_JUMP: Reference =
    Reference { reach: -1 << 26..=1 << 26, patch: |bytes, to| words(&mut bytes[4..], to - 4, 26, 0) };
/// For the sequence of `far_address`.
static FAR: Reference = Reference {
    reach: -0x7fff_0000..=0x7fff_0000,
    patch: |bytes, to| {
        set_bits(&mut bytes[4..], (to as u32 & 0xffff) << 5);
        set_bits(&mut bytes[8..], (to as u32 >> 16) << 5);
    },
};

fn words(bytes: &mut [u8], distance: i64, width: u32, position: u32) {
    set_bits(bytes, ((distance >> 2) as u32 & ((1 << width) - 1)) << position);
}

fn form(words: &[u32], reference: &'static Reference) -> Form {
    eyot_risc::encoding::form(words, u32::to_le_bytes, reference)
}

#[derive(Default)]
pub struct State {
    /// A bit for each of SVE's predicates that the function keeps set.
    pub predicates: u8,
}

impl Encode for Encoding {
    type State = State;

    const RETURN_ADDRESS: u16 = 30;

    fn is_sequence(&self) -> bool {
        matches!(self, Self::Sequence(_))
    }

    fn prerequisites(&self, ty: Type) -> u8 {
        if let Self::Word(word) = *self { sve::predicates_of(word, ty) } else { 0 }
    }

    fn encode(assembler: &mut Assembler<Self>, row: &Row<Self>, ty: Type, operands: &[Operand]) {
        match row.encoding {
            Self::Word(word) => encode_word(assembler, word, ty, operands),
            Self::Sequence(sequence) => sequences::emit(assembler, sequence, ty, operands),
        }
    }

    fn print(names: &mut Lister, pool: &Pool, kind: &Kind, ty: Type, operand: Operand) -> String {
        print::operand(names, pool, (kind.bytes)(ty), operand)
    }

    fn spell(text: &'static str, ty: Type) -> Cow<'static, str> {
        sve::spell(text, ty).replace("{b}", ["", "b", "h"].get(ty.bytes() as usize).unwrap_or(&"")).into()
    }

    fn reach(assembler: &mut Assembler<Self>, row: &Row<Self>, ty: Type, address: Address) -> Address {
        let Self::Word(word) = row.encoding else { return address };
        let Some(place) = word.places().find(|place| b"MPB1HWR".contains(place)) else { return address };
        if address_field(place, ty, address, word.bits).is_some() {
            return address;
        }
        if let Base::Label(_) = address.base {
            assembler.emit(&ADDRESS_OF_LABEL, INVALID, &[Self::SCRATCH.into(), address.into()]);
            return Address::at(Self::SCRATCH, 0);
        }
        let low = Address::at(Self::SCRATCH, address.offset & 0xfff);
        let offset = if address_field(place, ty, low, word.bits).is_some() { low.offset } else { 0 };
        Self::through_scratch(assembler, address, offset)
    }

    fn nops(bytes: &mut [u8]) {
        fill(bytes, 0xd503_201f);
    }
}

fn encode_word(assembler: &mut Assembler<Encoding>, word: Word, ty: Type, operands: &[Operand]) {
    let mut bits = word.type_fields().fold(word.bits, |bits, letter| bits ^ type_field(letter, ty));
    for (place, &operand) in word.places().zip(operands) {
        match operand {
            Operand::Label(target) => return branch(assembler, bits, target),
            Operand::Memory(Address { base: Base::Label(target), .. }) => {
                return assembler.buffer.branch(
                    target,
                    form(&[bits], &JUMP_19),
                    far_address(place, bits, ty),
                );
            }
            Operand::Symbol(symbol) => {
                // As in assembly, this relocation implies that the immediate is shifted.
                bits |= u32::from(assembler.pool[symbol].kind == Coff(IMAGE_REL_ARM64_SECREL_HIGH12A)) << 22;
                assembler.relocate(symbol, 0);
            }
            Operand::Memory(address) => {
                bits ^= address_field(place, ty, address, bits).expect("it has been reached")
            }
            _ if place == b's' => bits ^= u32::from(value(operand) == 0) << word.sign_bit.unwrap_or(29),
            _ => bits ^= field(place, ty, operand, bits),
        }
    }
    assembler.buffer.put(&bits.to_le_bytes());
}

/// A conditional branch that is out of range becomes the inverted branch over a jump.
fn branch(assembler: &mut Assembler<Encoding>, bits: u32, target: Label) {
    let (reference, opposite) = match bits >> 25 & 0x3f {
        0b001010 => {
            assembler.buffer.refer(target, 0, &JUMP_26);
            return assembler.buffer.put(&bits.to_le_bytes());
        }
        0b101010 => (&JUMP_19, 1),
        0b011010 => (&JUMP_19, 1 << 24),
        _ => (&JUMP_14, 1 << 24),
    };
    let long = form(&[(bits ^ opposite) | 2 << 5, JUMP], &SECOND_JUMP);
    assembler.buffer.branch(target, form(&[bits], reference), long);
}

/// The long form of `adr` or a literal load: `adr x16, .`, two moves of the distance to W17, and an add or a load.
fn far_address(place: u8, bits: u32, ty: Type) -> Form {
    let (destination, sum) = (bits & 31, 0x8b31_c200);
    let start = |last| [0x1000_0010, 0x5280_0011, 0x72a0_0011, last];
    if place == b'A' {
        return form(&start(sum | destination), &FAR);
    }
    let load = if ty.bytes() == 16 { 0x3cf1_ca00 } else { 0xfc71_ca00 };
    form(&start(load | destination), &FAR)
}

fn type_field(letter: u8, ty: Type) -> u32 {
    let size = ty.lane_type().bytes().ilog2();
    match (letter, size) {
        (b'X', _) => u32::from(size == 3) << 31,
        (b'N', _) | (b'Y' | b'Z', 2..) => u32::from(size == 3) << 22,
        (b'Q', _) => u32::from(ty.bytes() == 16) << 30,
        (b'T', _) => ty.bytes().ilog2() << 30,
        (b'W', _) => (ty.bytes().ilog2() - 2) << 30,
        (b'E', _) => (ty.bits() - 1) << 10,
        (b'S', _) => size << 22,
        (b'H', _) => (size - 1) << 22,
        (b'U', _) => size << 10,
        (b'I', _) => 1 << size << 16,
        (b'V', _) => 4 << size << 16,
        (b'F', _) => ((size + 2) % 4) << 22,
        (b'Y', _) => 0x0060_c000,
        (b'Z', _) => 0x0058_0000,
        _ => sve::type_field(letter, ty),
    }
}

/// `bits` has the fields of the operands before this one.
fn field(place: u8, ty: Type, operand: Operand, bits: u32) -> u32 {
    let (full, start, lane) = (value(operand), operand.start(), ty.lane_type().bytes());
    let number = if operand.register().is_some() { full as u32 & 31 } else { full as u32 };
    let (width, (how, amount)) = (ty.bits().max(32), shift_of(operand));
    let element = (start << 1 | lane) << 16;
    match place {
        b'd' => number,
        b'n' => number << 5,
        b'a' => number << 10,
        b'm' => number << 16,
        b'2' => number << 5 | number << 16,
        b'o' => how << 22 | number << 16 | amount << 10,
        b'x' => number << 16 | (how & 7) << 13 | amount << 10,
        b'i' if number < 0x1000 => number << 10,
        b'i' => 1 << 22 | number >> 2,
        b'l' => logical(full, width).expect("the row takes it") << 10,
        b'w' => halfword(full).map(|(bits, index)| index << 21 | bits << 5).expect("the row takes it"),
        b'b' => number << 17,
        b'<' => ((width - number) % width) << 16 | (width - 1 - number) << 10,
        b'f' => ((bits >> 16 & 63) + number - 1) << 10,
        b'(' => ((width - number) % width) << 16,
        b'-' => (number - 1) << 10,
        b't' => (number >> 5) << 31 | (number & 31) << 19,
        b'c' => number << 12,
        b'z' => number << 24,
        b'u' => number << 14,
        b'9' => (number & 0x1ff) << 12,
        b'p' => ((full / i64::from(ty.bytes())) as u32 & 0x7f) << 15,
        b'h' => element | number,
        b'e' => element | number << 5,
        b'q' => start << 11 | number << 5,
        b'k' => (start >> 3) << 11 | (start >> 1 & 3) << 20 | number << 16,
        b'j' => (start >> 3) << 30 | lane.min(4).ilog2() << 14 | (start & 7 | lane >> 3) << 10 | number,
        b'v' => {
            let immediates::Fields { cmode, byte } = immediates::each_lane(ty, full);
            (byte >> 5) << 16 | cmode << 12 | (byte & 31) << 5
        }
        b'g' => immediates::each_lane(ty, full).byte << 13,
        b'y' => number << 11,
        b'[' | b']' => shift_field(8 * lane, number, place == b'[') << 16,
        b')' => shift_field(4 * lane, number, false) << 16,
        _ => sve::field(place, ty, operand),
    }
}

/// How an address extends its index, as the code of an extended register.
pub fn index_extension(address: Address) -> u8 {
    UXTB + match address.extension {
        ArgumentExtension::Uext => 0b010,
        ArgumentExtension::None => 0b011,
        ArgumentExtension::Sext => 0b110,
    }
}

/// The fields for an address, if an instruction with this letter can encode it.
fn address_field(place: u8, ty: Type, address: Address, bits: u32) -> Option<u32> {
    if !matches!(place, b'M' | b'P' | b'B') {
        return sve::address_field(place, ty, address, bits);
    }
    let Base::Register(base) = address.base else { unreachable!("the frame has been placed") };
    let (size, offset) = (ty.bytes() as i32, address.offset);
    let scaled = Some(offset / size).filter(|_| offset % size == 0);
    let rest = match (place, address.index, scaled) {
        (b'M', Some(index), Some(0)) if address.shift == 0 || 1 << address.shift == size => {
            let option = u32::from(index_extension(address) - UXTB);
            0x0020_0800 | index.number() << 16 | option << 13 | u32::from(address.shift > 0) << 12
        }
        (b'M', None, Some(scaled @ 0..4096)) => 1 << 24 | (scaled as u32) << 10,
        (b'M', None, _) if (-256..256).contains(&offset) => (offset as u32 & 0x1ff) << 12,
        (b'P', None, Some(scaled @ -64..64)) => (scaled as u32 & 0x7f) << 15,
        (b'B', None, Some(0)) => 0,
        _ => return None,
    };
    Some(base.number() << 5 | rest)
}
