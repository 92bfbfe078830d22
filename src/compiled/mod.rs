//! A compiled function, from either engine.

mod labels;
mod stock;

use std::ops::Range;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::gimli::write::{Address, CommonInformationEntry, FrameDescriptionEntry};
use cranelift_codegen::ir::{ExternalName, Signature, SourceLoc, TrapCode};
use eyot_machine::code::{self, Code, LabelRange, Listing, Resources};
pub use eyot_machine::code::{CallSite, Handler};
use eyot_machine::unwind::Description;
pub use eyot_machine::unwind::WindowsUnwind;
use target_lexicon::BinaryFormat;

pub use self::labels::{ValueLocation, ValuePlace};
use crate::{Error, Result, Target};

/// A function's code, and the tables needed to link and run it. Offsets are relative to the start of
/// [`bytes`](Self::bytes), and each table is sorted by offset.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "__modules"), expect(dead_code, reason = "only modules link"))]
pub struct CompiledFunction {
    pub(crate) bytes: Vec<u8>,
    pub(crate) alignment: u32,
    pub(crate) relocations: Vec<Relocation>,
    pub(crate) traps: Vec<Trap>,
    pub(crate) source_locations: Vec<(Range<u32>, SourceLoc)>,
    /// Both are sorted by offset. Only the first has the registers that DWARF has no number for.
    pub(crate) label_ranges: Vec<LabelRange>,
    pub(crate) value_locations: Vec<ValueLocation>,
    pub(crate) call_sites: Vec<CallSite>,
    pub(crate) patchable_calls: Vec<Range<u32>>,
    pub(crate) unwind: Option<Description>,
    pub(crate) windows_unwind: Vec<WindowsUnwind>,
    pub(crate) format: BinaryFormat,
    pub(crate) listing: Option<Listing>,
    pub(crate) is_kernel: bool,
    pub(crate) resources: Option<Resources>,
}

/// A field in the code that the linker or loader must patch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Relocation {
    /// The field's offset in the code.
    pub offset: u32,
    /// How the field encodes an address.
    pub kind: RelocationKind,
    /// What the field refers to.
    pub target: RelocationTarget,
    /// The constant to add to the target's address.
    pub addend: i64,
}

/// How a [`Relocation`] encodes an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RelocationKind {
    /// One of Cranelift's relocation kinds.
    Cranelift(Reloc),
    /// An `r_type` of the target's ELF ABI. It occurs only on targets that Cranelift has no backend for.
    Elf(u32),
    /// An `IMAGE_REL_*` type of the target's COFF. It occurs only for `tls_value` on AArch64.
    Coff(u16),
    /// An `R_WASM_*` type of WebAssembly's object format. The field is a LEB128 number, padded to five bytes, or to ten
    /// for a 64-bit address.
    Wasm(u8),
    /// An identifier in PTX text, which a linker may replace with one of another length.
    Ptx,
}

/// What a [`Relocation`] refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RelocationTarget {
    /// A symbol. An `ExternalName::User` is an index into `Function::params` of the function that was compiled.
    Name(ExternalName),
    /// An offset in this same function.
    Offset(u32),
    /// The WebAssembly type of a signature.
    Signature(Box<Signature>),
}

/// An instruction that may trap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trap {
    /// The instruction's offset in the code.
    pub offset: u32,
    /// The reason for the trap.
    pub code: TrapCode,
}

