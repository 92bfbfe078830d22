//! Exhaustive tests, which run an operation on every possible input.

mod half;
mod host;
mod operation;
mod oracle;

use indicatif::{ProgressBar, ProgressStyle};

pub use half::sweep_half;
pub use host::sweep_host;

/// Which part of a sweep to run. The filters are those of [`crate::targets::passes`].
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub target: Option<String>,
    pub case: Option<String>,
}

/// The totals of a sweep.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// Kernels that gave the right result for every input, counted once for each subject.
    pub passed: usize,
    pub failed: usize,
    /// Results compared.
    pub results: u64,
}

/// A progress bar, which shows only on a terminal.
fn progress_bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left  {msg:32}")
        .expect("a valid template");
    ProgressBar::new(steps as u64).with_style(style)
}
