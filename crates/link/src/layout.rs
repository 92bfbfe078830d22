//! Links definitions in memory.

use std::collections::HashMap;

use cranelift_codegen::ir::LibCall;
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::definition::{Data, Definition, Reference, Referent};
use eyot_machine::listing::symbol_of_libcall;

use crate::relocation::{Origin, Subject, needs_linker};
use crate::{FunctionTable, Linking, unsupported, within};

const GOT_ENTRY_BYTES: u64 = 16;
/// Room for any target's veneer and the address after it.
const VENEER_BYTES: u64 = 48;
const PAGE_MASK: u64 = !0xfff;

/// A segment: a block of memory with one set of permissions. Four-element arrays are indexed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Functions, veneers and the GOT, which is thus in reach however far apart the parts are.
    Code,
    /// Read-only data, which includes the initial images of thread-local data.
    Constants,
    Variables,
    /// Zero-initialized variables (BSS), which need not be written.
    Zeros,
}

#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub bytes: u64,
    pub alignment: u64,
}

/// The placement of each definition, and of the GOT entries and veneers that the definitions need.
pub struct Layout {
    linking: &'static Linking,
    definitions: Vec<Definition>,
    places: Vec<(Part, u64)>,
    /// The index of the first definition of each name.
    numbers: HashMap<String, usize>,
    got: HashMap<Referent, u64>,
    veneers: HashMap<Referent, u64>,
    extents: [Extent; 4],
    is_big_endian: bool,
}

impl Layout {
    pub fn new(linking: &'static Linking, definitions: Vec<Definition>, is_big_endian: bool) -> Self {
        let mut extents = [Extent { bytes: 0, alignment: 16 }; 4];
        let mut take = |part: Part, bytes: u64, alignment: u64| {
            let extent = &mut extents[part as usize];
            let start = extent.bytes.next_multiple_of(alignment);
            *extent = Extent { bytes: start + bytes, alignment: extent.alignment.max(alignment) };
            start
        };
        let (mut places, mut numbers) = (Vec::new(), HashMap::new());
        for (number, definition) in definitions.iter().enumerate() {
            let part = match definition.data() {
                None => Part::Code,
                Some(Data { is_writable: false, .. } | Data { is_thread_local: true, .. }) => Part::Constants,
                Some(_) if definition.bytes.is_empty() => Part::Zeros,
                Some(_) => Part::Variables,
            };
            // An empty definition still gets a distinct address.
            places.push((part, take(part, definition.size.max(1), definition.alignment.max(16))));
            numbers.entry(definition.name.clone()).or_insert(number);
        }
        let (mut got, mut veneers) = (HashMap::new(), HashMap::new());
        for Reference { kind, referent, .. } in
            definitions.iter().flat_map(|definition| &definition.references)
        {
            let Some(relocation) = (linking.relocation)(*kind) else { continue };
            if relocation.uses_got() {
                got.entry(referent.clone()).or_insert_with(|| take(Part::Code, GOT_ENTRY_BYTES, 16));
            } else if relocation.veneer.is_some()
                && referent.name().is_some_and(|name| !numbers.contains_key(name))
            {
                veneers.entry(referent.clone()).or_insert_with(|| take(Part::Code, VENEER_BYTES, 16));
            }
        }
        Self { linking, definitions, places, numbers, got, veneers, extents, is_big_endian }
    }

    pub fn extents(&self) -> [Extent; 4] {
        self.extents
    }

    /// Each definition, with its part and its offset there.
    pub fn placed(&self) -> impl Iterator<Item = (&Definition, Part, u64)> {
        self.definitions
            .iter()
            .zip(&self.places)
            .map(|(definition, &(part, offset))| (definition, part, offset))
    }

    /// Each function, with its offset in the code.
    pub fn functions(&self) -> impl Iterator<Item = (&Definition, u64)> {
        self.placed().filter(|placed| placed.1 == Part::Code).map(|(function, _, offset)| (function, offset))
    }

    /// The address of a name that the layout defines, for the load addresses `bases`.
    pub fn address_of(&self, name: &str, bases: [u64; 4]) -> Option<u64> {
        let place = self.numbers.get(name).map(|&number| self.places[number]);
        let (part, offset) = place.or(self.linking.is_got_base(name).then_some((Part::Code, 0)))?;
        Some(bases[part as usize] + offset)
    }

    pub fn into_definitions(self) -> Vec<Definition> {
        self.definitions
    }

    /// The functions' unwind tables, which are empty unless the code is for Windows.
    pub fn function_table(&self) -> FunctionTable {
        self.linking
            .windows
            .as_ref()
            .map(|tables| tables.function_table(self.functions()))
            .unwrap_or_default()
    }

