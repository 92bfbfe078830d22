//! Turns a row and its operands into bytes.

use cranelift_codegen::ir::Type;
use eyot_machine::Pool;
use eyot_machine::assembler::{Assembler, Encode};
use eyot_machine::buffer::{Form, Reference};
use eyot_machine::code::RelocationKind::Elf;
use eyot_machine::listing::Lister;
use eyot_machine::operand::{Label, Operand};
use eyot_machine::table::{Accepts, Kind, Role, Row};
use smallvec::{SmallVec, smallvec};

use crate::constants::LITERAL;
use crate::encoding::{Encoding, Format};
use crate::print::{self, number};
use crate::registers::{EXEC, FIRST_VECTOR, NULL, SCALAR_TEMPORARIES, code};
use crate::sources::{self, Field};
use crate::table::{S_ADD, S_ADDC, S_BRANCH, S_GETPC, S_SETPC};
use crate::{hazards, sequences};

type Words = SmallVec<[u32; 6]>;

const NOP: u32 = 0xbf80_0000;
const INLINE_ZERO: u32 = 128;
const INLINE_MINUS_ONE: u8 = 193;

/// The first VOP3 opcodes of the instructions that VOP2 and VOP1 have, and of those that only VOP3 has.
const FIRST_VOP2: u32 = 256;
const FIRST_VOP1: u32 = 384;
const FIRST_VOP3: u32 = 512;

static NEAR: Reference = Reference {
    reach: 4 - (1 << 17)..=1 << 17,
    patch: |bytes, distance| bytes[..2].copy_from_slice(&(((distance - 4) / 4) as i16).to_le_bytes()),
};
static FAR: Reference = Reference { reach: -(1 << 31)..=(1 << 31) - 1, patch: patch_far };
static FAR_UNLESS_SKIPPED: Reference = Reference {
    reach: -(1 << 31)..=(1 << 31) - 1,
    patch: |bytes, distance| patch_far(&mut bytes[4..], distance - 4),
};
static WORD: Reference = Reference {
    reach: -(1 << 31)..=(1 << 31) - 1,
    patch: |bytes, distance| bytes[..4].copy_from_slice(&(distance as i32).to_le_bytes()),
};

fn patch_far(bytes: &mut [u8], distance: i64) {
    (WORD.patch)(&mut bytes[8..], distance - 4);
    if distance < 4 {
        bytes[13] = INLINE_MINUS_ONE;
    }
}

#[derive(Default)]
pub struct State {
    pub under_way: hazards::UnderWay,
    /// The shared tail of the function's traps, once it has been emitted.
    pub last_steps_of_trap: Option<Label>,
}

impl Encode for Encoding {
    type State = State;

    const RETURN_ADDRESS: u16 = 16;

    fn is_sequence(&self) -> bool {
        matches!(self.format, Format::Sequence(_))
    }

    fn prepare(assembler: &mut Assembler<Self>, row: &Row<Self>, ty: Type, operands: &mut [Operand]) {
        sources::fit(assembler, row, ty, operands);
        hazards::wait(assembler, row, ty, operands);
    }

    fn arrive(assembler: &mut Assembler<Self>, label: Label) {
        hazards::arrive(assembler, label);
    }

    fn second_pass(state: &mut State) -> Option<State> {
        Some(State { under_way: state.under_way.for_second_pass()?, ..State::default() })
    }

