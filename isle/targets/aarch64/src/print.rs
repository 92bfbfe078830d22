//! Operands as LLVM's assembler reads them.

use cranelift_codegen::binemit::Reloc::*;
use cranelift_codegen::ir::{ArgumentExtension, Type};
use eyot_machine::Pool;
use eyot_machine::code::RelocationKind::{Coff, Cranelift};
use eyot_machine::listing::Lister;
use eyot_machine::operand::{Address, Base, Operand, Register, SymbolUse};
use eyot_neon::conditions::NAMES;
use eyot_neon::operands::{full, shift_of, shift_text};
use eyot_risc::operands::value;
use eyot_target::target_lexicon::BinaryFormat;
use object::pe::{IMAGE_REL_ARM64_SECREL_HIGH12A, IMAGE_REL_ARM64_SECREL_LOW12A};
use regalloc2::RegClass;

use crate::immediates::halfword;

const SIZES: [char; 5] = ['b', 'h', 's', 'd', 'q'];

pub fn operand(names: &mut Lister, pool: &Pool, bytes: u32, operand: Operand) -> String {
    match operand {
        Operand::Immediate(number) => format!("#{number}"),
        Operand::Memory(place) => address(names, place),
        Operand::Condition(condition) => NAMES[usize::from(condition.code)].to_owned(),
        Operand::Label(label) => names.label(label),
        Operand::Symbol(name) => symbol(names, &pool[name]),
        _ => {
            register(operand.register().expect("no syntax shows anything else"), bytes) + &shift_text(operand)
        }
    }
}

/// Mach-O names a relocation after the symbol, and the other formats before it.
fn symbol(names: &Lister, symbol: &SymbolUse) -> String {
    let (before, after) = match symbol.kind {
        Cranelift(Aarch64AdrPrelPgHi21) => ("", "@PAGE"),
        Cranelift(Aarch64AddAbsLo12Nc) => (":lo12:", "@PAGEOFF"),
        Cranelift(Aarch64AdrGotPage21) if names.format() == BinaryFormat::Coff => {
            return names.pointer_to(&symbol.name);
        }
        Cranelift(Aarch64Ld64GotLo12Nc) if names.format() == BinaryFormat::Coff => {
            return format!(":lo12:{}", names.pointer_to(&symbol.name));
        }
        Cranelift(Aarch64AdrGotPage21) => (":got:", "@GOTPAGE"),
        Cranelift(Aarch64Ld64GotLo12Nc) => (":got_lo12:", "@GOTPAGEOFF"),
        Cranelift(Aarch64TlsDescAdrPage21) => (":tlsdesc:", ""),
        Cranelift(Aarch64TlsDescLd64Lo12 | Aarch64TlsDescAddLo12) => (":tlsdesc_lo12:", ""),
        Cranelift(MachOAarch64TlsAdrPage21) => ("", "@TLVPPAGE"),
        Cranelift(MachOAarch64TlsAdrPageOff12) => ("", "@TLVPPAGEOFF"),
        Coff(IMAGE_REL_ARM64_SECREL_HIGH12A) => (":secrel_hi12:", ""),
        Coff(IMAGE_REL_ARM64_SECREL_LOW12A) => (":secrel_lo12:", ""),
        _ => ("", ""),
    };
    let (before, after) = if names.format() == BinaryFormat::Macho { ("", after) } else { (before, "") };
    let offset = if symbol.offset == 0 { String::new() } else { format!("{:+}", symbol.offset) };
    format!("{before}{}{after}{offset}", names.symbol(&symbol.name))
}

fn register(register: Register, bytes: u32) -> String {
    let prefix = if bytes == 8 { 'x' } else { 'w' };
    match (register, register.number()) {
        (Register::Physical(own), number) if own.class() != RegClass::Int => {
            format!("{}{number}", size(bytes))
        }
        (_, 31) => "sp".to_owned(),
        (_, 63) => format!("{prefix}zr"),
        (_, number) => format!("{prefix}{number}"),
    }
}

fn address(names: &mut Lister, address: Address) -> String {
    let base = match address.base {
        Base::Register(base) => register(base, 8),
        Base::Label(label) => return names.label(label),
        _ => unreachable!("no instruction has such an address"),
    };
    let amount = if address.shift == 0 { String::new() } else { format!(" #{}", address.shift) };
    match (address.index, address.extension, address.offset) {
        (None, _, 0) => format!("[{base}]"),
        (None, _, offset) => format!("[{base}, #{offset}]"),
        (Some(index), ArgumentExtension::None, _) if address.shift == 0 => {
            format!("[{base}, {}]", register(index, 8))
        }
        (Some(index), ArgumentExtension::None, _) => format!("[{base}, {}, lsl{amount}]", register(index, 8)),
        (Some(index), ArgumentExtension::Sext, _) => {
            format!("[{base}, {}, sxtw{amount}]", register(index, 4))
        }
        (Some(index), ..) => format!("[{base}, {}, uxtw{amount}]", register(index, 4)),
    }
}

pub fn size(bytes: u32) -> char {
    SIZES[bytes.ilog2() as usize]
}

fn arranged(operand: Operand, lane_bytes: u32, bytes: u32) -> String {
    format!("v{}.{}{}", value(operand), bytes / lane_bytes, size(lane_bytes))
}

pub fn lanes(ty: Type, operand: Operand) -> String {
    arranged(operand, ty.lane_type().bytes(), full(ty))
}

pub fn bytes(ty: Type, operand: Operand) -> String {
    arranged(operand, 1, full(ty))
}

pub fn finer_lanes(ty: Type, operand: Operand) -> String {
    arranged(operand, ty.lane_type().bytes() / 2, full(ty))
}

pub fn wide_lanes(ty: Type, operand: Operand) -> String {
    arranged(operand, ty.lane_type().bytes(), 16)
}

pub fn narrow_lanes(ty: Type, operand: Operand) -> String {
    arranged(operand, ty.lane_type().bytes() / 2, 8 + operand.start())
}

pub fn element(ty: Type, operand: Operand) -> String {
    let lane = ty.lane_type().bytes();
    format!("v{}.{}[{}]", value(operand), size(lane), operand.start() / lane)
}

pub fn listed_element(ty: Type, operand: Operand) -> String {
    format!("{{ {}", element(ty, operand).replace('[', " }["))
}

/// Only `uxtx` and `sxtx` name an X register.
pub fn extended(_: Type, operand: Operand) -> String {
    let prefix = if shift_of(operand).0 & 3 == 3 { 'x' } else { 'w' };
    format!("{prefix}{}{}", value(operand), shift_text(operand))
}

fn shifted(bits: u32, shift: u32) -> String {
    if shift == 0 { format!("#{bits}") } else { format!("#{bits}, lsl #{shift}") }
}

pub fn shifted_twelve(_: Type, operand: Operand) -> String {
    let number = value(operand) as u32;
    if number < 0x1000 { shifted(number, 0) } else { shifted(number >> 12, 12) }
}

pub fn shifted_halfword(_: Type, operand: Operand) -> String {
    halfword(value(operand)).map(|(bits, index)| shifted(bits, 16 * index)).expect("the row takes it")
}

pub fn shifted_byte(_: Type, operand: Operand) -> String {
    let byte = eyot_neon::immediates::shifted_byte(value(operand));
    byte.map(|(bits, shift)| shifted(bits, shift)).expect("the row takes it")
}
