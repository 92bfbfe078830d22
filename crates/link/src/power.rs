//! POWER's two entry points. A function that needs the TOC starts with the code that finds it, which a caller with
//! the same TOC skips.

use eyot_machine::code::ElfAbi::Power;
use eyot_machine::code::RelocationKind::{self, Elf};
use eyot_machine::definition::Definition;
use object::elf::{R_PPC64_REL16_HA, R_PPC64_REL24, STO_PPC64_LOCAL_BIT};

pub(crate) const BRANCH: RelocationKind = Elf(Power, R_PPC64_REL24);
/// Says in a symbol's `st_other` that its local entry point is eight bytes in.
pub(crate) const HAS_LOCAL_ENTRY: u8 = 3 << STO_PPC64_LOCAL_BIT;

pub(crate) fn local_entry(definition: &Definition) -> u64 {
    let first = definition.references.first();
    8 * u64::from(first.is_some_and(|first| (first.offset, first.kind) == (0, Elf(Power, R_PPC64_REL16_HA))))
}

/// If `code` starts with a call, turns the `nop` after it into `ld r2, 24(r1)`.
pub(crate) fn restore_toc_after(code: &mut [u8]) {
    if code[0] & 1 == 1 {
        code[4..8].copy_from_slice(&0xe841_0018_u32.to_le_bytes());
    }
}
