//! Assigns indices to the defined and referenced symbols, and writes the sections that modules and objects share.

use cranelift_codegen::ir::Signature;
use eyot_abi::variadic::with_buffer;
use eyot_ir::{Error, ErrorKind, Result};
use eyot_link::dwarf;
use eyot_machine::code::RelocationKind;
use eyot_machine::definition::{Definition, Kind, Reference, Referent};
use indexmap::{IndexMap, IndexSet};
use wasm_encoder::{
    CodeSection, Encode, EntityType, FuncType, FunctionSection, GlobalType, ImportSection, Module, TagKind,
    TagType, TypeSection,
};

use crate::abi::{exception_values, function_type, held_as};
use crate::names::{self, FUNCTION_INDEX, GLOBAL_INDEX, STORED_ADDRESS, TAG_INDEX};
use crate::width::Width;

/// The module that every import comes from.
const HOST: &str = "env";

/// The target of a reference, as an index into one of the lists of [`Symbols`].
#[derive(Clone, Copy)]
pub(super) enum Resolved {
    Function(u32),
    Data(u32),
    Global(u32),
    Type(u32),
    Exception,
}

/// Everything that some definitions define or refer to.
#[derive(Default)]
pub(super) struct Symbols<'a> {
    pub width: Width,
    pub types: IndexSet<FuncType>,
    /// The type index of each imported function. Imported functions are numbered before defined ones.
    pub imports: IndexMap<&'a str, u32>,
    /// The defined functions with their type indices, and the index of the first definition of each name.
    pub functions: Vec<(&'a Definition, u32)>,
    pub numbers: IndexMap<&'a str, u32>,
    /// Defined data comes first.
    pub data: IndexMap<&'a str, Datum<'a>>,
    pub globals: IndexSet<&'a str>,
    pub exception_type: Option<u32>,
    pub needs_table: bool,
    /// The signature with which each function is first called.
    called: IndexMap<&'a str, &'a Signature>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Datum<'a> {
    pub definition: Option<&'a Definition>,
    /// Whether code addresses the data relative to the TLS base.
    pub is_thread_local: bool,
}

/// The kind of a reference's relocation. In data it is `STORED_ADDRESS`, whatever kind of symbol it names.
pub(super) fn kind_of(reference: &Reference) -> u8 {
    if let RelocationKind::Wasm(number) = reference.kind {
        names::relocation_kind(number)
    } else {
        STORED_ADDRESS
    }
}

impl<'a> Symbols<'a> {
    pub fn of(definitions: &'a [Definition], width: Width) -> Result<Self> {
        let mut symbols = Self { width, ..Self::default() };
        for definition in definitions {
            let name = definition.name.as_str();
            if names::is_reserved(name) {
                return Err(conflict(format!("%{name} is reserved in Wasm, and cannot be defined")));
            }
            if let Kind::Function { signature, .. } = &definition.kind {
                let ty = symbols.type_index(function_type(signature, width));
                symbols.numbers.entry(name).or_insert(symbols.functions.len() as u32);
                symbols.functions.push((definition, ty));
            } else {
                symbols.data.insert(name, Datum { definition: Some(definition), is_thread_local: false });
            }
        }
        for reference in definitions.iter().flat_map(|definition| &definition.references) {
            if let (FUNCTION_INDEX, Some(name), Some(signature)) =
                (kind_of(reference), reference.referent.name(), reference.signature.as_deref())
            {
                symbols.called.entry(name).or_insert(signature);
            }
        }
        for definition in definitions {
            definition.references.iter().try_for_each(|reference| symbols.note(reference, definition))?;
        }
        // A symbol that one function uses as data may be declared as a function by another.
        let Self { data, imports, numbers, .. } = &mut symbols;
        data.retain(|name, _| !imports.contains_key(name) && !numbers.contains_key(name));
        for reference in definitions.iter().flat_map(|definition| &definition.references) {
            let is_function = matches!(symbols.resolve(reference), Resolved::Function(_));
            symbols.needs_table |= is_function && kind_of(reference) != FUNCTION_INDEX;
        }
        Ok(symbols)
    }

    pub fn type_index(&mut self, ty: FuncType) -> u32 {
        self.types.insert_full(ty).0 as u32
    }

