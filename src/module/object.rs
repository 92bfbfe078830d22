//! A module that is written to an object file.

use std::borrow::Cow;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Signature};
use cranelift_module::{DataId, FuncId, FuncOrDataId, Linkage, ModuleResult};
use eyot_link::object::Options;
use eyot_machine::definition::{Definition, Referent, Visibility};
use object::SymbolKind;
use object::write::{Object, SymbolId};
use target_lexicon::BinaryFormat;

use super::contents::Contents;
use super::waves::join_waves;
use crate::{ATOMIC_LOCK_SYMBOL, Error, ErrorKind, Result, Target};

/// A [`Module`](cranelift_module::Module) that produces a relocatable object in the target's format. For Wasm it
/// produces a standalone Wasm module, unless the target has the flag `relocatable`. For `nvptx64` it produces PTX text.
///
/// ```
/// use eyot::cranelift_module::{DataDescription, Linkage, Module};
/// use eyot::ObjectModule;
///
/// # if !cfg!(feature = "x86_64") { return Ok(()); }
/// let mut module = ObjectModule::new(&"x86_64 x86-64-v3 is_pic".parse()?);
/// let greeting = module.declare_data("greeting", Linkage::Export, false, false)?;
/// let mut description = DataDescription::new();
/// description.define(Box::new(*b"hello\0"));
/// module.define_data(greeting, &description)?;
/// assert!(module.finish()?.starts_with(b"\x7fELF"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ObjectModule {
    contents: Contents,
    options: Options,
}

implement_module!(ObjectModule);

impl ObjectModule {
    /// An empty module. An object for a shared library or a position-independent executable needs `is_pic`.
    /// Mach-O has only position-independent code, so there the module turns that flag on.
    pub fn new(target: &Target) -> Self {
        if target.triple().binary_format == BinaryFormat::Macho && !target.flags().is_pic() {
            let target = target.position_independent().expect("every engine has `is_pic`");
            return Self::new(&target);
        }
        Self { contents: Contents::new(target), options: Options::default() }
    }

    /// Gives the object a file symbol with this name, which tools show beside its local symbols.
    pub fn file_name(&mut self, name: impl Into<String>) -> &mut Self {
        self.options.file_name = Some(name.into());
        self
    }

    /// Chooses whether each function has a section of its own, which a linker drops if it is unused. It is off by default.
    pub fn per_function_section(&mut self, wanted: bool) -> &mut Self {
        // Pulley has no relocation for a call to another section.
        self.options.has_section_per_function = wanted && !self.target().description.host.is_interpreted;
        self
    }

    /// As [`per_function_section`](Self::per_function_section), for data objects.
    pub fn per_data_object_section(&mut self, wanted: bool) -> &mut Self {
        self.options.has_section_per_datum = wanted;
        self
    }

    /// Chooses whether the object has unwind tables, which it does by default. Turn them off to write your own.
    pub fn unwind_info(&mut self, wanted: bool) -> &mut Self {
        self.options.omits_unwind_tables = !wanted;
        self
    }

    /// Declares an exported function as a kernel, which a host launches on a GPU. Define it like any other function. A
    /// kernel has no results, and no code can call it or take its address. This is an error if the target is not a GPU.
    pub fn declare_kernel(&mut self, name: &str, signature: &Signature) -> ModuleResult<FuncId> {
        self.contents.declare_kernel(name, signature)
    }

    /// The file's bytes. A `Preemptible` declaration that has no definition is a weak import.
    pub fn finish(mut self) -> ModuleResult<Vec<u8>> {
        self.finish_with(|module, file| module.target().description.write(file).map_err(Error))
    }

