//! Serializes DWARF call frame information, for objects and for code in memory.

use eyot_machine::definition::Definition;
use gimli::write::{Address, EhFrame, FrameTable, Writer};
use gimli::{DwEhPe, Endianity};

/// How a section encodes its addresses.
#[derive(Clone, Copy)]
pub struct Encodings {
    /// For functions and their language-specific tables.
    pub address: DwEhPe,
    pub personality: DwEhPe,
}

/// The addresses in a function's entries.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub function: Address,
    pub personality: Option<Address>,
    pub table: Option<Address>,
}

/// Writes an `.eh_frame` section for `functions`. The writer's bytes must then be given to [`name_b_key`].
pub fn write<'a, W: Writer>(
    writer: W,
    encodings: Encodings,
    functions: impl IntoIterator<Item = (&'a Definition, Addresses)>,
) -> gimli::write::Result<W> {
    let mut table = FrameTable::default();
    for (function, addresses) in functions {
        let Some(unwind) = function.unwind() else { continue };
        let (mut common, mut own) = unwind.entries(addresses.function, function.size as u32);
        common.fde_address_encoding = encodings.address;
        common.signal_trampoline = unwind.signs_with_b_key();
        common.personality = addresses.personality.map(|routine| (encodings.personality, routine));
        (common.lsda_encoding, own.lsda) = (addresses.table.map(|_| encodings.address), addresses.table);
        let common = table.add_cie(common);
        table.add_fde(common, own);
    }
    let mut section = EhFrame(writer);
    table.write_eh_frame(&mut section)?;
    Ok(section.0)
}

/// `gimli` cannot write the augmentation `B`. So [`write`] asks for `S`, which has no data either, and this renames it.
pub fn name_b_key(section: &mut [u8], byte_order: impl Endianity) {
    /// The length, the ID and the version come first.
    const AUGMENTATION: usize = 9;
    let common: Vec<_> = entries(section, byte_order).filter(|entry| !entry.is_function).collect();
    for entry in common {
        let letters = section[entry.offset + AUGMENTATION..].iter_mut().take_while(|letter| **letter != 0);
        letters.filter(|letter| **letter == b'S').for_each(|letter| *letter = b'B');
    }
}

/// A CIE, or a function's FDE.
pub struct Entry {
    pub offset: usize,
    pub is_function: bool,
}

/// The entries of a section that has no terminator.
pub fn entries(section: &[u8], byte_order: impl Endianity) -> impl Iterator<Item = Entry> {
    let word = move |offset: usize| byte_order.read_u32(&section[offset..]) as usize;
    let within = |offset: &usize| *offset < section.len();
    let next = move |&offset: &usize| Some(offset + 4 + word(offset)).filter(within);
    std::iter::successors(Some(0).filter(within), next)
        .map(move |offset| Entry { offset, is_function: word(offset + 4) != 0 })
}
