//! Describes code in this process's memory as an ELF file, which is what debuggers read of a JIT.

use eyot_ir::Result;
use object::read::elf::FileHeader;
use object::write::{Object, SymbolSection};
use object::{
    BinaryFormat, Endianness, NativeEndian, SectionFlags, SectionKind, SymbolKind, SymbolScope, elf,
};
use target_lexicon::HOST;

use crate::object::{symbol, unwritable};
use crate::{Layout, Linking, Part, dwarf};

#[cfg(target_pointer_width = "64")]
type Header = elf::FileHeader64<NativeEndian>;
#[cfg(not(target_pointer_width = "64"))]
type Header = elf::FileHeader32<NativeEndian>;

const WORD: usize = size_of::<usize>();

/// The names, unwind tables and lines of the layout's functions, whose code is at the address `code`.
pub fn write(linking: &Linking, layout: &Layout, code: u64, eh_frame: &[u8]) -> Result<Vec<u8>> {
    let mut object = Object::new(BinaryFormat::Elf, linking.architecture, Endianness::default());
    object.flags = (linking.header)(&HOST, &[]);
    // The debugger reads the instructions from memory, so the section needs no contents.
    let text = object.add_section(Vec::new(), b".text".to_vec(), SectionKind::UninitializedData);
    object.section_mut(text).flags =
        SectionFlags::Elf { sh_flags: (elf::SHF_ALLOC | elf::SHF_EXECINSTR).into() };
    object.append_section_bss(text, layout.extents()[Part::Code as usize].bytes, 1);
    for (function, offset) in layout.functions() {
        let mut symbol = symbol(&function.name.replace('\0', " "), SymbolKind::Text, SymbolScope::Dynamic);
        (symbol.section, symbol.value, symbol.size) = (SymbolSection::Section(text), offset, function.size);
        object.add_symbol(symbol);
    }
    let mut add = |name: &str, contents: &[u8]| {
        if !contents.is_empty() {
            let section = object.add_section(Vec::new(), name.into(), SectionKind::Debug);
            object.append_section_data(section, contents, 1);
        }
    };
    add(".eh_frame", eh_frame);
    let (functions, offsets): (Vec<_>, Vec<_>) = layout.functions().unzip();
    for mut section in dwarf::write(Default::default(), WORD as u8, functions.into_iter())? {
        section.resolve(|function| code + offsets[function]);
        add(section.name, &section.bytes);
    }

    // The `object` crate cannot give a section an address. That field follows two 32-bit fields and a word.
    let mut bytes = object.write().map_err(unwritable)?;
    let header = Header::parse(&*bytes).map_err(unwritable)?;
    let text = header.e_shoff(NativeEndian) as usize + usize::from(header.e_shentsize(NativeEndian));
    bytes[text + 8 + WORD..][..WORD].copy_from_slice(&(code as usize).to_ne_bytes());
    Ok(bytes)
}
