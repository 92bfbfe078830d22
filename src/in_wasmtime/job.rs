//! Attributes progress and errors to the call that is compiling a module.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use crate::{Error, ErrorKind, Result};

/// Unoptimized builds of the legalizer have large frames.
const WORKER_STACK_BYTES: usize = 16 << 20;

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

/// The job that this thread works for.
pub(super) fn current() -> Option<Arc<Job>> {
    JOB.with(|job| job.get().cloned())
}

/// Runs `work` on a new Rayon pool, whose threads attribute everything that they compile to `job`.
pub(super) fn on_own_pool<T: Send>(
    job: Option<Arc<Job>>,
    threads: usize,
    work: impl FnOnce() -> T + Send,
) -> Result<T> {
    let join = move |_| JOB.with(|own| job.iter().for_each(|job| _ = own.set(job.clone())));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(WORKER_STACK_BYTES);
    let pool = pool.start_handler(join).build();
    let pool =
        pool.map_err(|error| Error::new(ErrorKind::Limit, format!("cannot start a thread: {error}")))?;
    if rayon::current_thread_index().is_none() {
        return Ok(pool.install(work));
    }
    // A worker of another pool waits on a new thread. It would otherwise steal tasks while it holds the caller's locks,
    // or while it is inside Cranelift, which is not reentrant.
    let done = std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join());
    Ok(done.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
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
