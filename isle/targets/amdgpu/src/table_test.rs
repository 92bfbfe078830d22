//! Checks every row of the instruction tables against LLVM, at each of its types and with varied operands.

use crate::elf::{GOTPCREL32_LO, REL32_HI};
use cranelift_codegen::ir::{ExternalName, Type};
use eyot_machine::assembler::Assembler;
use eyot_machine::code::RelocationKind::Elf;
use eyot_machine::operand::{Operand, SymbolUse};
use eyot_machine::table::{Accepts, Row};
use eyot_table_check::{Llvm, here, samples};

use crate::encoding::Encoding;
use crate::registers::{PAIRS, QUADS, SINGLES, further, s, vectors};
use crate::table::ALL;

/// Inline constants of each width, and numbers that need a literal.
const NUMBERS: [i64; 14] = [
    0,
    64,
    -16,
    65,
    0x3c00,
    0xc400,
    0x3118,
    0x3c00_3c00,
    0x3f00_0000,
    0xc080_0000,
    0x3e22_f983,
    0x3ff0 << 48,
    0x3fc4_5f30_6dc9_c882,
    0x41f0 << 48,
];

fn operands(
    row: &Row<Encoding>,
    ty: Type,
    sample: usize,
    assembler: &mut Assembler<Encoding>,
) -> Vec<Operand> {
    // One source at a time is scalar, so that no other instruction has to come first.
    let special = sample % (row.slots.len() + 1);
    let operands = row.slots.iter().enumerate().map(|(position, slot)| {
        let (turn, bytes) = (sample * 7 + position * 3, (slot.kind.bytes)(ty));
        match slot.kind.accepts {
            Accepts::Among(_, fits) if position == special && fits(0) && !sample.is_multiple_of(3) => {
                // Only a float's literal can be the high word of 64 bits.
                let suits = |&number: &i64| {
                    bytes < 8
                        || (-16..=64).contains(&number)
                        || number >> 60 == 3
                        || ty.is_float() && row.encoding.negated != 2 && number << 32 == 0
                };
                NUMBERS
                    .into_iter()
                    .filter(|&number| fits(number))
                    .filter(suits)
                    .cycle()
                    .nth(sample / 3)
                    .unwrap()
                    .into()
            }
            Accepts::Among(classes, _)
                if classes == [PAIRS] || position == special && classes.contains(&PAIRS) =>
            {
                s(if bytes == 8 { turn % 53 * 2 } else { turn % 106 })
            }
            Accepts::Among(classes, _) => {
                let class = if classes.contains(&SINGLES) && turn % 2 == 0 { SINGLES } else { QUADS };
                let room = if class == SINGLES { 4 } else { 16 };
                let start = turn as u32 * bytes.min(4) % (room - bytes + bytes.min(4));
                further(vectors(class).nth(turn % 47).unwrap().into(), start)
            }
            Accepts::Fixed(register) => register.into(),
            Accepts::Immediate(fits) => [0x03f7, 0xfc17, 0x1427, 42, 4095, -4096]
                .into_iter()
                .chain(0..16)
                .filter(|&n| fits(n))
                .cycle()
                .nth(sample)
                .unwrap()
                .into(),
            Accepts::Label => here(assembler).into(),
            _ => {
                let kind = Elf([GOTPCREL32_LO, REL32_HI][sample % 2]);
                assembler
                    .pool
                    .symbol(SymbolUse { name: ExternalName::testcase("far"), kind, offset: 0 })
                    .into()
            }
        }
    });
    operands.collect()
}

#[test]
fn every_row_agrees_with_llvm() {
    if let Some(llvm) = Llvm::find(&["--triple=amdgcn-amd-amdhsa", "--mcpu=gfx1100"]) {
        llvm.expect_same_bytes(samples(ALL, operands));
    }
}
