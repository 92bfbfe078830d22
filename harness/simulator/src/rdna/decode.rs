//! Turns machine code into operations.

use super::field;
use super::index;
use super::operand::{Class, EXEC, Half, Kind, LITERAL, NULL, Operand, VCC, VGPR};
use super::table::{Action, Entry, Family};
use crate::{from_bytes, signed};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Segment {
    Flat,
    Scratch,
    Global,
    /// LDS, through a DS instruction.
    Shared,
}

/// VOP3 modifiers. Each mask has one bit per source.
#[derive(Clone, Copy, Default)]
pub struct Modifiers {
    pub neg: u8,
    pub abs: u8,
    /// For each result of a packed instruction: the sources to negate, and those that give their high half.
    pub packed_neg: [u8; 2],
    pub packed_select: [u8; 2],
    pub clamp: bool,
    pub omod: u8,
}

#[derive(Clone, Copy)]
pub struct Operation {
    pub entry: &'static Entry,
    pub outputs: [Operand; 2],
    /// A memory access has its vector address, scalar address, data and second data here.
    pub inputs: [Operand; 4],
    pub modifiers: Modifiers,
    /// The literal, the immediate or the offset.
    pub literal: u32,
    pub segment: Option<Segment>,
}

pub struct Instruction {
    pub first: Operation,
    /// The second operation of a dual-issue (VOPD) instruction.
    pub second: Option<Operation>,
    pub size: usize,
}

/// A decoded instruction's mnemonics, registers and size.
#[derive(Debug, PartialEq, Eq)]
pub struct Description {
    /// One mnemonic, or two for a dual instruction, without a suffix for the encoding.
    pub names: Vec<String>,
    /// The registers that the instruction names or implies.
    pub registers: Vec<String>,
    pub size: usize,
}

/// Describes the instruction that `code` starts with, if the simulator knows it.
pub fn describe(code: &[u8]) -> Option<Description> {
    let instruction = Instruction::decode(code)?;
    let operands = instruction.operations().flat_map(|op| op.outputs.into_iter().chain(op.inputs));
    let registers = operands.filter(|operand| operand.is_vector() || operand.is_scalar());
    Some(Description {
        names: instruction.operations().map(Operation::name).collect(),
        registers: registers.map(|operand| operand.to_string()).collect(),
        size: instruction.size,
    })
}

impl Instruction {
    pub fn decode(code: &[u8]) -> Option<Instruction> {
        let word = from_bytes(&code[..code.len().min(8)]);
        let at = |low, count| field(word, low, count);
        let scalar = |family, opcode| Operation::new(family, opcode, [at(16, 7); 2], [at(0, 8), at(8, 8), 0]);
        let immediate = |family, opcode| {
            let operation = Operation::new(family, opcode, [at(16, 7); 2], [at(16, 7); 3])?;
            Some(Operation { literal: at(0, 16).into(), ..operation })
        };
        let (first, second, size) = match at(23, 9) {
            0b1_0111_1111 => (immediate(Family::Sopp, at(16, 7))?, None, 4),
            0b1_0111_1110 => (scalar(Family::Sopc, at(16, 7))?, None, 4),
            0b1_0111_1101 => {
                // A message's number is encoded in the source field.
                (Operation { literal: at(0, 8).into(), ..scalar(Family::Sop1, at(8, 8))? }, None, 4)
            }
            0b1_0110_0000..=0b1_0111_1100 => (immediate(Family::Sopk, at(23, 5))?, None, 4),
            0b1_0000_0000..=0b1_0101_1111 => (scalar(Family::Sop2, at(23, 7))?, None, 4),
            0..=0b0_1111_1111 => (short_vector(word)?, None, 4),
            _ => match at(26, 6) {
                0b11_0010 => {
                    let odd = at(56, 8) & 1 ^ 1;
                    let x = dual(at(22, 4), at(56, 8), at(0, 9), at(9, 8))?;
                    (x, Some(dual(at(17, 5), at(49, 7) << 1 | odd, at(32, 9), at(41, 8))?), 8)
                }
                0b11_0011 if at(23, 3) == 0 => (packed_vector(word)?, None, 8),
                0b11_0101 => (long_vector(word)?, None, 8),
                0b11_0110 => (data_share(word)?, None, 8),
                0b11_0111 => (flat(word)?, None, 8),
                0b11_1000 => (Operation::new(Family::Buffer, at(18, 8), [0; 2], [0; 3])?, None, 8),
                0b11_1101 => {
                    let load =
                        Operation::new(Family::Smem, at(18, 8), [at(6, 7); 2], [2 * at(0, 6), at(57, 7), 0])?;
                    (Operation { literal: signed(word >> 32, 21) as u32, ..load }, None, 8)
                }
                _ => return None,
            },
        };
        let mut instruction = Instruction { first, second, size };
        let has_immediate = first.entry.inputs.iter().any(|letter| matches!(letter, b'j' | b'k'));
        if !has_immediate
            && instruction.operations().any(|op| op.inputs.iter().any(|input| input.code == LITERAL))
        {
            let literal = from_bytes(code.get(size..size + 4)?) as u32;
            instruction.first.literal = literal;
            instruction.second = second.map(|second| Operation { literal, ..second });
            instruction.size += 4;
        }
        (instruction.size <= code.len()).then_some(instruction)
    }

    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        std::iter::once(&self.first).chain(&self.second)
    }
}

