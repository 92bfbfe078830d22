//! Operands in Intel syntax, as LLVM's assembler reads it.

use cranelift_codegen::binemit::Reloc;
use eyot_machine::Pool;
use eyot_machine::code::RelocationKind::Cranelift;
use eyot_machine::listing::Lister;
use eyot_machine::operand::{Address, Base, Operand, Register, SymbolUse};
use eyot_target::target_lexicon::BinaryFormat;
use regalloc2::RegClass;

const CONDITIONS: [&str; 16] =
    ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"];

pub fn operand(names: &mut Lister, pool: &Pool, bytes: u32, operand: Operand) -> String {
    match operand {
        Operand::Register(place) => register(place, bytes),
        Operand::Immediate(number) => number.to_string(),
        Operand::Memory(place) if bytes == 0 => address(names, pool, place),
        Operand::Memory(place) => {
            let size = ["byte", "word", "dword", "qword", "xmmword", "ymmword"][bytes.ilog2() as usize];
            format!("{size} ptr {}", address(names, pool, place))
        }
        Operand::Condition(condition) => CONDITIONS[usize::from(condition.code)].to_owned(),
        Operand::Label(label) => names.label(label),
        Operand::Symbol(name) => symbol(names, &pool[name]),
        Operand::Value(_) | Operand::Part(..) | Operand::Shifted(..) | Operand::Trap(_) => {
            unreachable!("no syntax shows {operand:?}")
        }
    }
}

fn register(register: Register, bytes: u32) -> String {
    let Register::Physical(register) = register else { unreachable!("registers have been allocated") };
    let number = register.hw_enc();
    let legacy = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"].get(number);
    match (register.class(), legacy, bytes) {
        (RegClass::Int, Some(name), 1) => format!("{}l", name.trim_end_matches('x')),
        (RegClass::Int, Some(name), _) => format!("{}{name}", ["", "e", "r"][bytes as usize / 4]),
        (RegClass::Int, None, _) => format!("r{number}{}", ["b", "w", "d", ""][bytes.ilog2() as usize]),
        (_, _, 32) => format!("ymm{number}"),
        _ => format!("xmm{number}"),
    }
}

fn address(names: &mut Lister, pool: &Pool, address: Address) -> String {
    let base = match address.base {
        Base::Register(base) => register(base, 8),
        Base::Label(label) => format!("rip + {}", names.label(label)),
        Base::Symbol(name) => format!("rip + {}", symbol(names, &pool[name])),
        Base::Frame(_) => unreachable!("the frame has been placed"),
    };
    let index = match (address.index, address.shift) {
        (None, _) => String::new(),
        (Some(index), 0) => format!(" + {}", register(index, 8)),
        (Some(index), shift) => format!(" + {}*{}", 1 << shift, register(index, 8)),
    };
    format!("[{base}{index}{}]", offset(address.offset.into()))
}

fn symbol(names: &Lister, symbol: &SymbolUse) -> String {
    let modifier = match symbol.kind {
        Cranelift(Reloc::X86GOTPCRel4) if names.format() == BinaryFormat::Coff => {
            return names.pointer_to(&symbol.name);
        }
        Cranelift(Reloc::X86GOTPCRel4) => "@GOTPCREL",
        Cranelift(Reloc::MachOX86_64Tlv) => "@TLVP",
        Cranelift(Reloc::X86SecRel) => "@SECREL32",
        Cranelift(Reloc::X86CallPLTRel4) => "@PLT",
        Cranelift(Reloc::ElfX86_64TlsGd) => "@TLSGD",
        _ => "",
    };
    format!("{}{modifier}{}", names.symbol(&symbol.name), offset(symbol.offset))
}

fn offset(offset: i64) -> String {
    match offset {
        0 => String::new(),
        1.. => format!(" + {offset}"),
        _ => format!(" - {}", offset.unsigned_abs()),
    }
}
