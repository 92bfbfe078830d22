//! `cranelift-jit`'s builder and module.

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_jit::JITMemoryProvider;
use cranelift_module::{DataId, FuncId, ModuleRelocTarget, ModuleResult};

use super::or_panic;
use crate::module::{LibcallNames, Lookup};
use crate::{Error, JitModule, Target};

/// The settings of a [`JITModule`].
pub struct JITBuilder {
    isa: OwnedTargetIsa,
    libcall_names: LibcallNames,
    symbols: Vec<(String, usize)>,
    lookups: Vec<Lookup>,
    memory: Option<Box<dyn JITMemoryProvider + Send>>,
}

impl JITBuilder {
    /// A builder for this machine, with Cranelift's default flags.
    pub fn new(libcall_names: LibcallNames) -> ModuleResult<Self> {
        Self::with_flags(&[], libcall_names)
    }

    /// A builder for this machine, with these values for some of Cranelift's shared flags.
    pub fn with_flags(flags: &[(&str, &str)], libcall_names: LibcallNames) -> ModuleResult<Self> {
        let mut shared = settings::builder();
        flags.iter().try_for_each(|(name, value)| shared.set(name, value))?;
        let isa = cranelift_native::builder().map_err(Error::settings)?.finish(Flags::new(shared))?;
        Ok(Self::with_isa(isa, libcall_names))
    }

    /// A builder for the triple and flags of `isa`.
    pub fn with_isa(isa: OwnedTargetIsa, libcall_names: LibcallNames) -> Self {
        Self { isa, libcall_names, symbols: Vec::new(), lookups: Vec::new(), memory: None }
    }

    /// See [`JitModule::symbol`].
    pub fn symbol<K: Into<String>>(&mut self, name: K, address: *const u8) -> &mut Self {
        self.symbols([(name, address)])
    }

    /// See [`JitModule::symbols`].
    pub fn symbols<I: IntoIterator<Item = (K, *const u8)>, K: Into<String>>(
        &mut self,
        symbols: I,
    ) -> &mut Self {
        self.symbols
            .extend(symbols.into_iter().map(|(name, address)| (name.into(), address.expose_provenance())));
        self
    }

    /// See [`JitModule::symbol_lookup_fn`].
    pub fn symbol_lookup_fn(&mut self, lookup: Lookup) -> &mut Self {
        self.lookups.push(lookup);
        self
    }

    /// See [`JitModule::with_memory_provider`].
    pub fn memory_provider(&mut self, provider: Box<dyn JITMemoryProvider + Send>) -> &mut Self {
        self.memory = Some(provider);
        self
    }
}

/// A [`JitModule`] with the signatures of `cranelift_jit::JITModule`.
#[derive(Debug)]
pub struct JITModule(JitModule);

wrap_module!(JITModule(JitModule));

impl JITModule {
    /// An empty module. This panics if the ISA's code cannot run in this process.
    #[track_caller]
    pub fn new(builder: JITBuilder) -> Self {
        let JITBuilder { isa, libcall_names, symbols, lookups, memory } = builder;
        let mut module = or_panic(Target::like_isa(isa).and_then(|target| match memory {
            Some(provider) => JitModule::with_memory_provider(&target, provider),
            None => JitModule::new(&target),
        }));
        let symbols =
            symbols.into_iter().map(|(name, address)| (name, std::ptr::with_exposed_provenance(address)));
        module.libcall_names(libcall_names).symbols(symbols);
        for lookup in lookups {
            module.symbol_lookup_fn(lookup);
        }
        Self(module)
    }

    /// See [`JitModule::finalize_definitions`].
    pub fn finalize_definitions(&mut self) -> ModuleResult<()> {
        self.0.finalize_definitions()
    }

    /// The address of a function. This panics if it has not been finalized.
    #[track_caller]
    pub fn get_finalized_function(&self, id: FuncId) -> *const u8 {
        or_panic(self.0.get_finalized_function(id))
    }

    /// The address and size of a data object. This panics if it has not been finalized.
    #[track_caller]
    pub fn get_finalized_data(&self, id: DataId) -> (*const u8, usize) {
        or_panic(self.0.get_finalized_data(id))
    }

    /// The address of a finalized definition, an import or a library call. This panics if there is none.
    #[track_caller]
    pub fn get_address(&self, target: &ModuleRelocTarget) -> *const u8 {
        or_panic(self.0.get_address(target))
    }

    /// Frees the module's code and data.
    ///
    /// # Safety
    ///
    /// As for [`JitModule::free_memory`].
    #[expect(unsafe_code, reason = "unmaps code")]
    pub unsafe fn free_memory(self) {
        // SAFETY: as the caller has promised.
        unsafe { self.0.free_memory() }
    }
}
