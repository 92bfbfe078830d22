//! Everything that the checks run on. A backend joins them all by adding a line to [`TARGETS`].

use anyhow::Result;
use cranelift_codegen::ir::{Endianness, types};
use eyot_harness::testing::note;
use eyot_legalize::{Extras, Minimal};

use crate::Subject;

/// What follows `target` in a `.clif` file. Each is checked at every one of [`OPT_LEVELS`].
pub const TARGETS: &[&str] = &[
    "x86_64 x86-64-v3 regalloc_checker",
    "x86_64 x86-64-v3 regalloc_checker regalloc_algorithm=single_pass",
    "x86_64 x86-64-v3 regalloc_checker enable_nan_canonicalization",
    "x86_64",
    "x86_64 enable_nan_canonicalization",
    "x86_64 has_sse3 has_ssse3 has_sse41",
    "x86_64 has_sse3 has_ssse3 has_sse41 has_sse42 has_avx",
    "x86_64 x86-64-v3 has_avx engine=stock",
    "aarch64 regalloc_checker",
    "aarch64 has_fp16 has_lse use_csdb regalloc_checker",
    "aarch64 regalloc_checker regalloc_algorithm=single_pass enable_nan_canonicalization",
    "armv7 regalloc_checker regalloc_algorithm=single_pass enable_nan_canonicalization",
    "armv7 regalloc_checker",
    "armv7 has_fp16 regalloc_checker",
    "powerpc64le regalloc_checker",
    "powerpc64le power9 regalloc_checker",
    "powerpc64le power9 regalloc_checker regalloc_algorithm=single_pass enable_nan_canonicalization is_pic",
    "sparc64 regalloc_checker",
    "sparc64 has_vis3 has_fma regalloc_checker regalloc_algorithm=single_pass enable_nan_canonicalization is_pic",
    "wasm32 has_tail_call has_exceptions",
    "wasm32 has_tail_call has_exceptions has_atomics is_pic enable_nan_canonicalization",
    "nvptx64 sm_90",
    "nvptx64 sm_70 enable_nan_canonicalization",
    "amdgcn gfx1100 regalloc_checker",
    "amdgcn gfx1100 regalloc_checker regalloc_algorithm=single_pass enable_nan_canonicalization is_pic",
    "aarch64 engine=stock",
    "aarch64 has_fp16 has_lse engine=stock",
    "riscv64",
    "riscv64 has_v",
    "riscv64 has_v has_zfh has_zfhmin has_zvfh",
    "s390x",
    "pulley64",
    "pulley64be",
];

/// Targets that no 64-bit host executes. Their code must compile, and their legalized CLIF is evaluated in its place.
pub const COMPILE_ONLY: &[&str] = &["pulley32", "pulley32be"];

pub const OPT_LEVELS: [&str; 2] = ["opt_level=none", "opt_level=speed"];

/// The smallest legality tables, which reach the rewrites that no backend needs.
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

/// The code of every target, on what executes it.
pub fn compiled() -> Result<Vec<Subject>> {
    let executed = at_each_level(TARGETS, Subject::compiled)?;
    Ok(executed.into_iter().chain(at_each_level(COMPILE_ONLY, Subject::compile_only)?).collect())
}

/// The legalized CLIF of every target, on the reference evaluator.
pub fn legalized() -> Result<Vec<Subject>> {
    at_each_level(TARGETS, Subject::legalized)
}

/// The CLIF that the minimal tables give, on the reference evaluator.
pub fn minimal() -> Result<Vec<Subject>> {
    MINIMAL.iter().flat_map(|&table| OPT_LEVELS.map(|level| Subject::minimal(table, level))).collect()
}

/// Whether `name` passes a filter: words or phrases between commas, of which it must contain one. `^` ties one to the
/// start of the name and `$` to its end.
pub fn passes(filter: Option<&str>, name: &str) -> bool {
    filter.is_none_or(|filter| filter.split(',').any(|phrase| format!("^{name}$").contains(phrase)))
}

/// The subjects that pass `filter` and that this machine can run. It prints why it leaves out any other that passes,
/// and where the variable `CI` is set, that is an error.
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
