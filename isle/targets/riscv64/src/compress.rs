//! The 16-bit forms of 32-bit instructions. Like an assembler, the encoder takes one wherever it exists.

use crate::encoding::*;
use crate::extensions::Extension::{Zca, Zcb, Zcd};
use crate::extensions::Extensions;

const SP: u32 = 2;

/// These bits of a number, side by side, with the first as the highest.
pub fn gather(number: i64, bits: &[u32]) -> u32 {
    bits.iter().fold(0, |field, &bit| field << 1 | (number >> bit) as u32 & 1)
}

/// The 3-bit number of one of the registers 8 to 15.
pub fn popular(register: u32) -> Option<u32> {
    (8..16).contains(&register).then(|| register - 8)
}

#[derive(Clone, Copy)]
struct Fields {
    bits: u32,
    rd: u32,
    rs1: u32,
    rs2: u32,
    funct3: u32,
    immediate: i64,
    extensions: Extensions,
}

#[inline]
pub fn compress(bits: u32, extensions: Extensions) -> Option<u16> {
    if !extensions.has(Zca) {
        return None;
    }
    let [rd, rs1, rs2] = [7, 15, 20].map(|position| bits >> position & 31);
    let own = Fields {
        bits,
        rd,
        rs1,
        rs2,
        funct3: bits >> 12 & 7,
        immediate: (bits as i32 >> 20).into(),
        extensions,
    };
    let half = match bits & 0x7f {
        OP_IMM | OP_IMM_32 => own.with_immediate(),
        OP | OP_32 => own.with_registers(),
        LOAD => own.access(rd, own.immediate, false),
        STORE => own.access(rs2, own.immediate & !31 | i64::from(rd), true),
        LOAD_FP => own.double_access(rd, own.immediate, false),
        STORE_FP => own.double_access(rs2, own.immediate & !31 | i64::from(rd), true),
        LUI if rd != 0 && rd != SP => {
            small(0x6001, rd, (bits as i32 >> 12).into()).filter(|_| bits >> 12 != 0)
        }
        JALR if rd < 2 && rs1 != 0 && own.immediate == 0 => Some(0x8002 | rd << 12 | rs1 << 7),
        SYSTEM if bits == EBREAK => Some(0x9002),
        SYSTEM if bits == UNIMP => Some(0),
        _ => None,
    };
    half.map(|half| half as u16)
}

/// The format with a register and a signed 6-bit immediate.
fn small(opcode: u32, register: u32, number: i64) -> Option<u32> {
    (-32..32)
        .contains(&number)
        .then(|| opcode | gather(number, &[5]) << 12 | register << 7 | (number as u32 & 31) << 2)
}

fn is_offset(offset: i64, size: i64, count: i64) -> bool {
    offset % size == 0 && (0..size * count).contains(&offset)
}

impl Fields {
    /// The register that the instruction updates in place, if it is one of 8 to 15.
    fn updated(self) -> Option<u32> {
        popular(self.rd).filter(|_| self.rd == self.rs1)
    }

    /// One of Zcb's operations on a single register.
    fn unary(self, operation: u32) -> Option<u32> {
        Some(0x9c61 | self.updated().filter(|_| self.extensions.has(Zcb))? << 7 | operation << 2)
    }

    fn with_immediate(self) -> Option<u32> {
        let Self { rd, rs1, immediate, .. } = self;
        // A shift amount fills the signed field.
        let amount = immediate << 58 >> 58;
        match (self.bits & 0x7f, self.funct3, immediate) {
            _ if rd == 0 => None,
            (_, 0, _) if rs1 == 0 => small(0x4001, rd, immediate),
            (OP_IMM_32, 0, _) if rd == rs1 => small(0x2001, rd, immediate),
            (OP_IMM, 0, 0) => Some(0x8002 | rd << 7 | rs1 << 2),
            (OP_IMM, 0, -32..32) if rd == rs1 => small(0x0001, rd, immediate),
            (OP_IMM, 0, -512..512) if (rd, rs1) == (SP, SP) && immediate % 16 == 0 => {
                Some(0x6101 | gather(immediate, &[9]) << 12 | gather(immediate, &[4, 6, 8, 7, 5]) << 2)
            }
            (OP_IMM, 0, _) if rs1 == SP && is_offset(immediate, 4, 256) => {
                Some(gather(immediate, &[5, 4, 9, 8, 7, 6, 2, 3]) << 5 | popular(rd)? << 2)
            }
            (OP_IMM, 1, 1..64) if rd == rs1 => small(0x0002, rd, amount),
            (OP_IMM, 1, 0x604) => self.unary(1),
            (OP_IMM, 1, 0x605) => self.unary(3),
            (OP_IMM, 4, -1) => self.unary(5),
            (OP_IMM, 5, 1..64) => small(0x8001, self.updated()?, amount),
            (OP_IMM, 5, 0x401..0x440) => small(0x8401, self.updated()?, amount),
            (OP_IMM, 7, 0xff) => self.unary(0),
            (OP_IMM, 7, _) => small(0x8801, self.updated()?, immediate),
            _ => None,
        }
    }

