//! What ARM's ELF ABI adds to an object: build attributes, and the EHABI unwind tables.

use std::collections::HashMap;

use eyot_ir::Result;
use eyot_link::object::unwritable;
use eyot_machine::code::UnwindStep;
use eyot_machine::definition::Definition;
use eyot_machine::unwind::{Steps, prologue};
use object::read::elf::{ElfFile32, FileHeader};
use object::write::{Object, Relocation, SectionId, Symbol, SymbolSection};
use object::{
    LittleEndian, RelocationFlags, SectionFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf,
};

const INDEX: &str = ".ARM.exidx";
const SP: u16 = 13;
const FIRST_D_REGISTER: u16 = 256;

/// ARMv7-A, with A32 instructions, VFPv4 and NEON, passing floats in VFP registers.
const ATTRIBUTES: &[u8] = b"A\x1b\0\0\0aeabi\0\x01\x11\0\0\0\x06\x0a\x07A\x08\x01\x0a\x05\x0c\x02\x1c\x01";

/// Adds the attributes and unwind tables, and serializes the object. Each function comes with its offset in `text`.
pub(super) fn finish(
    mut object: Object,
    text: SectionId,
    functions: &[(&Definition, u64)],
) -> Result<Vec<u8>> {
    let attributes = object.add_section(
        Vec::new(),
        b".ARM.attributes".to_vec(),
        SectionKind::Elf(elf::SHT_ARM_ATTRIBUTES),
    );
    object.append_section_data(attributes, ATTRIBUTES, 1);
    // This mapping symbol tells linkers and disassemblers that the code is not Thumb.
    object.add_symbol(Symbol {
        name: b"$a".to_vec(),
        value: 0,
        size: 0,
        kind: SymbolKind::Label,
        scope: SymbolScope::Compilation,
        weak: false,
        section: SymbolSection::Section(text),
        flags: SymbolFlags::None,
    });
    let table = object.add_section(Vec::new(), b".ARM.extab".to_vec(), SectionKind::ReadOnlyData);
    let index = object.add_section(Vec::new(), INDEX.into(), SectionKind::Elf(elf::SHT_ARM_EXIDX));
    object.section_mut(index).flags =
        SectionFlags::Elf { sh_flags: (elf::SHF_ALLOC | elf::SHF_LINK_ORDER).into() };
    for &(function, start) in functions {
        refer(&mut object, index, text, start)?;
        match function.unwind().and_then(|unwind| unwind.steps()) {
            Some(steps) => {
                let entry = object.append_section_data(table, &entry(opcodes(steps)), 4);
                refer(&mut object, index, table, entry)?;
            }
            // `EXIDX_CANTUNWIND`: the function cannot be unwound.
            None => _ = object.append_section_data(index, &1_u32.to_le_bytes(), 4),
        }
    }
    link_index_to_text(object.write().map_err(unwritable)?)
}

/// Appends to `index` a PC-relative reference to offset `to` in `section`.
fn refer(object: &mut Object, index: SectionId, section: SectionId, to: u64) -> Result<()> {
    let (offset, symbol) =
        (object.append_section_data(index, &(to as u32).to_le_bytes(), 4), object.section_symbol(section));
    let flags = RelocationFlags::Elf { r_type: elf::R_ARM_PREL31 };
    object.add_relocation(index, Relocation { offset, symbol, addend: 0, flags }).map_err(unwritable)
}

/// Points the index's `sh_link` at `.text`. The `object` crate cannot set that field, so this patches the written header.
fn link_index_to_text(mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    let file = ElfFile32::<LittleEndian>::parse(&*bytes).map_err(unwritable)?;
    let number = |name: &str| {
        file.elf_section_table().section_by_name(LittleEndian, name.as_bytes()).map(|(number, _)| number.0)
    };
    let (index, text) = number(INDEX).zip(number(".text")).expect("both sections have been added");
    type Header = elf::SectionHeader32<LittleEndian>;
    let header = file.elf_header().e_shoff(LittleEndian) as usize + index * size_of::<Header>();
    bytes[header + std::mem::offset_of!(Header, sh_link)..][..4]
        .copy_from_slice(&(text as u32).to_le_bytes());
    Ok(bytes)
}

/// An entry in the long compact model, which uses the unwinder's built-in personality routine: a word count, the
/// opcodes and a terminating zero.
fn entry(opcodes: Vec<u8>) -> Vec<u8> {
    const FINISH: u8 = 0xb0;
    let words = (opcodes.len() + 2).div_ceil(4);
    let mut bytes = [vec![0x81, words as u8 - 1], opcodes].concat();
    bytes.resize(4 * words, FINISH);
    bytes.chunks_mut(4).for_each(<[u8]>::reverse);
    [bytes, vec![0; 4]].concat()
}

/// The unwind opcodes for the frame as it is after the prologue.
fn opcodes(steps: &Steps) -> Vec<u8> {
    let (mut base, mut position, mut saved) = (SP, 0, HashMap::new());
    for (_, step) in prologue(steps) {
        match *step {
            UnwindStep::FrameAddress { register, offset } => (base, position) = (register, -offset),
            UnwindStep::Saved { register, offset } => _ = saved.insert(register, offset),
            _ => {}
        }
    }
    let mut saved: Vec<_> = saved.into_iter().map(|(register, offset)| (offset, register)).collect();
    saved.sort_unstable();
    let mut opcodes = Vec::from_iter((base != SP).then_some(0x90 | base as u8));
    for (offset, register) in saved {
        advance(&mut opcodes, offset - position);
        let (pop, bytes) = match register.checked_sub(FIRST_D_REGISTER) {
            Some(number @ 0..16) => (0xc900 | number << 4, 8),
            Some(number) => (0xc800 | (number - 16) << 4, 8),
            None if register < 4 => (0xb100 | 1 << register, 4),
            None => (0x8000 | 1 << (register - 4), 4),
        };
        opcodes.extend(pop.to_be_bytes());
        position = offset + bytes;
    }
    advance(&mut opcodes, -position);
    opcodes
}

/// Adds `bytes` to the unwinder's virtual stack pointer.
fn advance(opcodes: &mut Vec<u8>, mut bytes: i32) {
    if bytes >= 0x204 {
        opcodes.push(0xb2);
        gimli::leb128::write::unsigned(opcodes, (bytes as u64 - 0x204) / 4)
            .expect("a vector takes any bytes");
        return;
    }
    while bytes != 0 {
        let step = bytes.clamp(-0x100, 0x100);
        opcodes.push(if step < 0 { 0x40 } else { 0 } | (step.unsigned_abs() / 4 - 1) as u8);
        bytes -= step;
    }
}
