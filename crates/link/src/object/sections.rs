//! Chooses the section of each definition.

use eyot_ir::Result;
use eyot_machine::definition::{Data, Definition, Reference, Visibility};
use object::write::{Comdat, SectionId, StandardSection, StandardSegment};
use object::{BinaryFormat, ComdatKind, SectionFlags, SectionKind, elf};

use super::{Writer, check_name};

impl<'a> Writer<'a> {
    pub(super) fn section_for(&mut self, definition: &'a Definition) -> Result<SectionId> {
        let section = match definition.data() {
            Some(data) => self.data_section(definition, data)?,
            None if self.options.has_section_per_function => {
                self.object.add_subsection(StandardSection::Text, definition.name.as_bytes())
            }
            None => self.object.section_id(StandardSection::Text),
        };
        if self.is_comdat(definition) {
            // COFF wants the section's own symbol before that of the definition.
            self.object.section_symbol(section);
            self.comdats.insert(&definition.name, vec![section]);
        }
        Ok(section)
    }

    /// Whether a definition is in a COMDAT, which is the only kind of section that COFF linkers drop if it is unused.
    fn is_comdat(&self, definition: &Definition) -> bool {
        let is_droppable = match definition.data() {
            None => self.options.has_section_per_function,
            Some(Data { is_retained: false, is_thread_local: false, section: None, .. }) => {
                self.options.has_section_per_datum
            }
            Some(_) => false,
        };
        is_droppable
            && self.object.format() == BinaryFormat::Coff
            && definition.visibility != Visibility::Weak
    }

    pub(super) fn add_comdats(&mut self) {
        for (name, sections) in std::mem::take(&mut self.comdats) {
            let symbol = self.defined[name].symbol;
            self.object.add_comdat(Comdat { kind: ComdatKind::NoDuplicates, symbol, sections });
        }
    }

    fn data_section(&mut self, definition: &Definition, data: &'a Data) -> Result<SectionId> {
        let is_direct = |reference: &Reference| self.describe(reference.kind).is_ok_and(|row| row.is_direct);
        let is_zero = definition.bytes.is_empty() && data.section.is_none();
        let (standard, kind) = match (data.is_thread_local, data.is_writable) {
            // COFF has no equivalent of `.tbss`.
            (true, _) if is_zero && self.object.format() != BinaryFormat::Coff => {
                (StandardSection::UninitializedTls, SectionKind::UninitializedTls)
            }
            (true, _) => (StandardSection::Tls, SectionKind::Tls),
            (_, true) if is_zero => (StandardSection::UninitializedData, SectionKind::UninitializedData),
            (_, true) => (StandardSection::Data, SectionKind::Data),
            _ if definition.references.iter().all(is_direct) => {
                (StandardSection::ReadOnlyData, SectionKind::ReadOnlyData)
            }
            _ => (StandardSection::ReadOnlyDataWithRel, SectionKind::ReadOnlyDataWithRel),
        };
        let is_retained = data.is_retained && self.object.format() == BinaryFormat::Elf;
        let section = match data.section.as_deref() {
            None if is_retained || self.options.has_section_per_datum && !data.is_thread_local => {
                self.object.add_subsection(standard, definition.name.as_bytes())
            }
            None => self.object.section_id(standard),
            Some(name @ ".note") if self.object.format() == BinaryFormat::Elf => {
                let section = self.named_section(name, SectionKind::Note, is_retained)?;
                self.object.section_mut(section).flags =
                    SectionFlags::Elf { sh_flags: elf::SHF_ALLOC.into() };
                section
            }
            Some(name) => self.named_section(name, kind, is_retained)?,
        };
        if is_retained && let SectionFlags::Elf { sh_flags } = self.object.section_flags_mut(section) {
            *sh_flags |= u64::from(elf::SHF_GNU_RETAIN);
        }
        Ok(section)
    }

    /// On Mach-O, `name` may have the form `segment,section`.
    fn named_section(&mut self, name: &'a str, kind: SectionKind, is_retained: bool) -> Result<SectionId> {
        check_name(name)?;
        let (segment, own) =
            match name.split_once(',').filter(|_| self.object.format() == BinaryFormat::MachO) {
                Some((segment, own)) => (segment.as_bytes(), own),
                None => (self.object.segment_name(StandardSegment::Data), name),
            };
        let add = || self.object.add_section(segment.to_vec(), own.into(), kind);
        Ok(*self.named_sections.entry((name, kind, is_retained)).or_insert_with(add))
    }
}
