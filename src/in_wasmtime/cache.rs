//! An incremental cache that stores nothing. It answers each lookup by compiling the Wasm function with Eyot.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::entry;
use super::logger::{self, Request};
use crate::{Compiler, Error, ErrorKind, Result, Target};

#[derive(Debug, Default)]
pub(super) struct Cache {
    target: OnceLock<Target>,
    idle: Mutex<Vec<Compiler>>,
}

/// The progress and outcome of compiling one module.
pub(super) struct Job {
    functions: usize,
    compiled: AtomicUsize,
    failure: OnceLock<Error>,
    progress: Box<dyn Fn(usize, usize) + Send + Sync>,
}

thread_local! {
    static JOB: OnceCell<Arc<Job>> = const { OnceCell::new() };
    /// The function whose code the cache returned for this thread's last lookup.
    static SERVED: Cell<Option<String>> = const { Cell::new(None) };
}

impl Job {
    pub fn new(functions: usize, progress: Box<dyn Fn(usize, usize) + Send + Sync>) -> Self {
        Self { functions, compiled: AtomicUsize::new(0), failure: OnceLock::new(), progress }
    }

    /// Attributes everything that this thread compiles to the job.
    pub fn join(self: Arc<Self>) {
        JOB.with(|job| _ = job.set(self));
    }

    pub fn verdict(&self) -> Result<()> {
        let (compiled, functions) = (self.compiled.load(Ordering::Relaxed), self.functions);
        match self.failure.get() {
            Some(error) => Err(error.clone()),
            None if compiled >= functions => Ok(()),
            None => Err(Error::settings(format!(
                "Wasmtime asked Eyot for {compiled} of the {functions} functions: turn `Config::cache` off"
            ))),
        }
    }

    fn count(&self) {
        // A component's adapters are compiled too, so the count can exceed the number of functions.
        let compiled = self.compiled.fetch_add(1, Ordering::Relaxed) + 1;
        (self.progress)(compiled.min(self.functions), self.functions);
    }
}

/// Records an error. Wasmtime then compiles the function itself, so the module must not be used.
fn fail(error: Error) {
    JOB.with(|job| match job.get() {
        Some(job) => _ = job.failure.set(error),
        None => panic!(
            "Eyot cannot compile this module, and only `WasmtimeEngine`'s methods can return why: {error}"
        ),
    });
}

impl Cache {
    pub fn compile_for(&self, target: &Target) {
        self.target.get_or_init(|| target.clone());
    }

    fn compile(&self, target: &Target, clif: Option<String>) -> Result<Vec<u8>> {
        let clif = clif
            .ok_or_else(|| Error::settings("Wasmtime did not log the function's CLIF before compiling it"))?;
        let unreadable =
            |error| Error::new(ErrorKind::Limit, format!("cannot read the function's CLIF: {error}"));
        let function = cranelift_reader::parse_functions(&clif).map_err(unreadable)?.pop();
        let function =
            function.ok_or_else(|| Error::new(ErrorKind::Internal, "Wasmtime logged no function"))?;
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut compiler = idle().pop().unwrap_or_else(|| Compiler::new(target));
        let code = compiler.compile(&function);
        idle().push(compiler);
        entry::write(&code?, function.params.base_srcloc(), target)
    }
}

impl wasmtime::CacheStore for Cache {
    fn get(&self, _: &[u8]) -> Option<Cow<'_, [u8]>> {
        SERVED.set(None);
        // Until the target is set, Wasmtime compiles only the empty module from which Eyot reads its settings.
        let target = self.target.get()?;
        let (symbol, clif) = match logger::take_request() {
            Some(Request::Support) => return None,
            Some(Request::Function(symbol, clif)) => (symbol, clif),
            None => {
                let level = log::max_level();
                fail(Error::settings(format!(
                    "Wasmtime's trace messages do not reach Eyot: `log::max_level` is {level}"
                )));
                return None;
            }
        };
        let entry = self.compile(target, clif).map_err(|error| fail(error.within(&symbol))).ok()?;
        SERVED.set(Some(symbol));
        JOB.with(|job| job.get().into_iter().for_each(|job| job.count()));
        Some(entry.into())
    }

    /// Wasmtime calls this after compiling a function itself. If Eyot supplied that function, Wasmtime
    /// rejected the entry.
    fn insert(&self, _: &[u8], _: Vec<u8>) -> bool {
        if let Some(symbol) = SERVED.take() {
            fail(
                Error::settings("this Wasmtime's cache entries differ from those that Eyot writes")
                    .within(&symbol),
            );
        }
        false
    }
}
