//! Checks every row of the instruction tables against LLVM, at each of its types and with varied operands.

use cranelift_codegen::ir::{ExternalName, TrapCode, Type};
use eyot_machine::assembler::Assembler;
use eyot_machine::code::RelocationKind::Elf;
use eyot_machine::operand::{Address, Condition, Operand, Register, SymbolUse};
use eyot_machine::table::{Accepts, Row};
use eyot_risc::operands::x;
use eyot_table_check::{Llvm, fitting, here, samples};
use object::elf::{R_PPC64_GOT16_LO_DS, R_PPC64_REL24, R_PPC64_TLSGD, R_PPC64_TOC16_HA};
use regalloc2::PReg;

use crate::encoding::Encoding;
use crate::table::ALL;

fn immediate(place: u8, fits: fn(i64) -> bool, ty: Type, sample: usize) -> i64 {
    let below = match place {
        b'6' | b'(' | b')' => 64,
        b'p' => 4,
        b'a' if ty.is_vector() => 16 / ty.lane_type().bytes() as usize,
        b'5' => return sample as i64 % 32 - 16,
        b'<' => return i64::MAX >> (sample % 63),
        b'>' => return -1 << (sample % 64),
        b'i' | b'n' | b'r' | b's' | b' ' => return fitting(fits, 64, sample),
        _ => 32,
    };
    (sample..).map(|sample| (sample % below) as i64).find(|&number| fits(number)).unwrap()
}

fn address(accepts: Accepts, sample: usize) -> Address {
    let plain = Address::at(x([1, 31, 12][sample % 3]), 0);
    match accepts {
        Accepts::Displaced(step) => {
            Address { offset: [0, step, -step, 0x8000 - step, -0x8000][sample % 5], ..plain }
        }
        _ => Address {
            index: sample.is_multiple_of(2).then(|| Register::Physical(x(13 + sample % 19))),
            ..plain
        },
    }
}

fn operands(
    row: &Row<Encoding>,
    ty: Type,
    sample: usize,
    assembler: &mut Assembler<Encoding>,
) -> Vec<Operand> {
    let Encoding::Word(word) = row.encoding else { unreachable!() };
    let places = word.places().chain([b' '; 2]).zip(row.slots).enumerate();
    let operands = places.map(|(position, (place, slot))| match slot.kind.accepts {
        Accepts::Register(class) => PReg::new(2 + (sample * 7 + position) % 30, class).into(),
        Accepts::Fixed(register) => register.into(),
        Accepts::Immediate(fits) => immediate(place, fits, ty, sample + position).into(),
        accepts @ (Accepts::Memory | Accepts::Displaced(_)) => address(accepts, sample).into(),
        Accepts::Condition => Condition::new(sample as u8 % 8).into(),
        Accepts::Label => here(assembler).into(),
        Accepts::Symbol => {
            let (name, r_type) = match (row.slots.len(), position) {
                (3, 1) => ("far", R_PPC64_GOT16_LO_DS),
                (3, _) => ("far", R_PPC64_TOC16_HA),
                (_, 0) => ("__tls_get_addr", R_PPC64_REL24),
                _ => ("far", R_PPC64_TLSGD),
            };
            assembler
                .pool
                .symbol(SymbolUse { name: ExternalName::testcase(name), kind: Elf(r_type), offset: 0 })
                .into()
        }
        _ => TrapCode::INTEGER_OVERFLOW.into(),
    });
    operands.collect()
}

#[test]
fn every_row_agrees_with_llvm() {
    if let Some(llvm) = Llvm::find(&["--triple=powerpc64le", "--mcpu=pwr9"]) {
        llvm.expect_same_bytes(samples(ALL, operands));
    }
}
