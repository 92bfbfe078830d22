//! What ARM's ELF ABI adds to an object: build attributes, and the EHABI unwind tables.

use std::collections::HashMap;

use eyot_ir::Result;
use eyot_link::object::{Functions, Place, Writer, unwritable};
use eyot_machine::code::UnwindStep;
use eyot_machine::definition::{Definition, Personality};
use eyot_machine::unwind::{Steps, prologue};
use object::read::elf::{ElfFile32, FileHeader, SectionHeader};
use object::write::{Object, SectionId, SymbolId};
use object::{LittleEndian, RelocationFlags, SectionFlags, SectionKind, SymbolKind, elf};

const INDEX: &str = ".ARM.exidx";
const SP: u16 = 13;
const FIRST_D_REGISTER: u16 = 256;

/// ARMv7-A, with A32 instructions, VFPv4 and NEON, passing floats in VFP registers.
const ATTRIBUTES: &[u8] = b"A\x1b\0\0\0aeabi\0\x01\x11\0\0\0\x06\x0a\x07A\x08\x01\x0a\x05\x0c\x02\x1c\x01";

/// Adds the attributes, and an index and a table for each section of code.
pub(super) fn complete<'a>(writer: &mut Writer<'a>, functions: &Functions<'a>) -> Result<()> {
    let kind = SectionKind::Elf(elf::SHT_ARM_ATTRIBUTES);
    let attributes = writer.object.add_section(Vec::new(), b".ARM.attributes".to_vec(), kind);
    writer.object.append_section_data(attributes, ATTRIBUTES, 1);
    for group in functions.chunk_by(|a, b| a.1.section == b.1.section) {
        let text = group[0].1.section;
        // This mapping symbol tells linkers and disassemblers that the code is not Thumb.
        writer.add_local("$a", SymbolKind::Label, Place { section: text, offset: 0 })?;
        if writer.options.omits_unwind_tables {
            continue;
        }
        let object = &mut writer.object;
        let suffix =
            object.section(text).name().filter(|&name| name != ".text").unwrap_or_default().to_owned();
        let mut add = |name, kind| object.add_section(Vec::new(), format!("{name}{suffix}").into(), kind);
        let table = add(".ARM.extab", SectionKind::ReadOnlyData);
        let index = add(INDEX, SectionKind::Elf(elf::SHT_ARM_EXIDX));
        object.section_mut(index).flags =
            SectionFlags::Elf { sh_flags: (elf::SHF_ALLOC | elf::SHF_LINK_ORDER).into() };
        let [text_symbol, table_symbol] = [text, table].map(|section| object.section_symbol(section));
        for &(function, place) in group {
            refer(writer, index, text_symbol, place.offset)?;
            match function.unwind().and_then(|unwind| unwind.steps()) {
                Some(steps) => {
                    let entry = append_entry(writer, table, function, opcodes(steps))?;
                    refer(writer, index, table_symbol, entry)?;
                }
                // `EXIDX_CANTUNWIND`: the function cannot be unwound.
                None => _ = writer.object.append_section_data(index, &1_u32.to_le_bytes(), 4),
            }
        }
    }
    Ok(())
}

/// Appends to `section` a PC-relative reference to `symbol` plus `addend`, and returns its offset.
fn refer(writer: &mut Writer, section: SectionId, symbol: SymbolId, addend: u64) -> Result<u64> {
    let offset = writer.object.append_section_data(section, &(addend as u32).to_le_bytes(), 4);
    let flags = RelocationFlags::Elf { r_type: elf::R_ARM_PREL31 };
    writer.add_raw(Place { section, offset }, flags, symbol, 0).map(|()| offset)
}

/// Appends a function's entry to `table`, and returns its offset.
fn append_entry<'a>(
    writer: &mut Writer<'a>,
    table: SectionId,
    function: &'a Definition,
    opcodes: Vec<u8>,
) -> Result<u64> {
    let Some(Personality { routine, table: data }) = &function.personality else {
        // The long compact model uses the unwinder's built-in routine. A zero ends its list of descriptors.
        let entry = [counted_words(&[0x81], opcodes), vec![0; 4]].concat();
        return Ok(writer.object.append_section_data(table, &entry, 4));
    };
    // In the generic model, GCC's and LLVM's routines find the language-specific table after the opcodes.
    let routine = writer.symbol_for(routine, SymbolKind::Text)?;
    let start = refer(writer, table, routine, 0)?;
    writer.object.append_section_data(table, &counted_words(&[], opcodes), 4);
    data.iter().try_for_each(|data| writer.append_copy(data, table)).map(|()| start)
}

/// Packs `prefix`, the number of words after the first, and the opcodes.
fn counted_words(prefix: &[u8], opcodes: Vec<u8>) -> Vec<u8> {
    const FINISH: u8 = 0xb0;
    let words = (prefix.len() + 1 + opcodes.len()).div_ceil(4);
    let mut bytes = [prefix, &[words as u8 - 1], &opcodes].concat();
    bytes.resize(4 * words, FINISH);
    bytes.chunks_mut(4).for_each(<[u8]>::reverse);
    bytes
}

/// Points each index's `sh_link` at its code. The `object` crate cannot set that field, so this patches the written
/// headers.
pub(super) fn serialize(object: &Object) -> Result<Vec<u8>> {
    type Header = elf::SectionHeader32<LittleEndian>;
    let mut bytes = object.write().map_err(unwritable)?;
    let file = ElfFile32::<LittleEndian>::parse(&*bytes).map_err(unwritable)?;
    let (sections, first) = (file.elf_section_table(), file.elf_header().e_shoff(LittleEndian) as usize);
    let name = |header| sections.section_name(LittleEndian, header).unwrap_or_default();
    let numbers: HashMap<_, _> =
        sections.enumerate().map(|(number, header)| (name(header), number.0)).collect();
    let indexes =
        sections.enumerate().filter(|(_, header)| header.sh_type(LittleEndian) == elf::SHT_ARM_EXIDX);
    let links: Vec<_> = indexes
        .filter_map(|(index, header)| {
            let suffix = name(header).strip_prefix(INDEX.as_bytes())?;
            Some((index.0, *numbers.get(if suffix.is_empty() { &b".text"[..] } else { suffix })? as u32))
        })
        .collect();
    for (index, text) in links {
        let field = first + index * size_of::<Header>() + std::mem::offset_of!(Header, sh_link);
        bytes[field..][..4].copy_from_slice(&text.to_le_bytes());
    }
    Ok(bytes)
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
