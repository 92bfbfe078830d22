//! Loads a code object.

use std::collections::HashMap;

use object::elf::{EM_AMDGPU, ET_DYN};
use object::read::elf::ElfFile64;
use object::{
    LittleEndian, Object, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget,
};

use crate::{Memory, Stop, to_bytes};

const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_RELATIVE64: u32 = 13;

fn bad(reason: impl std::fmt::Display) -> Stop {
    Stop::BadInput(format!("cannot load the code object: {reason}"))
}

/// Maps and relocates a shared object at `base`, and returns the addresses of its symbols. The descriptor of the
/// kernel `name` is the symbol `name.kd`.
pub fn load(memory: &mut Memory, object: &[u8], base: u64) -> Result<HashMap<String, u64>, Stop> {
    let file = ElfFile64::<LittleEndian>::parse(object).map_err(bad)?;
    let header = file.elf_header();
    if (header.e_machine.get(LittleEndian), header.e_type.get(LittleEndian)) != (EM_AMDGPU, ET_DYN) {
        return Err(bad("it is not a shared object for AMDGPU"));
    }
    for segment in file.segments() {
        let contents = segment.data().map_err(bad)?;
        memory.map_with(base.wrapping_add(segment.address()), segment.size() as usize, contents)?;
    }
    for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let target = match (relocation.flags(), relocation.target(), file.dynamic_symbol_table()) {
            (RelocationFlags::Elf { r_type: R_AMDGPU_RELATIVE64 }, ..) => 0,
            (
                RelocationFlags::Elf { r_type: R_AMDGPU_ABS64 },
                RelocationTarget::Symbol(index),
                Some(symbols),
            ) => {
                let symbol = symbols.symbol_by_index(index).map_err(bad)?;
                if symbol.is_undefined() {
                    return Err(bad(format_args!("`{}` is undefined", symbol.name().map_err(bad)?)));
                }
                symbol.address()
            }
            (flags, ..) => return Err(bad(format_args!("the relocation at {offset:#x} is {flags:?}"))),
        };
        let place = memory.bytes_mut(base.wrapping_add(offset), 8);
        let place =
            place.ok_or_else(|| bad(format_args!("the relocation at {offset:#x} is in no segment")))?;
        to_bytes(place, base.wrapping_add(target).wrapping_add_signed(relocation.addend()));
    }
    let symbols =
        file.symbols().chain(file.dynamic_symbols()).filter(|symbol| symbol.section_index().is_some());
    symbols
        .map(|symbol| Ok((symbol.name().map_err(bad)?.into(), base.wrapping_add(symbol.address()))))
        .collect()
}
