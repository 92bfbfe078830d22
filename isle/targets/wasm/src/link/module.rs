//! Links a standalone Wasm module.

use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::definition::{Definition, Reference, Visibility};
use wasm_encoder::{
    CustomSection, DataSection, ElementSection, Elements, EntityType, ExportKind, ExportSection,
    GlobalSection, MemorySection, MemoryType, NameMap, NameSection, TableSection, TagSection,
};

use super::symbols::{Resolved, Symbols, conflict, kind_of};
use crate::names::{
    EXCEPTION, FUNCTION_INDEX, GLOBAL_INDEX, STACK_FLOOR, STACK_POINTER, TABLE, THREAD_BASE, field_bytes, pad,
};
use crate::table::{Instruction, W_ADDRESS, W_GLOBAL_GET, W_NOP};
use crate::width::Width;

const MEMORY: &str = "memory";
const HEAP_BASE: &str = "__heap_base";
/// Instruction selection assumes that no object lies below this address, when it folds offsets that could wrap.
const FIRST_ADDRESS: u64 = 1024;
const PAGE_BYTES: u64 = 1 << 16;

/// The options for a module's linear memory. It holds unused bytes, data, the stack, and then the embedder's heap.
pub struct Memory {
    pub width: Width,
    pub stack_bytes: u32,
    /// Whether the memory is imported, so that threads can share it.
    pub is_shared: bool,
}

/// An address, or the imported global that holds it.
#[derive(Clone, Copy)]
enum Place {
    At(u64),
    In(u32),
}

struct Linker<'a> {
    symbols: Symbols<'a>,
    /// The address of each data symbol, and the names of the imported ones.
    places: Vec<Place>,
    imported: Vec<&'a str>,
    stack_top: u64,
}

/// A module of `definitions`. Function `n` has the address `n + 1`, counting the imports first.
pub fn module(definitions: &[Definition], memory: &Memory) -> Result<Vec<u8>> {
    if let Some(Definition { name, .. }) =
        definitions.iter().find(|found| [MEMORY, HEAP_BASE].contains(&&*found.name))
    {
        return Err(conflict(format!("%{name} cannot be defined, since a Wasm module exports `{name}`")));
    }
    let width = memory.width;
    let linker = Linker::new(Symbols::of(definitions, width)?, memory)?;
    let (symbols, mut exports) = (&linker.symbols, ExportSection::new());

    // A shared memory must state its maximum. These are the largest that a JavaScript engine allows.
    let maximum = memory.is_shared.then_some(width.choose(4 << 30, 16 << 30) / PAGE_BYTES);
    let limits = width.memory(linker.stack_top.div_ceil(PAGE_BYTES));
    let limits = MemoryType { maximum, shared: memory.is_shared, ..limits };
    let imports =
        linker.imported.iter().map(|&name| (name, EntityType::Global(symbols.global_type(name, false))));
    let imports: Vec<_> = imports.chain(memory.is_shared.then_some((MEMORY, limits.into()))).collect();
    let mut module = symbols.start_module(&imports);
    let function_count = (symbols.imports.len() + symbols.functions.len()) as u32;
    if symbols.needs_table {
        module.section(TableSection::new().table(width.table(u64::from(function_count) + 1)));
        exports.export(TABLE, ExportKind::Table, 0);
    }
    if !memory.is_shared {
        module.section(MemorySection::new().memory(limits));
    }
    exports.export(MEMORY, ExportKind::Memory, 0);
    if let Some(tag) = symbols.exception() {
        module.section(TagSection::new().tag(tag));
        exports.export(EXCEPTION, ExportKind::Tag, 0);
    }

    let (mut globals, mut global_names) = (GlobalSection::new(), linker.imported.clone());
    for (name, mutable, value) in linker.globals() {
        globals.global(symbols.global_type(name, mutable), &symbols.global_width(name).constant(value));
        exports.export(name, ExportKind::Global, global_names.len() as u32);
        global_names.push(name);
    }
    for (name, &number) in
        symbols.numbers.iter().filter(|(_, number)| is_exported(symbols.functions[**number as usize].0))
    {
        exports.export(name, ExportKind::Func, symbols.imports.len() as u32 + number);
    }
    module.section(&globals).section(&exports);
    if symbols.needs_table {
        let all = Elements::Functions((0..function_count).collect());
        module.section(ElementSection::new().active(None, &width.constant(1), all));
    }
    module.section(&symbols.code(|reference, _, opcode, field| linker.fill(reference, opcode, field)));
    let data = linker.data()?;
    if !data.is_empty() {
        module.section(&data);
    }
    for section in symbols.line_tables()? {
        module.section(&CustomSection { name: section.name.into(), data: section.bytes.into() });
    }
    module.section(&linker.names(global_names));
    Ok(module.finish())
}

fn is_exported(definition: &Definition) -> bool {
    matches!(definition.visibility, Visibility::Exported | Visibility::Weak)
}

fn needs_linker(problem: String) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{problem}: use the `relocatable` flag and a linker"))
}

