//! Operands as assemblers read them.

use cranelift_codegen::binemit::Reloc::*;
use eyot_machine::Pool;
use eyot_machine::code::RelocationKind::Cranelift;
use eyot_machine::listing::Lister;
use eyot_machine::operand::{Address, Base, Operand, Register, SymbolUse};
use regalloc2::RegClass;

pub const CONDITIONS: [&str; 8] = ["eq", "ne", "", "", "lt", "ge", "ltu", "geu"];
pub const ROUNDINGS: [&str; 4] = ["rne", "rtz", "rdn", "rup"];
pub const INTEGERS: [&str; 4] = ["w", "wu", "l", "lu"];

pub fn operand(names: &mut Lister, pool: &Pool, operand: Operand) -> String {
    match operand {
        Operand::Immediate(number) => number.to_string(),
        Operand::Memory(Address { base: Base::Register(base), offset, .. }) => {
            format!("{offset}({})", register(base))
        }
        Operand::Label(label) => names.label(label),
        Operand::Symbol(own) => symbol(names, &pool[own]),
        _ => register(operand.register().expect("no syntax shows anything else")),
    }
}

/// An address that has no offset.
pub fn base(operand: Operand) -> String {
    let Operand::Memory(Address { base: Base::Register(base), .. }) = operand else {
        unreachable!("it has been reached")
    };
    format!("({})", register(base))
}

fn symbol(names: &mut Lister, symbol: &SymbolUse) -> String {
    let name = names.symbol_with_offset(symbol);
    let modifier = match symbol.kind {
        Cranelift(RiscvGotHi20) => "got_pcrel_hi",
        Cranelift(RiscvTlsGdHi20) => "tls_gd_pcrel_hi",
        Cranelift(RiscvPCRelHi20) => "pcrel_hi",
        _ => return callee(names, &name),
    };
    format!("%{modifier}({name})")
}

/// LLVM's `call` takes no quoted name, so a name that needs its quotes gets an alias.
fn callee(names: &mut Lister, quoted: &str) -> String {
    let bare = quoted.trim_matches('"');
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    if bare.chars().all(is_plain) && bare.starts_with(|first: char| !first.is_ascii_digit()) {
        return bare.to_owned();
    }
    let alias = names.fresh_label();
    names.directive(&format!(".set {alias}, {quoted}"));
    alias
}

fn register(register: Register) -> String {
    let (prefix, first, number) = match (register.class(), register.number()) {
        (RegClass::Int, number @ ..5) => return ["zero", "ra", "sp", "gp", "tp"][number as usize].to_owned(),
        (RegClass::Vector, number) => ("v", 0, number),
        (RegClass::Int, number @ ..8) => ("t", 5, number),
        (RegClass::Int, number @ 28..) => ("t", 25, number),
        (RegClass::Float, number @ 28..) => ("t", 20, number),
        (_, number @ ..8) => ("t", 0, number),
        (_, number @ ..10) => ("s", 8, number),
        (_, number @ ..18) => ("a", 10, number),
        (_, number) => ("s", 16, number),
    };
    format!("{}{prefix}{}", if register.class() == RegClass::Float { "f" } else { "" }, number - first)
}
