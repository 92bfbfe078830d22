//! A module that runs in this process.

mod batch;
mod finalize;
mod imports;
mod memory;
#[cfg(unix)]
mod perf;
mod reach;
mod system;
mod thread_local;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use cranelift_codegen::ir::Function;
use cranelift_jit::JITMemoryProvider;
use cranelift_module::{DataId, FuncId, FuncOrDataId, ModuleRelocTarget, ModuleResult};
use eyot_link::Linking;
use target_lexicon::HOST;

use self::batch::Batch;
use self::imports::Imports;
pub(crate) use self::imports::Lookup;
use self::memory::Memory;
use self::thread_local::ThreadLocals;
use super::contents::Contents;
use crate::{Error, ErrorKind, Result, Target};

/// A [`Module`](cranelift_module::Module) whose code runs in this process. Use it like `cranelift_jit::JITModule`. It
/// also supports `is_pic` and thread-local data, and tells the unwinder, debuggers and `perf` of its functions.
///
/// Dropping the module leaks its code and data, so their addresses stay valid.
///
/// ```
/// use eyot::cranelift_module::{Linkage, Module};
/// use eyot::{JitModule, Target};
///
/// # if !cfg!(all(feature = "x86_64", target_arch = "x86_64")) { return Ok(()); }
/// let text = "function %half_root(f32) -> f32 {
///     block0(v0: f32):
///         v1 = fdemote.f16 v0
///         v2 = sqrt v1
///         v3 = fpromote.f32 v2
///         return v3
///     }";
/// let mut module = JitModule::new(&Target::host()?.finish()?)?;
/// let mut context = module.make_context();
/// context.func = cranelift_reader::parse_functions(text)?.remove(0);
/// context.func.signature.call_conv = module.target_config().default_call_conv;
/// let id = module.declare_function("half_root", Linkage::Export, &context.func.signature)?;
/// module.define_function(id, &mut context)?;
/// module.finalize_definitions()?;
///
/// // SAFETY: the function has this signature.
/// let half_root: extern "C" fn(f32) -> f32 = unsafe { std::mem::transmute(module.get_finalized_function(id)?) };
/// assert_eq!(half_root(2.0), 1.4140625);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct JitModule {
    contents: Contents,
    linking: &'static Linking,
    imports: Imports,
    /// The address and size of each finalized definition.
    finalized: HashMap<FuncOrDataId, (usize, usize)>,
    /// The finalized functions, by address.
    functions: BTreeMap<usize, FuncId>,
    batches: Vec<Batch>,
    memory: Memory,
    /// Compiled code points into this, so only `free_memory` drops it.
    thread_locals: ManuallyDrop<ThreadLocals>,
}

implement_module!(JitModule);

impl JitModule {
    /// An empty module. The target must be the host, or Pulley with the host's pointer width and byte order.
    pub fn new(target: &Target) -> Result<Self> {
        Self::with(target, None)
    }

    /// An empty module that takes its memory from `provider`, which may place it anywhere. Dropping the module drops the
    /// provider, and then the unwinder and debuggers no longer know the code.
    pub fn with_memory_provider(
        target: &Target,
        provider: Box<dyn JITMemoryProvider + Send>,
    ) -> Result<Self> {
        Self::with(target, Some(provider))
    }

    fn with(target: &Target, provider: Option<Box<dyn JITMemoryProvider + Send>>) -> Result<Self> {
        let (linking, contents, memory) =
            (check_runs_here(target)?, Contents::new(target), Memory::new(provider));
        let (imports, finalized, functions, batches, thread_locals) = Default::default();
        Ok(Self { contents, linking, imports, finalized, functions, batches, memory, thread_locals })
    }

    /// Gives an import its address, for the definitions that are finalized from now on.
    pub fn symbol(&mut self, name: impl Into<String>, address: *const u8) -> &mut Self {
        self.symbols([(name, address)])
    }

    /// As [`symbol`](Self::symbol), for many imports.
    pub fn symbols(
        &mut self,
        symbols: impl IntoIterator<Item = (impl Into<String>, *const u8)>,
    ) -> &mut Self {
        let named = symbols.into_iter().map(|(name, address)| (name.into(), address.expose_provenance()));
        self.imports.symbols.extend(named);
        self
    }

    /// Adds a resolver for the imports that [`symbol`](Self::symbol) has not named. The most recent resolver is tried
    /// first. The symbols that the process and its libraries export are tried last.
    pub fn symbol_lookup_fn(
        &mut self,
        lookup: impl Fn(&str) -> Option<*const u8> + Send + 'static,
    ) -> &mut Self {
        self.imports.lookups.push(Box::new(lookup));
        self
    }

    /// The address of a function that has been finalized.
    pub fn get_finalized_function(&self, id: FuncId) -> ModuleResult<*const u8> {
        Ok(self.place_of(FuncOrDataId::Func(id))?.0)
    }

