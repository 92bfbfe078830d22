//! Gives an object its symbols and relocations.

use std::collections::{BTreeMap, HashMap, HashSet};

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::LibCall;
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::code::RelocationKind::{self, Cranelift};
use eyot_machine::definition::{Definition, Reference, Referent, Visibility};
use eyot_machine::listing::{pointer_name, symbol_of_libcall};
use gimli::RunTimeEndian;
use object::write::{Object, Relocation, SectionId, StandardSection, SymbolId, SymbolSection};
use object::{BinaryFormat, RelocationFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope, macho};
use target_lexicon::{Endianness, Triple};

use super::{Contents, Options, check_name, symbol, unwritable};
use crate::relocation::{self, Import, Origin, Subject};
use crate::{Linking, unsupported};

#[derive(Clone, Copy)]
pub struct Place {
    pub section: SectionId,
    pub offset: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Defined<'a> {
    pub definition: &'a Definition,
    pub symbol: SymbolId,
    pub place: Place,
}

/// An object that is being built.
pub struct Writer<'a> {
    pub object: Object<'static>,
    pub(super) linking: &'a Linking,
    pub(super) triple: &'a Triple,
    pub options: &'a Options,
    pub(super) defined: HashMap<&'a str, Defined<'a>>,
    pub(super) named_sections: HashMap<(&'a str, SectionKind, bool), SectionId>,
    /// The section of each definition that is a COMDAT, and then the sections that are dropped with it.
    pub(super) comdats: BTreeMap<&'a str, Vec<SectionId>>,
    imports: HashMap<&'a str, SymbolId>,
    /// The pointers that stand in for GOT entries.
    pointers: HashMap<SymbolId, SymbolId>,
    optional: HashSet<&'a str>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(linking: &'a Linking, object: Object<'static>, contents: &Contents<'a>) -> Self {
        let Contents { triple, options, optional, .. } = *contents;
        let optional = optional.iter().copied().collect();
        let (defined, named_sections, comdats, imports, pointers) = Default::default();
        Self {
            object,
            linking,
            triple,
            options,
            defined,
            named_sections,
            comdats,
            imports,
            pointers,
            optional,
        }
    }

    pub(super) fn byte_order(&self) -> RunTimeEndian {
        if self.triple.endianness() == Ok(Endianness::Big) {
            RunTimeEndian::Big
        } else {
            RunTimeEndian::Little
        }
    }

    pub(super) fn pointer_bytes(&self) -> u8 {
        self.triple.pointer_width().map_or(8, |width| width.bytes())
    }

    /// The symbol of a definition, or else of an import, which this adds if it is new.
    pub fn symbol_for(&mut self, name: &'a str, kind: SymbolKind) -> Result<SymbolId> {
        match self.defined.get(name) {
            Some(defined) => Ok(defined.symbol),
            None => self.import(name, kind),
        }
    }

    /// Appends a copy of the data `name` to `section`, for the formats that keep a language-specific table inline.
    pub fn append_copy(&mut self, name: &str, section: SectionId) -> Result<()> {
        let definition = self.defined[name].definition;
        let offset = self.object.append_section_data(section, &definition.contents(), 4);
        self.relocate_all(Place { section, offset }, definition)
    }

    pub(super) fn define(&mut self, definition: &'a Definition) -> Result<Place> {
        let section = self.section_for(definition)?;
        let kind = match definition.data() {
            None => SymbolKind::Text,
            Some(data) if data.is_thread_local => SymbolKind::Tls,
            Some(_) => SymbolKind::Data,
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
        let place = Place { section, offset };
        self.defined.insert(&definition.name, Defined { definition, symbol, place });
        Ok(place)
    }

    fn add_symbol(
        &mut self,
        name: &str,
        kind: SymbolKind,
        scope: SymbolScope,
        place: Option<Place>,
    ) -> Result<SymbolId> {
        check_name(name)?;
        let mut symbol = symbol(name, kind, scope);
        if let Some(Place { section, offset }) = place {
            (symbol.section, symbol.value) = (SymbolSection::Section(section), offset);
        }
        Ok(self.object.add_symbol(symbol))
    }

    pub fn add_local(&mut self, name: &str, kind: SymbolKind, place: Place) -> Result<SymbolId> {
        self.add_symbol(name, kind, SymbolScope::Compilation, Some(place))
    }

    fn label(&mut self, place: Place) -> Result<SymbolId> {
        self.add_local(&format!(".L{}", place.offset), SymbolKind::Label, place)
    }

    pub(super) fn relocate_all(&mut self, start: Place, definition: &'a Definition) -> Result<()> {
        definition.references.iter().try_for_each(|reference| self.relocate(start, reference))
    }

    fn relocate(&mut self, start: Place, reference: &'a Reference) -> Result<()> {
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
        let symbol = match self.defined.get(name).map(|defined| (defined.symbol, defined.place)) {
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

    /// The symbol of a word that holds the address of `target`.
    pub(super) fn pointer_to(&mut self, name: &str, target: SymbolId) -> Result<SymbolId> {
        if let Some(&pointer) = self.pointers.get(&target) {
            return Ok(pointer);
        }
        let section = self.object.section_id(StandardSection::ReadOnlyDataWithRel);
        let bytes = self.pointer_bytes();
        let offset = self.object.append_section_data(section, &vec![0; bytes.into()], bytes.into());
        let place = Place { section, offset };
        let pointer = self.add_local(&pointer_name(name), SymbolKind::Data, place)?;
        self.add_address(place, bytes, target, 0)?;
        self.pointers.insert(target, pointer);
        Ok(pointer)
    }

    /// Relocates a field of `bytes` bytes to an absolute address.
    pub(super) fn add_address(
        &mut self,
        place: Place,
        bytes: u8,
        symbol: SymbolId,
        addend: i64,
    ) -> Result<()> {
        self.add_relocation(
            place,
            Cranelift(if bytes == 8 { Reloc::Abs8 } else { Reloc::Abs4 }),
            symbol,
            addend,
        )
    }

    /// Adds a relocation that is in the object format's own terms.
    pub fn add_raw(
        &mut self,
        place: Place,
        flags: RelocationFlags,
        symbol: SymbolId,
        addend: i64,
    ) -> Result<()> {
        let relocation = Relocation { offset: place.offset, symbol, addend, flags };
        self.object.add_relocation(place.section, relocation).map_err(unwritable)
    }

    pub(super) fn describe(&self, kind: RelocationKind) -> Result<relocation::Relocation> {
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
        self.object.symbol_mut(symbol).weak = self.optional.contains(name);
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
        self.add_raw(place, flags, symbol, addend)
    }
}
