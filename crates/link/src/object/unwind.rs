//! Writes the `.eh_frame` section, which debuggers, profilers and exception handling use to unwind the stack.

use eyot_ir::Result;
use eyot_machine::definition::Definition;
use gimli::write::{Address, EhFrame, EndianVec, FrameTable, RelocateWriter, Relocation};
use gimli::{DW_EH_PE_pcrel, DW_EH_PE_sdata4, RunTimeEndian};
use object::write::{Object, SectionId};
use object::{RelocationEncoding, RelocationFlags, RelocationKind, SectionKind};
use target_lexicon::{Endianness, Triple};

use super::unwritable;
use crate::Linking;

/// Describes each of `functions`, given with its offset in `text`.
pub(super) fn add_eh_frame(
    object: &mut Object,
    linking: &Linking,
    triple: &Triple,
    text: SectionId,
    functions: &[(&Definition, u64)],
) -> Result<()> {
    let mut table = FrameTable::default();
    for &(function, start) in functions {
        let address = Address::Symbol { symbol: 0, addend: start as i64 };
        if let Some(unwind) = function.unwind() {
            let (mut common, own) = unwind.entries(address, function.size as u32);
            // PC-relative addresses need no dynamic relocations.
            common.fde_address_encoding = DW_EH_PE_pcrel | DW_EH_PE_sdata4;
            let common = table.add_cie(common);
            table.add_fde(common, own);
        }
    }
    if table.fde_count() == 0 {
        return Ok(());
    }
    let is_big = triple.endianness() == Ok(Endianness::Big);
    let bytes = EndianVec::new(if is_big { RunTimeEndian::Big } else { RunTimeEndian::Little });
    let mut frames = EhFrame(Section { bytes, relocations: Vec::new() });
    table.write_eh_frame(&mut frames).map_err(unwritable)?;

    let section = object.add_section(Vec::new(), b".eh_frame".to_vec(), SectionKind::ReadOnlyData);
    object.append_section_data(
        section,
        frames.0.bytes.slice(),
        triple.pointer_width().map_or(8, |width| width.bytes().into()),
    );
    let symbol = object.section_symbol(text);
    let flags = match linking.eh_frame_relocation {
        Some(r_type) => RelocationFlags::Elf { r_type },
        None => RelocationFlags::Generic {
            kind: RelocationKind::Relative,
            encoding: RelocationEncoding::Generic,
            size: 32,
        },
    };
    for Relocation { offset, addend, .. } in frames.0.relocations {
        object
            .add_relocation(
                section,
                object::write::Relocation { offset: offset as u64, symbol, addend, flags },
            )
            .map_err(unwritable)?;
    }
    Ok(())
}

struct Section {
    bytes: EndianVec<RunTimeEndian>,
    relocations: Vec<Relocation>,
}

impl RelocateWriter for Section {
    type Writer = EndianVec<RunTimeEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}
