//! Loads a code object.

use std::collections::HashMap;

use object::elf::{EM_AMDGPU, ET_DYN, ET_REL, SHF_ALLOC};
use object::read::elf::ElfFile64;
use object::{
    LittleEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationFlags,
    RelocationTarget, SectionFlags,
};

use crate::{Memory, Stop, to_bytes};

const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_REL64: u32 = 5;
const R_AMDGPU_GOTPCREL32_LO: u32 = 8;
const R_AMDGPU_GOTPCREL32_HI: u32 = 9;
const R_AMDGPU_REL32_LO: u32 = 10;
const R_AMDGPU_REL32_HI: u32 = 11;
const R_AMDGPU_RELATIVE64: u32 = 13;

type File<'a> = ElfFile64<'a, LittleEndian>;
type Symbols = HashMap<String, u64>;

fn bad(reason: impl std::fmt::Display) -> Stop {
    Stop::BadInput(format!("cannot load the code object: {reason}"))
}

/// Maps and relocates an object at `base`, linked or not, and returns the addresses of its symbols. The descriptor of
/// the kernel `name` is the symbol `name.kd`.
pub fn load(memory: &mut Memory, object: &[u8], base: u64) -> Result<Symbols, Stop> {
    let file = File::parse(object).map_err(bad)?;
    let header = file.elf_header();
    match (header.e_machine.get(LittleEndian), header.e_type.get(LittleEndian)) {
        (EM_AMDGPU, ET_DYN) => load_linked(memory, &file, base),
        (EM_AMDGPU, ET_REL) => load_unlinked(memory, &file, base),
        _ => Err(bad("it is not an object for AMDGPU")),
    }
}

fn place_of(memory: &mut Memory, address: u64, bytes: usize) -> Result<&mut [u8], Stop> {
    memory
        .bytes_mut(address, bytes)
        .ok_or_else(|| bad(format_args!("the relocation at {address:#x} is in no segment")))
}

/// Lays out a GOT with the address of every symbol, followed by the sections.
fn load_unlinked(memory: &mut Memory, file: &File, base: u64) -> Result<Symbols, Stop> {
    let entry = |symbol: usize| base + 8 * symbol as u64;
    let mut end = entry(file.elf_symbol_table().len());
    memory.map(base, (end - base) as usize)?;
    let mut starts = HashMap::new();
    let is_allocated =
        |flags| matches!(flags, SectionFlags::Elf { sh_flags } if sh_flags & u64::from(SHF_ALLOC) != 0);
    for section in file.sections().filter(|section| is_allocated(section.flags())) {
        let start = end
            .checked_next_multiple_of(section.align().max(1))
            .ok_or_else(|| bad("a section is aligned too far"))?;
        memory.map_with(start, section.size() as usize, section.data().map_err(bad)?)?;
        starts.insert(section.index(), start);
        end = start + section.size();
    }
    let address = |symbol: &object::read::elf::ElfSymbol64<LittleEndian>| {
        symbol
            .section_index()
            .and_then(|section| starts.get(&section))
            .map(|start| start.wrapping_add(symbol.address()))
    };
    for (section, start) in
        file.sections().filter_map(|section| starts.get(&section.index()).map(|&start| (section, start)))
    {
        for (offset, relocation) in section.relocations() {
            let (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(index)) =
                (relocation.flags(), relocation.target())
            else {
                return Err(bad(format_args!("the relocation at {offset:#x} has no symbol")));
            };
            let symbol = file.symbol_by_index(index).map_err(bad)?;
            let Some(target) = address(&symbol).or(symbol.is_weak().then_some(0)) else {
                return Err(bad(format_args!("`{}` is undefined", symbol.name().map_err(bad)?)));
            };
            to_bytes(place_of(memory, entry(index.0), 8)?, target);
            let (place, addend) = (start.wrapping_add(offset), relocation.addend());
            let distance = |to: u64| to.wrapping_add_signed(addend).wrapping_sub(place);
            let (value, bytes) = match r_type {
                R_AMDGPU_ABS64 => (target.wrapping_add_signed(addend), 8),
                R_AMDGPU_REL64 => (distance(target), 8),
                R_AMDGPU_REL32_LO => (distance(target), 4),
                R_AMDGPU_REL32_HI => (distance(target) >> 32, 4),
                R_AMDGPU_GOTPCREL32_LO => (distance(entry(index.0)), 4),
                R_AMDGPU_GOTPCREL32_HI => (distance(entry(index.0)) >> 32, 4),
                _ => return Err(bad(format_args!("the relocation at {offset:#x} has type {r_type}"))),
            };
            to_bytes(place_of(memory, place, bytes)?, value);
        }
    }
    let defined = file.symbols().filter_map(|symbol| Some((symbol.name(), address(&symbol)?)));
    defined.map(|(name, address)| Ok((name.map_err(bad)?.into(), address))).collect()
}

fn load_linked(memory: &mut Memory, file: &File, base: u64) -> Result<Symbols, Stop> {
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
        let place = place_of(memory, base.wrapping_add(offset), 8)?;
        to_bytes(place, base.wrapping_add(target).wrapping_add_signed(relocation.addend()));
    }
    let symbols =
        file.symbols().chain(file.dynamic_symbols()).filter(|symbol| symbol.section_index().is_some());
    symbols
        .map(|symbol| Ok((symbol.name().map_err(bad)?.into(), base.wrapping_add(symbol.address()))))
        .collect()
}
