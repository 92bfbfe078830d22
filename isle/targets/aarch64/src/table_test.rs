//! Checks every row of the instruction tables against LLVM, at each of its types and with varied operands.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ArgumentExtension, ExternalName, TrapCode, Type};
use eyot_machine::assembler::Assembler;
use eyot_machine::operand::{Address, Base, Condition, Operand, Register, SymbolUse};
use eyot_machine::table::{Accepts, Kind, Row};
use eyot_neon::operands::{UXTB, shifted};
use eyot_risc::operands::x;
use eyot_table_check::{Llvm, fitting, here, samples};
use regalloc2::PReg;

use crate::encoding::Encoding;
use crate::table::ALL;

fn immediate(place: u8, fits: fn(i64) -> bool, ty: Type, sample: usize) -> i64 {
    let (lane, width) = (ty.lane_bits() as usize, ty.bits().max(32) as usize);
    let small = match place {
        b'<' | b't' | b'a' => sample % width,
        b'm' => sample % (width / 2),
        b'(' => sample % (width / 2),
        b'f' | b'-' => 1 + sample % (width / 2),
        b'b' => sample % (width / 16) * 16,
        b'y' => sample % ty.bytes().max(8) as usize,
        b'E' => sample % (512 / lane),
        b'Q' => sample % 4,
        b'[' | b'{' => sample % lane,
        b']' | b'}' => 1 + sample % lane,
        b')' => 1 + sample % (lane / 2),
        b'p' => return [-2, 2][sample % 2] * i64::from(ty.bytes()),
        b'9' => return [-256, -1, 1, 255][sample % 4],
        b'8' => return [-128, -1, 0, 127, 37][sample % 5],
        b'l' | b'D' => return fitting(fits, 64, sample),
        _ => return fitting(fits, if matches!(place, b'v' | b'g' | b'F') { lane } else { width }, sample),
    };
    small as i64
}

fn address(ty: Type, sample: usize) -> Address {
    let plain = Address::at(x([31, 30, 29][sample % 3]), 0);
    let size = ty.bytes() as i32;
    match [0, 1, -256, 255, size, -64 * size, 63 * size, 4095 * size].get(sample % 11) {
        Some(&offset) => Address { offset, ..plain },
        None => Address {
            index: Some(Register::Physical(x(sample % 29))),
            extension: [ArgumentExtension::None, ArgumentExtension::Uext, ArgumentExtension::Sext]
                [sample / 4 % 3],
            shift: (sample / 2 % 2) as u8 * size.ilog2() as u8,
            ..plain
        },
    }
}

fn sve_address(place: u8, ty: Type, sample: usize) -> Address {
    let plain = Address::at(x([31, 30, 29][sample % 3]), 0);
    match b"1HW".iter().position(|&own| own == place) {
        None => Address { offset: (sample % 65 * ty.lane_type().bytes() as usize) as i32, ..plain },
        Some(_) if sample.is_multiple_of(2) => plain,
        Some(shift) => {
            Address { index: Some(Register::Physical(x(sample % 29))), shift: shift as u8, ..plain }
        }
    }
}

fn operand(kind: &Kind, place: u8, ty: Type, sample: usize, position: usize) -> Operand {
    // The registers of one instruction differ, as some require, and leave X16 and the bases alone.
    let number = (sample * 7 + position) % usize::from(kind.nameable).min(28);
    let register = |class| Register::Physical(PReg::new(number + usize::from(number >= 16), class));
    let lane = ty.lane_type().bytes() as usize;
    match kind.accepts {
        Accepts::Register(class) if b"heqkj".contains(&place) => {
            Operand::Part(register(class), ((sample + position) % (16 / lane) * lane) as u8)
        }
        Accepts::Register(class) => Operand::Register(register(class)),
        Accepts::Part(class, start) => Operand::Part(register(class), start),
        Accepts::Flexible(class, _) if place == b'x' => {
            shifted(register(class), UXTB + [0, 1, 2, 4, 5, 6, 3][sample % (5 + lane / 4)], sample as u32 % 5)
        }
        Accepts::Flexible(class, _) => shifted(register(class), sample as u8 % 3, 1 + sample as u32 % 31),
        Accepts::Immediate(fits) => immediate(place, fits, ty, sample).into(),
        Accepts::Memory if b"1HWR".contains(&place) => sve_address(place, ty, sample).into(),
        Accepts::Memory => address(ty, sample).into(),
        Accepts::Condition => Condition::new((sample % if place == b'z' { 2 } else { 14 }) as u8).into(),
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
    let kind = if word.places().count() == 3 { Reloc::Aarch64AddAbsLo12Nc } else { Reloc::Arm64Call }.into();
    let places = word.places().chain([b' ']).zip(row.slots).enumerate();
    let operands = places.map(|(position, (place, slot))| match place {
        b'J' => here(assembler).into(),
        b'A' | b'L' => Address::new(Base::Label(here(assembler)), 0).into(),
        b'r' => {
            assembler.pool.symbol(SymbolUse { name: ExternalName::testcase("far"), kind, offset: 0 }).into()
        }
        _ => operand(slot.kind, place, ty, sample, position),
    });
    operands.collect()
}

#[test]
fn every_row_agrees_with_llvm() {
    if let Some(llvm) = Llvm::find(&["--triple=aarch64", "--mattr=+fullfp16,+lse,+dotprod,+i8mm,+sve2"]) {
        llvm.expect_same_bytes(samples(ALL, operands));
    }
}
