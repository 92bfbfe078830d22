//! A module that runs in this process.

mod memory;
mod system;
mod thread_local;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU32;

use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::CallConv;
use cranelift_module::{DataId, FuncId, FuncOrDataId, Linkage, ModuleResult};
use eyot_link::{Layout, Linking, Part};
use eyot_machine::definition::Referent;
use target_lexicon::{Endianness, HOST};

use self::memory::Memory;
use self::system::UnwindTables;
use self::thread_local::ThreadLocals;
use super::contents::Contents;
use crate::{ATOMIC_LOCK_SYMBOL, Error, ErrorKind, Result, Target};

/// The spin lock for atomic accesses, which all the modules of a process share.
static ATOMIC_LOCK: AtomicU32 = AtomicU32::new(0);

type Lookup = Box<dyn Fn(&str) -> Option<*const u8> + Send>;

/// A [`Module`](cranelift_module::Module) whose code runs in this process. Use it like `cranelift_jit::JITModule`. It
/// also supports `is_pic` and thread-local data, and registers unwind tables.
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
    /// `symbols` has the address of each import that the user supplied or a lookup found. `finalized` has the address
    /// and size of each finalized definition.
    symbols: HashMap<String, usize>,
    finalized: HashMap<String, (usize, usize)>,
    lookups: Vec<Lookup>,
    /// The resources that must stay alive for as long as the code may run.
    live: ManuallyDrop<Live>,
}

#[derive(Default)]
struct Live {
    unwind_tables: Vec<UnwindTables>,
    thread_locals: ThreadLocals,
    memory: Memory,
}

implement_module!(JitModule);

impl JitModule {
    /// An empty module. The target must be the host, or Pulley with the host's pointer width and byte order.
    pub fn new(target: &Target) -> Result<Self> {
        let linking = check_runs_here(target)?;
        let (symbols, finalized, lookups, live) = Default::default();
        Ok(Self { contents: Contents::new(target), linking, symbols, finalized, lookups, live })
    }

    /// Gives an import its address, for the definitions that are finalized from now on.
    pub fn symbol(&mut self, name: impl Into<String>, address: *const u8) -> &mut Self {
        self.symbols.insert(name.into(), address.expose_provenance());
        self
    }

    /// Adds a resolver for the imports that [`symbol`](Self::symbol) has not named. The most recent resolver is tried
    /// first. The symbols that the process and its libraries export are tried last.
    pub fn symbol_lookup_fn(
        &mut self,
        lookup: impl Fn(&str) -> Option<*const u8> + Send + 'static,
    ) -> &mut Self {
        self.lookups.push(Box::new(lookup));
        self
    }

    /// Links what has been defined since the last call, and makes it ready to use. After an error, such as an import
    /// that cannot be found, those definitions stay pending.
    pub fn finalize_definitions(&mut self) -> ModuleResult<()> {
        self.contents.settle()?;
        self.find_imports()?;
        let layout = Layout::new(
            self.linking,
            self.contents.pending.clone(),
            HOST.endianness() == Ok(Endianness::Big),
        );
        let (resident, mut extents) = (UnwindTables::resident_part(&layout), layout.extents());
        let resident_start = extents[Part::Constants as usize].bytes.next_multiple_of(4);
        extents[Part::Constants as usize].bytes = resident_start + resident.len() as u64;
        let bases = self.live.memory.allocate(extents)?;
        let outside =
            |name: &str| self.finalized.get(name).map(|found| found.0).or(self.symbols.get(name).copied());
        let mut parts =
            layout.link(bases, &|name| outside(name).map(|address| address as u64)).map_err(Error)?;
        parts[Part::Constants as usize].resize(resident_start as usize, 0);
        parts[Part::Constants as usize].extend(resident);
        let uses_bti = self.target().features_for_linking().any(|name| name == "use_bti");
        self.live.memory.publish(&parts, uses_bti, self.contents.target().description.host.flush_caches)?;
        let [code, constants, ..] = bases;
        self.live.unwind_tables.push(UnwindTables::register(&layout, code, constants + resident_start)?);

        self.contents.pending.clear();
        for ((definition, part, offset), id) in
            layout.placed().zip(std::mem::take(&mut self.contents.pending_ids))
        {
            let (address, size) = ((bases[part as usize] + offset) as usize, definition.size as usize);
            match id {
                FuncOrDataId::Data(id) if definition.data().is_some_and(|data| data.is_thread_local) => {
                    let image = &parts[part as usize][offset as usize..][..size];
                    self.live.thread_locals.define(id, image, definition.alignment as usize);
                }
                _ => _ = self.finalized.insert(definition.name.clone(), (address, size)),
            }
        }
        for (definition, ..) in layout.placed() {
            self.live.thread_locals.forget_needs_of(&definition.name);
        }
        Ok(())
    }