    /// The object before it is serialized, so that a front end can add sections, such as its own DWARF. Every declaration
    /// has a symbol in it. This is an error for Wasm and GPUs.
    pub fn finish_product(mut self) -> ModuleResult<ObjectProduct> {
        self.finish_with(|module, file| {
            let (contents, machine) = (&module.contents, module.target().triple().architecture);
            let Some(linking) = module.target().description.linking() else {
                let message =
                    format!("the `object` crate cannot write the output of {machine}: use `finish`");
                return Err(Error::new(ErrorKind::Unsupported, message));
            };
            let functions = contents.declarations.get_functions().map(|(id, _)| FuncOrDataId::Func(id));
            let data = contents.declarations.get_data_objects().map(|(id, _)| FuncOrDataId::Data(id));
            let declared: Vec<_> = functions.chain(data).map(|id| (id, contents.describe(id).0)).collect();
            let mut writer = eyot_link::object::build(linking, &file).map_err(Error)?;
            let (mut functions, mut data_objects) = (SecondaryMap::new(), SecondaryMap::new());
            for (id, referent) in &declared {
                let kind = match referent {
                    Referent::Function(_) => SymbolKind::Text,
                    Referent::ThreadLocal(_) => SymbolKind::Tls,
                    _ => SymbolKind::Data,
                };
                let name = referent.name().unwrap_or_default();
                let symbol =
                    Some((writer.symbol_for(name, kind).map_err(Error)?, contents.lacks(name).is_none()));
                match *id {
                    FuncOrDataId::Func(id) => functions[id] = symbol,
                    FuncOrDataId::Data(id) => data_objects[id] = symbol,
                }
            }
            Ok(ObjectProduct { object: writer.object, functions, data_objects, serialize: linking.serialize })
        })
    }

    fn finish_with<T>(
        &mut self,
        work: impl FnOnce(&Self, eyot_target::Contents) -> Result<T>,
    ) -> ModuleResult<T> {
        self.contents.settle(&|_| false)?;
        let definitions = std::mem::take(&mut self.contents.pending);
        let declarations = &self.contents.declarations;
        let functions = declarations.get_functions().map(|(_, function)| &function.name);
        let names = functions.chain(declarations.get_data_objects().map(|(_, data)| &data.name)).flatten();
        let optional: Vec<_> = names
            .map(String::as_str)
            .filter(|name| self.contents.lacks(name) == Some(Linkage::Preemptible))
            .collect();
        Ok(with_file(self.target(), definitions, &optional, &self.options, |file| work(self, file))?)
    }

    #[cfg(feature = "__internals")]
    pub(crate) fn write(target: &Target, definitions: Vec<Definition>) -> Result<Vec<u8>> {
        with_file(target, definitions, &[], &Options::default(), |file| {
            target.description.write(file).map_err(Error)
        })
    }

    fn adapt<'a>(&self, _: FuncId, function: &'a Function) -> Cow<'a, Function> {
        Cow::Borrowed(function)
    }
}

/// Gives `work` the contents of the output file. `optional` names the weak imports.
fn with_file<T>(
    target: &Target,
    mut definitions: Vec<Definition>,
    optional: &[&str],
    options: &Options,
    work: impl FnOnce(eyot_target::Contents) -> Result<T>,
) -> Result<T> {
    join_waves(target, &mut definitions, false)?;
    if definitions.iter().flat_map(Definition::names_used).any(|name| name == ATOMIC_LOCK_SYMBOL)
        && definitions.iter().all(|definition| definition.name != ATOMIC_LOCK_SYMBOL)
    {
        // Every object that needs the lock defines it weakly, and the linker keeps one definition.
        definitions.push(Definition::zeros(ATOMIC_LOCK_SYMBOL, Visibility::Weak, 4, 4));
    }
    let features: Vec<_> = target.features_for_linking().collect();
    work(eyot_target::Contents {
        triple: target.triple(),
        features: &features,
        definitions,
        optional,
        options,
    })
}

/// A finished object, to which a front end can add before it [emits](Self::emit) it.
#[derive(Debug)]
pub struct ObjectProduct {
    /// The `object` crate's writer.
    pub object: Object<'static>,
    /// Each function's symbol, and whether the object defines it.
    pub functions: SecondaryMap<FuncId, Option<(SymbolId, bool)>>,
    /// Each data object's symbol, and whether the object defines it.
    pub data_objects: SecondaryMap<DataId, Option<(SymbolId, bool)>>,
    serialize: fn(&Object) -> eyot_ir::Result<Vec<u8>>,
}

impl ObjectProduct {
    /// A function's symbol. This panics if the ID is another module's.
    pub fn function_symbol(&self, id: FuncId) -> SymbolId {
        self.functions[id].expect("the function is declared in this module").0
    }

    /// A data object's symbol. This panics if the ID is another module's.
    pub fn data_symbol(&self, id: DataId) -> SymbolId {
        self.data_objects[id].expect("the data is declared in this module").0
    }

    /// The file's bytes. On ARMv7, use this and not `Object::write`, which cannot link unwind tables to their code.
    pub fn emit(self) -> Result<Vec<u8>> {
        (self.serialize)(&self.object).map_err(Error)
    }
}
