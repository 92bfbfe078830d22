//! Turns a row and its operands into a word.

use std::borrow::Cow;

use cranelift_codegen::ir::Type;
use eyot_machine::Pool;
use eyot_machine::assembler::{Assembler, Encode};
use eyot_machine::buffer::Reference;
use eyot_machine::listing::Lister;
use eyot_machine::operand::{Address, Base, Operand};
use eyot_machine::table::{Kind, Row};
use eyot_neon::immediates::{self, shift_field};
use eyot_neon::operands::shift_of;
use eyot_risc::Risc;
use eyot_risc::operands::{fill, set_bits, value};

use crate::encoding::Encoding;
use crate::immediates::rotated;
use crate::print::{self, d_number, s_number};
use crate::sequences;

/// An instruction reads PC as its own address plus this.
const PC_AHEAD: i64 = 8;

static JUMP: Reference = Reference {
    reach: -1 << 25..=(1 << 25) - 1,
    patch: |bytes, to| set_bits(bytes, (to >> 2) as u32 & 0xff_ffff),
};
static HALVES: [Reference; 2] = [
    Reference { reach: FAR, patch: |bytes, to| set_bits(bytes, halfword(to as u32)) },
    Reference { reach: FAR, patch: |bytes, to| set_bits(bytes, halfword(to as u32 >> 16)) },
];
const FAR: std::ops::RangeInclusive<i64> = -0x7fff_0000..=0x7fff_0000;

fn halfword(bits: u32) -> u32 {
    (bits & 0xf000) << 4 | bits & 0xfff
}

impl Encode for Encoding {
    type State = ();

    const RETURN_ADDRESS: u16 = 14;

    fn is_sequence(&self) -> bool {
        matches!(self, Self::Sequence(_))
    }

    fn encode(assembler: &mut Assembler<Self>, row: &Row<Self>, ty: Type, operands: &[Operand]) {
        let word = match row.encoding {
            Self::Word(word) => word,
            Self::Sequence(sequence) => return sequences::emit(assembler, sequence, ty, operands),
        };
        let mut bits = word.type_fields().fold(word.bits, |bits, letter| bits ^ type_field(letter, ty));
        for ((place, &operand), slot) in word.places().zip(operands).zip(row.slots) {
            match (place, operand) {
                (b'J', Operand::Label(target)) => assembler.buffer.refer(target, -PC_AHEAD, &JUMP),
                // The two moves come before the addition of PC.
                (b'L', Operand::Label(target)) => assembler.buffer.refer(target, -PC_AHEAD - 8, &HALVES[0]),
                (_, Operand::Label(target)) => assembler.buffer.refer(target, -PC_AHEAD - 4, &HALVES[1]),
                (_, Operand::Symbol(symbol)) => assembler.relocate(symbol, -PC_AHEAD),
                (_, Operand::Memory(address)) => {
                    bits ^= address_field(place, address).expect("it has been reached")
                }
                (b's', _) => bits ^= u32::from(value(operand) == 0) << word.sign_bit.unwrap_or(24),
                _ => bits ^= field(place, ty, (slot.kind.bytes)(ty), operand),
            }
        }
        assembler.buffer.put(&bits.to_le_bytes());
    }

    fn print(names: &mut Lister, pool: &Pool, kind: &Kind, ty: Type, operand: Operand) -> String {
        print::operand(names, pool, (kind.bytes)(ty), operand)
    }

