//! Makes an unmodified Wasmtime run Eyot's code. `docs/wasmtime.md` explains the mechanism and its assumptions.
//!
//! Wasmtime has no hook for a backend. But it logs each function's CLIF, which the [`logger`] captures, and then looks
//! the function up in its incremental cache. The [`cache`] has the [`reader`] parse that CLIF, does any [`inlining`],
//! compiles it, and returns it as an [`entry`].

mod cache;
mod entry;
mod inlining;
mod job;
mod logger;
pub(crate) mod reader;
mod settings;
mod trail;
mod trampolines;

use std::sync::Arc;

use log::{LevelFilter, Log};
use wasmtime::{Config, Engine, Module};

use self::cache::Cache;
use self::job::Job;
use crate::{Error, ErrorKind, Result, Target};

/// `(module (func))`
const PROBE: &[u8] = b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x03\x02\x01\0\x0a\x04\x01\x02\0\x0b";

/// A Wasmtime engine whose Wasm functions are compiled by Eyot's x86-64, AArch64 or RISC-V backend.
///
/// The engine installs the `log` crate's global logger. An application that has its own logger must pass it to
/// [`wrap_logger`](Self::wrap_logger) instead of installing it.
///
/// ```
/// use eyot::WasmtimeEngine;
/// use eyot::wasmtime::{Config, Instance, Store};
///
/// # if eyot::Target::host().and_then(|host| host.finish()).map_or(true, |host| host.engine() != eyot::Engine::Native) { return Ok(()); }
/// let engine = WasmtimeEngine::new(&Config::new())?;
/// let module = engine.compile(r#"(module (func (export "answer") (result i32) i32.const 42))"#)?;
///
/// let mut store = Store::new(engine.wasmtime(), ());
/// let answer = Instance::new(&mut store, &module, &[])?.get_typed_func::<(), i32>(&mut store, "answer")?;
/// assert_eq!(answer.call(&mut store, ())?, 42);
/// # Ok::<(), eyot::wasmtime::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct WasmtimeEngine {
    engine: Engine,
    target: Target,
    is_parallel: bool,
}

impl WasmtimeEngine {
    /// Creates an engine with the settings of `config`, except for its incremental cache, which Eyot replaces. It is an
    /// error if the target, a setting or the process's logger would keep Eyot from compiling every function.
    pub fn new(config: &Config) -> Result<Self> {
        logger::install()?;
        let (cache, mut config) = (Arc::new(Cache::default()), config.clone());
        let refused = |error| Error::settings(format!("{error:#}"));
        config.enable_incremental_compilation(cache.clone()).map_err(refused)?;
        let mut engine = Engine::new(&config).map_err(refused)?;
        let settings = settings::of(&engine)?;
        if settings.inlining.is_some() {
            // The log does not say which module a function belongs to, so each module must stay on one thread.
            // The cache compiles its functions in parallel instead.
            drop(engine);
            engine = Engine::new(config.parallel_compilation(false)).map_err(refused)?;
        }
        let this = Self { engine, target: settings.target.clone(), is_parallel: settings.is_parallel };
        cache.compile_for(settings);
        // Compile twice to detect a cache of whole modules. Code for another machine cannot be loaded, only precompiled.
        let probe = || {
            let engine = &this.engine;
            Module::from_binary(engine, PROBE)
                .map(drop)
                .or_else(|_| engine.precompile_module(PROBE).map(drop))
        };
        Self::run(Job::new(2, Box::new(|_, _| {})), 1, || probe().and_then(|()| probe()))?;
        Ok(this)
    }

    /// Forwards the messages up to `level` to an application's own logger. Call this once, before or after
    /// [`new`](Self::new), and do not call `log::set_max_level`.
    pub fn wrap_logger(logger: impl Log + 'static, level: LevelFilter) -> Result<()> {
        logger::wrap(Box::new(logger), level)
    }

    /// The Wasmtime engine, for creating stores and linkers.
    ///
    /// Anything else that compiles with this engine, such as `Module::new`, gets Eyot's code too. But Wasmtime gives
    /// Eyot no way to return an error there, so a function that Eyot cannot compile causes a panic. The methods of this
    /// type return the error instead.
    pub fn wasmtime(&self) -> &Engine {
        &self.engine
    }

    /// The target that corresponds to Wasmtime's settings.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Compiles a module in the binary or the text format, as `Module::new` does.
    pub fn compile(&self, wasm: impl AsRef<[u8]>) -> Result<Module> {
        self.compile_with(wasm, |_, _| {}, Module::from_binary)
    }

    /// Compiles a module to the bytes of a `.cwasm` file, which the same release of Wasmtime loads with these settings.
    pub fn precompile(&self, wasm: impl AsRef<[u8]>) -> Result<Vec<u8>> {
        self.compile_with(wasm, |_, _| {}, Engine::precompile_module)
    }

    /// Calls `build` with the engine and the binary form of `wasm` to compile a module or a component, and checks that
    /// Eyot compiled all its functions. After each function, `progress` receives the number done and the total.
    pub fn compile_with<T: Send>(
        &self,
        wasm: impl AsRef<[u8]>,
        progress: impl Fn(usize, usize) + Send + Sync + 'static,
        build: impl FnOnce(&Engine, &[u8]) -> wasmtime::Result<T> + Send,
    ) -> Result<T> {
        let wasm = wasm.as_ref();
        let binary =
            wat::parse_bytes(wasm.strip_prefix("\u{feff}".as_bytes()).unwrap_or(wasm)).map_err(invalid)?;
        let payloads = || wasmparser::Parser::new(0).parse_all(&binary).map_while(|payload| payload.ok());
        let machine = self.target.description.wasmtime.as_ref();
        if let Some(flag) = machine.and_then(|machine| machine.vector_flag)
            && !self.target.features.contains(&flag)
            && payloads().any(passes_vectors)
        {
            let message = format!("a function type of the module passes a `v128`, which needs `{flag}`");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let functions =
            payloads().filter(|payload| matches!(payload, wasmparser::Payload::CodeSectionEntry(_))).count();
        let threads = if self.is_parallel { rayon::current_num_threads().min(functions).max(1) } else { 1 };
        Self::run(Job::new(functions, Box::new(progress)), threads, || build(&self.engine, &binary))
    }

    fn run<T: Send>(
        job: Job,
        threads: usize,
        build: impl FnOnce() -> wasmtime::Result<T> + Send,
    ) -> Result<T> {
        let job = Arc::new(job);
        // Wasmtime compiles on the current Rayon pool, so a private pool tells the job which functions belong to it.
        let built = job::on_own_pool(Some(job.clone()), threads, build)?.map_err(invalid)?;
        job.verdict().map(|()| built)
    }
}

fn passes_vectors(payload: wasmparser::Payload) -> bool {
    use wasmparser::{CompositeInnerType::Func, Payload::TypeSection, RecGroup, ValType::V128};
    let TypeSection(groups) = payload else { return false };
    let mut types = groups.into_iter().map_while(|group| group.ok()).flat_map(RecGroup::into_types);
    types.any(|own| matches!(own.composite_type.inner, Func(ty) if ty.params().contains(&V128) || ty.results().contains(&V128)))
}

fn invalid(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, format!("{error:#}"))
}
