//! Operands as LLVM's assembler reads them.

use crate::elf::*;
use cranelift_codegen::ir::Type;
use eyot_machine::Pool;
use eyot_machine::code::RelocationKind::Elf;
use eyot_machine::listing::Lister;
use eyot_machine::operand::Operand;

use crate::constants::Constant;
use crate::loads::Counts;
use crate::registers::{FIRST_VECTOR, code};

pub fn number(operand: Operand) -> u32 {
    let Operand::Immediate(number) = operand else { unreachable!("the row takes a number") };
    number as u32
}

/// The offset of a PC-relative literal from the address that `s_getpc_b64` returns.
pub fn distance_from_origin(r_type: u32) -> i64 {
    if matches!(r_type, REL32_LO | GOTPCREL32_LO) { 4 } else { 12 }
}

pub fn operand(names: &mut Lister, pool: &Pool, bytes: u32, ty: Type, operand: Operand) -> String {
    match operand {
        Operand::Immediate(number) if bytes == 0 => number.to_string(),
        Operand::Immediate(number) => match Constant::of(number, bytes, ty) {
            Constant::Inline(code @ ..=192) => (code - 128).to_string(),
            Constant::Inline(code @ ..=208) => format!("-{}", code - 192),
            _ if bytes == 2 => format!("{:#x}", number as u16),
            Constant::Inline(_) if bytes == 8 => format!("{number:#x}"),
            Constant::Inline(_) => format!("{:#x}", number as u32),
            Constant::Literal(word) => format!("{word:#x}"),
        },
        Operand::Label(label) => names.label(label),
        Operand::Symbol(symbol) => {
            let symbol = &pool[symbol];
            let Elf(r_type) = symbol.kind else { unreachable!("the backend has only its own relocations") };
            let way = if matches!(r_type, REL32_LO | REL32_HI) { "rel32" } else { "gotpcrel32" };
            let half = if matches!(r_type, REL32_LO | GOTPCREL32_LO) { "lo" } else { "hi" };
            let addend = symbol.offset.wrapping_add(distance_from_origin(r_type));
            format!("{}@{way}@{half}{addend:+}", names.symbol(&symbol.name))
        }
        _ => register(operand, bytes),
    }
}

fn register(operand: Operand, bytes: u32) -> String {
    let code = code(operand).expect("no syntax shows anything else");
    let (file, first) = code.checked_sub(FIRST_VECTOR).map_or(('s', code), |number| ('v', number));
    match (code, bytes) {
        (106, 8) => "vcc".to_owned(),
        (106, _) => "vcc_lo".to_owned(),
        (107, _) => "vcc_hi".to_owned(),
        (125, _) => "m0".to_owned(),
        (126, _) => "exec_lo".to_owned(),
        (FIRST_VECTOR.., 2) => format!("v{first}.{}", if operand.start() % 4 == 2 { 'h' } else { 'l' }),
        (_, ..=4) => format!("{file}{first}"),
        _ => format!("{file}[{first}:{}]", first + bytes / 4 - 1),
    }
}

pub fn offset(_: Type, offset: Operand) -> String {
    if number(offset) == 0 { String::new() } else { format!(" offset:{}", number(offset) as i32) }
}

pub fn int_test(_: Type, test: Operand) -> String {
    let test = number(test) as usize;
    format!("{}_{}", ["lt", "eq", "le", "gt", "ne", "ge"][(test & 7) - 1], ["i", "u"][test >> 3])
}

pub fn scalar_test(ty: Type, test: Operand) -> String {
    let test = number(test) as usize;
    format!(
        "{}_{}",
        ["eq", "lg", "gt", "ge", "lt", "le"][test % 6],
        if test < 6 && ty.bits() < 64 { 'i' } else { 'u' }
    )
}

pub fn counts(_: Type, counts: Operand) -> String {
    let Counts { vmcnt, lgkmcnt } = Counts::of(number(counts));
    let waited =
        [("vmcnt", vmcnt), ("lgkmcnt", lgkmcnt)].into_iter().filter(|own| own.1 < Counts::NO_WAIT.vmcnt);
    waited.map(|(name, count)| format!(" {name}({count})")).collect()
}

/// A modifier with a bit for each of three sources, unless they are all clear.
fn modifier(name: &str, bits: u32) -> String {
    if bits & 7 == 0 {
        String::new()
    } else {
        format!(" {name}:[{},{},{}]", bits & 1, bits >> 1 & 1, bits >> 2 & 1)
    }
}

pub fn signs(_: Type, signs: Operand) -> String {
    modifier("neg_lo", number(signs))
}

pub fn halves(_: Type, halves: Operand) -> String {
    modifier("op_sel", number(halves) >> 3) + &modifier("op_sel_hi", number(halves))
}

pub fn float_test(_: Type, test: Operand) -> String {
    let names = ["lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt"];
    names[number(test) as usize - 1].to_owned()
}