    fn spell(text: &'static str, ty: Type) -> Cow<'static, str> {
        let text = text.replace("{b}", ["", "b", "h"].get(ty.bytes() as usize).unwrap_or(&""));
        text.replace("{e}", &ty.lane_bits().to_string())
            .replace("{h}", &(ty.lane_bits() / 2).to_string())
            .into()
    }

    fn reach(assembler: &mut Assembler<Self>, row: &Row<Self>, _: Type, address: Address) -> Address {
        let Self::Word(word) = row.encoding else { return address };
        let place = word.places().last().expect("an address is the last operand");
        if address_field(place, address).is_some() {
            return address;
        }
        let low = [0xfff, 0x3fc, 0xff, 0].map(|mask| Address::at(Self::SCRATCH, address.offset & mask));
        let near =
            low.into_iter().find(|&near| address_field(place, near).is_some()).expect("no offset is fine");
        Self::through_scratch(assembler, address, near.offset)
    }

    fn nops(bytes: &mut [u8]) {
        fill(bytes, 0xe320_f000);
    }
}

fn type_field(letter: u8, ty: Type) -> u32 {
    let (size, is_quad) = (ty.lane_type().bytes().ilog2(), u32::from(ty.bytes() == 16));
    match letter {
        b'Q' => is_quad << 6,
        b'X' => [2, 3, 0][size as usize] << 21,
        b'S' => size << 20,
        b'H' => (size - 1) << 20,
        b'T' => size << 18,
        b'G' => (size - 1) << 18,
        b'L' => 4 << size << 16,
        b'A' => size << 6 | is_quad << 5,
        b'R' => [1 << 22, 1 << 5, 0][size as usize] | is_quad << 21,
        b'F' => size << 8,
        b'Z' => u32::from(size == 1) << 20,
        _ => unreachable!("`{}` is no field of a type", letter as char),
    }
}

/// `bytes` is how much of a register the operand is.
fn field(place: u8, ty: Type, bytes: u32, operand: Operand) -> u32 {
    let (number, lane, within) = (value(operand) as u32, ty.lane_type().bytes(), operand.start() % 8);
    // A vector register's number is split into a 4-bit field at `together` and a 1-bit field at `apart`.
    let vector = |is_single: bool, together: u32, apart: u32| match is_single {
        true => (s_number(operand) >> 1) << together | (s_number(operand) & 1) << apart,
        false => (d_number(operand) & 15) << together | (d_number(operand) >> 4) << apart,
    };
    let shift = |field: u32| (field & 63) << 16 | (field >> 6) << 7;
    match (place, operand) {
        (b'_', _) => 0,
        (b'm', _) => number,
        (b'i', _) => number << 7,
        (b'z', _) => number << 8,
        (b'd', _) => number << 12,
        (b'n', _) => number << 16,
        (b'c', _) => number << 28,
        (b'o', Operand::Immediate(number)) => 1 << 25 | rotated(number).expect("the row takes it"),
        (b'o', _) => shift_of(operand).1 << 7 | shift_of(operand).0 << 5 | number,
        (b'w', _) => halfword(number),
        (b'f', _) => (number - 1) << 16,
        (b'D', _) => vector(bytes == 4, 12, 22),
        (b'N', _) => vector(bytes == 4, 16, 7),
        (b'M', _) => vector(bytes == 4, 0, 5),
        (b'2', _) => vector(false, 16, 7) | vector(false, 0, 5),
        (b'e', _) => vector(false, 0, 5) | (within << 1 | lane) << 16,
        (b'h', _) => {
            let code = within | [8, 1, 0][lane as usize / 2];
            vector(false, 16, 7) | (code >> 2) << 21 | (code & 3) << 5
        }
        (b'j', _) => vector(false, 12, 22) | lane.ilog2() << 10 | within << 5,
        (b'v', _) => {
            let immediates::Fields { cmode, byte } = immediates::each_lane(ty, value(operand));
            (byte >> 7) << 24 | (byte >> 4 & 7) << 16 | cmode << 8 | byte & 15
        }
        (b'g', _) => {
            let byte = immediates::each_lane(ty, value(operand)).byte;
            (byte >> 4) << 16 | byte & 15
        }
        (b'[' | b']', _) => shift(shift_field(8 * lane, number, place == b'[')),
        (b')', _) => shift(shift_field(4 * lane, number, false)),
        _ => unreachable!("`{}` is no place for {operand:?}", place as char),
    }
}

/// The fields for an address, if an instruction with this letter can encode it.
fn address_field(place: u8, address: Address) -> Option<u32> {
    const UP: u32 = 1 << 23;
    let Base::Register(base) = address.base else { return None };
    let (direction, distance) = (if address.offset < 0 { 0 } else { UP }, address.offset.unsigned_abs());
    let rest = match (place, address.index, distance) {
        (b'W', Some(index), 0) => 1 << 25 | UP | u32::from(address.shift) << 7 | index.number(),
        (b'W', None, 0..0x1000) => direction | distance,
        (b'H', Some(index), 0) if address.shift == 0 => UP | index.number(),
        (b'H', None, 0..0x100) => 1 << 22 | direction | (distance >> 4) << 8 | distance & 15,
        (b'V', None, 0..0x400) if distance % 4 == 0 => direction | (distance / 4),
        (b'B', None, 0) => 0,
        _ => return None,
    };
    Some(base.number() << 16 | rest)
}
