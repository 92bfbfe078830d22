//! Gives an object its sections, symbols and relocations.

use std::collections::HashMap;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::LibCall;
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::code::RelocationKind::{self, Cranelift};
use eyot_machine::definition::{Data, Definition, Reference, Referent, Visibility};
use eyot_machine::listing::{pointer_name, symbol_of_libcall};
use object::write::{
    Object, Relocation, SectionId, StandardSection, StandardSegment, Symbol, SymbolId, SymbolSection,
};
use object::{BinaryFormat, SectionFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf, macho};

use super::unwritable;
use crate::relocation::{self, Import, Origin, Subject};
use crate::{Linking, unsupported};

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub section: SectionId,
    pub offset: u64,
}

pub(super) struct Writer<'a> {
    linking: &'a Linking,
    pub object: Object<'static>,
    defined: HashMap<&'a str, (SymbolId, Place)>,
    imports: HashMap<&'a str, SymbolId>,
    /// The pointers that stand in for GOT entries on COFF.
    pointers: HashMap<SymbolId, SymbolId>,
    optional: &'a [&'a str],
    named_sections: HashMap<(&'a str, SectionKind, bool), SectionId>,
}

impl<'a> Writer<'a> {
    pub fn new(linking: &'a Linking, object: Object<'static>, optional: &'a [&'a str]) -> Self {
        let (defined, imports, pointers, named_sections) = Default::default();
        Self { linking, object, defined, imports, pointers, optional, named_sections }
    }

    pub fn symbol_of(&self, definition: &Definition) -> SymbolId {
        self.defined[&*definition.name].0
    }

    pub fn define(&mut self, definition: &'a Definition) -> Result<Place> {
        let (kind, section) = match definition.data() {
            None => (SymbolKind::Text, self.object.section_id(StandardSection::Text)),
            Some(data) if data.is_thread_local => (SymbolKind::Tls, self.section_for(definition, data)?),
            Some(data) => (SymbolKind::Data, self.section_for(definition, data)?),
        };
        let scope = match definition.visibility {
            Visibility::Local => SymbolScope::Compilation,
            Visibility::Hidden => SymbolScope::Linkage,
            Visibility::Exported | Visibility::Weak => SymbolScope::Dynamic,
        };
        let symbol = self.add_symbol(&definition.name, kind, scope, None)?;
        self.object.symbol_mut(symbol).weak = definition.visibility == Visibility::Weak;
        let offset = match self.object.section(section).is_bss() {
            true => self.object.add_symbol_bss(symbol, section, definition.size, definition.alignment),
            false => {
                self.object.add_symbol_data(symbol, section, &definition.contents(), definition.alignment)
            }
        };
        if definition.data().is_some_and(|data| data.is_retained)
            && let SymbolFlags::MachO { n_desc } = self.object.symbol_flags_mut(symbol)
        {
            *n_desc |= macho::N_NO_DEAD_STRIP;
        }
        if let Some(entry) = &self.linking.local_entry
            && (entry.offset)(definition) > 0
            && let SymbolFlags::Elf { st_other, .. } = self.object.symbol_flags_mut(symbol)
        {
            *st_other |= entry.symbol_flags;
        }
        self.defined.insert(&definition.name, (symbol, Place { section, offset }));
        Ok(Place { section, offset })
    }

    fn section_for(&mut self, definition: &Definition, data: &'a Data) -> Result<SectionId> {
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
            None if is_retained => self.object.add_subsection(standard, definition.name.as_bytes()),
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

    fn add_symbol(
        &mut self,
        name: &str,
        kind: SymbolKind,
        scope: SymbolScope,
        place: Option<Place>,
    ) -> Result<SymbolId> {
        check_name(name)?;
        Ok(self.object.add_symbol(Symbol {
            name: name.into(),
            value: place.map_or(0, |place| place.offset),
            size: 0,
            kind,
            scope,
            weak: false,
            section: place.map_or(SymbolSection::Undefined, |place| SymbolSection::Section(place.section)),
            flags: SymbolFlags::None,
        }))
    }

    fn label(&mut self, place: Place) -> Result<SymbolId> {
        self.add_symbol(
            &format!(".L{}", place.offset),
            SymbolKind::Label,
            SymbolScope::Compilation,
            Some(place),
        )
    }

    pub fn relocate(&mut self, start: Place, reference: &'a Reference) -> Result<()> {
        let further = |bytes: u32| Place { offset: start.offset + u64::from(bytes), ..start };
        let (place, mut kind) = (further(reference.offset), reference.kind);
        let relocation = self.describe(kind)?;
        if relocation.subject == Subject::TlsResolver {
            self.import(symbol_of_libcall(LibCall::ElfTlsGetAddr), SymbolKind::Text)?;
        }
        let (name, symbol_kind) = match &reference.referent {
            Referent::Offset(label) => {
                let symbol = self.label(further(*label))?;
                return self.add_relocation(place, kind, symbol, reference.addend);
            }
            Referent::Type => return Err(unsupported("only Wasm code refers to types".to_owned())),
            Referent::Function(name) => (name.as_str(), SymbolKind::Text),
            Referent::Data(name) => (name.as_str(), SymbolKind::Data),
            Referent::ThreadLocal(name) => (name.as_str(), SymbolKind::Tls),
        };
        let symbol = match self.defined.get(name).copied() {
            Some((symbol, _))
                if (symbol_kind == SymbolKind::Tls)
                    != (self.object.symbol(symbol).kind == SymbolKind::Tls) =>
            {
                let message = format!("%{name} is thread-local in only one of its definition and its use");
                return Err(Error::new(ErrorKind::Invalid, message));
            }
            Some((_, callee))
                if matches!(relocation.import, Import::Refused(_)) && callee.section == place.section =>
            {
                let distance = callee.offset as i64 + reference.addend - place.offset as i64;
                return relocation.patch(kind, self.bytes_at(place), distance, false);
            }
            Some((symbol, target)) if relocation.is_direct && self.is_interposable(symbol) => {
                self.label(target)?
            }
            Some((symbol, _)) => symbol,
            None => {
                match relocation.import {
                    Import::Refused(reason) => {
                        return Err(unsupported(format!("%{name} is not defined, and {reason}")));
                    }
                    Import::ThroughPlt(plt) if symbol_kind == SymbolKind::Text => kind = Cranelift(plt),
                    _ => {}
                }
                self.import(name, symbol_kind)?
            }
        };
        let needs_pointer =
            relocation.subject == Subject::GotEntry && self.object.format() == BinaryFormat::Coff;
        let symbol = if needs_pointer { self.pointer_to(name, symbol)? } else { symbol };
        self.add_relocation(place, kind, symbol, reference.addend)
    }

    fn pointer_to(&mut self, name: &str, target: SymbolId) -> Result<SymbolId> {
        if let Some(&pointer) = self.pointers.get(&target) {
            return Ok(pointer);
        }
        let section = self.object.section_id(StandardSection::ReadOnlyDataWithRel);
        let place = Place { section, offset: self.object.append_section_data(section, &[0; 8], 8) };
        let pointer =
            self.add_symbol(&pointer_name(name), SymbolKind::Data, SymbolScope::Compilation, Some(place))?;
        self.add_relocation(place, Cranelift(Reloc::Abs8), target, 0)?;
        self.pointers.insert(target, pointer);
        Ok(pointer)
    }

    fn describe(&self, kind: RelocationKind) -> Result<relocation::Relocation> {
        (self.linking.relocation)(kind).ok_or_else(|| self.lacks(kind))
    }

    fn lacks(&self, kind: RelocationKind) -> Error {
        unsupported(format!("{:?} objects have no relocation for {kind:?}", self.object.format()))
    }

    /// Whether the dynamic loader may preempt a symbol that is not weak. A direct reference then needs a local label.
    fn is_interposable(&self, symbol: SymbolId) -> bool {
        let symbol = self.object.symbol(symbol);
        self.object.format() == BinaryFormat::Elf && symbol.scope == SymbolScope::Dynamic && !symbol.weak
    }

    fn import(&mut self, name: &'a str, kind: SymbolKind) -> Result<SymbolId> {
        if let Some(&symbol) = self.imports.get(name) {
            return Ok(symbol);
        }
        let symbol = self.add_symbol(name, kind, SymbolScope::Unknown, None)?;
        self.object.symbol_mut(symbol).weak = self.optional.contains(&name);
        self.imports.insert(name, symbol);
        Ok(symbol)
    }

    fn bytes_at(&mut self, place: Place) -> &mut [u8] {
        &mut self.object.section_mut(place.section).data_mut()[place.offset as usize..]
    }

    fn add_relocation(
        &mut self,
        place: Place,
        kind: RelocationKind,
        symbol: SymbolId,
        mut addend: i64,
    ) -> Result<()> {
        let row = self.describe(kind)?;
        // COFF keeps each addend in its field too, but `object` can write only those that are whole words.
        if self.linking.has_implicit_addends
            || self.object.format() == BinaryFormat::Coff && row.is_bit_field()
        {
            // The field of an `adrp` holds its addend in bytes, and not in pages.
            let shift = if row.origin == Origin::Page { 12 } else { 0 };
            row.patch(kind, self.bytes_at(place), std::mem::take(&mut addend) << shift, false)?;
        }
        let flags = row.flags(kind, self.object.format()).ok_or_else(|| self.lacks(kind))?;
        let relocation = Relocation { offset: place.offset, symbol, addend, flags };
        self.object.add_relocation(place.section, relocation).map_err(unwritable)
    }
}

fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.contains('\0') {
        return Err(Error::new(ErrorKind::Invalid, format!("{name:?} cannot be a name in an object")));
    }
    Ok(())
}