    fn encode(assembler: &mut Assembler<Self>, row: &Row<Self>, ty: Type, operands: &[Operand]) {
        let encoding @ &Encoding { format, opcode, field, .. } = &row.encoding;
        let at = |position: usize| Field::of(encoding, &row.slots[position], ty, operands[position]);
        match (format, operands) {
            (Format::Sequence(sequence), _) => return sequences::emit(assembler, sequence, ty, operands),
            (Format::Sopp, &[Operand::Label(target), ..]) => return branch(assembler, opcode, target),
            (Format::Fixed { bits, bytes }, _) => {
                return assembler.buffer.put(&u64::from(bits).to_le_bytes()[..bytes]);
            }
            _ => {}
        }
        let sources: SmallVec<[Field; 4]> = sources::positions(row).map(at).collect();
        let results =
            (0..operands.len()).filter(|&position| !matches!(row.slots[position].role, Role::In(_)));
        let results: SmallVec<[Field; 2]> = results.map(at).collect();
        let is_number = |&(position, _): &(usize, &Operand)| {
            matches!(row.slots[position].kind.accepts, Accepts::Immediate(_))
        };
        let immediate =
            operands.iter().enumerate().find(is_number).map_or(0, |(_, &operand)| number(operand));
        let source = |index: usize| sources.get(index).map_or(0, |source| source.code);
        let result = results.first().map_or(0, |result| result.code);
        let words: Words = match format {
            Format::Sop1 => smallvec![sop1(opcode, result, field.unwrap_or(source(0)))],
            Format::Sop2 => smallvec![sop2(opcode, result, source(0), source(1))],
            Format::Sopc => smallvec![0xbf00_0000 | (opcode + immediate) << 16 | source(1) << 8 | source(0)],
            Format::Sopp => smallvec![sopp(opcode, field.unwrap_or(immediate))],
            Format::Smem => {
                let index = sources.get(1).map_or(NULL, |index| index.code);
                smallvec![0xf400_0000 | opcode << 18 | result << 6 | (source(0) / 2), index << 25 | immediate]
            }
            Format::Memory { segment, is_coherent, places } => {
                smallvec![
                    0xdc00_0000
                        | opcode << 18
                        | segment << 16
                        | u32::from(is_coherent) << 14
                        | immediate & 0x1fff,
                    registers_of_access(places, operands, NULL),
                ]
            }
            Format::Lds { places } => {
                smallvec![0xd800_0000 | opcode << 18 | immediate, registers_of_access(places, operands, 0)]
            }
            Format::Dotting | Format::Mixed => {
                let (wide, high, signs) = match format {
                    Format::Dotting => (0b111, 0, immediate),
                    _ => (immediate & 7, immediate >> 3, encoding.negated),
                };
                smallvec![
                    0xcc00_0000 | opcode << 16 | wide >> 2 << 14 | high << 11 | result & 0xff,
                    signs << 29
                        | (wide & 3) << 27
                        | field.unwrap_or(source(2)) << 18
                        | source(1) << 9
                        | source(0),
                ]
            }
            _ => {
                let encoding = Encoding { opcode: opcode + immediate, ..*encoding };
                let shown =
                    sources::positions(row).filter(|&position| row.slots[position].before.is_some()).count();
                short(&encoding, results.first(), &sources)
                    .map_or_else(|| long(&encoding, &results, &sources[..shown]), |word| smallvec![word])
            }
        };
        assembler.buffer.put(&bytes_of(&words));
        match operands.last() {
            Some(&Operand::Label(label)) => assembler.buffer.refer(label, 4, &WORD),
            Some(&Operand::Symbol(symbol)) => {
                let Elf(r_type) = assembler.pool[symbol].kind else {
                    unreachable!("it is the backend's own")
                };
                assembler.relocate(symbol, print::distance_from_origin(r_type));
            }
            _ => {}
        }
        if let Some(literal) = sources.iter().find_map(|source| source.literal) {
            assembler.buffer.put(&literal.to_le_bytes());
        }
    }

    fn print(names: &mut Lister, pool: &Pool, kind: &Kind, ty: Type, operand: Operand) -> String {
        print::operand(names, pool, (kind.bytes)(ty), ty, operand)
    }

    fn nops(bytes: &mut [u8]) {
        bytes.as_chunks_mut().0.fill(NOP.to_le_bytes());
    }
}

fn bytes_of(words: &[u32]) -> SmallVec<[u8; 24]> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// The second word of an access. `absent` stands for an `s` operand that it does not have.
fn registers_of_access(places: &str, operands: &[Operand], absent: u32) -> u32 {
    let place = |letter| places.find(letter).and_then(|position| code(operands[position]));
    let byte = |letter, absent| place(letter).unwrap_or(absent) & 0xff;
    byte('d', 0) << 24 | byte('s', absent) << 16 | byte('v', 0) << 8 | byte('a', 0)
}

