//! A relocatable object, as the WebAssembly tool conventions define one. `wasm-encoder` writes neither its tags nor
//! its relocations, so the linking sections are spelled out here.

use eyot_ir::{Error, ErrorKind, Result};
use eyot_link::dwarf::{Field, Section, Subject};
use eyot_machine::definition::{Data, Definition, Reference, Visibility};
use wasm_encoder::{CustomSection, DataSection, Encode, EntityType, GlobalSection, SymbolTable, TagSection};

use super::symbols::{Resolved, Symbols, encoded, kind_of};
use crate::names::{
    EXCEPTION, FUNCTION_OFFSET, MEMORY_ADDRESS, SECTION_OFFSET, STACK_POINTER, STORED_ADDRESS,
    STORED_TABLE_INDEX, TABLE, TABLE_INDEX, THREAD_BASE, THREAD_OFFSET, pad, relocation_type,
};
use crate::width::Width;

const VERSION: u8 = 2;
const SEGMENTS: u8 = 5;
const SYMBOLS: u8 = 8;

const FUNCTION: u8 = 0;
const DATA: u8 = 1;
const GLOBAL: u8 = 2;
const SECTION: u8 = 3;
const TAG: u8 = 4;

const UNDEFINED: u32 = SymbolTable::WASM_SYM_UNDEFINED;
const WEAK: u32 = SymbolTable::WASM_SYM_BINDING_WEAK;
/// The flags of a symbol that every object defines if it needs it. The linker keeps one definition, and exports it.
const COMMON: u32 = WEAK | SymbolTable::WASM_SYM_EXPORTED;
const THREAD_LOCAL: u32 = 0x100;
const THREAD_LOCAL_SEGMENT: u32 = 2;

/// The features of Wasm 2.0, by LLVM's names.
const BASELINE: [&str; 6] =
    ["bulk-memory", "multivalue", "mutable-globals", "nontrapping-fptoint", "sign-ext", "simd128"];
const FLAGGED: [(&str, &str); 3] =
    [("has_atomics", "atomics"), ("has_exceptions", "exception-handling"), ("has_tail_call", "tail-call")];

/// A vector of the binary format: a count, and then the entries.
#[derive(Default)]
struct List {
    count: u32,
    bytes: Vec<u8>,
}

impl List {
    fn push(&mut self, kind: Option<u8>, fields: &[&dyn Encode]) {
        self.bytes.extend(kind);
        fields.iter().for_each(|field| field.encode(&mut self.bytes));
        self.count += 1;
    }

    fn finish(self) -> Vec<u8> {
        [encoded(self.count), self.bytes].concat()
    }
}

/// The symbol table lists the functions, the globals, the data and the tag, each in the order of `Symbols`, and then the
/// DWARF sections.
struct Writer<'a> {
    symbols: Symbols<'a>,
    /// The names of the globals in index order, and how many of them are imported.
    globals: Vec<&'a str>,
    imported_globals: usize,
    has_threads: bool,
}

