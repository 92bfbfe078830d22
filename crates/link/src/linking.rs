//! A target's interface to the object writer and the in-memory linker.

use eyot_ir::Result;
use eyot_machine::code::RelocationKind;
use eyot_machine::definition::Definition;
use object::write::Object;
use object::{Architecture, BinaryFormat, FileFlags};
use target_lexicon::Triple;

use crate::WindowsTables;
use crate::object::{Functions, Writer, unwritable};
use crate::relocation::Relocation;

const GOT_SYMBOL: &str = "_GLOBAL_OFFSET_TABLE_";

/// A machine's relocations and object formats.
pub struct Linking {
    /// Describes each kind of relocation that the machine has.
    pub relocation: fn(RelocationKind) -> Option<Relocation>,
    pub architecture: Architecture,
    /// The object format for a triple, if the machine has that format.
    pub format: fn(&Triple) -> Option<BinaryFormat>,
    /// The file header's flags, for a triple and its CPU features.
    pub header: fn(&Triple, &[&str]) -> FileFlags,
    /// The ELF type of a 32-bit PC-relative word in `.eh_frame`, unless the `object` crate knows it.
    pub eh_frame_relocation: Option<u32>,
    /// Whether an object keeps each addend in the relocated field (ELF's REL), and not in the relocation (RELA).
    pub has_implicit_addends: bool,
    /// The symbol for the base of the GOT.
    pub got_symbol: &'static str,
    pub local_entry: Option<LocalEntry>,
    pub windows: Option<WindowsTables>,
    /// The type and value of the GNU property that an ELF object has for these CPU features.
    pub gnu_property: fn(&[&str]) -> Option<(u32, u32)>,
    /// Adds the machine-specific contents to an object that has everything else.
    pub complete: for<'a> fn(&mut Writer<'a>, &Functions<'a>) -> Result<()>,
    /// Serializes an object, and sets the fields that the `object` crate cannot.
    pub serialize: fn(&Object) -> Result<Vec<u8>>,
}

/// Describes local entry points, for an ABI that gives a function a second entry for callers that share its GOT.
pub struct LocalEntry {
    /// The offset of a function's local entry point.
    pub offset: fn(&Definition) -> u64,
    /// The `st_other` bits of a function whose local entry offset is not zero.
    pub symbol_flags: u8,
    /// Patches the code that starts at a call, so that it restores the GOT pointer after the callee returns.
    pub restore_got_after: fn(&mut [u8]),
}

impl Linking {
    /// The defaults for a machine that has only plain ELF objects.
    pub const fn elf(
        architecture: Architecture,
        relocation: fn(RelocationKind) -> Option<Relocation>,
    ) -> Self {
        Self {
            relocation,
            architecture,
            format: |triple| {
                (triple.binary_format == target_lexicon::BinaryFormat::Elf).then_some(BinaryFormat::Elf)
            },
            header: |_, _| FileFlags::None,
            eh_frame_relocation: None,
            has_implicit_addends: false,
            got_symbol: GOT_SYMBOL,
            local_entry: None,
            windows: None,
            gnu_property: |_| None,
            complete: |_, _| Ok(()),
            serialize: |object| object.write().map_err(unwritable),
        }
    }

    /// The same machine, with Mach-O and COFF objects too.
    pub const fn with_macho_and_coff(self, windows: WindowsTables) -> Self {
        Self {
            windows: Some(windows),
            format: |triple| match triple.binary_format {
                target_lexicon::BinaryFormat::Elf => Some(BinaryFormat::Elf),
                target_lexicon::BinaryFormat::Macho => Some(BinaryFormat::MachO),
                target_lexicon::BinaryFormat::Coff => Some(BinaryFormat::Coff),
                _ => None,
            },
            ..self
        }
    }

    /// Whether a name stands for the base of the GOT, which the linker defines.
    pub fn is_got_base(&self, name: &str) -> bool {
        name == self.got_symbol || name == GOT_SYMBOL
    }
}
