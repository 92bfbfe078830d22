//! A module's declarations, and the definitions that have not been linked yet.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData, LibCall, SourceLoc, UserExternalName};
use cranelift_module::{
    DataDeclaration, DataId, FuncId, FuncOrDataId, Linkage, ModuleDeclarations, ModuleError,
    ModuleRelocTarget, ModuleResult,
};
use eyot_machine::definition::{Definition, Kind, Referent, SourceLine, Visibility};
use eyot_machine::listing::symbol_of_libcall;

use super::{LibcallNames, compiled_code};
use crate::{CompiledFunction, Compiler, Error, ErrorKind, Target};

pub(super) struct Contents {
    target: Target,
    pub declarations: ModuleDeclarations,
    pub compiled: SecondaryMap<FuncId, Option<Box<CompiledFunction>>>,
    /// The unlinked definitions. Their visibility is set later, since another declaration can still raise it.
    pub pending: Vec<Definition>,
    pub pending_ids: Vec<FuncOrDataId>,
    pub libcall_names: Option<LibcallNames>,
    /// The file whose line numbers the source locations are.
    pub source_file: Option<Arc<str>>,
    /// For each definition, how many came before it.
    defined: HashMap<FuncOrDataId, usize>,
    pub kernels: HashSet<FuncId>,
    /// The generated names of the anonymous declarations.
    anonymous: HashMap<String, FuncOrDataId>,
}

impl Contents {
    pub fn new(target: &Target) -> Self {
        let (declarations, compiled, pending, pending_ids, defined, kernels, anonymous) = Default::default();
        Self {
            target: target.clone(),
            declarations,
            compiled,
            pending,
            pending_ids,
            libcall_names: None,
            source_file: None,
            defined,
            kernels,
            anonymous,
        }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    #[cfg(feature = "object")]
    pub fn declare_kernel(
        &mut self,
        name: &str,
        signature: &cranelift_codegen::ir::Signature,
    ) -> ModuleResult<FuncId> {
        let checked = self
            .target()
            .kernel_emitter()
            .and_then(|_| self.target().fixed_signature(signature))
            .and_then(|signature| eyot_machine::gpu::check_kernel(&signature).map_err(Error));
        checked.map_err(|error| error.within(&format!("%{name}")))?;
        let id = self.declarations.declare_function(name, Linkage::Export, signature)?.0;
        if self.defined.contains_key(&FuncOrDataId::Func(id)) && !self.kernels.contains(&id) {
            return Err(invalid(
                name,
                "it has been defined as a device function, and cannot become a kernel",
            ));
        }
        self.kernels.insert(id);
        Ok(id)
    }

    pub fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        match self.declarations.get_name(name) {
            // Cranelift would panic.
            Some(FuncOrDataId::Data(id)) if self.declarations.get_data_decl(id).tls != tls => {
                Err(ModuleError::IncompatibleDeclaration(name.to_owned()))
            }
            _ => Ok(self.declarations.declare_data(name, linkage, writable, tls)?.0),
        }
    }

    pub fn note_anonymous(&mut self, id: FuncOrDataId) {
        self.anonymous.insert(self.name_of(id), id);
    }

    pub fn name_of(&self, id: FuncOrDataId) -> String {
        self.describe(id).0.name().unwrap_or_default().to_owned()
    }

    /// The declaration that a user name in a function or in data refers to.
    pub fn lookup(&self, name: &UserExternalName) -> Option<FuncOrDataId> {
        let index = name.index as usize;
        match name.namespace {
            0 if index < self.declarations.get_functions().size_hint().0 => {
                Some(FuncOrDataId::Func(FuncId::from_u32(name.index)))
            }
            1 if index < self.declarations.get_data_objects().size_hint().0 => {
                Some(FuncOrDataId::Data(DataId::from_u32(name.index)))
            }
            _ => None,
        }
    }

    /// As [`lookup`](Self::lookup), for any name in `function`.
    pub fn lookup_in(&self, function: &Function, name: &ExternalName) -> Option<FuncOrDataId> {
        let ExternalName::User(user) = *name else { return None };
        self.lookup(function.params.user_named_funcs().get(user)?)
    }

    pub fn describe(&self, id: FuncOrDataId) -> (Referent, Linkage) {
        match id {
            FuncOrDataId::Func(id) => {
                let declaration = self.declarations.get_function_decl(id);
                (Referent::Function(declaration.linkage_name(id).into_owned()), declaration.linkage)
            }
            FuncOrDataId::Data(id) => {
                let declaration @ DataDeclaration { tls, linkage, .. } = self.declarations.get_data_decl(id);
                let name = declaration.linkage_name(id).into_owned();
                (if *tls { Referent::ThreadLocal(name) } else { Referent::Data(name) }, *linkage)
            }
        }
    }

    /// The name of `id`, or an error if it is undeclared, an import, or defined already.
    pub fn definable(&self, id: FuncOrDataId) -> ModuleResult<String> {
        let target = ModuleRelocTarget::from(id);
        self.declared(&target)?;
        let name = self.name_of(id);
        match self.describe(id).1.is_definable() {
            false => Err(ModuleError::InvalidImportDefinition(name)),
            true if self.defined.contains_key(&id) => Err(ModuleError::DuplicateDefinition(name)),
            true => Ok(name),
        }
    }

