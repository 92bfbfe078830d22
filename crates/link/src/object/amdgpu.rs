//! What an AMDGPU code object has that the `object` crate does not write.

use object::{FileFlags, elf};

pub const ABS64: u32 = 3;
pub const REL64: u32 = 5;
pub const GOTPCREL32_LO: u32 = 8;
pub const REL32_LO: u32 = 10;
pub const REL32_HI: u32 = 11;

/// Version 5 of the code object, for gfx1100.
pub(super) const FLAGS: FileFlags = FileFlags::Elf { os_abi: 64, abi_version: 3, e_flags: 0x41 };

/// Puts the machine's number in the header of an object that was written as x86-64's.
pub(super) fn name_machine(object: &mut [u8]) {
    object[18..20].copy_from_slice(&elf::EM_AMDGPU.to_le_bytes());
}