    /// The address and size of data that has been finalized. For thread-local data, this returns the
    /// calling thread's copy.
    pub fn get_finalized_data(&self, id: DataId) -> ModuleResult<(*const u8, usize)> {
        self.thread_locals.own_copy(id).map_or_else(|| self.place_of(FuncOrDataId::Data(id)), Ok)
    }

    /// The address of a finalized definition, an import or a library call.
    pub fn get_address(&self, target: &ModuleRelocTarget) -> ModuleResult<*const u8> {
        let name = match *target {
            ModuleRelocTarget::FunctionOffset(id, offset) => {
                return Ok(self.get_finalized_function(id)?.wrapping_add(offset as usize));
            }
            ModuleRelocTarget::LibCall(libcall) => self.contents.name_of_libcall(libcall),
            _ => self.contents.name_of(self.contents.declared(target)?),
        };
        match self.contents.named(&name).filter(|_| self.contents.defines(&name)) {
            Some(FuncOrDataId::Func(id)) => self.get_finalized_function(id),
            Some(FuncOrDataId::Data(id)) => Ok(self.get_finalized_data(id)?.0),
            None => Ok(std::ptr::with_exposed_provenance(self.imports.find(&name, &self.contents)?)),
        }
    }

    /// The finalized function that contains `address`, and the offset in it. With
    /// [`compiled_function`](Self::compiled_function), that leads from a trap or a return address to its metadata.
    pub fn function_at(&self, address: *const u8) -> Option<(FuncId, u32)> {
        let (&start, &id) = self.functions.range(..=address.addr()).next_back()?;
        let offset = address.addr() - start;
        (offset < self.finalized[&FuncOrDataId::Func(id)].1).then_some((id, offset as u32))
    }

    /// Frees the module's code and data.
    ///
    /// # Safety
    ///
    /// None of the module's code may be running, and none of its addresses may be used again.
    #[expect(unsafe_code, reason = "unmaps code")]
    pub unsafe fn free_memory(mut self) {
        // The latest batch is the quickest for the unwinder to find.
        self.batches.drain(..).rev().for_each(drop);
        *self.thread_locals = ThreadLocals::default();
        // SAFETY: the caller has promised that nothing uses the memory.
        unsafe { self.memory.free() };
    }

    fn place_of(&self, id: FuncOrDataId) -> ModuleResult<(*const u8, usize)> {
        let Some(&(address, size)) = self.finalized.get(&id) else {
            let name = self.contents.name_of(self.contents.declared(&id.into())?);
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("%{name} has not been defined and finalized"),
            )
            .into());
        };
        Ok((std::ptr::with_exposed_provenance(address), size))
    }

    fn adapt<'a>(&mut self, id: FuncId, function: &'a Function) -> Cow<'a, Function> {
        let is_native = !self.target().description.host.is_interpreted;
        // Pulley bytecode cannot call the native function that finds a thread's TLS copy.
        let mut function = match is_native && self.contents.declared(&id.into()).is_ok() {
            true => self.thread_locals.rewrite(&self.contents, id, function),
            false => Cow::Borrowed(function),
        };
        reach::widen(&mut function, is_native);
        function
    }
}

impl Drop for JitModule {
    fn drop(&mut self) {
        // The code stays in memory, so it stays registered.
        if self.memory.is_systems && !self.batches.is_empty() {
            std::mem::take(&mut self.batches).leak();
        }
    }
}

/// Returns how to link the target's code, if this process can run it.
fn check_runs_here(target: &Target) -> Result<&'static Linking> {
    let (triple, description) = (target.triple(), target.description);
    let is_like_host =
        triple.pointer_width() == HOST.pointer_width() && triple.endianness() == HOST.endianness();
    let runs = triple.architecture == HOST.architecture || is_like_host && description.host.is_interpreted;
    let Some(linking) = description.linking().filter(|_| runs) else {
        let (theirs, ours) = (triple.architecture, HOST.architecture);
        return Err(Error::settings(format!(
            "{theirs} code cannot run in this {ours} process: use an `ObjectModule`"
        )));
    };
    if description.host.detects_features {
        static HOSTS: OnceLock<Result<Vec<&str>>> = OnceLock::new();
        let host = HOSTS.get_or_init(|| Ok(Target::host()?.finish()?.features().collect()));
        let host = host.as_ref().map_err(Error::clone)?;
        let added = (description.host.added_features)();
        let is_missing = |name: &&str| match name.contains('=') {
            true => !added.contains(name),
            false => name.starts_with("has_") && !host.contains(name),
        };
        if let Some(name) = target.features().find(is_missing) {
            return Err(Error::settings(format!("the target has `{name}`, and this CPU does not")));
        }
    }
    Ok(linking)
}
