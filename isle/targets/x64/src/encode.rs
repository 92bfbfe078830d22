//! Turns a row and its operands into bytes.

use cranelift_codegen::ir::Type;
use eyot_machine::Pool;
use eyot_machine::assembler::{Assembler, Encode};
use eyot_machine::buffer::{DISTANCE, Form, Reference};
use eyot_machine::listing::Lister;
use eyot_machine::operand::{Address, Base, Operand, Register, Symbol};
use eyot_machine::table::{Kind, Row};
use regalloc2::RegClass;

use crate::encoding::{Encoding, ModRm};
use crate::{print, sequences};

const NEAR: std::ops::RangeInclusive<i64> = -0x7fff_0000..=0x7fff_0000;

// A jump counts from its own end.
static SHORT_JUMP: Reference =
    Reference { reach: -126..=129, patch: |bytes, distance| bytes[1] = (distance - 2) as u8 };
static NEAR_JUMPS: [Reference; 2] = [
    Reference { reach: NEAR, patch: |bytes, distance| put_i32(&mut bytes[1..], distance - 5) },
    Reference { reach: NEAR, patch: |bytes, distance| put_i32(&mut bytes[2..], distance - 6) },
];

fn put_i32(bytes: &mut [u8], number: i64) {
    bytes[..4].copy_from_slice(&(number as i32).to_le_bytes());
}

impl Encode for Encoding {
    type State = ();

    const RETURN_ADDRESS: u16 = 16;

    fn is_sequence(&self) -> bool {
        matches!(self, Self::Sequence(_))
    }

    fn encode(assembler: &mut Assembler<Self>, row: &Row<Self>, ty: Type, operands: &[Operand]) {
        match row.encoding {
            Self::ModRm(encoding) => Fields::new(&encoding, row, ty, operands).encode(assembler, &encoding),
            Self::Branch(short, near) => encode_branch(assembler, short, near, operands),
            Self::Bytes(bytes) => assembler.buffer.put(bytes),
            Self::Sequence(sequence) => sequences::emit(assembler, sequence, ty, operands),
        }
    }

    fn print(names: &mut Lister, pool: &Pool, kind: &Kind, ty: Type, operand: Operand) -> String {
        print::operand(names, pool, (kind.bytes)(ty), operand)
    }

