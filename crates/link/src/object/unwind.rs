//! Writes the unwind tables, which debuggers, profilers and exception handling use to walk the stack.

use std::collections::HashMap;

use eyot_ir::Result;
use eyot_machine::definition::{Definition, Personality};
use gimli::write::{Address, RelocationTarget};
use gimli::{DW_EH_PE_indirect, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DwEhPe};
use object::macho::ARM64_RELOC_POINTER_TO_GOT;
use object::write::{Relocation, SectionId, StandardSection, SymbolId};
use object::{Architecture, RelocationFlags, RelocationKind, SectionKind, SymbolKind};
use target_lexicon::Environment;

use super::{Functions, Place, Writer, generic, unwritable};
use crate::eh_frame::{self, Addresses, Encodings};
use crate::relocated::Relocated;
use crate::{FunctionTable, WindowsTables, unsupported, within};

/// What a field of `.eh_frame` refers to.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Definition(&'a str),
    /// A word that holds the address of this personality routine.
    Personality(&'a str),
}

/// Adds `.eh_frame`. Its addresses are PC-relative, so they need no dynamic relocations.
pub(super) fn add_for_elf<'a>(writer: &mut Writer<'a>, functions: &Functions<'a>) -> Result<()> {
    let (bytes, fields) = describe(writer, functions, DW_EH_PE_pcrel | DW_EH_PE_sdata4)?;
    if fields.is_empty() {
        return Ok(());
    }
    let section = writer.object.add_section(Vec::new(), b".eh_frame".to_vec(), SectionKind::ReadOnlyData);
    writer.object.set_section_data(section, bytes, writer.pointer_bytes().into());
    let own = writer.linking.eh_frame_relocation.map(|r_type| RelocationFlags::Elf { r_type });
    let flags = own.unwrap_or(generic(RelocationKind::Relative, 32));
    for (offset, subject) in fields {
        let (symbol, addend) = match subject {
            // Unlike the definition's own symbol, that of its section cannot be preempted.
            Subject::Definition(name) => {
                let place = writer.defined[name].place;
                (writer.object.section_symbol(place.section), place.offset as i64)
            }
            Subject::Personality(name) => {
                let routine = writer.symbol_for(name, SymbolKind::Text)?;
                (writer.pointer_to(name, routine)?, 0)
            }
        };
        writer.add_raw(Place { section, offset }, flags, symbol, addend)?;
    }
    Ok(())
}

/// Adds `__eh_frame`, which the linker indexes in `__unwind_info`.
pub(super) fn add_for_macho<'a>(writer: &mut Writer<'a>, functions: &Functions<'a>) -> Result<()> {
    let (bytes, fields) = describe(writer, functions, DW_EH_PE_pcrel)?;
    if fields.is_empty() {
        return Ok(());
    }
    let section = writer.object.section_id(StandardSection::EhFrame);
    writer.object.set_section_data(section, bytes, 8);
    let start = writer.add_local(".eh_frame", SymbolKind::Data, Place { section, offset: 0 })?;
    for (offset, subject) in fields {
        match subject {
            // Mach-O has no PC-relative relocation for data, so an address is a difference from the section's start.
            Subject::Definition(name) => {
                let (symbol, flags) = (writer.defined[name].symbol, generic(RelocationKind::Absolute, 64));
                let relocation = Relocation { offset, symbol, addend: -(offset as i64), flags };
                writer
                    .object
                    .add_relocation_with_subtractor(section, relocation, Some(start))
                    .map_err(unwritable)?;
            }
            Subject::Personality(name) => {
                let routine = writer.symbol_for(name, SymbolKind::Text)?;
                let flags = match writer.object.architecture() {
                    Architecture::Aarch64 => RelocationFlags::MachO {
                        r_type: ARM64_RELOC_POINTER_TO_GOT,
                        r_pcrel: true,
                        r_length: 2,
                    },
                    _ => generic(RelocationKind::GotRelative, 32),
                };
                writer.add_raw(Place { section, offset }, flags, routine, 0)?;
            }
        }
    }
    Ok(())
}

/// The bytes of `.eh_frame`, and the offset of each field that needs a relocation.
type Described<'a> = (Vec<u8>, Vec<(u64, Subject<'a>)>);