impl CompiledFunction {
    pub(crate) fn from_native(code: Code, target: &Target) -> Self {
        let (address_size, format) = (target.isa().pointer_bytes(), target.triple().binary_format);
        let named = code
            .relocations
            .into_iter()
            .map(|own| (own.offset, own.kind, RelocationTarget::Name(own.target), own.addend));
        let own = code
            .own_addresses
            .iter()
            .map(|&(offset, kind, to)| (offset, kind, RelocationTarget::Offset(to), 0));
        let relocations = named.chain(own).map(|(offset, kind, target, addend)| {
            let kind = match kind {
                code::RelocationKind::Cranelift(kind) => RelocationKind::Cranelift(kind),
                code::RelocationKind::Elf(r_type) => RelocationKind::Elf(r_type),
                code::RelocationKind::Coff(number) => RelocationKind::Coff(number),
                code::RelocationKind::Wasm(r_type) => RelocationKind::Wasm(r_type),
                code::RelocationKind::Ptx => RelocationKind::Ptx,
            };
            Relocation { offset, kind, target, addend }
        });
        let types = code.type_indices.into_iter().map(|(offset, signature)| Relocation {
            offset,
            kind: RelocationKind::Wasm(code::WASM_TYPE_INDEX),
            target: RelocationTarget::Signature(Box::new(signature)),
            addend: 0,
        });
        let mut relocations: Vec<Relocation> = relocations.chain(types).collect();
        relocations.sort_by_key(|relocation| relocation.offset);
        Self {
            bytes: code.bytes,
            alignment: code.alignment,
            relocations,
            traps: code.traps.iter().map(|trap| Trap { offset: trap.offset, code: trap.code }).collect(),
            source_locations: code.source_locations,
            label_ranges: code.label_ranges,
            value_locations: Vec::new(),
            call_sites: code.call_sites,
            patchable_calls: code.patchable_calls,
            unwind: code.unwind.map(|unwind| Description::Native { unwind, address_size }),
            windows_unwind: Vec::new(),
            format,
            listing: code.listing,
            is_kernel: false,
            resources: code.resources,
        }
    }

    /// Does what remains on both engines.
    pub(crate) fn finish(mut self, target: &Target) -> Result<Self> {
        self.alignment = self.alignment.max(1 << target.flags().log2_min_function_alignment());
        self.locate_values(target);
        if self.format == BinaryFormat::Coff
            && let Some(tables) = target.description.linking().and_then(|linking| linking.windows.as_ref())
            && let Some(steps) = self.unwind.as_ref().and_then(Description::steps)
        {
            self.windows_unwind = (tables.encode)(steps, &self.bytes).map_err(Error)?;
        }
        Ok(self)
    }

    /// The instructions and the constants that they read. The entry point is the first byte. For
    /// WebAssembly they are a function's body: its locals, its instructions and their `end`. For PTX they are its text.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The alignment that the bytes need, a power of two.
    pub fn alignment(&self) -> u32 {
        self.alignment
    }

    /// The relocations that a linker or loader must apply.
    pub fn relocations(&self) -> &[Relocation] {
        &self.relocations
    }

    /// The instructions that may trap.
    pub fn traps(&self) -> &[Trap] {
        &self.traps
    }

    /// The ranges of code that were generated for each source location. Code with no location is left out.
    pub fn source_locations(&self) -> &[(Range<u32>, SourceLoc)] {
        &self.source_locations
    }

    /// The non-tail calls, with their exception handlers and stack maps. WebAssembly has none, since an
    /// engine walks its own stack.
    pub fn call_sites(&self) -> &[CallSite] {
        &self.call_sites
    }

    /// The calls to `patchable` functions, which a runtime may overwrite with no-ops.
    pub fn patchable_calls(&self) -> &[Range<u32>] {
        &self.patchable_calls
    }

    /// The function's DWARF call frame information for the load address `address`, as entries for a
    /// `gimli::write::FrameTable`. It is `None` with `unwind_info` off, and for WebAssembly, Pulley and Windows.
    ///
    /// A `gimli` CIE cannot name AArch64's B key. So on ELF this is also `None` for native code that signs with that
    /// key. Eyot's modules write the complete tables.
    pub fn dwarf_unwind(&self, address: Address) -> Option<(CommonInformationEntry, FrameDescriptionEntry)> {
        let is_expressible = |unwind: &&Description| match self.format {
            BinaryFormat::Coff => false,
            BinaryFormat::Macho => true,
            _ => !unwind.signs_with_b_key(),
        };
        Some(self.unwind.as_ref().filter(is_expressible)?.entries(address, self.bytes.len() as u32))
    }

    /// The function's entries for a Windows function table, if the target is Windows and `unwind_info` is on. They are
    /// in order, and cover all the code. On x86-64 there is exactly one.
    pub fn windows_unwind(&self) -> Option<&[WindowsUnwind]> {
        Some(&self.windows_unwind[..]).filter(|entries| !entries.is_empty())
    }

    /// The function as text, if [`Compiler::set_listing`](crate::Compiler::set_listing) asked for it: assembly from
    /// the native engine, and Cranelift's own notation from the stock one. The wording may change between releases.
    pub fn listing(&self) -> Option<&str> {
        self.listing.as_ref().map(|listing| listing.text.as_str())
    }
}
