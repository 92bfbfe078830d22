//! Relocatable objects: ELF, Mach-O and COFF.

mod debugging;
mod sections;
mod symbols;
mod unwind;

use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::definition::Definition;
use object::write::{Object, StandardSection, Symbol, SymbolSection};
use object::{
    BinaryFormat, Endianness, FileFlags, RelocationEncoding, RelocationFlags, RelocationKind, SectionKind,
    SymbolFlags, SymbolKind, SymbolScope, elf, macho,
};
use target_lexicon::{OperatingSystem, Triple};

pub use self::symbols::{Place, Writer};
use crate::{Linking, unsupported, within};

/// Each function of an object, with its place.
pub type Functions<'a> = [(&'a Definition, Place)];

/// The contents of an output file. Any symbol that the definitions refer to and do not define is an import.
pub struct Contents<'a> {
    pub triple: &'a Triple,
    /// The enabled architecture-specific flags.
    pub features: &'a [&'a str],
    pub definitions: Vec<Definition>,
    /// The names of the weak imports.
    pub optional: &'a [&'a str],
    pub options: &'a Options,
}

/// How an object is arranged.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The name of the object's file symbol.
    pub file_name: Option<String>,
    pub has_section_per_function: bool,
    pub has_section_per_datum: bool,
    pub omits_unwind_tables: bool,
}

pub fn write(linking: &Linking, contents: &Contents) -> Result<Vec<u8>> {
    (linking.serialize)(&build(linking, contents)?.object)
}

/// Builds an object, to which the caller can add before it is serialized.
pub fn build<'a>(linking: &'a Linking, contents: &'a Contents) -> Result<Writer<'a>> {
    let definitions = &contents.definitions;
    let mut writer = Writer::new(linking, empty_object(linking, contents)?, contents);
    let places: Vec<_> =
        definitions.iter().map(|definition| writer.define(definition)).collect::<Result<_>>()?;
    for (definition, &place) in definitions.iter().zip(&places) {
        writer.relocate_all(place, definition).map_err(within(&definition.name))?;
    }
    let placed = definitions.iter().zip(places);
    let functions: Vec<_> = placed.filter(|(definition, _)| definition.data().is_none()).collect();
    let described = if contents.options.omits_unwind_tables { &[] } else { &functions[..] };
    match (writer.object.format(), &linking.windows) {
        (BinaryFormat::Coff, Some(tables)) => unwind::add_for_coff(&mut writer, tables, described)?,
        (BinaryFormat::MachO, _) => unwind::add_for_macho(&mut writer, described)?,
        _ => {
            unwind::add_for_elf(&mut writer, described)?;
            // Without this section, linkers make the stack executable.
            writer.object.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
            if let Some((property, value)) = (linking.gnu_property)(contents.features) {
                writer.object.add_elf_gnu_property_u32(property, value);
            }
        }
    }
    debugging::add(&mut writer, &functions)?;
    (linking.complete)(&mut writer, &functions)?;
    writer.add_comdats();
    Ok(writer)
}

/// An undefined symbol.
pub(crate) fn symbol(name: &str, kind: SymbolKind, scope: SymbolScope) -> Symbol {
    let (section, flags) = (SymbolSection::Undefined, SymbolFlags::None);
    Symbol { name: name.into(), value: 0, size: 0, kind, scope, weak: false, section, flags }
}

/// A relocation of `size` bits, which the `object` crate translates for the format.
fn generic(kind: RelocationKind, size: u8) -> RelocationFlags {
    RelocationFlags::Generic { kind, encoding: RelocationEncoding::Generic, size }
}

fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.contains('\0') {
        return Err(Error::new(ErrorKind::Invalid, format!("{name:?} cannot be a name in an object")));
    }
    Ok(())
}

pub fn unwritable(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("cannot write the object: {error}"))
}

/// The header of an ELF object that has these `e_flags` and no OS ABI.
pub fn elf_header(e_flags: u32) -> FileFlags {
    FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags }
}

fn empty_object(linking: &Linking, contents: &Contents) -> Result<Object<'static>> {
    let Contents { triple, features, options, .. } = contents;
    let format = (linking.format)(triple)
        .ok_or_else(|| unsupported(format!("there is no object format for {triple}")))?;
    let is_big = triple.endianness() == Ok(target_lexicon::Endianness::Big);
    let mut object =
        Object::new(format, linking.architecture, if is_big { Endianness::Big } else { Endianness::Little });
    object.flags = (linking.header)(triple, features);
    if let Some(name) = options.file_name.as_ref().filter(|name| !name.is_empty()) {
        check_name(name)?;
        object.add_file_symbol(name.as_str().into());
    }
    // As the first section, this has the address 0 on Mach-O, which the debug information relies on.
    object.section_id(StandardSection::Text);
    // This lets Mach-O's linkers drop the definitions that nothing uses.
    object.set_subsections_via_symbols();
    if let OperatingSystem::Darwin(_) | OperatingSystem::MacOSX(_) = triple.operating_system {
        // Apple's linker warns about an object that names no platform. macOS 11 is the first to run on
        // both x86-64 and AArch64.
        let mut version = object::write::MachOBuildVersion::default();
        (version.platform, version.minos) = (macho::PLATFORM_MACOS, 11 << 16);
        object.set_macho_build_version(version);
    }
    Ok(object)
}
