//! Operands as LLVM's assembler reads them.

use cranelift_codegen::ir::Type;
use eyot_machine::Pool;
use eyot_machine::code::RelocationKind::Elf;
use eyot_machine::listing::Lister;
use eyot_machine::operand::{Address, Base, Operand, Register};
use eyot_risc::operands::value;
use object::elf::*;
use regalloc2::RegClass;

use crate::conditions::{self, OF_FLOATS};

pub fn operand(names: &mut Lister, pool: &Pool, bytes: u32, operand: Operand) -> String {
    match operand {
        Operand::Immediate(number) => number.to_string(),
        Operand::Memory(Address { base: Base::Register(base), index, offset, .. }) => match (index, offset) {
            (Some(index), _) => format!("[{}+{}]", register(base, 8), register(index, 8)),
            (None, 0) => format!("[{}]", register(base, 8)),
            (None, _) => format!("[{}{offset:+}]", register(base, 8)),
        },
        Operand::Condition(condition) => conditions::text(condition.code),
        Operand::Label(label) => names.label(label),
        Operand::Symbol(symbol) => {
            let name = names.symbol_with_offset(&pool[symbol]);
            let modifier = match pool[symbol].kind {
                Elf(R_SPARC_PC22) => "pc22",
                Elf(R_SPARC_PC10) => "pc10",
                Elf(R_SPARC_HH22) => "hh",
                Elf(R_SPARC_HM10) => "hm",
                Elf(R_SPARC_LM22) => "lm",
                Elf(R_SPARC_LO10) => "lo",
                Elf(R_SPARC_GOT22) => "got22",
                Elf(R_SPARC_GOT10) => "got10",
                Elf(R_SPARC_TLS_GD_HI22) => "tgd_hi22",
                Elf(R_SPARC_TLS_GD_LO10) => "tgd_lo10",
                Elf(R_SPARC_TLS_GD_ADD) => "tgd_add",
                Elf(R_SPARC_TLS_GD_CALL) => return format!("__tls_get_addr, %tgd_call({name})"),
                // LLVM reads a quoted name only in brackets.
                _ => return format!("({name})"),
            };
            format!("%{modifier}({name})")
        }
        _ => register(operand.register().expect("no syntax shows anything else"), bytes),
    }
}

/// An f32 is in the odd half of a double register, so an odd register number names the even half.
pub fn number(register: Register, bytes: u32) -> u32 {
    register.number() ^ u32::from(register.class() == RegClass::Float && bytes == 4)
}

fn register(register: Register, bytes: u32) -> String {
    match (register.class(), number(register, bytes)) {
        (RegClass::Int, 14) => "%sp".to_owned(),
        (RegClass::Int, 30) => "%fp".to_owned(),
        (RegClass::Int, number) => format!("%{}{}", ["g", "o", "l", "i"][number as usize / 8], number % 8),
        (_, number) => format!("%f{number}"),
    }
}

pub fn branch(_: Type, condition: Operand) -> String {
    let code = value(condition) as u8;
    format!("{}{}", if code & OF_FLOATS == 0 { "b" } else { "fb" }, conditions::text(code))
}