fn sop1(opcode: u32, result: u32, source: u32) -> u32 {
    0xbe80_0000 | result << 16 | opcode << 8 | source
}

fn sop2(opcode: u32, result: u32, first: u32, second: u32) -> u32 {
    0x8000_0000 | opcode << 23 | result << 16 | second << 8 | first
}

fn sopp(opcode: u32, number: u32) -> u32 {
    NOP | opcode << 16 | number
}

/// The VOP1, VOP2 or VOPC encoding. These select a VGPR's high half by the top bit of its number.
fn short(encoding: &Encoding, result: Option<&Field>, sources: &[Field]) -> Option<u32> {
    let Encoding { format: Format::Valu, opcode: opcode @ ..FIRST_VOP3, negated: 0, clamps: false, .. } =
        *encoding
    else {
        return None;
    };
    let named = |field: &Field| match field.bytes == 2 && field.is_in_lanes() {
        true => (field.code < FIRST_VECTOR + 128).then_some(field.code | u32::from(field.is_high_half) << 7),
        false => Some(field.code),
    };
    let (result, first) = (result.map_or(Some(0), named)? & 0xff, named(&sources[0])?);
    if opcode >= FIRST_VOP1 {
        return Some(0x7e00_0000 | result << 17 | (opcode - FIRST_VOP1) << 9 | first);
    }
    let both = named(&sources[1])?.checked_sub(FIRST_VECTOR)? << 9 | first;
    Some(
        opcode.checked_sub(FIRST_VOP2).map_or(0x7c00_0000 | opcode << 17, |own| own << 25 | result << 17)
            | both,
    )
}

/// VOP3 or VOP3P.
fn long(encoding: &Encoding, results: &[Field], sources: &[Field]) -> Words {
    let result = results.first().map_or(code(EXEC).unwrap_or(0), |result| result.code & 0xff);
    let first = encoding.opcode << 16 | u32::from(encoding.clamps) << 15 | result;
    let second = (0..)
        .zip(sources)
        .fold(encoding.negated << 29, |word, (index, source)| word | source.code << (9 * index));
    match encoding.format {
        Format::Carrying => {
            smallvec![0xd400_0000 | first | results.get(1).map_or(NULL, |mask| mask.code) << 8, second]
        }
        Format::Packed => {
            let high_lanes = if encoding.spreads_first { 0b10 } else { 0b11 };
            smallvec![0xcc00_4000 | first | encoding.negated << 8, second | high_lanes << 27]
        }
        _ => {
            let halves = (11..).zip(sources).chain(results.first().map(|result| (14, result)));
            smallvec![
                halves.fold(0xd400_0000 | first, |word, (bit, field)| word
                    | u32::from(field.is_high_half) << bit),
                second
            ]
        }
    }
}

/// Beyond 128 KiB, a branch adds its distance to the program counter.
fn branch(assembler: &mut Assembler<Encoding>, opcode: u32, target: Label) {
    let [low, high] = SCALAR_TEMPORARIES.map(|temporary| code(temporary).unwrap_or(0));
    let [get, add, carry, set, jump] = [&S_GETPC, &S_ADD, &S_ADDC, &S_SETPC, &S_BRANCH]
        .map(|instruction| instruction.rows[0].encoding.opcode);
    // The opcodes of opposite conditions are adjacent, with the odd one first.
    let far = [
        sopp(((opcode - 1) ^ 1) + 1, 5),
        sop1(get, low, 0),
        sop2(add, low, low, LITERAL),
        0,
        sop2(carry, high, high, INLINE_ZERO),
        sop1(set, 0, low),
    ];
    let long = match opcode == jump {
        true => Form::new(&bytes_of(&far[1..]), &FAR),
        false => Form::new(&bytes_of(&far), &FAR_UNLESS_SKIPPED),
    };
    assembler.buffer.branch(target, Form::new(&sopp(opcode, 0).to_le_bytes(), &NEAR), long);
}