    /// The address of a function that has been finalized.
    pub fn get_finalized_function(&self, id: FuncId) -> ModuleResult<*const u8> {
        Ok(self.place_of(FuncOrDataId::Func(id))?.0)
    }

    /// The address and size of data that has been finalized. For thread-local data, this returns the
    /// calling thread's copy.
    pub fn get_finalized_data(&self, id: DataId) -> ModuleResult<(*const u8, usize)> {
        self.live.thread_locals.own_copy(id).map_or_else(|| self.place_of(FuncOrDataId::Data(id)), Ok)
    }

    /// Frees the module's code and data.
    ///
    /// # Safety
    ///
    /// None of the module's code may be running, and none of its addresses may be used again.
    #[expect(unsafe_code, reason = "unmaps code")]
    pub unsafe fn free_memory(self) {
        let Live { unwind_tables, memory, .. } = ManuallyDrop::into_inner(self.live);
        drop(unwind_tables);
        // SAFETY: the caller has promised that nothing uses the memory.
        unsafe { memory.free() };
    }

    fn place_of(&self, id: FuncOrDataId) -> ModuleResult<(*const u8, usize)> {
        let name = self.contents.name_of(self.contents.declared(&id.into())?);
        match self.finalized.get(&name) {
            Some(&(address, size)) => Ok((std::ptr::with_exposed_provenance(address), size)),
            None => {
                Err(Error::new(ErrorKind::Invalid, format!("%{name} has not been defined and finalized"))
                    .into())
            }
        }
    }

    /// Looks up each name that the pending definitions use and the module does not define.
    fn find_imports(&mut self) -> Result<()> {
        for definition in &self.contents.pending {
            let fail =
                |kind, problem| Err(Error::new(kind, problem).within(&format!("%{}", definition.name)));
            for &id in self.live.thread_locals.needs_of(&definition.name) {
                let name = self.contents.name_of(FuncOrDataId::Data(id));
                if self.contents.lacks(&name).is_some() {
                    return fail(
                        ErrorKind::Unsupported,
                        format!("the thread-local %{name} must be defined in this module"),
                    );
                }
            }
            for reference in &definition.references {
                let Some(name) = reference.referent.name() else { continue };
                if let Referent::ThreadLocal(_) = reference.referent {
                    return fail(
                        ErrorKind::Unsupported,
                        format!("only `tls_value` of declared data can reach the thread-local %{name}"),
                    );
                }
                if self.symbols.contains_key(name)
                    || self.contents.defines(name)
                    || self.linking.is_got_base(name)
                {
                    continue;
                }
                let found = self.lookups.iter().rev().find_map(|lookup| lookup(name));
                let own = || (name == ATOMIC_LOCK_SYMBOL).then(|| ATOMIC_LOCK.as_ptr().cast_const().cast());
                let absent =
                    || (self.contents.lacks(name) == Some(Linkage::Preemptible)).then(std::ptr::null);
                match found
                    .or_else(own)
                    .or_else(|| process_symbol(self.contents.target(), name))
                    .or_else(absent)
                {
                    Some(address) => self.symbols.insert(name.to_owned(), address.expose_provenance()),
                    None => {
                        return fail(
                            ErrorKind::Invalid,
                            format!("cannot find the import %{name}: give its address with `symbol`"),
                        );
                    }
                };
            }
        }
        Ok(())
    }

    fn adapt<'a>(&mut self, id: FuncId, function: &'a Function) -> Cow<'a, Function> {
        // Pulley bytecode cannot call the native function that finds a thread's TLS copy.
        if self.target().triple().architecture != HOST.architecture
            || self.contents.declared(&id.into()).is_err()
        {
            return Cow::Borrowed(function);
        }
        self.live.thread_locals.rewrite(&self.contents, id, function)
    }
}

/// Windows and the other systems call C differently, so the process's functions are of no use to code for the other.
fn process_symbol(target: &Target, name: &str) -> Option<*const u8> {
    let is_foreign = target.triple().architecture == HOST.architecture
        && (target.default_call_conv() == CallConv::WindowsFastcall) != cfg!(windows);
    system::process_symbol(&CString::new(name).ok().filter(|_| !is_foreign)?)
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
        let host: Vec<_> = Target::host()?.finish()?.features().collect();
        if let Some(name) = target.features().find(|name| name.starts_with("has_") && !host.contains(name)) {
            return Err(Error::settings(format!("the target has `{name}`, and this CPU does not")));
        }
    }
    Ok(linking)
}