/// Writes `definitions` as an object. `flags` are the enabled architecture-specific flags that they were compiled with,
/// and `optional` names the weak imports.
pub(super) fn object(
    definitions: &[Definition],
    width: Width,
    flags: &[&str],
    optional: &[&str],
) -> Result<Vec<u8>> {
    let symbols = Symbols::of(definitions, width)?;
    let (imported, own): (Vec<&str>, Vec<&str>) =
        symbols.globals.iter().partition(|&&name| name == STACK_POINTER || name == THREAD_BASE);
    let mut imports: Vec<(&str, EntityType)> = vec![("__linear_memory", width.memory(1).into())];
    imports.extend(symbols.needs_table.then_some((TABLE, width.table(1).into())));
    imports.extend(imported.iter().map(|&name| (name, symbols.global_type(name, true).into())));

    let (mut module, mut tags, mut globals) =
        (symbols.start_module(&imports), TagSection::new(), GlobalSection::new());
    symbols.exception().into_iter().for_each(|tag| _ = tags.tag(tag));
    for name in &own {
        globals.global(symbols.global_type(name, true), &symbols.global_width(name).constant(0));
    }
    // An engine without exception handling rejects even an empty tag section.
    if !tags.is_empty() {
        module.section(&tags);
    }
    module.section(&globals);
    let code_section = 4 + tags.len();

    let (imported_globals, has_threads) = (imported.len(), flags.contains(&"has_atomics"));
    let writer = Writer { symbols, globals: [imported, own].concat(), imported_globals, has_threads };
    let (mut in_code, mut in_data) = (List::default(), List::default());
    module.section(&writer.symbols.code(|reference, offset, _, field| {
        pad(field, writer.relocate(&mut in_code, reference, offset).into())
    }));
    let (data, segments) = writer.data(&mut in_data)?;
    module.section(&data);

    let (mut table, debug) = (writer.table(optional), writer.symbols.line_tables()?);
    let (first_symbol, mut relocations) = (table.count, vec![("CODE", in_code), ("DATA", in_data)]);
    for (section, index) in debug.iter().zip(code_section + 2..) {
        module.section(&CustomSection { name: section.name.into(), data: section.bytes[..].into() });
        table.push(Some(SECTION), &[&SymbolTable::WASM_SYM_BINDING_LOCAL, &index]);
        relocations.push((section.name, writer.relocate_debug(section, first_symbol)));
    }

    let mut add = |name: &str, data: Vec<u8>| {
        _ = module.section(&CustomSection { name: name.into(), data: data.into() })
    };
    let subsection = |id: u8, list: List| [vec![id], encoded(list.finish().as_slice())].concat();
    add("linking", [vec![VERSION], subsection(SYMBOLS, table), subsection(SEGMENTS, segments)].concat());
    for ((name, list), index) in relocations.into_iter().zip(code_section..) {
        add(&format!("reloc.{name}"), [encoded(index), list.finish()].concat());
    }
    add("target_features", features(width, flags).finish());
    Ok(module.finish())
}

