//! Rule coverage. With the feature `rule-coverage`, each ISLE rule that fires appends its source location to the file
//! named by the environment variable `EYOT_RULE_LOG`. Without the feature, rules carry no extra code.

use std::cell::Cell;

thread_local! {
    static IS_IGNORED: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the rules that this thread fires out of the log.
pub fn ignore_this_thread() {
    IS_IGNORED.set(true);
}

/// Marks the end of the rule at `$place`.
#[cfg(not(feature = "rule-coverage"))]
#[macro_export]
macro_rules! rule_fired {
    ($place:literal) => {};
}

/// Marks the end of the rule at `$place`.
#[cfg(feature = "rule-coverage")]
#[macro_export]
macro_rules! rule_fired {
    ($place:literal) => {{
        static LOGGED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
        $crate::coverage::log_once(&LOGGED, concat!($place, "\n"));
    }};
}

/// Many processes share the log, so each line is appended in a single write.
#[cfg(feature = "rule-coverage")]
pub fn log_once(logged: &std::sync::atomic::AtomicBool, line: &str) {
    use std::io::Write;
    use std::sync::atomic::Ordering::Relaxed;

    if logged.load(Relaxed) || IS_IGNORED.get() {
        return;
    }
    logged.store(true, Relaxed);
    if let Some(path) = std::env::var_os("EYOT_RULE_LOG") {
        let log = std::fs::File::options().create(true).append(true).open(path);
        log.and_then(|mut log| log.write_all(line.as_bytes())).expect("EYOT_RULE_LOG names a writable file");
    }
}
