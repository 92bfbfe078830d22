//! Adds the DWARF sections that hold the functions' line tables.

use eyot_ir::Result;
use object::write::StandardSegment;
use object::{BinaryFormat, RelocationKind, SectionKind};

use super::{Functions, Place, Writer, generic};
use crate::dwarf::{self, Field, Subject};

pub(super) fn add(writer: &mut Writer, functions: &Functions) -> Result<()> {
    let definitions = functions.iter().map(|function| function.0);
    let mut sections = dwarf::write(writer.byte_order(), writer.pointer_bytes(), definitions)?;
    let (format, mut added) = (writer.object.format(), Vec::new());
    for section in &mut sections {
        let mut name = section.name.to_owned();
        if format == BinaryFormat::MachO {
            // Its linkers leave debug sections in the objects, so offsets need no relocations.
            section.resolve(|_| 0);
            section.fields.retain(|field| matches!(field.subject, Subject::Function(_)));
            name = name.replace('.', "__");
        }
        let segment = writer.object.segment_name(StandardSegment::Debug).to_vec();
        let id = writer.object.add_section(segment, name.into(), SectionKind::Debug);
        writer.object.append_section_data(id, &section.bytes, 1);
        added.push(id);
    }
    for (section, &id) in sections.iter().zip(&added) {
        for &Field { offset, bytes, subject, addend } in &section.fields {
            let place = Place { section: id, offset: offset as u64 };
            let target = match subject {
                Subject::Function(function) => functions[function].1,
                Subject::Section(other) => Place { section: added[other], offset: 0 },
            };
            let (symbol, addend) =
                (writer.object.section_symbol(target.section), (target.offset + addend) as i64);
            match (subject, format) {
                (Subject::Section(_), BinaryFormat::Coff) => {
                    writer.add_raw(place, generic(RelocationKind::SectionOffset, 32), symbol, addend)?
                }
                _ => writer.add_address(place, bytes, symbol, addend)?,
            }
        }
    }
    Ok(())
}
