//! The targets that the backend is for.

use eyot_ir::{Error, Result};
use eyot_machine::backend::Settings;

/// The flags of the psABI's third level. Every CPU that has them has F16C and MOVBE, which have no flag.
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

/// Says why the backend is not for this machine, if it is not.
pub fn serves(settings: &Settings) -> Result<()> {
    settings.require_elf()?;
    let missing: Vec<_> = LEVEL_3.into_iter().filter(|name| !settings.has(name)).collect();
    if !missing.is_empty() {
        let missing = missing.join(", ");
        return Err(Error::settings(format!(
            "the native engine needs `x86_64 x86-64-v3`, and this target lacks {missing}"
        )));
    }
    Ok(())
}
