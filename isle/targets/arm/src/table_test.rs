//! Checks every row of the instruction tables against LLVM, at each of its types and with varied operands.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, TrapCode, Type};
use eyot_machine::assembler::Assembler;
use eyot_machine::operand::{Address, Condition, Operand, Register, SymbolUse};
use eyot_machine::table::{Accepts, Kind, Row};
use eyot_neon::operands::shifted;
use eyot_risc::operands::x;
use eyot_table_check::{Llvm, fitting, here, samples};
use regalloc2::{PReg, RegClass};

use crate::encoding::Encoding;
use crate::table::ALL;

fn immediate(place: u8, fits: fn(i64) -> bool, ty: Type, sample: usize) -> i64 {
    let lane = ty.lane_bits() as usize;
    let small = match place {
        b'i' | b'f' => 1 + sample % 16,
        b'm' => 0x11 << (sample % 8),
        b'z' => sample % ty.bytes().max(8) as usize,
        b'[' => sample % lane,
        b']' => 1 + sample % lane,
        b')' => 1 + sample % (lane / 2),
        _ => return fitting(fits, if matches!(place, b'v' | b'g') { lane } else { 32 }, sample),
    };
    small as i64
}

fn address(sample: usize) -> Address {
    let plain = Address::at(x([13, 11, 10][sample % 3]), 0);
    match [0, 1, -255, 255, 1020, -1020, 4095, -4095].get(sample % 11) {
        Some(&offset) => Address { offset, ..plain },
        None => Address { index: Some(Register::Physical(x(sample % 10))), shift: sample as u8 % 3, ..plain },
    }
}

fn operand(kind: &Kind, place: u8, ty: Type, sample: usize, position: usize) -> Operand {
    // The registers of one instruction differ, as some require, and leave the bases alone.
    let count = |class| if class == RegClass::Int { 10 } else { usize::from(kind.nameable).min(16) };
    let register = |class| Register::Physical(PReg::new((sample * 7 + position) % count(class), class));
    let bytes = (kind.bytes)(ty) as usize;
    match kind.accepts {
        Accepts::Register(RegClass::Float) => {
            Operand::Part(register(RegClass::Float), ((sample / 3 + position) % (16 / bytes) * bytes) as u8)
        }
        Accepts::Flexible(_, fits) if sample.is_multiple_of(2) => fitting(fits, 32, sample / 2).into(),
        Accepts::Flexible(class, _) => shifted(register(class), sample as u8 % 3, 1 + sample as u32 % 31),
        Accepts::Register(class) => Operand::Register(register(class)),
        Accepts::Fixed(fixed) => fixed.into(),
        Accepts::Immediate(fits) => immediate(place, fits, ty, sample).into(),
        Accepts::Memory => address(sample).into(),
        Accepts::Condition => Condition::new(sample as u8 % 14).into(),
        _ => TrapCode::INTEGER_OVERFLOW.into(),
    }
}

fn operands(
    row: &Row<Encoding>,
    ty: Type,
    sample: usize,
    assembler: &mut Assembler<Encoding>,
) -> Vec<Operand> {
    let Encoding::Word(word) = row.encoding else { unreachable!() };
    let far = || SymbolUse { name: ExternalName::testcase("far"), kind: Reloc::Arm32Call.into(), offset: 0 };
    let places = word.places().chain([b' ']).zip(row.slots).enumerate();
    let operands = places.map(|(position, (place, slot))| match place {
        b'J' | b'L' | b'U' => here(assembler).into(),
        b'r' => assembler.pool.symbol(far()).into(),
        _ => operand(slot.kind, place, ty, sample, position),
    });
    let mut operands: Vec<Operand> = operands.collect();
    if word.places().eq(*b"dm_B") {
        operands.splice(..3, [x(12), x(sample % 5 * 2), x(sample % 5 * 2 + 1)].map(Operand::from));
        operands[3] = Address::at(x(10), 0).into();
    }
    operands
}

#[test]
fn every_row_agrees_with_llvm() {
    if let Some(llvm) = Llvm::find(&["--triple=armv8.2a", "--mattr=+fullfp16,+neon"]) {
        let (texts, mut encodings) = samples(ALL, operands);
        // LLVM shows these distances as zero. The test that assembles whole listings checks them.
        for (_, bytes) in texts.iter().zip(&mut encodings).filter(|(text, _)| text.contains("er16:")) {
            bytes.iter_mut().zip([0, 0xf0, 0xf0]).for_each(|(byte, kept)| *byte &= kept);
        }
        llvm.expect_same_bytes((texts, encodings));
    }
}
