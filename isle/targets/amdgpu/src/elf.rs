//! The relocations and the ELF header of a code object, which the `object` crate does not know.

use cranelift_codegen::binemit::Reloc::{Abs4, Abs8};
use eyot_ir::Result;
use eyot_link::Linking;
use eyot_link::object::{self as writer, Contents, unwritable};
use eyot_link::relocation::Field::*;
use eyot_link::relocation::Origin::*;
use eyot_link::relocation::Relocation;
use eyot_link::relocation::Subject::*;
use eyot_machine::code::RelocationKind::{self, Cranelift, Elf};
use eyot_machine::gpu;
use object::{Architecture, BinaryFormat, FileFlags};

const ABS64: u32 = 3;
pub(crate) const REL64: u32 = 5;
const ABS32: u32 = 6;
pub(crate) const GOTPCREL32_LO: u32 = 8;
const GOTPCREL32_HI: u32 = 9;
pub(crate) const REL32_LO: u32 = 10;
pub(crate) const REL32_HI: u32 = 11;

/// The object is written as x86-64's, whose layout is the same, and then gets its own `e_machine`.
static LINKING: Linking = Linking {
    format: |_| Some(BinaryFormat::Elf),
    // Version 5 of the code object, for gfx1100.
    header: |_, _| FileFlags::Elf { os_abi: 64, abi_version: 3, e_flags: 0x41 },
    serialize: |object| {
        let mut bytes = object.write().map_err(unwritable)?;
        bytes[18..20].copy_from_slice(&object::elf::EM_AMDGPU.to_le_bytes());
        Ok(bytes)
    },
    ..Linking::elf(Architecture::X86_64, relocation)
};

fn relocation(kind: RelocationKind) -> Option<Relocation> {
    Some(match kind {
        Elf(REL32_LO | REL32_HI | REL64) => Relocation::new(Symbol, Place, LinkerOnly).direct(),
        Elf(GOTPCREL32_LO | GOTPCREL32_HI) => Relocation::new(GotEntry, Place, LinkerOnly),
        Cranelift(Abs4) => Relocation::absolute(kind)?.elf(ABS32),
        Cranelift(Abs8) => Relocation::absolute(kind)?.elf(ABS64),
        _ => return None,
    })
}

pub(crate) fn write(mut contents: Contents) -> Result<Vec<u8>> {
    gpu::check_definitions(&contents.definitions)?;
    contents.definitions.extend(crate::link::supplements(&contents.definitions)?);
    writer::write(&LINKING, &contents)
}