    /// Returns the relocated contents of each part, for the load addresses `bases`. `outside` resolves external symbols.
    pub fn link(&self, bases: [u64; 4], outside: &dyn Fn(&str) -> Option<u64>) -> Result<[Vec<u8>; 4]> {
        let mut linker = Linker { layout: self, bases, outside, parts: Default::default() };
        for part in [Part::Code, Part::Constants, Part::Variables] {
            let (contents, bytes) =
                (&mut linker.parts[part as usize], self.extents[part as usize].bytes as usize);
            let reserved = contents.try_reserve_exact(bytes);
            reserved.map_err(|_| {
                Error::new(ErrorKind::Limit, format!("there is no memory to link {bytes} bytes"))
            })?;
            contents.resize(bytes, 0);
        }
        for (definition, part, start) in self.placed().filter(|placed| placed.1 != Part::Zeros) {
            linker.parts[part as usize][start as usize..][..definition.bytes.len()]
                .copy_from_slice(&definition.bytes);
            let mut high_parts = HashMap::new();
            for reference in &definition.references {
                linker.relocate(part, start, reference, &mut high_parts).map_err(within(&definition.name))?;
            }
        }
        Ok(linker.parts)
    }
}

struct Linker<'a> {
    layout: &'a Layout,
    bases: [u64; 4],
    outside: &'a dyn Fn(&str) -> Option<u64>,
    parts: [Vec<u8>; 4],
}

impl Linker<'_> {
    fn address_of(&self, name: &str) -> Result<u64> {
        let address = self.layout.address_of(name, self.bases).or_else(|| (self.outside)(name));
        address.ok_or_else(|| Error::new(ErrorKind::Invalid, format!("%{name} is not defined")))
    }

    fn put_address(&mut self, offset: u64, address: u64) {
        let bytes = if self.layout.is_big_endian { address.to_be_bytes() } else { address.to_le_bytes() };
        self.parts[Part::Code as usize][offset as usize..][..8].copy_from_slice(&bytes);
    }

    /// `high_parts` maps the address of each earlier [`Origin::HighPart`] relocation to its value.
    fn relocate(
        &mut self,
        part: Part,
        start: u64,
        reference: &Reference,
        high_parts: &mut HashMap<u64, u64>,
    ) -> Result<()> {
        let Layout { linking, is_big_endian, .. } = *self.layout;
        let Reference { kind, ref referent, addend, .. } = *reference;
        let relocation = (linking.relocation)(kind).ok_or_else(|| needs_linker(kind))?;
        let (base, offset) = (self.bases[part as usize], start + u64::from(reference.offset));
        let resolver = symbol_of_libcall(LibCall::ElfTlsGetAddr);
        let mut target = match (referent, referent.name()) {
            _ if relocation.subject == Subject::TlsResolver => self.address_of(resolver)?,
            (_, Some(name)) => self.address_of(name)?,
            (Referent::Offset(within), _) => base + start + u64::from(*within),
            _ => return Err(unsupported("only Wasm code refers to types".to_owned())),
        };
        if relocation.uses_got() {
            let entry = self.layout.got[referent];
            let first =
                if let Referent::ThreadLocal(_) = referent { self.address_of(resolver)? } else { target };
            self.put_address(entry, first);
            self.put_address(entry + 8, target);
            target = self.bases[Part::Code as usize] + entry;
        }
        let (place, mut address) = (base + offset, target.wrapping_add_signed(addend));
        if let Some((entry, veneer)) = linking.local_entry.as_ref().zip(relocation.veneer) {
            match referent.name().and_then(|name| self.layout.numbers.get(name)) {
                Some(&callee) => address += (entry.offset)(&self.layout.definitions[callee]),
                // An external callee has its own GOT, which it computes from the register that the veneer sets.
                None => {
                    (entry.restore_got_after)(&mut self.parts[part as usize][offset as usize..]);
                    address = self.veneer_to(reference, veneer, target).unwrap_or(address);
                }
            }
        }
        let value = match relocation.origin {
            Origin::Zero => address,
            Origin::Place => address.wrapping_sub(place),
            Origin::Page => (address & PAGE_MASK).wrapping_sub(place & PAGE_MASK),
            Origin::Got => address.wrapping_sub(self.bases[Part::Code as usize]),
            Origin::HighPart => *high_parts.entry(place).or_insert(address.wrapping_sub(place)),
            Origin::LowPart => *high_parts
                .get(&address)
                .ok_or_else(|| unsupported("an address has no high half".to_owned()))?,
        };
        let patch = |parts: &mut [Vec<u8>; 4], value: u64| {
            relocation.patch(
                kind,
                &mut parts[part as usize][offset as usize..],
                value.cast_signed(),
                is_big_endian,
            )
        };
        let Err(error) = patch(&mut self.parts, value) else { return Ok(()) };
        let Some(veneer) = relocation.veneer.and_then(|code| self.veneer_to(reference, code, target)) else {
            let name = referent.name().unwrap_or_default();
            return Err(Error::new(error.kind(), format!("cannot refer to %{name}: {error}")));
        };
        patch(&mut self.parts, veneer.wrapping_sub(place))
    }

    /// Writes a call's veneer, if space was reserved for one, and returns the call's new target.
    fn veneer_to(&mut self, call: &Reference, code: &[u8], target: u64) -> Option<u64> {
        let &veneer = self.layout.veneers.get(&call.referent)?;
        self.parts[Part::Code as usize][veneer as usize..][..code.len()].copy_from_slice(code);
        self.put_address(veneer + code.len() as u64, target);
        Some((self.bases[Part::Code as usize] + veneer).wrapping_add_signed(call.addend))
    }
}
