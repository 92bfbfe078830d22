//! Has an unmodified Wasmtime run Eyot's code. `docs/wasmtime.md` says how this works and what it rests on.
//!
//! Wasmtime has no hook for a backend. But it logs each function's CLIF, which the [`logger`] keeps, and then asks its
//! incremental cache for the function's code, which the [`cache`] compiles and writes as an [`entry`].

mod cache;
mod entry;
mod logger;
mod settings;

use std::sync::Arc;

use log::{LevelFilter, Log};
use wasmtime::{Config, Engine, Module};

use self::cache::{Cache, Job};
use crate::{Error, ErrorKind, Result, Target};

/// A module with one function, which does nothing.
const PROBE: &str = "(module (func))";
/// Unoptimized builds of the legalizer have large frames.
const WORKER_STACK_BYTES: usize = 16 << 20;

/// A Wasmtime engine whose Wasm functions are compiled by Eyot's x86-64 or AArch64 backend.
///
/// It works through the `log` crate, whose one logger it installs. An application that has its own passes it to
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
}

impl WasmtimeEngine {
    /// An engine with the settings of `config`, but for its incremental cache, which Eyot takes over. It is an error if
    /// the target, a setting or the process's logger would keep Eyot from compiling every function.
    pub fn new(config: &Config) -> Result<Self> {
        logger::install()?;
        let (cache, mut config) = (Arc::new(Cache::default()), config.clone());
        let engine =
            config.enable_incremental_compilation(cache.clone()).and_then(|config| Engine::new(config));
        let engine = engine.map_err(|error| Error::settings(format!("{error:#}")))?;
        let target = settings::target_of(&engine)?;
        cache.compile_for(&target);
        let this = Self { engine, target };
        this.precompile(PROBE)?;
        // A cache of whole modules shows itself the second time. Code for another machine cannot be loaded at all.
        if this.compile(PROBE).is_ok() {
            this.compile(PROBE)?;
        }
        Ok(this)
    }

    /// Passes the messages up to `level` on to an application's own logger. Call it once, before or after
    /// [`new`](Self::new), and leave `log::set_max_level` alone.
    pub fn wrap_logger(logger: impl Log + 'static, level: LevelFilter) -> Result<()> {
        logger::wrap(Box::new(logger), level)
    }

    /// The engine, for stores and linkers.
    ///
    /// Whatever else compiles with it, such as `Module::new`, gets Eyot's code too. But Wasmtime gives Eyot no way to
    /// return an error there, so a function that Eyot cannot compile is a panic. The methods here return the error.
    pub fn wasmtime(&self) -> &Engine {
        &self.engine
    }

    /// The target that Wasmtime's settings come to.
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

    /// Has `build` compile a module or a component, given the engine and the binary form of `wasm`, and checks that
    /// Eyot compiled all its functions. After each, `progress` is told how many are done, and how many there are.
    pub fn compile_with<T: Send>(
        &self,
        wasm: impl AsRef<[u8]>,
        progress: impl Fn(usize, usize) + Send + Sync + 'static,
        build: impl FnOnce(&Engine, &[u8]) -> wasmtime::Result<T> + Send,
    ) -> Result<T> {
        let wasm = wasm.as_ref();
        let binary =
            wat::parse_bytes(wasm.strip_prefix("\u{feff}".as_bytes()).unwrap_or(wasm)).map_err(invalid)?;
        let payloads = wasmparser::Parser::new(0).parse_all(&binary).map_while(|payload| payload.ok());
        let functions =
            payloads.filter(|payload| matches!(payload, wasmparser::Payload::CodeSectionEntry(_))).count();
        let job = Arc::new(Job::new(functions, Box::new(progress)));

        // Wasmtime compiles on the current pool, so with one of its own a job knows which functions are its.
        let threads = if self.engine.get_parallel_compilation() { rayon::current_num_threads() } else { 1 };
        let (pool, joined) = (rayon::ThreadPoolBuilder::new(), job.clone());
        let pool = pool.num_threads(threads.min(functions).max(1)).stack_size(WORKER_STACK_BYTES);
        let pool = pool.start_handler(move |_| joined.clone().join()).build();
        let pool =
            pool.map_err(|error| Error::new(ErrorKind::Limit, format!("cannot start a thread: {error}")))?;
        // A worker of another pool would take up other tasks as it waited, under whatever locks the caller holds.
        let built =
            std::thread::scope(|scope| scope.spawn(|| pool.install(|| build(&self.engine, &binary))).join());
        let built = built.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(invalid)?;
        job.verdict().map(|()| built)
    }
}

fn invalid(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, format!("{error:#}"))
}
