//! An incremental cache that answers each lookup of a Wasm function by compiling it with Eyot.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Mutex, OnceLock, PoisonError};

use cranelift_codegen::ir::Function;
use log::LevelFilter;
use rayon::prelude::*;

use super::inlining::{self, Callable};
use super::job::{self, fail};
use super::settings::Settings;
use super::trail::{self, Body, Request, Work};
use super::trampolines::Trampolines;
use super::{entry, reader};
use crate::{Compiler, Error, Result, Target};

#[derive(Debug, Default)]
pub(super) struct Cache {
    settings: OnceLock<Settings>,
    idle: Mutex<Vec<Box<Worker>>>,
    trampolines: Trampolines,
}

#[derive(Debug)]
struct Worker {
    compiler: Compiler,
    /// Empty, with allocations for the next function.
    function: Function,
}

/// What a thread's last lookup was for, if it did not fail.
enum Answer {
    Function(String),
    Trampoline,
}

/// The module or component that a thread is compiling with inlining.
enum Unit {
    Logged(Work),
    /// The entries that Wasmtime has yet to ask for, by symbol.
    Compiled(HashMap<String, Result<Vec<u8>>>),
}

thread_local! {
    static ANSWER: Cell<Option<Answer>> = const { Cell::new(None) };
    static UNIT: Cell<Option<Unit>> = const { Cell::new(None) };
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
        let mut worker = worker.unwrap_or_else(|| {
            Box::new(Worker { compiler: Compiler::new(target), function: Function::new() })
        });
        let Worker { compiler, function } = &mut *worker;
        fill(function)?;
        let base = function.params.base_srcloc();
        let renumbering = callable.map(|callable| callable.renumbering(function));
        let code = compiler.compile_and_clear(function);
        idle().push(worker);
        let entry = entry::write(&code?, base, renumbering.as_ref(), target)?;
        job::count();
        Ok(entry)
    }

    fn entry(&self, settings: &Settings, symbol: &str, work: Work) -> Result<Vec<u8>> {
        let Some(policy) = &settings.inlining else {
            let body = work.latest(symbol).ok_or_else(unlogged)?;
            return self.compile(&settings.target, |function| reader::read(&body.clif, function), None);
        };
        let mut entries = match UNIT.take().ok_or_else(unlogged)? {
            Unit::Logged(work) if settings.is_parallel && work.inlinings.len() > 1 => {
                let threads = rayon::current_num_threads().min(work.inlinings.len());
                job::on_own_pool(job::current(), threads, || self.compile_unit(settings, policy, work))?
            }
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
        Work { mut bodies, inlinings, .. }: Work,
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
        entries.into_iter().collect()
    }
}

fn map<T: Send, U: Send>(settings: &Settings, items: Vec<T>, step: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    match settings.is_parallel && items.len() > 1 {
        true => items.into_par_iter().map(step).collect(),
        false => items.into_iter().map(step).collect(),
    }
}

impl wasmtime::CacheStore for Cache {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        ANSWER.set(None);
        // Until the settings are known, Wasmtime compiles only the empty module from which Eyot reads them.
        let settings = self.settings.get()?;
        // At a lower level, any request is an old one from another engine.
        let level = log::max_level();
        let Some(Request { symbol, mut work }) =
            trail::take_request().filter(|_| level == LevelFilter::Trace)
        else {
            fail(Error::settings(format!(
                "Wasmtime's trace messages do not reach Eyot: `log::max_level` is {level}"
            )));
            return None;
        };
        if settings.inlining.is_some() && !work.inlinings.is_empty() {
            UNIT.set(Some(Unit::Logged(std::mem::take(&mut work))));
        }
        let Some(symbol) = symbol else {
            ANSWER.set(Some(Answer::Trampoline));
            return self.trampolines.get(key).map(Cow::Owned);
        };
        let entry = self.entry(settings, &symbol, work).map_err(|error| fail(error.within(&symbol))).ok()?;
        ANSWER.set(Some(Answer::Function(symbol)));
        Some(entry.into())
    }

    /// Wasmtime calls this after compiling a function itself.
    fn insert(&self, key: &[u8], entry: Vec<u8>) -> bool {
        match ANSWER.take() {
            Some(Answer::Function(symbol)) => fail(
                Error::settings("this Wasmtime's cache entries differ from those that Eyot writes")
                    .within(&symbol),
            ),
            Some(Answer::Trampoline) => self.trampolines.insert(key, entry),
            None => {}
        }
        false
    }
}
