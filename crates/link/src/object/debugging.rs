//! Adds the DWARF sections that hold the functions' line tables.

use std::collections::HashMap;

use eyot_ir::Result;
use gimli::write::{Address, RelocationTarget};
use object::write::StandardSegment;
use object::{BinaryFormat, RelocationKind, SectionKind};

use super::relocated::{Relocated, generic};
use super::{Functions, Place, Writer, unwritable};
use crate::dwarf;

pub(super) fn add(writer: &mut Writer, functions: &Functions) -> Result<()> {
    let numbered = functions.iter().enumerate();
    let addressed =
        numbered.map(|(symbol, &(function, _))| (function, Address::Symbol { symbol, addend: 0 }));
    let written = dwarf::write(Relocated::new(writer.byte_order()), writer.pointer_bytes(), addressed);
    let Some(sections) = written.map_err(unwritable)? else { return Ok(()) };

    let (format, mut added) = (writer.object.format(), HashMap::new());
    sections.for_each(|id, contents| {
        if !contents.bytes.slice().is_empty() {
            let name =
                if format == BinaryFormat::MachO { id.name().replace('.', "__") } else { id.name().into() };
            let segment = writer.object.segment_name(StandardSegment::Debug).to_vec();
            let section = writer.object.add_section(segment, name.into(), SectionKind::Debug);
            writer.object.append_section_data(section, contents.bytes.slice(), 1);
            added.insert(id, section);
        }
        Result::<()>::Ok(())
    })?;
    sections.for_each(|id, contents| {
        contents.relocations.iter().try_for_each(|relocation| {
            let place = Place { section: added[&id], offset: relocation.offset as u64 };
            let target = match relocation.target {
                RelocationTarget::Symbol(function) => functions[function].1,
                RelocationTarget::Section(other) => Place { section: added[&other], offset: 0 },
            };
            let addend = target.offset as i64 + relocation.addend;
            let is_offset = matches!(relocation.target, RelocationTarget::Section(_));
            if is_offset && format == BinaryFormat::MachO {
                // Mach-O's linkers leave debug sections in the objects, so offsets stay as they are.
                let bytes = writer.object.section_mut(place.section).data_mut();
                bytes[relocation.offset..][..4].copy_from_slice(&(addend as u32).to_le_bytes());
                return Ok(());
            }
            let symbol = writer.object.section_symbol(target.section);
            if is_offset && format == BinaryFormat::Coff {
                return writer.add_raw(place, generic(RelocationKind::SectionOffset, 32), symbol, addend);
            }
            writer.add_address(place, relocation.size, symbol, addend)
        })
    })
}
