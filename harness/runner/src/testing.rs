//! What cargo tests need to find their inputs and tools, and to skip what is not there.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use eyot::{Engine, Target};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::execute::{Runner, Unavailable};

/// `path` under the root of the repository.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("the crate is two folders down")
        .join(path)
}

/// Runs `work` on threads that do not record rule coverage. Tests whose inputs vary between commits or are not in the
/// repository use this, so that coverage is the same in every checkout.
pub fn outside_rule_coverage<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
        let builder = ThreadPoolBuilder::new().start_handler(|_| eyot_ir::coverage::ignore_this_thread());
        builder.build().expect("threads can start")
    });
    POOL.install(work)
}

/// Reports that a check is skipped because a program is missing. If `CI` is set, the test fails instead.
pub fn skip(reason: impl Display) {
    assert!(std::env::var_os("CI").is_none(), "nothing may be skipped when CI is set: {reason}");
    note(format_args!("skipped: {reason}"));
}

/// Whether `program` is installed. If it is not, this counts as a [`skip`].
pub fn has_program(program: &str) -> bool {
    let found = Command::new(program).arg("--version").stdin(Stdio::null()).output().is_ok();
    if !found {
        skip(format_args!("`{program}` is not installed"));
    }
    found
}

/// Whether code for `target` runs here. A missing emulator counts as a [`skip`].
pub fn can_run(target: &Target) -> bool {
    Runner::find(target)
        .inspect_err(|why| match why {
            Unavailable::NotInstalled(reason) => skip(reason),
            Unavailable::OtherMachine(reason) => note(format_args!("skipped: {reason}")),
        })
        .is_ok()
}

/// Whether Eyot has a native backend for the host, which its Wasmtime integration needs.
pub fn host_is_native() -> bool {
    let is_native =
        Target::host().and_then(|host| host.finish()).is_ok_and(|host| host.engine() == Engine::Native);
    if !is_native {
        note("skipped: this machine has no native backend");
    }
    is_native
}

/// Prints a line that the test runner does not capture.
pub fn note(message: impl Display) {
    _ = writeln!(std::io::stderr(), "{message}");
}
