//! Decides which triples and CPUs the native backend supports.

use eyot_ir::{Error, Result};
use eyot_machine::backend::Settings;

/// The flags of x86-64-v3. Every CPU that has them also has F16C and MOVBE, which Cranelift has no flag for.
const LEVEL_3: [&str; 12] = [
    "has_sse3",
    "has_ssse3",
    "has_sse41",
    "has_sse42",
    "has_popcnt",
    "has_cmpxchg16b",
    "has_avx",
    "has_avx2",
    "has_fma",
    "has_bmi1",
    "has_bmi2",
    "has_lzcnt",
];

/// Returns an error that gives the reason if the backend does not support this target.
pub fn serves(settings: &Settings) -> Result<()> {
    settings.require_known_format()?;
    let missing: Vec<_> = LEVEL_3.into_iter().filter(|name| !settings.has(name)).collect();
    if !missing.is_empty() {
        let missing = missing.join(", ");
        return Err(Error::settings(format!(
            "the native engine needs `x86_64 x86-64-v3`, and this target lacks {missing}"
        )));
    }
    Ok(())
}
