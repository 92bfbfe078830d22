//! Attributes progress and errors to the call that is compiling a module.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use crate::{Error, Result};

/// The progress and outcome of compiling one module.
pub(super) struct Job {
    functions: usize,
    compiled: AtomicUsize,
    failure: OnceLock<Error>,
    progress: Box<dyn Fn(usize, usize) + Send + Sync>,
}

thread_local! {
    static JOB: OnceCell<Arc<Job>> = const { OnceCell::new() };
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

/// Records that Eyot has compiled a function.
pub(super) fn count() {
    JOB.with(|job| job.get().into_iter().for_each(|job| job.count()));
}

/// Records an error. Wasmtime then compiles the function itself, so the module must not be used.
pub(super) fn fail(error: Error) {
    JOB.with(|job| match job.get() {
        Some(job) => _ = job.failure.set(error),
        None => panic!(
            "Eyot cannot compile this module, and only `WasmtimeEngine`'s methods can return why: {error}"
        ),
    });
}
