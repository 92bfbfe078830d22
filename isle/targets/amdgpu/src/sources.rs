//! Encodes source operands, and enforces the limits on SGPRs and literals in one instruction.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{I16, I32};
use eyot_machine::assembler::Assembler;
use eyot_machine::operand::Operand;
use eyot_machine::table::{Accepts, Role, Row, Slot};
use smallvec::SmallVec;

use crate::constants::{Constant, LITERAL};
use crate::encoding::{Encoding, Format};
use crate::registers::{FIRST_VECTOR, SCALAR_TEMPORARIES, VECTOR_TEMPORARIES, code, further, is_in_lanes};
use crate::table::{S_MOV, V_MOV};

/// A register or a constant in one of an instruction's fields.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Field {
    pub code: u32,
    pub literal: Option<u32>,
    pub bytes: u32,
    pub is_high_half: bool,
}

impl Field {
    pub fn of(encoding: &Encoding, slot: &Slot, ty: Type, operand: Operand) -> Self {
        let bytes = (slot.kind.bytes)(ty);
        assert!(operand.start().is_multiple_of(bytes.min(4)), "{operand:?} does not start {bytes} bytes");
        let (code, literal) = match operand {
            Operand::Immediate(number) => {
                let is_packed = matches!(encoding.format, Format::Packed);
                let seen_as = if encoding.is_on_bits || ty.is_vector() && !is_packed { I16 } else { ty };
                match Constant::of(number, bytes, seen_as) {
                    Constant::Inline(code) => (code, None),
                    Constant::Literal(word) => (LITERAL, Some(word)),
                }
            }
            _ => code(operand).map_or((LITERAL, Some(0)), |code| (code, None)),
        };
        Self { code, literal, bytes, is_high_half: operand.start() % 4 == 2 }
    }

    /// Whether it uses the constant bus.
    fn is_on_bus(self) -> bool {
        self.code < 128 || self.code == LITERAL
    }

    pub fn is_in_lanes(self) -> bool {
        self.code >= FIRST_VECTOR
    }
}

/// The positions of a row's sources among its operands.
pub fn positions(row: &Row<Encoding>) -> impl DoubleEndedIterator<Item = usize> {
    let is_source =
        |slot: &Slot| matches!(slot.role, Role::In(_)) && !matches!(slot.kind.accepts, Accepts::Immediate(_));
    (0..row.slots.len()).filter(move |&position| is_source(&row.slots[position]))
}

/// Copies to temporaries the sources that exceed the constant bus limit or need a second literal.
pub fn fit(assembler: &mut Assembler<Encoding>, row: &Row<Encoding>, ty: Type, operands: &mut [Operand]) {
    let encoding = &row.encoding;
    let is_vector = encoding.is_vector_arithmetic();
    if !is_vector && !matches!(encoding.format, Format::Sop2 | Format::Sopc) {
        return;
    }
    // Only the first source of the short encoding can be scalar.
    if encoding.commutes && !is_in_lanes(operands[2]) {
        operands.swap(1, 2);
    }
    let (mut bus, mut taken) = (SmallVec::<[Field; 3]>::new(), 0);
    // A lane mask cannot move to a VGPR. It is the last source, so start from the end.
    for position in positions(row).rev() {
        let field = Field::of(encoding, &row.slots[position], ty, operands[position]);
        let is_same = |other: &Field| {
            (other.code, other.literal, other.bytes) == (field.code, field.literal, field.bytes)
        };
        if !field.is_on_bus() || bus.iter().any(is_same) {
            continue;
        }
        let is_second_literal = field.code == LITERAL && bus.iter().any(|other| other.code == LITERAL);
        if !is_second_literal && (!is_vector || bus.len() < encoding.bus) {
            bus.push(field);
            continue;
        }
        let (copy, temporaries) =
            if is_vector { (&V_MOV, VECTOR_TEMPORARIES) } else { (&S_MOV, SCALAR_TEMPORARIES) };
        let source = std::mem::replace(&mut operands[position], temporaries[taken]);
        for word in 0..field.bytes.div_ceil(4) {
            assembler.emit(copy, I32, &[temporaries[taken], further(source, 4 * word)]);
            taken += 1;
        }
    }
}
