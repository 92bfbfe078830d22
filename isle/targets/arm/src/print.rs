//! Registers' numbers, and operands as LLVM's assembler reads them.

use cranelift_codegen::ir::Type;
use eyot_machine::Pool;
use eyot_machine::listing::Lister;
use eyot_machine::operand::{Address, Base, Operand, Register};
use eyot_neon::conditions::NAMES;
use eyot_neon::operands::shift_text;
use eyot_risc::operands::value;
use regalloc2::RegClass;

/// The number of the D register that a part of a Q register is in.
pub fn d_number(operand: Operand) -> u32 {
    2 * value(operand) as u32 + operand.start() / 8
}

pub fn s_number(operand: Operand) -> u32 {
    4 * value(operand) as u32 + operand.start() / 4
}

pub fn operand(names: &mut Lister, pool: &Pool, bytes: u32, operand: Operand) -> String {
    match (operand, operand.register()) {
        (Operand::Immediate(number), _) => format!("#{}", number as u32),
        (Operand::Memory(place), _) => address(place),
        (Operand::Condition(condition), _) => NAMES[usize::from(condition.code)].to_owned(),
        (Operand::Label(label), _) => names.label(label),
        (Operand::Symbol(symbol), _) => names.symbol_with_offset(&pool[symbol]),
        (_, Some(Register::Physical(register))) if register.class() == RegClass::Int => {
            general(register.hw_enc() as u32) + &shift_text(operand)
        }
        _ if bytes == 4 => format!("s{}", s_number(operand)),
        _ if bytes == 8 => format!("d{}", d_number(operand)),
        _ => format!("q{}", value(operand)),
    }
}

fn general(number: u32) -> String {
    match number {
        13.. => ["sp", "lr", "pc"][number as usize - 13].to_owned(),
        _ => format!("r{number}"),
    }
}

fn address(address: Address) -> String {
    let Base::Register(base) = address.base else { unreachable!("the address has been reached") };
    let base = general(base.number());
    match (address.index.map(|index| general(index.number())), address.shift, address.offset) {
        (None, _, 0) => format!("[{base}]"),
        (None, _, offset) => format!("[{base}, #{offset}]"),
        (Some(index), 0, _) => format!("[{base}, {index}]"),
        (Some(index), shift, _) => format!("[{base}, {index}, lsl #{shift}]"),
    }
}

pub fn element(ty: Type, operand: Operand) -> String {
    format!("d{}[{}]", d_number(operand), operand.start() % 8 / ty.lane_type().bytes())
}

/// The list of D registers that hold `bytes` bytes, each with a suffix.
pub fn list(bytes: u32, operand: Operand, suffix: &str) -> String {
    braced((0..bytes / 8).map(|index| format!("d{}{suffix}", d_number(operand) + index)))
}

pub fn register_list(_: Type, bits: Operand) -> String {
    braced((0..16).filter(|number| value(bits) >> number & 1 != 0).map(general))
}

fn braced(names: impl Iterator<Item = String>) -> String {
    format!("{{{}}}", names.collect::<Vec<_>>().join(", "))
}
