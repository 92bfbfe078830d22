//! Describes functions and their line tables in DWARF, for objects and for code in memory.

use std::collections::HashMap;

use eyot_ir::Result;
use eyot_machine::definition::{Definition, Visibility};
pub use gimli::RunTimeEndian;
use gimli::write::{
    Address, AttributeValue, DwarfUnit, LineProgram, LineString, Range, RangeList, RelocationTarget, Sections,
};
use gimli::{Encoding, Endianity, Format, LineEncoding, constants as dw};

use crate::object::unwritable;
use crate::relocated::Relocated;

/// A section, in which the fields that need a relocation are zero.
pub struct Section {
    pub name: &'static str,
    pub bytes: Vec<u8>,
    pub fields: Vec<Field>,
    byte_order: RunTimeEndian,
}

#[derive(Clone, Copy)]
pub struct Field {
    pub offset: usize,
    pub bytes: u8,
    pub subject: Subject,
    pub addend: u64,
}

/// What a field refers to, by its index.
#[derive(Clone, Copy)]
pub enum Subject {
    /// The address of a function.
    Function(usize),
    /// The start of a section, which offsets count from.
    Section(usize),
}

impl Section {
    /// Fills in the fields, for sections that stay as they are and functions at `address`.
    pub fn resolve(&mut self, address: impl Fn(usize) -> u64) {
        for &Field { offset, bytes, subject, addend } in &self.fields {
            let value = addend + if let Subject::Function(index) = subject { address(index) } else { 0 };
            match bytes {
                8 => self.byte_order.write_u64(&mut self.bytes[offset..], value),
                _ => self.byte_order.write_u32(&mut self.bytes[offset..], value as u32),
            }
        }
    }
}

/// The sections of one compilation unit, for those of `functions` that have lines. There are none if none has.
pub fn write<'a>(
    byte_order: RunTimeEndian,
    address_size: u8,
    functions: impl Iterator<Item = &'a Definition>,
) -> Result<Vec<Section>> {
    let Some(mut unit) = describe(address_size, functions) else { return Ok(Vec::new()) };
    let (mut written, mut used) = (Sections::new(Relocated::new(byte_order)), Vec::new());
    unit.write(&mut written).map_err(unwritable)?;
    written.for_each(|id, section| {
        used.extend((!section.bytes.slice().is_empty()).then(|| (id, section.clone())));
        Result::<()>::Ok(())
    })?;
    let ids: Vec<_> = used.iter().map(|section| section.0).collect();
    let field = |relocation: &gimli::write::Relocation| {
        let subject = match relocation.target {
            RelocationTarget::Symbol(function) => Subject::Function(function),
            RelocationTarget::Section(id) => {
                Subject::Section(ids.iter().position(|&own| own == id).expect("an offset is in a section"))
            }
        };
        Field { offset: relocation.offset, bytes: relocation.size, subject, addend: relocation.addend as u64 }
    };
    let sections = used.into_iter().map(|(id, Relocated { bytes, relocations })| Section {
        name: id.name(),
        bytes: bytes.into_vec(),
        fields: relocations.iter().map(field).collect(),
        byte_order,
    });
    Ok(sections.collect())
}

fn describe<'a>(address_size: u8, functions: impl Iterator<Item = &'a Definition>) -> Option<DwarfUnit> {
    let mut functions = functions.enumerate().filter(|(_, function)| !function.lines.is_empty()).peekable();
    let main_file = &*functions.peek()?.1.lines[0].1.file;
    // Version 4 is the latest that every platform's tools read.
    let encoding = Encoding { address_size, format: Format::Dwarf32, version: 4 };
    let text = |text: &str| LineString::String(text.into());
    let mut dwarf = DwarfUnit::new(encoding);
    let mut program =
        LineProgram::new(encoding, LineEncoding::default(), text("."), None, text(main_file), None);
    let (unit, mut files, mut ranges) = (&mut dwarf.unit, HashMap::new(), Vec::new());
    for (symbol, function) in functions {
        let begin = Address::Symbol { symbol, addend: 0 };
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
        entry.set(dw::DW_AT_name, AttributeValue::String(function.name.replace('\0', " ").into()));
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
    Some(dwarf)
}