    pub fn note(&mut self, reference: &'a Reference, user: &Definition) -> Result<()> {
        let kind = kind_of(reference);
        if (kind == STORED_ADDRESS) != user.data().is_some() {
            let message = format!("%{} has a relocation that Wasm lacks: {:?}", user.name, reference.kind);
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        match (reference.referent.name(), reference.signature.as_deref()) {
            (Some(name), Some(signature)) => return self.note_function(name, signature, kind, &user.name),
            (None, Some(signature)) => {
                self.type_index(function_type(signature, self.width));
                self.needs_table = true;
            }
            (None, None) => return Err(conflict(format!("%{} refers to an offset in code", user.name))),
            _ if kind == TAG_INDEX => {
                let values = exception_values(self.width).map(held_as);
                self.exception_type = Some(self.type_index(FuncType::new(values, [])));
            }
            (Some(name), _) if kind == GLOBAL_INDEX && names::GLOBALS.contains(&name) => {
                _ = self.globals.insert(name)
            }
            (Some(name), _) => {
                self.data.entry(name).or_default().is_thread_local |= kind == names::THREAD_OFFSET
            }
        }
        Ok(())
    }

    pub fn note_function(
        &mut self,
        name: &'a str,
        signature: &Signature,
        kind: u8,
        user: &str,
    ) -> Result<()> {
        // Where only its address is taken, a variadic function is declared without the buffer that its calls pass.
        let pointer = self.width.pointer();
        let adds_buffer =
            |called: &&Signature| kind != FUNCTION_INDEX && **called == with_buffer(signature, pointer);
        let signature = self.called.get(name).copied().filter(adds_buffer).unwrap_or(signature);
        let declared = self.type_index(function_type(signature, self.width));
        let actual = match self.numbers.get(name) {
            Some(_) if kind != FUNCTION_INDEX => declared,
            Some(&index) => self.functions[index as usize].1,
            None => *self.imports.entry(name).or_insert(declared),
        };
        if actual != declared {
            let message = format!(
                "%{user} declares %{name} as `{signature}`, which differs from its signature elsewhere"
            );
            return Err(conflict(message));
        }
        Ok(())
    }

    pub fn resolve(&self, reference: &Reference) -> Resolved {
        let within = |index: Option<usize>, list: fn(u32) -> Resolved| index.map(|index| list(index as u32));
        let found = match (&reference.referent, &reference.signature) {
            (Referent::Type, Some(signature)) => {
                within(self.types.get_index_of(&function_type(signature, self.width)), Resolved::Type)
            }
            _ if kind_of(reference) == TAG_INDEX => Some(Resolved::Exception),
            (referent, _) => referent.name().and_then(|name| {
                let defined = self.numbers.get(name).map(|index| self.imports.len() + *index as usize);
                within(defined.or(self.imports.get_index_of(name)), Resolved::Function)
                    .or(within(self.globals.get_index_of(name), Resolved::Global))
                    .or(within(self.data.get_index_of(name), Resolved::Data))
            }),
        };
        found.expect("every reference has been noted")
    }

    pub fn defined_data(&self) -> impl Iterator<Item = &'a Definition> {
        self.data.values().map_while(|datum| datum.definition)
    }

    /// Starts a module with its type, import and function sections. `others` are imported after the functions.
    pub fn start_module(&self, others: &[(&str, EntityType)]) -> Module {
        let (mut types, mut imports, mut functions) =
            (TypeSection::new(), ImportSection::new(), FunctionSection::new());
        self.types.iter().for_each(|ty| types.ty().func_type(ty));
        let callees = self.imports.iter().map(|(&name, &ty)| (name, EntityType::Function(ty)));
        callees.chain(others.iter().copied()).for_each(|(name, ty)| _ = imports.import(HOST, name, ty));
        self.functions.iter().for_each(|&(_, ty)| _ = functions.function(ty));
        let mut module = Module::new();
        module.section(&types).section(&imports).section(&functions);
        module
    }

    /// The type of a global, which is an address unless it is the trap code.
    pub fn global_type(&self, name: &str, mutable: bool) -> GlobalType {
        GlobalType { val_type: self.global_width(name).value_type(), mutable, shared: false }
    }

    pub fn global_width(&self, name: &str) -> Width {
        if name == names::TRAP_CODE { Width::Bits32 } else { self.width }
    }

    pub fn exception(&self) -> Option<TagType> {
        self.exception_type.map(|func_type_idx| TagType { kind: TagKind::Exception, func_type_idx })
    }

    /// The offset of each function's body in the code section's contents.
    fn starts(&self) -> impl Iterator<Item = usize> {
        self.functions.iter().scan(encoded(self.functions.len()).len(), |end, (function, _)| {
            *end += encoded(function.bytes.len()).len() + function.bytes.len();
            Some(*end - function.bytes.len())
        })
    }

    /// The DWARF sections of the line tables, in which an address is an offset in the code section.
    pub fn line_tables(&self) -> Result<Vec<dwarf::Section>> {
        let (functions, starts) =
            (self.functions.iter().map(|function| function.0), Vec::from_iter(self.starts()));
        let mut sections = dwarf::write(dwarf::RunTimeEndian::Little, self.width.choose(4, 8), functions)?;
        sections.iter_mut().for_each(|section| section.resolve(|function| starts[function] as u64));
        Ok(sections)
    }

    /// The code section. `fill` resolves each reference, given its offset in the section's contents, the opcode
    /// before its field, and the field.
    pub fn code(&self, mut fill: impl FnMut(&Reference, usize, &mut u8, &mut [u8])) -> CodeSection {
        let mut section = CodeSection::new();
        for ((function, _), start) in self.functions.iter().zip(self.starts()) {
            let mut body = function.bytes.clone();
            for reference in &function.references {
                let offset = reference.offset as usize;
                let bytes = names::field_bytes(names::relocation_type(kind_of(reference), self.width));
                let (before, field) = body[..offset + bytes].split_at_mut(offset);
                fill(reference, start + offset, &mut before[offset - 1], field);
            }
            section.raw(&body);
        }
        section
    }
}

pub(super) fn encoded(value: impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes
}

pub(super) fn conflict(message: String) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