impl<'a> Linker<'a> {
    fn new(symbols: Symbols<'a>, memory: &Memory) -> Result<Self> {
        let (mut places, mut imported, mut end) = (Vec::new(), Vec::new(), FIRST_ADDRESS);
        for definition in symbols.defined_data() {
            // Each thread's instance would initialize the data again.
            if memory.is_shared
                && (!definition.bytes.is_empty()
                    || definition.data().is_some_and(|data| data.is_thread_local))
            {
                return Err(needs_linker(format!(
                    "%{} needs setting up, and the memory is shared",
                    definition.name
                )));
            }
            let start = end.next_multiple_of(definition.alignment);
            places.push(Place::At(start));
            end = start + definition.size.max(1);
        }
        let floor = end.next_multiple_of(64);
        let stack_top = floor + u64::from(memory.stack_bytes);
        // An address may replace the index of a GOT global, so it must be a positive number in five bytes.
        let limit: u64 = memory.width.choose(2, 16);
        if stack_top >= limit << 30 {
            let message = format!("the module's data and stack take more than {limit} GiB");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        for &name in symbols.data.keys().skip(places.len()) {
            places.push(if name == STACK_FLOOR {
                Place::At(floor)
            } else {
                Place::In(imported.len() as u32)
            });
            imported.extend((name != STACK_FLOOR).then_some(name));
        }
        Ok(Self { symbols, places, imported, stack_top })
    }

    fn placed_data(&self) -> impl Iterator<Item = (&'a Definition, u64)> {
        let addresses = self
            .places
            .iter()
            .map_while(|&place| if let Place::At(address) = place { Some(address) } else { None });
        self.symbols.defined_data().zip(addresses)
    }

    /// The name, mutability and initial value of each global that the module defines.
    fn globals(&self) -> impl Iterator<Item = (&'a str, bool, u64)> {
        // The TLS base is zero, so a thread-local symbol's offset is its address, which each instance imports.
        let own =
            self.symbols.globals.iter().map(|&name| {
                (name, name != THREAD_BASE, if name == STACK_POINTER { self.stack_top } else { 0 })
            });
        let data = self.placed_data().filter(|(definition, _)| is_exported(definition));
        own.chain([(HEAP_BASE, false, self.stack_top)])
            .chain(data.map(|(definition, address)| (&*definition.name, false, address)))
    }

    fn place_of(&self, reference: &Reference) -> Option<Place> {
        match self.symbols.resolve(reference) {
            Resolved::Function(index) if kind_of(reference) != FUNCTION_INDEX => {
                Some(Place::At(u64::from(index) + 1))
            }
            Resolved::Data(index) => Some(self.places[index as usize]),
            _ => None,
        }
    }

    fn fill(&self, reference: &Reference, opcode: &mut u8, field: &mut [u8]) {
        // Only the linker knows whether an address is a constant or an imported global, so it patches the opcode too.
        let pointer = self.symbols.width.pointer();
        let mut patch = |instruction: &'static Instruction| {
            *opcode =
                instruction.rows_for(pointer).next().expect("a row for each width").encoding.opcode as u8;
        };
        match (self.place_of(reference), self.symbols.resolve(reference)) {
            (Some(Place::At(address)), _) => {
                patch(&W_ADDRESS);
                pad(field, address as i64);
            }
            (Some(Place::In(global)), _) => {
                patch(&W_GLOBAL_GET);
                // An index may not be padded to the size of a 64-bit address.
                let (index, rest) = field.split_at_mut(field_bytes(GLOBAL_INDEX));
                pad(index, global.into());
                rest.fill(W_NOP.rows[0].encoding.opcode as u8);
            }
            (_, Resolved::Function(index) | Resolved::Type(index)) => pad(field, index.into()),
            (_, Resolved::Global(index)) => pad(field, self.imported.len() as i64 + i64::from(index)),
            _ => pad(field, 0),
        }
    }

    fn data(&self) -> Result<DataSection> {
        let (mut section, width) = (DataSection::new(), self.symbols.width);
        for (definition, start) in self.placed_data().filter(|(definition, _)| !definition.bytes.is_empty()) {
            let mut bytes = definition.bytes.clone();
            for reference in &definition.references {
                let Some(Place::At(address)) = self.place_of(reference) else {
                    let name = reference.referent.name().unwrap_or_default();
                    return Err(needs_linker(format!(
                        "%{} holds the address of the import %{name}",
                        definition.name
                    )));
                };
                let (address, size) = (address.wrapping_add_signed(reference.addend), width.choose(4, 8));
                bytes[reference.offset as usize..][..size].copy_from_slice(&address.to_le_bytes()[..size]);
            }
            section.active(0, &width.constant(start), bytes);
        }
        Ok(section)
    }

    fn names(&self, globals: Vec<&str>) -> NameSection {
        let map = |names: Vec<&str>| {
            let mut map = NameMap::new();
            names.into_iter().zip(0..).for_each(|(name, index)| map.append(index, name));
            map
        };
        let (symbols, mut section) = (&self.symbols, NameSection::new());
        let defined = symbols.functions.iter().map(|(function, _)| function.name.as_str());
        section.functions(&map(symbols.imports.keys().copied().chain(defined).collect()));
        section.globals(&map(globals));
        if symbols.exception_type.is_some() {
            section.tags(&map(vec![EXCEPTION]));
        }
        section
    }
}
