//! Checks every row of the instruction tables against LLVM, at each of its types and with varied operands. With the
//! compressed extensions, LLVM's assembler chooses the 16-bit forms too.

use cranelift_codegen::binemit::Reloc::{RiscvCallPlt, RiscvGotHi20};
use cranelift_codegen::ir::{ExternalName, TrapCode, Type};
use eyot_machine::operand::{Address, Condition, Operand, SymbolUse};
use eyot_machine::table::{Accepts, Instruction, Row};
use eyot_risc::operands::{q, v, x};
use eyot_table_check::{Llvm, here, samples};
use regalloc2::RegClass;

use crate::constants::immediate_bits;
use crate::encoding::{Assembler, Encoding};
use crate::extensions::Extensions;
use crate::table::*;

const PLAIN: &[&str] = &["--triple=riscv64", "--mattr=+m,+a,+d,+zba,+zbb,+zbs,+zicond,+zfa,+zfh,+v,+zvfh"];
const COMPRESSED: &[&str] = &[PLAIN[0], PLAIN[1], "--mattr=+c,+zcb"];

/// Numbers at the limits of each field, and with each bit of the compressed offsets.
const NUMBERS: [i64; 36] = [
    0, 1, 2, 3, 4, 8, 12, 15, 16, 31, 32, 48, 63, 64, 0x49, 0x57, 0x45, 124, 128, 248, 255, 256, 496, 504,
    512, 1020, 2047, 0xf_ffe0, 0x1234, -1, -16, -32, -33, -512, -528, -2048,
];

/// A well-mixed number for each sample and operand.
fn draw(sample: usize, position: usize) -> usize {
    let product = (16 * sample as u64 + position as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((product ^ product >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as usize
}

fn number(fits: impl Fn(i64) -> bool, drawn: usize) -> i64 {
    let numbers: Vec<_> = NUMBERS.into_iter().filter(|&number| fits(number)).collect();
    numbers[drawn % numbers.len()]
}

/// Compressed instructions mostly need equal registers, those from 8 to 15, or SP. `t0` is never jumped through.
fn register(sample: usize, drawn: usize) -> usize {
    [8 + draw(sample, 15) % 8, 8 + drawn / 4 % 8, 2, 6 + drawn / 4 % 26][drawn % 4]
}

fn operands(row: &Row<Encoding>, ty: Type, sample: usize, assembler: &mut Assembler) -> Vec<Operand> {
    let Encoding::Word(word) = row.encoding else { unreachable!() };
    let places = word.places().chain([b' ']).zip(row.slots).enumerate();
    let operands = places.map(|(position, (place, slot))| {
        let drawn = draw(sample, position);
        match slot.kind.accepts {
            Accepts::Register(RegClass::Int) if place == b't' && drawn.is_multiple_of(7) => x(0).into(),
            Accepts::Register(RegClass::Int) => x(register(sample, drawn)).into(),
            Accepts::Register(RegClass::Float) => v(register(sample, drawn)).into(),
            // Groups start at even registers, and may not overlap.
            Accepts::Register(RegClass::Vector) => q(2 + 2 * ((sample + position) % 15)).into(),
            Accepts::Immediate(_) if std::ptr::eq(row, &FLOAT_IMMEDIATE.rows[0]) => (0..32)
                .cycle()
                .skip(sample % 32)
                .find(|&index| immediate_bits(ty, index).is_some())
                .unwrap()
                .into(),
            Accepts::Immediate(fits) => number(fits, drawn).into(),
            Accepts::Memory => {
                let offset =
                    number(|offset| if place == b'A' { offset == 0 } else { offset < 2048 }, drawn / 128);
                Address::at(x(register(sample, drawn)), offset as i32).into()
            }
            Accepts::Condition => Condition::new([0, 1, 4, 5, 6, 7][drawn % 6]).into(),
            Accepts::Label => here(assembler).into(),
            Accepts::Symbol => {
                let kind = if place == b'C' { RiscvCallPlt } else { RiscvGotHi20 }.into();
                assembler
                    .pool
                    .symbol(SymbolUse { name: ExternalName::testcase("far"), kind, offset: 0 })
                    .into()
            }
            _ => TrapCode::INTEGER_OVERFLOW.into(),
        }
    });
    operands.collect()
}

fn check(options: &'static [&'static str], features: &[&str], instructions: &[&Instruction<Encoding>]) {
    let Some(llvm) = Llvm::find(options) else { return };
    llvm.expect_same_bytes(samples(instructions, |row, ty, sample, assembler| {
        assembler.state.extensions = Extensions::among(features);
        operands(row, ty, sample, assembler)
    }));
}

#[test]
fn every_row_agrees_with_llvm() {
    check(PLAIN, &["has_v"], ALL);
}

#[test]
fn every_compressed_form_agrees_with_llvm() {
    let features = ["has_v", "has_zca", "has_zcb", "has_zcd"];
    check(COMPRESSED, &features, ALL);
    // These have most of the compressed forms, each for only some operands.
    let often = [
        &ADD,
        &SUB,
        &AND_BITS,
        &LSL,
        &LSR,
        &ASR,
        &LDR,
        &LDR_SIGNED,
        &STR,
        &FLOAT_LOAD,
        &FLOAT_STORE,
        &ADD_WORD,
    ];
    check(COMPRESSED, &features, &often.repeat(20));
}