    fn with_registers(self) -> Option<u32> {
        let Self { rd, rs1, rs2, .. } = self;
        let other = (rd == rs1).then_some(rs2);
        let commuted = other.or((rd == rs2).then_some(rs1));
        let binary =
            |opcode: u32, other: Option<u32>| Some(opcode | popular(rd)? << 7 | popular(other?)? << 2);
        match (self.bits & 0x7f, self.funct3, self.bits >> 25) {
            _ if rd == 0 => None,
            (OP, 0, 0) if (rs1 == 0) != (rs2 == 0) => Some(0x8002 | rd << 7 | (rs1 | rs2) << 2),
            (OP, 0, 0) => Some(0x9002 | rd << 7 | commuted? << 2),
            (OP, 0, 0x20) => binary(0x8c01, other),
            (OP, 4, 0) => binary(0x8c21, commuted),
            (OP, 6, 0) => binary(0x8c41, commuted),
            (OP, 7, 0) => binary(0x8c61, commuted),
            (OP, 0, 1) if self.extensions.has(Zcb) => binary(0x9c41, commuted),
            (OP_32, 0, 0x20) => binary(0x9c01, other),
            (OP_32, 0, 0) => binary(0x9c21, commuted),
            (OP_32, 4, 4) if rs2 == 0 => self.unary(2),
            (OP_32, 0, 4) if rs2 == 0 => self.unary(4),
            _ => None,
        }
    }

    fn access(self, register: u32, offset: i64, is_store: bool) -> Option<u32> {
        let narrow = |opcode: u32, size: i64| {
            let fields = popular(self.rs1)? << 7 | gather(offset, &[0, 1]) << 5 | popular(register)? << 2;
            (self.extensions.has(Zcb) && is_offset(offset, size, 4 / size)).then_some(opcode | fields)
        };
        match (self.funct3, is_store) {
            (2 | 3, _) if register != 0 || is_store => {
                self.word_access(self.funct3, register, offset, is_store)
            }
            (4, false) => narrow(0x8000, 1),
            (5, false) => narrow(0x8400, 2),
            (1, false) => narrow(0x8440, 2),
            (0, true) => narrow(0x8800, 1),
            (1, true) => narrow(0x8c00, 2),
            _ => None,
        }
    }

    fn double_access(self, register: u32, offset: i64, is_store: bool) -> Option<u32> {
        self.word_access(1, register, offset, is_store)
            .filter(|_| self.funct3 == 3 && self.extensions.has(Zcd))
    }

    /// An access of 32 or 64 bits. `kind` is the compressed load's `funct3`.
    fn word_access(self, kind: u32, register: u32, offset: i64, is_store: bool) -> Option<u32> {
        let opcode = (kind | u32::from(is_store) << 2) << 13;
        // A doubleword's offset has a higher bit in place of bit 2.
        let (size, last, last_from_sp) =
            if kind == 2 { (4, [2, 6], [2, 7, 6]) } else { (8, [7, 6], [8, 7, 6]) };
        if self.rs1 != SP {
            let fields = gather(offset, &[5, 4, 3]) << 10 | gather(offset, &last) << 5;
            return is_offset(offset, size, 32)
                .then_some(opcode | fields | popular(self.rs1)? << 7 | popular(register)? << 2);
        }
        let low = gather(offset, &[4, 3]) << 3 | gather(offset, &last_from_sp);
        let fields = if is_store { low << 7 | register << 2 } else { register << 7 | low << 2 };
        is_offset(offset, size, 64).then_some(opcode | 2 | gather(offset, &[5]) << 12 | fields)
    }
}
