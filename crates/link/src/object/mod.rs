//! Relocatable objects: ELF, Mach-O and COFF.

mod symbols;
mod unwind;

use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::definition::Definition;
use object::write::{Object, StandardSection};
use object::{BinaryFormat, Endianness, FileFlags, SectionKind, elf, macho};
use target_lexicon::{OperatingSystem, Triple};

use self::symbols::Writer;
use crate::{Linking, unsupported, within};

/// The contents of an output file. Any symbol that the definitions refer to and do not define is an import.
pub struct Contents<'a> {
    pub triple: &'a Triple,
    /// The enabled architecture-specific flags.
    pub features: &'a [&'a str],
    pub definitions: Vec<Definition>,
    /// The names of the weak imports.
    pub optional: &'a [&'a str],
}

pub fn write(linking: &Linking, contents: &Contents) -> Result<Vec<u8>> {
    let Contents { triple, definitions, optional, .. } = contents;
    let mut object = empty_object(linking, contents)?;
    let text = object.section_id(StandardSection::Text);
    let mut writer = Writer::new(linking, object, optional);
    let places: Vec<_> =
        definitions.iter().map(|definition| writer.define(definition)).collect::<Result<_>>()?;
    for (definition, &place) in definitions.iter().zip(&places) {
        for reference in &definition.references {
            writer.relocate(place, reference).map_err(within(&definition.name))?;
        }
    }
    let placed = definitions.iter().zip(&places).map(|(definition, place)| (definition, place.offset));
    let functions: Vec<_> = placed.filter(|(definition, _)| definition.data().is_none()).collect();
    match (writer.object.format(), &linking.windows) {
        (BinaryFormat::Coff, Some(tables)) => {
            unwind::add_for_coff(&mut writer.object, tables, text, &functions)?
        }
        (BinaryFormat::MachO, _) => {
            let symbols: Vec<_> = functions.iter().map(|(function, _)| writer.symbol_of(function)).collect();
            unwind::add_for_macho(&mut writer.object, &functions, &symbols)?;
        }
        _ => {
            let object = &mut writer.object;
            unwind::add_for_elf(object, linking, triple, text, &functions)?;
            // Without this section, linkers make the stack executable.
            object.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
            if let Some((property, value)) = (linking.gnu_property)(contents.features) {
                object.add_elf_gnu_property_u32(property, value);
            }
        }
    }
    (linking.finish)(writer.object, text, &functions)
}

pub fn unwritable(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("cannot write the object: {error}"))
}

/// The header of an ELF object that has these `e_flags` and no OS ABI.
pub fn elf_header(e_flags: u32) -> FileFlags {
    FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags }
}

fn empty_object(linking: &Linking, &Contents { triple, features, .. }: &Contents) -> Result<Object<'static>> {
    let format = (linking.format)(triple)
        .ok_or_else(|| unsupported(format!("there is no object format for {triple}")))?;
    let is_big = triple.endianness() == Ok(target_lexicon::Endianness::Big);
    let mut object =
        Object::new(format, linking.architecture, if is_big { Endianness::Big } else { Endianness::Little });
    object.flags = (linking.header)(triple, features);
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