fn describe<'a>(writer: &Writer, functions: &Functions<'a>, address: DwEhPe) -> Result<Described<'a>> {
    // Functions share a CIE only if their routines have the same number.
    let (mut subjects, mut routines) = (Vec::new(), HashMap::new());
    let mut number = |subject| {
        subjects.push(subject);
        Address::Symbol { symbol: subjects.len() - 1, addend: 0 }
    };
    let addressed = functions.iter().map(|&(function, _)| {
        let own = function.personality.as_ref();
        let personality = own.map(|Personality { routine, .. }| {
            *routines.entry(routine).or_insert_with(|| number(Subject::Personality(routine)))
        });
        let table = own.and_then(|own| own.table.as_deref()).map(|table| number(Subject::Definition(table)));
        (function, Addresses { function: number(Subject::Definition(&function.name)), personality, table })
    });
    let encodings = Encodings { address, personality: DW_EH_PE_indirect | DW_EH_PE_pcrel | DW_EH_PE_sdata4 };
    let section =
        eh_frame::write(Relocated::new(writer.byte_order()), encodings, addressed).map_err(unwritable)?;
    let mut bytes = section.bytes.into_vec();
    eh_frame::name_b_key(&mut bytes, writer.byte_order());
    let fields = section.relocations.iter().filter_map(|field| match field.target {
        RelocationTarget::Symbol(subject) => Some((field.offset as u64, subjects[subject])),
        RelocationTarget::Section(_) => None,
    });
    Ok((bytes, fields.collect()))
}

/// Adds `.pdata` and `.xdata`.
pub(super) fn add_for_coff<'a>(
    writer: &mut Writer<'a>,
    tables: &WindowsTables,
    functions: &Functions<'a>,
) -> Result<()> {
    let are_alike = |a: &(&Definition, Place), b: &(&Definition, Place)| {
        a.1.section == b.1.section && a.0.personality.is_none() && b.0.personality.is_none()
    };
    let mut shared = None;
    for group in functions.chunk_by(are_alike) {
        let (first, Place { section: text, .. }) = group[0];
        let FunctionTable { entries, words, mut data } =
            tables.function_table(group.iter().map(|&(function, place)| (function, place.offset)));
        if entries == 0 {
            continue;
        }
        let mut add = || {
            [".xdata", ".pdata"]
                .map(|name| writer.object.add_section(Vec::new(), name.into(), SectionKind::ReadOnlyData))
        };
        let [xdata, pdata] = match writer.comdats.get_mut(&*first.name) {
            Some(sections) => {
                let own = add();
                sections.extend(own);
                own
            }
            None => *shared.get_or_insert_with(add),
        };
        // A COMDAT's sections need their symbols, whether or not anything refers to them.
        let [text, xdata_symbol, _] =
            [text, xdata, pdata].map(|section| writer.object.section_symbol(section));
        if first.personality.is_some() {
            crate::relocation::set_bits(&mut data, tables.handler_bits.to_le_bytes());
        }
        let start = writer.object.append_section_data(xdata, &data, 4);
        for word in words {
            let (symbol, base) = if word.is_in_code { (text, 0) } else { (xdata_symbol, start) };
            append_image_offset(writer, pdata, symbol, base + word.offset)?;
        }
        if let Some(personality) = &first.personality {
            append_handler(writer, xdata, personality, entries).map_err(within(&first.name))?;
        }
    }
    Ok(())
}

/// MinGW's personality routines expect their table right after the handler, and Microsoft's expect its address.
fn append_handler<'a>(
    writer: &mut Writer<'a>,
    xdata: SectionId,
    Personality { routine, table }: &'a Personality,
    entries: u32,
) -> Result<()> {
    if entries > 1 {
        return Err(unsupported(
            "a function with several unwind entries cannot have a personality".to_owned(),
        ));
    }
    let routine = writer.symbol_for(routine, SymbolKind::Text)?;
    append_image_offset(writer, xdata, routine, 0)?;
    match (table, writer.triple.environment) {
        (None, _) => Ok(()),
        (Some(table), Environment::Gnu | Environment::GnuLlvm) => writer.append_copy(table, xdata),
        (Some(table), _) => append_image_offset(writer, xdata, writer.defined[&**table].symbol, 0),
    }
}

fn append_image_offset(writer: &mut Writer, section: SectionId, symbol: SymbolId, addend: u64) -> Result<()> {
    let offset = writer.object.append_section_data(section, &[0; 4], 4);
    writer.add_raw(Place { section, offset }, generic(RelocationKind::ImageOffset, 32), symbol, addend as i64)
}
