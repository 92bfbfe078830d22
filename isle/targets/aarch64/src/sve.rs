//! SVE's predicates, and the fields and syntax of its instructions.
//!
//! No predicate is allocated. P1, P2 and P3 select the first 16, 32 and 64 bytes of a register, which serves every lane
//! size. A function sets those that it uses in its prologue, and again after each call. P0 holds the result of a
//! comparison, and like the flags is never live from one rule to the next.

use cranelift_codegen::ir::types::{I8X16, I8X32, I8X64};
use cranelift_codegen::ir::{ArgumentExtension, Type};
use eyot_machine::assembler::Assembler;
use eyot_machine::operand::{Address, Base, Operand};
use eyot_neon::immediates::{self, shift_field};
use eyot_risc::encoding::Word;
use eyot_risc::operands::value;

use crate::encoding::Encoding;
use crate::immediates::logical;
use crate::print::size;
use crate::table::PTRUE;

/// Sizes of a lane in an operand's name, which depend on the type. Any other size is in bytes.
pub const LANE: u32 = 0;
pub const HALF_LANE: u32 = u32::MAX;

/// The bytes of a Z register that an operation on `ty` computes.
pub fn bytes(ty: Type) -> u32 {
    ty.bytes().max(16)
}

/// The number of the predicate that selects this many bytes.
pub fn predicate(bytes: u32) -> u32 {
    bytes.max(16).ilog2() - 3
}

/// A bit for the predicate that an instruction reads, if it reads one of those that the prologue sets.
pub fn predicates_of(word: Word, ty: Type) -> u8 {
    let is_sve = word.bits >> 25 & 0xf == 0b0010;
    match is_sve.then(|| word.type_fields().next()).flatten() {
        Some(b'G') => 1 << predicate(ty.bytes()),
        Some(b'g') => 1 << predicate(ty.bytes() / 2),
        _ => 0,
    }
}

/// Sets the predicates that the function uses.
pub fn set_predicates(assembler: &mut Assembler<Encoding>) {
    for ty in [I8X16, I8X32, I8X64] {
        if assembler.state.predicates & 1 << predicate(ty.bytes()) != 0 {
            assembler.emit(&PTRUE, ty, &[]);
        }
    }
}

pub fn type_field(letter: u8, ty: Type) -> u32 {
    let size = ty.lane_type().bytes().ilog2();
    match letter {
        b'G' => predicate(ty.bytes()) << 10,
        b'g' => predicate(ty.bytes() / 2) << 10,
        b'P' => (8 + predicate(ty.bytes())) << 5 | predicate(ty.bytes()),
        b'L' => size << 21,
        b'C' => size << 17,
        b'K' => 1 << [19, 20, 22][size as usize - 1],
        _ => unreachable!("`{}` is no field of a type", letter as char),
    }
}

pub fn field(place: u8, ty: Type, operand: Operand) -> u32 {
    let (full, lane) = (value(operand), ty.lane_type().bytes());
    let number = full as u32;
    let seven_bits = |field: u32| (field >> 5) << 22 | (field & 31) << 16;
    match place {
        b'=' => number << 5 | number,
        b'8' => (number & 0xff) << 5,
        b'D' => logical(full, 64).expect("the row takes it") << 5,
        b'F' => immediates::each_lane(ty, full).byte << 5,
        b'E' => seven_bits((2 * number + 1) * lane),
        b'Q' => seven_bits((2 * number + 1) * 16),
        b'U' => number << 10,
        b'{' | b'}' => seven_bits(shift_field(8 * lane, number, place == b'{')),
        _ => unreachable!("`{}` is no place for {operand:?}", place as char),
    }
}

/// The fields for an address, if the access `bits` can encode it. The displacement of a contiguous access counts whole
/// registers, whose size is unknown, so it is always zero.
pub fn address_field(place: u8, ty: Type, address: Address, bits: u32) -> Option<u32> {
    let Base::Register(base) = address.base else { return None };
    let (lane, offset) = (ty.lane_type().bytes() as i32, address.offset);
    let is_whole = address.extension == ArgumentExtension::None;
    let rest = match (place, address.index, address.shift) {
        (b'R', None, _) if offset % lane == 0 && (0..64).contains(&(offset / lane)) => {
            ((offset / lane) as u32) << 16
        }
        (_, None, _) if offset == 0 => 0,
        (b'1', Some(index), 0) | (b'H', Some(index), 1) | (b'W', Some(index), 2)
            if is_whole && offset == 0 =>
        {
            index.number() << 16 | (bits & 0xe000) ^ 0x4000
        }
        _ => return None,
    };
    Some(base.number() << 5 | rest)
}

/// Fills in the placeholders of SVE's syntax.
pub fn spell(text: &str, ty: Type) -> String {
    if !ty.is_vector() {
        return text.to_owned();
    }
    text.replace("{p}", &format!("p{}", predicate(ty.bytes())))
        .replace("{n}", &ty.bytes().to_string())
        .replace("{t}", &size(ty.lane_type().bytes()).to_string())
}

pub fn named<const SIZE: u32>(ty: Type, operand: Operand) -> String {
    let lane = match SIZE {
        LANE => ty.lane_type().bytes(),
        HALF_LANE => ty.lane_type().bytes() / 2,
        bytes => bytes,
    };
    format!("z{}.{}", value(operand), size(lane))
}

pub fn merged<const TO: u32, const FROM: u32>(ty: Type, operand: Operand) -> String {
    format!("{}, p{}/m, {}", named::<TO>(ty, operand), predicate(ty.bytes()), named::<FROM>(ty, operand))
}

pub fn spliced(ty: Type, operand: Operand) -> String {
    format!("{0}, p{1}, {0}", named::<LANE>(ty, operand), predicate(ty.bytes() / 2))
}
