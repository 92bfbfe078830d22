//! Checks every row of the instruction tables against LLVM.
//!
//! Each row is emitted at each of its types with varied operands. LLVM assembles the text that Eyot printed, and also
//! its own disassembly of Eyot's bytes. The two must agree, whichever of several valid encodings either side prefers.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, TrapCode, Type};
use eyot_machine::Pool;
use eyot_machine::assembler::Assembler;
use eyot_machine::operand::{Address, Base, Condition, Operand, Register, SymbolUse};
use eyot_machine::table::{Accepts, Kind};
use eyot_table_check::{Llvm, here, samples};
use regalloc2::PReg;

use crate::encoding::Encoding;
use crate::registers::gpr;
use crate::table::ALL;

/// Every base, with the indices, scales and offsets that have encodings of their own.
fn address(sample: usize, pool: &mut Pool) -> Address {
    let offset = [0, 1, -128, 127, 128, -129, i32::MIN][sample % 7];
    if sample % 11 == 10 {
        return Address::new(Base::Symbol(symbol(pool)), 0);
    }
    let index = (!sample.is_multiple_of(3)).then(|| Register::Physical(gpr([0, 5, 12, 13, 15][sample % 5])));
    let shift = if index.is_some() { (sample / 3 % 4) as u8 } else { 0 };
    Address { index, shift, ..Address::at(gpr(sample / 2 % 16), offset) }
}

fn symbol(pool: &mut Pool) -> eyot_machine::operand::Symbol {
    pool.symbol(SymbolUse {
        name: ExternalName::testcase("elsewhere"),
        kind: Reloc::X86PCRel4.into(),
        offset: 0,
    })
}

fn operand(
    kind: &Kind,
    ty: Type,
    sample: usize,
    position: usize,
    assembler: &mut Assembler<Encoding>,
) -> Operand {
    let register =
        |class| PReg::new((sample * (2 * position + 1) + sample / 16 + 5 * position) % 16, class).into();
    match kind.accepts {
        Accepts::RegisterOrMemory(class) if sample.is_multiple_of(2) => register(class),
        Accepts::Register(class) | Accepts::Part(class, _) | Accepts::Flexible(class, _) => register(class),
        Accepts::Among(classes, _) => register(classes[0]),
        Accepts::Fixed(register) => register.into(),
        Accepts::Memory | Accepts::Displaced(_) | Accepts::RegisterOrMemory(_) => {
            address(sample, assembler.pool).into()
        }
        Accepts::Immediate(fits) => {
            let bits = 8 * (kind.bytes)(ty);
            let (greatest, least) = (i64::MAX >> (64 - bits), i64::MIN >> (64 - bits));
            let numbers = [0, 5, -2, greatest, least, greatest.wrapping_mul(2).wrapping_add(1)];
            numbers.into_iter().filter(|&number| fits(number)).cycle().nth(sample).unwrap().into()
        }
        Accepts::Condition => Condition::new(sample as u8 % 16).into(),
        Accepts::Symbol => symbol(assembler.pool).into(),
        Accepts::Trap => TrapCode::INTEGER_OVERFLOW.into(),
        Accepts::Label => here(assembler).into(),
    }
}

#[test]
fn every_row_agrees_with_llvm() {
    let Some(llvm) = Llvm::find(&["--triple=x86_64", "--x86-asm-syntax=intel", "--output-asm-variant=1"])
    else {
        return;
    };
    let (texts, encodings) = samples(ALL, |row, ty, sample, assembler| {
        row.slots
            .iter()
            .enumerate()
            .map(|(index, slot)| operand(slot.kind, ty, sample, index, assembler))
            .collect()
    });
    // Brackets make LLVM take each list of bytes as one instruction. It prints `lock` on a line of its own.
    let input =
        encodings.iter().map(|bytes| format!("{bytes:#04x?}").replace([',', '\n'], "") + "\n").collect();
    let disassembled = llvm.run("--disassemble", input).join("\n").replace("lock\n", "lock ");
    let mut disassembled: Vec<_> = disassembled.lines().map(str::to_owned).collect();
    assert_eq!(disassembled.len(), texts.len(), "some bytes are not exactly one instruction");
    // A branch to itself or to a symbol is shown by its distance, but read only with a name.
    for line in disassembled.iter_mut().filter(|line| line.starts_with('j') || line.starts_with("call")) {
        *line = line.replace("\t-2", " .Lhere").replace("\t0", " elsewhere");
    }

    let (expected, actual) = (llvm.assemble(&texts), llvm.assemble(&disassembled));
    let differences: Vec<_> = (0..texts.len())
        .filter(|&index| {
            !expected[index].iter().map(|byte| byte.bits).eq(actual[index].iter().map(|byte| byte.bits))
        })
        .map(|index| format!("`{}` is encoded as `{}`", texts[index], disassembled[index]))
        .collect();
    assert!(differences.is_empty(), "{}", differences[..differences.len().min(30)].join("\n"));
}
