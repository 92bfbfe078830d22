//! Rule coverage. With the feature `rule-coverage`, each ISLE rule that fires appends its source location to the file
//! named by the environment variable `EYOT_RULE_LOG`, and can be [recorded](record). Without the feature, rules carry no
//! extra code.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

thread_local! {
    static IS_IGNORED: Cell<bool> = const { Cell::new(false) };
    /// The rules that have fired inside [`record`], by the address of their [`Rule`].
    static RECORD: RefCell<Option<BTreeMap<*const Rule, &'static str>>> = const { RefCell::new(None) };
}

/// Keeps the rules that this thread fires out of the log.
pub fn ignore_this_thread() {
    IS_IGNORED.set(true);
}

/// Runs `work`, and returns the `FILE:LINE` of each rule that it fired on this thread.
pub fn record<T>(work: impl FnOnce() -> T) -> (T, Vec<&'static str>) {
    RECORD.set(Some(BTreeMap::new()));
    let result = work();
    (result, RECORD.take().unwrap_or_default().into_values().collect())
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
        static RULE: $crate::coverage::Rule = $crate::coverage::Rule::at($place);
        RULE.fire();
    }};
}

/// What [`rule_fired!`](crate::rule_fired) keeps for one rule.
pub struct Rule {
    place: &'static str,
    is_logged: AtomicBool,
}

impl Rule {
    pub const fn at(place: &'static str) -> Self {
        Self { place, is_logged: AtomicBool::new(false) }
    }

    pub fn fire(&'static self) {
        RECORD.with_borrow_mut(|record| record.as_mut().map(|record| record.insert(self, self.place)));
        if self.is_logged.load(Relaxed) || IS_IGNORED.get() {
            return;
        }
        self.is_logged.store(true, Relaxed);
        if let Some(path) = std::env::var_os("EYOT_RULE_LOG") {
            // Many processes share the log, so each line is appended in a single write.
            let line = format!("{}\n", self.place);
            let log = std::fs::File::options().create(true).append(true).open(path);
            log.and_then(|mut log| log.write_all(line.as_bytes()))
                .expect("EYOT_RULE_LOG names a writable file");
        }
    }
}