impl Operation {
    /// `destination` is the field for an ordinary result and `mask` the one for a lane mask.
    fn new(
        family: Family,
        opcode: u16,
        [destination, mask]: [u16; 2],
        sources: [u16; 3],
    ) -> Option<Operation> {
        let entry = index::find(family, opcode)?;
        let is_vector = matches!(family, Family::Valu | Family::Vop3p | Family::Flat | Family::Ds);
        let (mut outputs, mut inputs) = ([Operand::NONE; 2], [Operand::NONE; 4]);
        for (output, &letter) in outputs.iter_mut().zip(entry.outputs) {
            let code = match letter {
                b'm' => mask,
                b'x' => EXEC,
                _ if is_vector && letter != b'S' => VGPR + destination,
                _ => destination,
            };
            *output = Operand::new(code, letter);
            if (128..VGPR).contains(&code) {
                return None;
            }
        }
        let mut sources = sources.into_iter();
        for (input, &letter) in inputs.iter_mut().zip(entry.inputs) {
            *input = match letter {
                b'D' => outputs[0],
                b'K' => Operand { code: LITERAL, ..outputs[0] },
                b'j' | b'k' => Operand::new(LITERAL, letter),
                b'v' => Operand::new(VCC, letter),
                _ => Operand::new(sources.next()?, letter),
            };
            // These source codes select DPP, which is not modelled.
            if matches!(input.code, 233 | 234 | 250) {
                return None;
            }
        }
        let mut operation =
            Operation { entry, outputs, inputs, modifiers: Modifiers::default(), literal: 0, segment: None };
        if let Action::Packed(_) = entry.action {
            operation.narrow_operands().for_each(|(_, operand)| operand.half = Half::Both);
            operation.modifiers.packed_select = [0, 7];
        }
        Some(operation)
    }

    /// The 16-bit operands that may be either half, numbered as in `op_sel`, where the result is 3.
    fn narrow_operands(&mut self) -> impl Iterator<Item = (u32, &mut Operand)> {
        let operands = (0..).zip(self.inputs[..3].iter_mut().chain(&mut self.outputs[..1]));
        operands.filter(|(_, operand)| operand.kind.bits == 16 && operand.half != Half::Both)
    }

    pub fn name(&self) -> String {
        let prefix =
            self.segment.map_or("", |segment| ["flat_", "scratch_", "global_", "ds_"][segment as usize]);
        format!("{prefix}{}", self.entry.name)
    }

    /// Whether this is `v_mad_u64_u32` or `v_mad_i64_i32`, which on gfx11 may read their own result from an overlapping
    /// source.
    pub fn is_wide_multiply(&self) -> bool {
        matches!(self.entry.opcode, 766 | 767)
    }

    pub fn is_valu(&self) -> bool {
        self.entry.name.starts_with('v')
    }
}

/// VOP1, VOP2 and VOPC.
fn short_vector(word: u64) -> Option<Operation> {
    let opcode = match field(word, 25, 6) {
        63 => Some(field(word, 9, 8)).filter(|&opcode| opcode < 128)? + 384,
        62 => field(word, 17, 8),
        opcode => opcode + 256,
    };
    let sources = [field(word, 0, 9), VGPR + field(word, 9, 8), VCC];
    let mut operation = Operation::new(Family::Valu, opcode, [field(word, 17, 8), VCC], sources)?;
    // In these encodings, the top bit of a 16-bit register's number picks its half.
    for (_, operand) in operation.narrow_operands().filter(|(_, operand)| operand.code >= VGPR + 128) {
        (operand.code, operand.half) = (operand.code - 128, Half::High);
    }
    Some(operation)
}

fn long_sources(word: u64) -> [u16; 3] {
    [32, 41, 50].map(|low| field(word, low, 9))
}

/// VOP3 and VOP3SD.
fn long_vector(word: u64) -> Option<Operation> {
    let at = |low, count| field(word, low, count);
    let mask = if at(16, 10) < 256 { at(0, 8) } else { at(8, 7) };
    let mut operation = Operation::new(Family::Valu, at(16, 10), [at(0, 8), mask], long_sources(word))?;
    let Entry { inputs, outputs, action, .. } = operation.entry;
    if inputs.contains(&b'K') || matches!(action, Action::Packed(_) | Action::ReadFirstLane) {
        return None;
    }
    let (abs, select) = if outputs.len() == 2 { (0, 0) } else { (at(8, 3), at(11, 4)) };
    let mut unclaimed = select;
    for (index, operand) in operation.narrow_operands().filter(|(index, _)| select >> index & 1 != 0) {
        operand.half = Half::High;
        unclaimed ^= 1 << index;
    }
    if unclaimed != 0 || (inputs.ends_with(b"D") && select & 4 != 0) {
        return None;
    }
    if inputs.ends_with(b"D") {
        operation.inputs[2] = operation.outputs[0];
    }
    let (neg, abs, clamp, omod) = (at(61, 3) as u8, abs as u8, at(15, 1) == 1, at(59, 2) as u8);
    operation.modifiers = Modifiers { neg, abs, clamp, omod, ..Modifiers::default() };
    Some(operation)
}

