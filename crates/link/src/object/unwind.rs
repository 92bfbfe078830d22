//! Writes the unwind tables, which debuggers, profilers and exception handling use to walk the stack.

use eyot_ir::Result;
use gimli::write::{Address, EndianVec, RelocateWriter};
use gimli::{DW_EH_PE_pcrel, DW_EH_PE_sdata4, DwEhPe, RunTimeEndian};
use object::write::{Object, Relocation, SectionId, StandardSection, Symbol, SymbolId, SymbolSection};
use object::{RelocationEncoding, RelocationFlags, RelocationKind, SectionKind, SymbolKind, SymbolScope};
use target_lexicon::{Endianness, Triple};

use super::unwritable;
use crate::linking::Functions;
use crate::{FunctionTable, Linking, WindowsTables, eh_frame};

fn generic(kind: RelocationKind, size: u8) -> RelocationFlags {
    RelocationFlags::Generic { kind, encoding: RelocationEncoding::Generic, size }
}

/// Adds `.eh_frame`. Its addresses are PC-relative, so they need no dynamic relocations.
pub(super) fn add_for_elf(
    object: &mut Object,
    linking: &Linking,
    triple: &Triple,
    text: SectionId,
    functions: &Functions,
) -> Result<()> {
    let is_big = triple.endianness() == Ok(Endianness::Big);
    let byte_order = if is_big { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let (bytes, addresses) = describe(functions, DW_EH_PE_pcrel | DW_EH_PE_sdata4, byte_order)?;
    if addresses.is_empty() {
        return Ok(());
    }
    let section = object.add_section(Vec::new(), b".eh_frame".to_vec(), SectionKind::ReadOnlyData);
    object.set_section_data(section, bytes, triple.pointer_width().map_or(8, |width| width.bytes().into()));
    let symbol = object.section_symbol(text);
    let own = linking.eh_frame_relocation.map(|r_type| RelocationFlags::Elf { r_type });
    let flags = own.unwrap_or(generic(RelocationKind::Relative, 32));
    for (offset, function) in addresses {
        let addend = functions[function].1 as i64;
        object.add_relocation(section, Relocation { offset, symbol, addend, flags }).map_err(unwritable)?;
    }
    Ok(())
}

/// Adds `__eh_frame`, which the linker indexes in `__unwind_info`. `symbols` has the symbol of each function.
pub(super) fn add_for_macho(object: &mut Object, functions: &Functions, symbols: &[SymbolId]) -> Result<()> {
    let (bytes, addresses) = describe(functions, DW_EH_PE_pcrel, RunTimeEndian::Little)?;
    if addresses.is_empty() {
        return Ok(());
    }
    let section = object.section_id(StandardSection::EhFrame);
    object.set_section_data(section, bytes, 8);
    // Mach-O has no PC-relative relocation for data, so each address is a difference from the section's start.
    let start = object.add_symbol(Symbol {
        name: b".eh_frame".to_vec(),
        value: 0,
        size: 0,
        kind: SymbolKind::Data,
        scope: SymbolScope::Compilation,
        weak: false,
        section: SymbolSection::Section(section),
        flags: object::SymbolFlags::None,
    });
    for (offset, function) in addresses {
        let flags = generic(RelocationKind::Absolute, 64);
        let relocation = Relocation { offset, symbol: symbols[function], addend: -(offset as i64), flags };
        object.add_relocation_with_subtractor(section, relocation, Some(start)).map_err(unwritable)?;
    }
    Ok(())
}

/// Adds `.pdata` and `.xdata`.
pub(super) fn add_for_coff(
    object: &mut Object,
    tables: &WindowsTables,
    text: SectionId,
    functions: &Functions,
) -> Result<()> {
    let FunctionTable { words, data, .. } = tables.function_table(functions.iter().copied());
    if words.is_empty() {
        return Ok(());
    }
    let [xdata, pdata] = [".xdata", ".pdata"]
        .map(|name| object.add_section(Vec::new(), name.into(), SectionKind::ReadOnlyData));
    object.set_section_data(xdata, data, 4);
    object.set_section_data(pdata, vec![0; 4 * words.len()], 4);
    for (offset, word) in (0..).step_by(4).zip(words) {
        let symbol = object.section_symbol(if word.is_in_code { text } else { xdata });
        let flags = generic(RelocationKind::ImageOffset, 32);
        let relocation = Relocation { offset, symbol, addend: word.offset as i64, flags };
        object.add_relocation(pdata, relocation).map_err(unwritable)?;
    }
    Ok(())
}

/// The offset of a field that holds a function's address, and that function's index.
type AddressField = (u64, usize);

fn describe(
    functions: &Functions,
    encoding: DwEhPe,
    byte_order: RunTimeEndian,
) -> Result<(Vec<u8>, Vec<AddressField>)> {
    let numbered = functions.iter().enumerate();
    let addressed =
        numbered.map(|(symbol, &(function, _))| (function, Address::Symbol { symbol, addend: 0 }));
    let empty = Section { bytes: EndianVec::new(byte_order), addresses: Vec::new() };
    let section = eh_frame::write(empty, encoding, addressed).map_err(unwritable)?;
    let mut bytes = section.bytes.into_vec();
    eh_frame::name_b_key(&mut bytes, byte_order);
    Ok((bytes, section.addresses))
}

struct Section {
    bytes: EndianVec<RunTimeEndian>,
    addresses: Vec<AddressField>,
}

impl RelocateWriter for Section {
    type Writer = EndianVec<RunTimeEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: gimli::write::Relocation) {
        if let gimli::write::RelocationTarget::Symbol(function) = relocation.target {
            self.addresses.push((relocation.offset as u64, function));
        }
    }
}