    pub fn declared(&self, target: &ModuleRelocTarget) -> ModuleResult<FuncOrDataId> {
        let found = match *target {
            ModuleRelocTarget::User { namespace, index } => {
                self.lookup(&UserExternalName { namespace, index })
            }
            _ => None,
        };
        found.ok_or_else(|| ModuleError::Undeclared(target.to_string()))
    }

    pub fn add(&mut self, id: FuncOrDataId, definition: Definition) {
        self.defined.insert(id, self.defined.len());
        self.pending_ids.push(id);
        self.pending.push(definition);
    }

    /// Replaces the user names of the intrinsics that `original` imports with their symbol names, which the compiler knows.
    pub fn name_intrinsics(&self, original: &Function, function: &mut Cow<Function>) {
        for (callee, data) in &original.dfg.ext_funcs {
            if let Some(FuncOrDataId::Func(id)) = self.lookup_in(original, &data.name)
                && let Some(name) = &self.declarations.get_function_decl(id).name
                && self.target.is_built_in(name)
            {
                function.to_mut().dfg.ext_funcs[callee].name = ExternalName::testcase(name);
            }
        }
    }

    /// The index of a definition in `pending`.
    pub fn pending_index(&self, id: FuncOrDataId) -> Option<usize> {
        self.defined.get(&id)?.checked_sub(self.defined.len() - self.pending.len())
    }

    pub fn name_of_libcall(&self, libcall: LibCall) -> String {
        self.libcall_names
            .as_ref()
            .map_or_else(|| symbol_of_libcall(libcall).to_owned(), |names| names(libcall))
    }

    /// Returns the compiler, for [`compiled_code::install`].
    pub fn define_function(
        &mut self,
        id: FuncId,
        function: &Function,
        listing: bool,
    ) -> ModuleResult<Box<Compiler>> {
        let name = self.definable(FuncOrDataId::Func(id))?;
        let symbols = function.global_values.values().filter_map(|value| match value {
            GlobalValueData::Symbol { name, .. } => Some(name),
            _ => None,
        });
        for used in function.dfg.ext_funcs.values().map(|callee| &callee.name).chain(symbols) {
            if matches!(used, ExternalName::User(_)) && self.lookup_in(function, used).is_none() {
                return Err(ModuleError::Undeclared(format!(
                    "{}, in %{name}",
                    used.display(Some(&function.params))
                )));
            }
        }
        let (code, compiler) =
            compiled_code::compile(&self.target, function, self.kernels.contains(&id), listing)
                .map_err(|error| compiled_code::module_error(error, &name, function, &self.target))?;
        let mut definition = code.definition(&self.target, name, function, &|name| match *name {
            ExternalName::LibCall(libcall) => Some(Referent::Function(self.name_of_libcall(libcall))),
            _ => Some(self.describe(self.lookup_in(function, name)?).0),
        });
        if let Some(file) = &self.source_file {
            let position = |location: SourceLoc| {
                (!location.is_default()).then(|| SourceLine {
                    file: file.clone(),
                    line: location.bits(),
                    column: 0,
                })
            };
            definition.lines =
                code.lines(position).map_err(|error| error.within(&format!("%{}", definition.name)))?;
        }
        self.compiled[id] = Some(Box::new(code));
        self.add(FuncOrDataId::Func(id), definition);
        Ok(compiler)
    }

    /// Applies the current declarations to the pending definitions, and rejects a reference to a symbol that needs a
    /// definition and has none, unless it `is_supplied` in another way.
    pub fn settle(&mut self, is_supplied: &dyn Fn(&str) -> bool) -> ModuleResult<()> {
        let mut pending = std::mem::take(&mut self.pending);
        for (definition, &id) in pending.iter_mut().zip(&self.pending_ids) {
            definition.visibility = match self.describe(id).1 {
                Linkage::Local | Linkage::Import => Visibility::Local,
                Linkage::Hidden => Visibility::Hidden,
                Linkage::Export => Visibility::Exported,
                Linkage::Preemptible => Visibility::Weak,
            };
            if let (Kind::Data(data), FuncOrDataId::Data(id)) = (&mut definition.kind, id) {
                let declaration = self.declarations.get_data_decl(id);
                (data.is_writable, data.is_thread_local) = (declaration.writable, declaration.tls);
            }
        }
        self.pending = pending;
        for definition in &self.pending {
            for other in definition.names_used() {
                if self.lacks(other).is_some_and(Linkage::requires_definition) && !is_supplied(other) {
                    return Err(invalid(
                        &definition.name,
                        &format!("%{other} is not an import, and has not been defined"),
                    ));
                }
            }
        }
        Ok(())
    }

    /// The linkage of `name`, if it has been declared and not defined.
    pub fn lacks(&self, name: &str) -> Option<Linkage> {
        self.named(name).filter(|id| !self.defined.contains_key(id)).map(|id| self.describe(id).1)
    }

    #[cfg(feature = "jit")]
    pub fn defines(&self, name: &str) -> bool {
        self.named(name).is_some_and(|id| self.defined.contains_key(&id))
    }

    pub fn named(&self, name: &str) -> Option<FuncOrDataId> {
        self.declarations.get_name(name).or_else(|| self.anonymous.get(name).copied())
    }
}

pub(super) fn invalid(name: &str, problem: &str) -> ModuleError {
    Error::new(ErrorKind::Invalid, problem).within(&format!("%{name}")).into()
}