/// VOP3P.
fn packed_vector(word: u64) -> Option<Operation> {
    let at = |low, count| field(word, low, count) as u8;
    let mut operation =
        Operation::new(Family::Vop3p, at(16, 7).into(), [at(0, 8).into(); 2], long_sources(word))?;
    let (packed_neg, packed_select) = ([at(61, 3), at(8, 3)], [at(11, 3), at(14, 1) << 2 | at(59, 2)]);
    operation.modifiers =
        Modifiers { packed_neg, packed_select, clamp: at(15, 1) == 1, ..Modifiers::default() };
    if let Action::Mixed(_) = operation.entry.action {
        // Here `op_sel_hi` says that a source is an f16, and `neg_hi` stands for `abs`.
        [operation.modifiers.neg, operation.modifiers.abs] = packed_neg;
        for (index, input) in
            operation.inputs.iter_mut().enumerate().filter(|(index, _)| packed_select[1] >> index & 1 != 0)
        {
            input.kind = Kind { class: Class::Float, bits: 16 };
            input.half = if packed_select[0] >> index & 1 == 0 { Half::Low } else { Half::High };
        }
        if operation.entry.name.contains("mixhi") {
            operation.outputs[0].half = Half::High;
        }
    }
    Some(operation)
}

/// One half of VOPD, as the VOP1 or VOP2 instruction that does the same.
fn dual(opcode: u16, destination: u16, first: u16, second: u16) -> Option<Operation> {
    let opcode = match opcode {
        0..12 => [299, 301, 300, 264, 259, 260, 261, 263, 385, 257, 272, 271][usize::from(opcode)],
        16..19 => [293, 280, 283][usize::from(opcode - 16)],
        _ => return None,
    };
    Operation::new(Family::Valu, opcode, [destination; 2], [first, VGPR + second, VCC])
}

/// DS, unless it addresses GDS.
fn data_share(word: u64) -> Option<Operation> {
    let at = |low, count| field(word, low, count);
    let mut operation =
        Operation::new(Family::Ds, at(18, 8), [at(56, 8); 2], [VGPR + at(40, 8), VGPR + at(48, 8), 0])?;
    if operation.entry.name.ends_with("_hi") {
        operation.narrow_operands().for_each(|(_, operand)| operand.half = Half::High);
    }
    let inputs =
        [Operand::new(VGPR + at(32, 8), b'u'), Operand::NONE, operation.inputs[0], operation.inputs[1]];
    let (literal, segment) = (at(0, 16).into(), Some(Segment::Shared));
    (at(17, 1) == 0).then_some(Operation { inputs, literal, segment, ..operation })
}

/// FLAT, SCRATCH and GLOBAL.
fn flat(word: u64) -> Option<Operation> {
    let at = |low, count| field(word, low, count);
    let segment = *[Segment::Flat, Segment::Scratch, Segment::Global].get(usize::from(at(16, 2)))?;
    let mut operation = Operation::new(Family::Flat, at(18, 7), [at(56, 8); 2], [VGPR + at(40, 8); 3])?;
    if operation.entry.name.contains("_hi_") {
        operation.narrow_operands().for_each(|(_, operand)| operand.half = Half::High);
    }
    if let Action::Atomic(_) = operation.entry.action {
        if segment == Segment::Scratch {
            return None;
        }
        // Without GLC, an atomic returns nothing.
        if at(14, 1) == 0 {
            operation.outputs[0].code = NULL;
        }
    }
    let (vector, scalar) = (VGPR + at(32, 8), at(48, 7));
    let [vector, scalar] = match segment {
        Segment::Scratch => {
            [Operand::new(if at(55, 1) == 1 { vector } else { NULL }, b'u'), Operand::new(scalar, b'u')]
        }
        _ if scalar == NULL => [Operand::new(vector, b'U'), Operand::NONE],
        Segment::Global => [Operand::new(vector, b'u'), Operand::new(scalar, b'U')],
        Segment::Flat | Segment::Shared => return None,
    };
    let literal = if segment == Segment::Flat { at(0, 12).into() } else { signed(word, 13) as u32 };
    let inputs = [vector, scalar, operation.inputs[0], Operand::NONE];
    Some(Operation { inputs, literal, segment: Some(segment), ..operation })
}
