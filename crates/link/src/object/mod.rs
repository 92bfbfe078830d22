//! Relocatable objects: ELF, Mach-O and COFF.

pub mod amdgpu;
mod arm;
mod relocations;
mod symbols;
mod unwind;

use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::definition::Definition;
use object::write::{Object, StandardSection};
use object::{Architecture, BinaryFormat, Endianness, FileFlags, SectionKind, elf, macho};
use target_lexicon::{Architecture as Machine, Triple};

use self::symbols::Writer;
use crate::{unsupported, within};

/// The ELF header fields by which Wasmtime marks Pulley bytecode.
const WASMTIME_OS_ABI: u8 = 200;
const PULLEY32_FLAG: u32 = 1 << 2;
const PULLEY64_FLAG: u32 = 1 << 3;

const POWER_ELF_V2: u32 = 2;

/// An object of `definitions`, for a machine with these features. It imports whatever else they refer to, and
/// `optional` names the imports that may stay undefined.
pub fn write(
    triple: &Triple,
    features: &[&str],
    definitions: &[Definition],
    optional: &[&str],
) -> Result<Vec<u8>> {
    let mut object = empty_object(triple, features)?;
    let text = object.section_id(StandardSection::Text);
    let mut writer = Writer::new(object, optional);
    let places: Vec<_> =
        definitions.iter().map(|definition| writer.define(definition)).collect::<Result<_>>()?;
    for (definition, &place) in definitions.iter().zip(&places) {
        for reference in &definition.references {
            writer.relocate(place, reference).map_err(within(&definition.name))?;
        }
    }
    let mut object = writer.object;
    let placed = definitions.iter().zip(&places).map(|(definition, place)| (definition, place.offset));
    let functions = placed.filter(|(definition, _)| definition.data().is_none());
    if object.format() == BinaryFormat::Elf {
        unwind::add_eh_frame(&mut object, triple, text, functions.clone())?;
        // Without this section, linkers make the stack executable.
        object.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
    }
    if object.architecture() == Architecture::Arm {
        return arm::finish(object, text, functions);
    }
    let mut bytes = object.write().map_err(unwritable)?;
    if triple.architecture == Machine::AmdGcn {
        amdgpu::name_machine(&mut bytes);
    }
    Ok(bytes)
}

fn unwritable(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("cannot write the object: {error}"))
}

/// The `object` crate's names for a triple's machine and byte order.
fn machine_of(triple: &Triple) -> Result<(Architecture, Endianness)> {
    let architecture = match triple.architecture {
        Machine::X86_64 | Machine::AmdGcn => Architecture::X86_64,
        Machine::Aarch64(_) => Architecture::Aarch64,
        Machine::Arm(_) => Architecture::Arm,
        Machine::Powerpc64le => Architecture::PowerPc64,
        Machine::Sparc64 | Machine::Sparcv9 => Architecture::Sparc64,
        Machine::S390x => Architecture::S390x,
        // ELF has no number for Pulley, and Wasmtime borrows RISC-V's.
        Machine::Riscv64(_)
        | Machine::Pulley32
        | Machine::Pulley32be
        | Machine::Pulley64
        | Machine::Pulley64be => Architecture::Riscv64,
        other => return Err(unsupported(format!("there is no object format for {other}"))),
    };
    let is_big = triple.endianness() == Ok(target_lexicon::Endianness::Big);
    Ok((architecture, if is_big { Endianness::Big } else { Endianness::Little }))
}

fn empty_object(triple: &Triple, features: &[&str]) -> Result<Object<'static>> {
    let (architecture, byte_order) = machine_of(triple)?;
    let is_desktop = matches!(architecture, Architecture::X86_64 | Architecture::Aarch64);
    let format = match triple.binary_format {
        _ if triple.architecture == Machine::AmdGcn => BinaryFormat::Elf,
        target_lexicon::BinaryFormat::Elf => BinaryFormat::Elf,
        target_lexicon::BinaryFormat::Macho if is_desktop => BinaryFormat::MachO,
        target_lexicon::BinaryFormat::Coff if is_desktop => BinaryFormat::Coff,
        _ => return Err(unsupported(format!("there is no object format for {triple}"))),
    };
    let mut object = Object::new(format, architecture, byte_order);
    let elf_flags = |os_abi, e_flags| FileFlags::Elf { os_abi, abi_version: 0, e_flags };
    match triple.architecture {
        Machine::Riscv64(_) => {
            let compressed = if features.contains(&"has_zca") { elf::EF_RISCV_RVC } else { 0 };
            object.flags = elf_flags(elf::ELFOSABI_NONE, elf::EF_RISCV_FLOAT_ABI_DOUBLE | compressed);
        }
        Machine::Arm(_) => {
            object.flags = elf_flags(elf::ELFOSABI_NONE, elf::EF_ARM_EABI_VER5 | elf::EF_ARM_ABI_FLOAT_HARD)
        }
        Machine::AmdGcn => object.flags = amdgpu::FLAGS,
        Machine::Powerpc64le => object.flags = elf_flags(elf::ELFOSABI_NONE, POWER_ELF_V2),
        Machine::Pulley32 | Machine::Pulley32be => object.flags = elf_flags(WASMTIME_OS_ABI, PULLEY32_FLAG),
        Machine::Pulley64 | Machine::Pulley64be => object.flags = elf_flags(WASMTIME_OS_ABI, PULLEY64_FLAG),
        _ => {}
    }
    if let target_lexicon::OperatingSystem::Darwin(_) | target_lexicon::OperatingSystem::MacOSX(_) =
        triple.operating_system
    {
        // Apple's linker warns about an object that names no platform. Version 11 is the first on both machines.
        let mut version = object::write::MachOBuildVersion::default();
        (version.platform, version.minos) = (macho::PLATFORM_MACOS, 11 << 16);
        object.set_macho_build_version(version);
    }
    Ok(object)
}
