//! A module that is written to an object file.

use std::borrow::Cow;

use cranelift_codegen::ir::{ExternalName, Function, Signature};
use cranelift_module::{FuncId, Linkage, ModuleResult};
use eyot_machine::definition::{Definition, Visibility};
use target_lexicon::BinaryFormat;

use super::contents::Contents;
use crate::{ATOMIC_LOCK_SYMBOL, Error, Result, Target};

/// A [`Module`](cranelift_module::Module) that produces a relocatable object in the target's format. For `wasm32` it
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
}

implement_module!(ObjectModule);

impl ObjectModule {
    /// An empty module. An object for a shared library or a position-independent executable needs `is_pic`.
    /// Mach-O has only position-independent code, so there the module turns that flag on.
    pub fn new(target: &Target) -> Self {
        if target.triple().binary_format == BinaryFormat::Macho && !target.flags().is_pic() {
            let target = target.position_independent().expect("every engine has `is_pic`");
            return Self { contents: Contents::new(&target) };
        }
        Self { contents: Contents::new(target) }
    }

    /// Declares an exported function as a kernel, which a host launches on a GPU. Define it like any other function. A
    /// kernel has no results, and no code can call it or take its address. This is an error if the target is not a GPU.
    pub fn declare_kernel(&mut self, name: &str, signature: &Signature) -> ModuleResult<FuncId> {
        self.contents.declare_kernel(name, signature)
    }

    /// The file's bytes. A `Preemptible` declaration that has no definition is a weak import.
    pub fn finish(mut self) -> ModuleResult<Vec<u8>> {
        self.contents.settle()?;
        let definitions = std::mem::take(&mut self.contents.pending);
        let used = definitions
            .iter()
            .flat_map(|definition| &definition.references)
            .filter_map(|reference| reference.referent.name());
        let optional: Vec<String> = used
            .filter(|name| self.contents.lacks(name) == Some(Linkage::Preemptible))
            .map(str::to_owned)
            .collect();
        Ok(Self::write(self.target(), definitions, &optional.iter().map(String::as_str).collect::<Vec<_>>())?)
    }

    /// `optional` names the weak imports.
    pub(crate) fn write(
        target: &Target,
        mut definitions: Vec<Definition>,
        optional: &[&str],
    ) -> Result<Vec<u8>> {
        let mut used = definitions.iter().flat_map(|definition| &definition.references);
        if used.any(|reference| reference.referent.name() == Some(ATOMIC_LOCK_SYMBOL))
            && definitions.iter().all(|definition| definition.name != ATOMIC_LOCK_SYMBOL)
        {
            // Every object that needs the lock defines it weakly, and the linker keeps one definition.
            definitions.push(Definition::zeros(ATOMIC_LOCK_SYMBOL, Visibility::Weak, 4, 4));
        }
        let features: Vec<_> = target.features_for_linking().collect();
        let contents =
            eyot_target::Contents { triple: target.triple(), features: &features, definitions, optional };
        target.description.write(contents).map_err(Error)
    }

    /// Replaces the user names of intrinsics with their symbol names, so that the backend recognizes them.
    fn adapt<'a>(&self, _: FuncId, original: &'a Function) -> Cow<'a, Function> {
        let mut function = Cow::Borrowed(original);
        for (callee, data) in &original.dfg.ext_funcs {
            let name = self.contents.lookup_in(original, &data.name).map(|id| self.contents.name_of(id));
            if let Some(name) = name.filter(|name| self.target().is_built_in(name)) {
                function.to_mut().dfg.ext_funcs[callee].name = ExternalName::testcase(name);
            }
        }
        function
    }
}