    fn nops(bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(10) {
            chunk.copy_from_slice(match chunk.len() {
                1 => &[0x90],
                2 => &[0x66, 0x90],
                3 => &[0x0f, 0x1f, 0],
                4 => &[0x0f, 0x1f, 0x40, 0],
                5 => &[0x0f, 0x1f, 0x44, 0, 0],
                6 => &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
                7 => &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
                8 => &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
                9 => &[0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
                _ => &[0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
            });
        }
    }
}

fn encode_branch(assembler: &mut Assembler<Encoding>, short: u8, near: &[u8], operands: &[Operand]) {
    let (code, target) = match *operands {
        [Operand::Condition(condition), Operand::Label(target)] => (condition.code, target),
        [Operand::Label(target)] => (0, target),
        _ => unreachable!("a branch has a label, and at most a condition"),
    };
    let mut long = [0; 6];
    long[..near.len()].copy_from_slice(near);
    long[near.len() - 1] += code;
    let long = Form::new(&long[..near.len() + 4], &NEAR_JUMPS[near.len() - 1]);
    assembler.buffer.branch(target, Form::new(&[short + code, 0], &SHORT_JUMP), long);
}

fn number(register: Register) -> u8 {
    register.number() as u8
}

/// An instruction's operands, by where they go.
#[derive(Default)]
struct Fields {
    reg: u8,
    vvvv: u8,
    /// A register in ModRM.r/m or in the opcode.
    rm: u8,
    memory: Option<Address>,
    has_modrm: bool,
    added_to_opcode: u8,
    immediate: i64,
    immediate_bytes: usize,
    symbol: Option<(Symbol, i64)>,
    /// The width of the first operand.
    size: Option<u32>,
    has_ymm: bool,
    has_64_bit_gpr: bool,
    /// Whether it names SPL, BPL, SIL or DIL, which without REX would be AH to BH.
    has_uniform_byte: bool,
}

impl Fields {
    fn new(encoding: &ModRm, row: &Row<Encoding>, ty: Type, operands: &[Operand]) -> Self {
        let mut fields = Self::default();
        let mut operands = row.slots.iter().zip(operands);
        let mut places = encoding.places.iter();
        while let Some(&place) = places.next() {
            match place {
                b'/' => fields.reg = places.next().expect("a digit follows `/`") - b'0',
                b'u' => fields.vvvv = 15,
                b'0'..=b'9' => (fields.immediate, fields.immediate_bytes) = ((place - b'0').into(), 1),
                _ => {
                    let (slot, &operand) = operands.next().expect("an operand for each place");
                    fields.place(place, slot.kind, (slot.kind.bytes)(ty), operand);
                }
            }
        }
        fields
    }

    fn place(&mut self, place: u8, kind: &Kind, bytes: u32, operand: Operand) {
        if let Operand::Register(_) | Operand::Memory(_) = operand {
            self.size.get_or_insert(bytes);
            self.has_ymm |= bytes == 32;
            self.has_64_bit_gpr |= bytes == 8 && kind.class() == Some(RegClass::Int);
            self.has_modrm |= place == b'm';
        }
        match (place, operand) {
            (b'm', Operand::Memory(address)) => self.memory = Some(address),
            (b'i', Operand::Immediate(number)) => {
                (self.immediate, self.immediate_bytes) = (number, bytes as usize)
            }
            (b'c', Operand::Condition(condition)) => self.added_to_opcode = condition.code,
            (b'd', Operand::Symbol(symbol)) => (self.symbol, self.immediate_bytes) = (Some((symbol, -4)), 4),
            (b'a', Operand::Symbol(symbol)) => (self.symbol, self.immediate_bytes) = (Some((symbol, 0)), 8),
            (b'w', Operand::Symbol(symbol)) => (self.symbol, self.immediate_bytes) = (Some((symbol, 0)), 4),
            (_, Operand::Register(register)) => {
                let number = number(register);
                self.has_uniform_byte |= bytes == 1 && number >= 4;
                match place {
                    b'r' => self.reg = number,
                    b'v' => self.vvvv = number,
                    b'm' => self.rm = number,
                    b'o' => (self.rm, self.added_to_opcode) = (number, number & 7),
                    _ => (self.immediate, self.immediate_bytes) = ((number << 4).into(), 1),
                }
            }
            _ => unreachable!("`{}` is no place for {operand:?}", place as char),
        }
    }

    /// REX.R, REX.X and REX.B: bit 3 of each register's number.
    fn extension_bits(&self) -> u8 {
        let (index, base) = match self.memory {
            Some(Address { base: Base::Register(base), index, .. }) => {
                (index.map_or(0, number), number(base))
            }
            _ => (0, self.rm),
        };
        (self.reg >> 3) << 2 | (index >> 3) << 1 | base >> 3
    }

    fn encode(&self, assembler: &mut Assembler<Encoding>, encoding: &ModRm) {
        if encoding.vex {
            self.vex_opcode(assembler, encoding);
        } else {
            self.legacy_opcode(assembler, encoding);
        }
        match self.memory {
            Some(address) => self.address(assembler, address),
            None if self.has_modrm => assembler.buffer.put(&[modrm(3, self.reg, self.rm)]),
            None => {}
        }
        if let Some((symbol, addend)) = self.symbol {
            assembler.relocate(symbol, addend);
        }
        put_number(assembler, self.immediate, self.immediate_bytes);
    }

    fn legacy_opcode(&self, assembler: &mut Assembler<Encoding>, encoding: &ModRm) {
        let size = self.size.filter(|_| encoding.sized).unwrap_or(4);
        let rex = u8::from(size >= 8) << 3 | self.extension_bits();
        let prefixes = [
            (size == 2, 0x66),
            (encoding.locked, 0xf0),
            (encoding.prefix != 0, encoding.prefix),
            (rex != 0 || self.has_uniform_byte, 0x40 | rex),
            (encoding.map > 0, 0x0f),
            (encoding.map > 1, 0x34 + 2 * encoding.map),
        ];
        for (_, byte) in prefixes.into_iter().filter(|prefix| prefix.0) {
            assembler.buffer.put(&[byte]);
        }
        // The opcode for bytes is the even one of its pair.
        assembler.buffer.put(&[encoding.opcode - u8::from(size == 1) + self.added_to_opcode]);
    }

    fn vex_opcode(&self, assembler: &mut Assembler<Encoding>, encoding: &ModRm) {
        let prefix = match encoding.prefix {
            0x66 => 1,
            0xf3 => 2,
            0xf2 => 3,
            _ => 0,
        };
        let last = (!self.vvvv & 15) << 3 | u8::from(self.has_ymm) << 2 | prefix;
        let (inverted, wide) = (!self.extension_bits() << 5, encoding.wide || self.has_64_bit_gpr);
        if encoding.map == 1 && !wide && inverted & 0x60 == 0x60 {
            assembler.buffer.put(&[0xc5, inverted & 0x80 | last, encoding.opcode]);
        } else {
            assembler.buffer.put(&[
                0xc4,
                inverted | encoding.map,
                u8::from(wide) << 7 | last,
                encoding.opcode,
            ]);
        }
    }

    fn address(&self, assembler: &mut Assembler<Encoding>, address: Address) {
        let Base::Register(base) = address.base else {
            assembler.buffer.put(&[modrm(0, self.reg, 5)]);
            // The distance counts from the end of the instruction.
            let addend = i64::from(address.offset) - 4 - self.immediate_bytes as i64;
            match address.base {
                Base::Label(label) => assembler.buffer.refer(label, addend, &DISTANCE),
                Base::Symbol(symbol) => assembler.relocate(symbol, addend),
                _ => unreachable!("the frame has been placed"),
            }
            return assembler.buffer.put(&[0; 4]);
        };
        let base = number(base) & 7;
        // Base 5 (RBP, R13) needs a displacement, and base 4 (RSP, R12) needs a SIB byte.
        let (mode, offset_bytes) = match address.offset {
            0 if base != 5 => (0, 0),
            -128..=127 => (1, 1),
            _ => (2, 4),
        };
        if address.index.is_some() || base == 4 {
            let index = address.index.map_or(4, number);
            assembler.buffer.put(&[modrm(mode, self.reg, 4), modrm(address.shift, index, base)]);
        } else {
            assembler.buffer.put(&[modrm(mode, self.reg, base)]);
        }
        put_number(assembler, address.offset.into(), offset_bytes);
    }
}

/// The usual lengths have their own arms, since a copy of variable length calls `memcpy`.
fn put_number(assembler: &mut Assembler<Encoding>, number: i64, length: usize) {
    let bytes = number.to_le_bytes();
    match length {
        0 => {}
        1 => assembler.buffer.put(&bytes[..1]),
        4 => assembler.buffer.put(&bytes[..4]),
        _ => assembler.buffer.put(&bytes[..length]),
    }
}

/// ModRM and SIB have the same three fields.
fn modrm(mode: u8, reg: u8, rm: u8) -> u8 {
    mode << 6 | (reg & 7) << 3 | rm & 7
}
