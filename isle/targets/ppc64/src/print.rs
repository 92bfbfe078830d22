//! Operands as LLVM's assembler reads them.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F32, I64};
use eyot_machine::Pool;
use eyot_machine::code::RelocationKind::Elf;
use eyot_machine::listing::Lister;
use eyot_machine::operand::{Address, Base, Operand, Register};
use eyot_risc::operands::value;
use object::elf::*;
use regalloc2::RegClass;

const CONDITIONS: [&str; 8] = ["lt", "ge", "gt", "le", "eq", "ne", "un", "nu"];

pub fn operand(names: &mut Lister, pool: &Pool, operand: Operand) -> String {
    match operand {
        Operand::Immediate(number) => number.to_string(),
        Operand::Memory(Address { base: Base::Register(base), offset, .. }) => {
            format!("{offset}({})", register(base))
        }
        Operand::Condition(condition) => CONDITIONS[usize::from(condition.code)].to_owned(),
        Operand::Label(label) => names.label(label),
        Operand::Symbol(symbol) => {
            let (symbol, name) = (&pool[symbol], names.symbol(&pool[symbol].name));
            let modifier = match symbol.kind {
                Elf(R_PPC64_REL16_HA) => return format!("({name}-.)@ha"),
                Elf(R_PPC64_REL16_LO) => return format!("({name}-.{:+})@l", symbol.offset),
                Elf(R_PPC64_TOC16_HA) => "@toc@ha",
                Elf(R_PPC64_TOC16_LO) => "@toc@l",
                Elf(R_PPC64_GOT16_HA) => "@got@ha",
                Elf(R_PPC64_GOT16_LO_DS) => "@got@l",
                Elf(R_PPC64_GOT_TLSGD16_HA) => "@got@tlsgd@ha",
                Elf(R_PPC64_GOT_TLSGD16_LO) => "@got@tlsgd@l",
                Elf(R_PPC64_TLSGD) => "@tlsgd",
                _ => "",
            };
            // LLVM reads a quoted name only in brackets, and recognises the resolver only bare.
            match names.symbol_with_offset(symbol).as_str() {
                "\"__tls_get_addr\"" => format!("__tls_get_addr{modifier}"),
                sum => format!("({sum}){modifier}"),
            }
        }
        _ => register(operand.register().expect("no syntax shows anything else")),
    }
}

fn register(register: Register) -> String {
    format!("%{}{}", ["r", "f", "v"][register.class() as usize], register.number())
}

/// The float registers are the first half of the VSX file, and the vector ones the second.
pub fn vsx_number(operand: Operand) -> u32 {
    let is_vector = operand.register().is_some_and(|register| register.class() == RegClass::Vector);
    value(operand) as u32 + 32 * u32::from(is_vector)
}

pub fn vsx(_: Type, operand: Operand) -> String {
    format!("%vs{}", vsx_number(operand))
}

pub fn indexed(_: Type, operand: Operand) -> String {
    let Operand::Memory(Address { base: Base::Register(base), index, .. }) = operand else {
        unreachable!("the address has been reached")
    };
    match index {
        Some(index) => format!("{}, {}", register(base), register(index)),
        None => format!("0, {}", register(base)),
    }
}

pub fn word_run(_: Type, mask: Operand) -> String {
    crate::encoding::word_run(value(mask))
        .map(|(first, last)| format!("{first}, {last}"))
        .expect("the row takes it")
}

pub fn spell(text: &str, ty: Type) -> String {
    let size = ty.lane_type().bytes().checked_ilog2().unwrap_or(0) as usize;
    let parts = [
        ("{w}", if ty == I64 { "d" } else { "w" }),
        ("{l}", ["b", "h", "w", "d", "q"][size]),
        ("{s}", if ty == F32 { "s" } else { "" }),
        ("{p}", if size == 3 { "dp" } else { "sp" }),
        ("{high}", "@toc@ha"),
        ("{low}", "@toc@l"),
    ];
    parts.iter().fold(text.to_owned(), |text, (part, letters)| text.replace(part, letters))
}