impl Writer<'_> {
    /// With one thread, thread-local data is ordinary data.
    fn is_thread_local(&self, definition: &Definition) -> bool {
        self.has_threads && definition.data().is_some_and(|data| data.is_thread_local)
    }

    fn global_index(&self, name: &str) -> usize {
        self.globals.iter().position(|other| *other == name).expect("a global")
    }

    fn flags_of(&self, definition: &Definition) -> u32 {
        let binding = match definition.visibility {
            Visibility::Local => SymbolTable::WASM_SYM_BINDING_LOCAL,
            Visibility::Hidden => SymbolTable::WASM_SYM_VISIBILITY_HIDDEN,
            Visibility::Exported => 0,
            Visibility::Weak => WEAK,
        };
        let is_retained = definition.data().is_some_and(|data| data.is_retained);
        binding
            | only_if(is_retained, SymbolTable::WASM_SYM_NO_STRIP)
            | only_if(self.is_thread_local(definition), THREAD_LOCAL)
    }

    fn table(&self, optional: &[&str]) -> List {
        let (symbols, mut table) = (&self.symbols, List::default());
        let undefined = |name| UNDEFINED | only_if(optional.contains(name), WEAK);
        for (index, name) in symbols.imports.keys().enumerate() {
            table.push(Some(FUNCTION), &[&undefined(name), &index]);
        }
        for ((function, _), index) in symbols.functions.iter().zip(table.count..) {
            table.push(Some(FUNCTION), &[&self.flags_of(function), &index, &function.name.as_str()]);
        }
        for name in &symbols.globals {
            match self.global_index(name) {
                index if index < self.imported_globals => table.push(Some(GLOBAL), &[&UNDEFINED, &index]),
                index => table.push(Some(GLOBAL), &[&COMMON, &index, name]),
            }
        }
        for (segment, (name, datum)) in symbols.data.iter().enumerate() {
            match datum.definition {
                Some(data) => {
                    table.push(Some(DATA), &[&self.flags_of(data), name, &segment, &0u32, &data.size])
                }
                None => table.push(
                    Some(DATA),
                    &[&(undefined(name) | only_if(datum.is_thread_local, THREAD_LOCAL)), name],
                ),
            }
        }
        if symbols.exception_type.is_some() {
            table.push(Some(TAG), &[&COMMON, &0u32, &EXCEPTION]);
        }
        table
    }

    /// Records a relocation at this section offset, and returns the provisional value of its field.
    fn relocate(&self, list: &mut List, reference: &Reference, offset: usize) -> u32 {
        let (symbols, resolved) = (&self.symbols, self.symbols.resolve(reference));
        let first_global = (symbols.imports.len() + symbols.functions.len()) as u32;
        let first_data = first_global + symbols.globals.len() as u32;
        let (symbol, provisional) = match resolved {
            Resolved::Function(index) | Resolved::Type(index) => (index, index),
            Resolved::Global(index) => {
                (first_global + index, self.global_index(symbols.globals[index as usize]) as u32)
            }
            Resolved::Data(index) => (first_data + index, 0),
            Resolved::Exception => (first_data + symbols.data.len() as u32, 0),
        };
        let kind = match (resolved, kind_of(reference)) {
            (Resolved::Function(_), MEMORY_ADDRESS | THREAD_OFFSET) => TABLE_INDEX,
            (Resolved::Function(_), STORED_ADDRESS) => STORED_TABLE_INDEX,
            (_, kind) => kind,
        };
        let has_addend = matches!(kind, MEMORY_ADDRESS | STORED_ADDRESS | THREAD_OFFSET);
        let addend = symbols.width.choose((reference.addend as i32).into(), reference.addend);
        let fields: [&dyn Encode; 3] = [&offset, &symbol, &addend];
        list.push(Some(relocation_type(kind, symbols.width)), &fields[..2 + usize::from(has_addend)]);
        provisional
    }

    /// The relocations of a DWARF section. The symbols of those sections start at `first_symbol`.
    fn relocate_debug(&self, section: &Section, first_symbol: u32) -> List {
        let (mut list, mut fields) = (List::default(), section.fields.clone());
        fields.sort_by_key(|field| field.offset);
        for Field { offset, subject, addend, .. } in fields {
            let (kind, symbol) = match subject {
                Subject::Function(index) => (FUNCTION_OFFSET, self.symbols.imports.len() + index),
                Subject::Section(index) => (SECTION_OFFSET, first_symbol as usize + index),
            };
            list.push(Some(relocation_type(kind, self.symbols.width)), &[&offset, &symbol, &(addend as i32)]);
        }
        list
    }

    /// The data section, with a segment for each definition, and the segment list for the `linking` section.
    fn data(&self, relocations: &mut List) -> Result<(DataSection, List)> {
        let (mut section, mut segments, mut address) = (DataSection::new(), List::default(), 0u64);
        let mut end = encoded(self.symbols.defined_data().count()).len();
        for definition in self.symbols.defined_data() {
            address = address.next_multiple_of(definition.alignment);
            if address + definition.size > i32::MAX as u64 {
                return Err(Error::new(ErrorKind::Limit, "the object's data takes more than 2 GiB"));
            }
            let start = self.symbols.width.constant(address);
            // A segment's mode, start and size precede its bytes.
            end += 1 + encoded(&start).len() + encoded(definition.size).len();
            for reference in &definition.references {
                self.relocate(relocations, reference, end + reference.offset as usize);
            }
            section.active(0, &start, definition.contents());
            let name = match definition.data() {
                _ if self.is_thread_local(definition) => format!(".tdata.{}", definition.name),
                Some(Data { section: Some(name), .. }) => name.clone(),
                Some(Data { is_writable: false, .. }) => format!(".rodata.{}", definition.name),
                _ if definition.bytes.is_empty() => format!(".bss.{}", definition.name),
                _ => format!(".data.{}", definition.name),
            };
            let flags = only_if(self.is_thread_local(definition), THREAD_LOCAL_SEGMENT);
            segments.push(None, &[&name.as_str(), &definition.alignment.ilog2(), &flags]);
            (address, end) = (address + definition.size, end + definition.size as usize);
        }
        Ok((section, segments))
    }
}

fn only_if(condition: bool, flag: u32) -> u32 {
    if condition { flag } else { 0 }
}

fn features(width: Width, flags: &[&str]) -> List {
    let mut list = List::default();
    let flagged = FLAGGED.into_iter().filter(|(flag, _)| flags.contains(flag)).map(|(_, feature)| feature);
    let used = BASELINE.into_iter().chain(flagged).chain(width.choose(None, Some("memory64")));
    used.for_each(|feature| list.push(Some(b'+'), &[&feature]));
    // Atomic accesses have become plain ones, so the linker must refuse to share the memory.
    if !flags.contains(&"has_atomics") {
        list.push(Some(b'-'), &[&"shared-mem"]);
    }
    list
}
