//! The subjects that the checks run on. A backend joins every check through its entry in the harness's [`MACHINES`].

use std::sync::LazyLock;

use anyhow::Result;
use cranelift_codegen::ir::{Endianness, types};
use eyot_harness::machines::MACHINES;
use eyot_harness::testing::note;
use eyot_legalize::{Extras, Minimal};

use crate::Subject;

/// The configurations, spelled as in a `.clif` file's `target` line. Each is checked at every one of [`OPT_LEVELS`].
pub static TARGETS: LazyLock<Vec<&str>> =
    LazyLock::new(|| MACHINES.iter().flat_map(|machine| machine.checked).copied().collect());

/// Targets that no 64-bit host executes. Their code must compile, and their legalized CLIF is evaluated in its place.
pub const COMPILE_ONLY: &[&str] = &["pulley32", "pulley32be"];

pub const OPT_LEVELS: [&str; 2] = ["opt_level=none", "opt_level=speed"];

/// The smallest legality tables, which exercise the rewrites that no backend needs.
pub const MINIMAL: [Minimal; 6] = [
    Minimal { pointer: types::I32, byte_order: Endianness::Little, extras: Extras::None },
    Minimal { pointer: types::I32, byte_order: Endianness::Big, extras: Extras::None },
    Minimal { pointer: types::I64, byte_order: Endianness::Little, extras: Extras::None },
    Minimal { pointer: types::I64, byte_order: Endianness::Big, extras: Extras::None },
    Minimal { pointer: types::I32, byte_order: Endianness::Little, extras: Extras::SparseUnits },
    Minimal { pointer: types::I32, byte_order: Endianness::Big, extras: Extras::SparseUnits },
];

fn at_each_level(targets: &[&str], subject: impl Fn(&str) -> Result<Subject>) -> Result<Vec<Subject>> {
    let lines = targets.iter().flat_map(|target| OPT_LEVELS.map(|level| format!("{target} {level}")));
    lines.map(|line| subject(&line)).collect()
}

/// The compiled code of every target, on its runner.
pub fn compiled() -> Result<Vec<Subject>> {
    let executed = at_each_level(&TARGETS, Subject::compiled)?;
    Ok(executed.into_iter().chain(at_each_level(COMPILE_ONLY, Subject::compile_only)?).collect())
}

/// The legalized CLIF of every target, on the reference evaluator.
pub fn legalized() -> Result<Vec<Subject>> {
    at_each_level(&TARGETS, Subject::legalized)
}

/// The CLIF that the minimal tables give, on the reference evaluator.
pub fn minimal() -> Result<Vec<Subject>> {
    MINIMAL.iter().flat_map(|&table| OPT_LEVELS.map(|level| Subject::minimal(table, level))).collect()
}

/// The minimal tables, and the first configuration of each machine, at the scales that only some targets have.
pub fn rescaled() -> Result<Vec<Subject>> {
    let first: Vec<&str> = MACHINES.iter().map(|machine| machine.checked[0]).collect();
    let subjects = minimal()?.into_iter().chain(at_each_level(&first, Subject::compiled)?);
    Ok(subjects
        .zip([2, 4, 16, 2, 8].into_iter().cycle())
        .map(|(subject, scale)| subject.at_scale(scale))
        .collect())
}

/// Whether `name` contains one of the filter's comma-separated phrases. `^` and `$` anchor a phrase to the start and
/// the end of the name.
pub fn passes(filter: Option<&str>, name: &str) -> bool {
    filter.is_none_or(|filter| filter.split(',').any(|phrase| format!("^{name}$").contains(phrase)))
}

/// The subjects that pass `filter` and that this machine can run. A subject that cannot run is skipped with a message,
/// or is an error if the variable `CI` is set.
pub fn runnable(subjects: Vec<Subject>, filter: Option<&str>) -> Result<Vec<Subject>> {
    let mut kept = Vec::new();
    for subject in subjects.into_iter().filter(|subject| passes(filter, subject.name())) {
        match subject.check_available() {
            Ok(()) => kept.push(subject),
            Err(error) if std::env::var_os("CI").is_some() => {
                return Err(error.context(subject.name().to_owned()));
            }
            Err(error) => note(format_args!("skipped {}: {error:#}", subject.name())),
        }
    }
    Ok(kept)
}
