//! For the benchmarks that time whole commands.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// The command that `cargo build --release` left in the target folder, above the folder of the running benchmark.
pub fn eyot_command() -> Result<PathBuf> {
    let benchmark = std::env::current_exe()?;
    let eyot = benchmark.parent().context("the benchmark is in no folder")?.with_file_name("eyot");
    ensure!(eyot.is_file(), "{} is missing: run `cargo build --release` first", eyot.display());
    Ok(eyot)
}

/// The user and system time of all finished child processes, over all their threads.
pub fn milliseconds_of_children() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e3)
}
