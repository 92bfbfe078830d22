//! An incremental cache that stores nothing. It answers each lookup by compiling the Wasm function with Eyot.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cranelift_codegen::ir::Function;
use rayon::prelude::*;

use super::inlining::{self, Callable};
use super::settings::Settings;
use super::trail::{self, Body, Request, Work};
use super::{entry, reader};
use crate::{Compiler, Error, Result, Target};

#[derive(Debug, Default)]
pub(super) struct Cache {
    settings: OnceLock<Settings>,
    /// Compilers, each with a function whose allocations the next one reuses.
    idle: Mutex<Vec<(Compiler, Function)>>,
}

/// The module or component that a thread is compiling with inlining.
enum Unit {
    Logged(Work),
    /// The entries that Wasmtime has yet to ask for, by symbol.
    Compiled(HashMap<String, Result<Vec<u8>>>),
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
    static UNIT: Cell<Option<Unit>> = const { Cell::new(None) };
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

fn unlogged() -> Error {
    Error::settings("Wasmtime did not log the function's CLIF before compiling it")
}

impl Cache {
    pub fn compile_for(&self, settings: Settings) {
        self.settings.get_or_init(|| settings);
    }

    /// Compiles the function that `fill` provides. `callable` is needed if that is not the function as it was logged.
    fn compile(
        &self,
        target: &Target,
        fill: impl FnOnce(&mut Function) -> Result<()>,
        callable: Option<&Callable>,
    ) -> Result<Vec<u8>> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let worker = idle().pop();
        let (mut compiler, mut function) = worker.unwrap_or_else(|| (Compiler::new(target), Function::new()));
        fill(&mut function)?;
        let base = function.params.base_srcloc();
        let renumbering = callable.map(|callable| callable.renumbering(&function));
        let code = compiler.compile_and_clear(&mut function);
        idle().push((compiler, function));
        let entry = entry::write(&code?, base, renumbering.as_ref(), target)?;
        JOB.with(|job| job.get().into_iter().for_each(|job| job.count()));
        Ok(entry)
    }

    fn entry(&self, settings: &Settings, symbol: &str, work: Work) -> Result<Vec<u8>> {
        let Some(policy) = &settings.inlining else {
            let body = work.bodies.into_values().find(|body| body.symbol == symbol).ok_or_else(unlogged)?;
            return self.compile(&settings.target, |function| reader::read(&body.clif, function), None);
        };
        let mut entries = match UNIT.take().ok_or_else(unlogged)? {
            Unit::Logged(work) => self.compile_unit(settings, policy, work),
            Unit::Compiled(entries) => entries,
        };
        let entry = entries.remove(symbol);
        UNIT.set((!entries.is_empty()).then_some(Unit::Compiled(entries)));
        entry.ok_or_else(unlogged)?
    }

    fn compile_unit(
        &self,
        settings: &Settings,
        policy: &inlining::Policy,
        Work { mut bodies, inlinings }: Work,
    ) -> HashMap<String, Result<Vec<u8>>> {
        let logged =
            inlinings.into_iter().filter_map(|done| Some((bodies.remove(done.caller.as_ref()?)?, done)));
        let read = map(settings, logged.collect(), |(Body { symbol, clif }, done)| {
            let mut function = Function::new();
            (symbol, reader::read(&clif, &mut function).map(|()| inlining::Candidate::new(function, done)))
        });
        let (symbols, candidates): (Vec<_>, Vec<_>) = read.into_iter().unzip();
        let inlined = symbols.into_iter().zip(inlining::inline(candidates, policy));
        let entries = map(settings, inlined.collect(), |(symbol, inlined)| {
            let compile = |(function, callable)| {
                let fill = |place: &mut Function| {
                    *place = function;
                    Ok(())
                };
                self.compile(&settings.target, fill, Some(&callable))
            };
            (symbol, inlined.and_then(compile))
        });
        // While this thread waited, it may have run another engine's tasks, and logged their work.
        trail::take_request();
        entries.into_iter().collect()
    }
}

fn map<T: Send, U: Send>(settings: &Settings, items: Vec<T>, step: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    match settings.is_parallel {
        true => items.into_par_iter().map(step).collect(),
        false => items.into_iter().map(step).collect(),
    }
}

impl wasmtime::CacheStore for Cache {
    fn get(&self, _: &[u8]) -> Option<Cow<'_, [u8]>> {
        SERVED.set(None);
        // Until the settings are known, Wasmtime compiles only the empty module from which Eyot reads them.
        let settings = self.settings.get()?;
        let Some(Request { symbol, mut work }) = trail::take_request() else {
            let level = log::max_level();
            fail(Error::settings(format!(
                "Wasmtime's trace messages do not reach Eyot: `log::max_level` is {level}"
            )));
            return None;
        };
        if settings.inlining.is_some() && !work.inlinings.is_empty() {
            UNIT.set(Some(Unit::Logged(std::mem::take(&mut work))));
        }
        let symbol = symbol?;
        let entry = self.entry(settings, &symbol, work).map_err(|error| fail(error.within(&symbol))).ok()?;
        SERVED.set(Some(symbol));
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
