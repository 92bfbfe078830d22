//! Describes functions and their line tables in DWARF, for objects and for code in memory.

use std::collections::HashMap;

use eyot_machine::definition::{Definition, Visibility};
use gimli::write::{
    Address, AttributeValue, DwarfUnit, LineProgram, LineString, Range, RangeList, Result, Sections, Writer,
};
use gimli::{Encoding, Format, LineEncoding, constants as dw};

/// Writes one compilation unit for the functions that have lines. `empty` is the model of each section's writer.
pub(crate) fn write<'a, W: Writer + Clone>(
    empty: W,
    address_size: u8,
    functions: impl Iterator<Item = (&'a Definition, Address)>,
) -> Result<Option<Sections<W>>> {
    let mut functions = functions.filter(|(function, _)| !function.lines.is_empty()).peekable();
    let Some(main_file) = functions.peek().map(|(function, _)| &*function.lines[0].1.file) else {
        return Ok(None);
    };
    // Version 4 is the latest that every platform's tools read.
    let encoding = Encoding { address_size, format: Format::Dwarf32, version: 4 };
    let text = |text: &str| LineString::String(text.into());
    let mut dwarf = DwarfUnit::new(encoding);
    let mut program =
        LineProgram::new(encoding, LineEncoding::default(), text("."), None, text(main_file), None);
    let (unit, mut files, mut ranges) = (&mut dwarf.unit, HashMap::new(), Vec::new());
    for (function, begin) in functions {
        program.begin_sequence(Some(begin));
        for (index, (offset, position)) in function.lines.iter().enumerate() {
            let add = || program.add_file(text(&position.file), program.default_directory(), None);
            let file = *files.entry(&*position.file).or_insert_with(add);
            let row = program.row();
            (row.address_offset, row.prologue_end) = ((*offset).into(), index == 1);
            (row.file, row.line, row.column) = (file, position.line.into(), position.column.into());
            program.generate_row();
        }
        program.end_sequence(function.size);
        ranges.push(Range::StartLength { begin, length: function.size });

        let (entry, first) = (unit.add(unit.root(), dw::DW_TAG_subprogram), &function.lines[0].1);
        let entry = unit.get_mut(entry);
        entry.set(dw::DW_AT_name, AttributeValue::String(function.name.as_str().into()));
        entry.set(dw::DW_AT_external, AttributeValue::Flag(function.visibility != Visibility::Local));
        entry.set(dw::DW_AT_decl_file, AttributeValue::FileIndex(Some(files[&*first.file])));
        entry.set(dw::DW_AT_decl_line, AttributeValue::Udata(first.line.into()));
        entry.set(dw::DW_AT_low_pc, AttributeValue::Address(begin));
        entry.set(dw::DW_AT_high_pc, AttributeValue::Udata(function.size));
    }
    unit.line_program = program;
    let ranges = unit.ranges.add(RangeList(ranges));
    let root = unit.get_mut(unit.root());
    root.set(dw::DW_AT_producer, AttributeValue::String("Eyot".into()));
    // The language is unknown. With C, debuggers take names as they are.
    root.set(dw::DW_AT_language, AttributeValue::Language(dw::DW_LANG_C99));
    root.set(dw::DW_AT_name, AttributeValue::String(main_file.into()));
    root.set(dw::DW_AT_low_pc, AttributeValue::Address(Address::Constant(0)));
    root.set(dw::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
    let mut sections = Sections::new(empty);
    dwarf.write(&mut sections)?;
    Ok(Some(sections))
}
