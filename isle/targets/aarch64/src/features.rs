//! The flags that Eyot adds to Cranelift's, and what the host has of them.

use eyot_target::AddedFlag;

const LENGTHS: &[&str] = &["sve_bits=128", "sve_bits=256", "sve_bits=512", "sve_bits=1024", "sve_bits=2048"];

pub(crate) const ADDED_FLAGS: &[AddedFlag] = &[
    AddedFlag::switch("has_sve"),
    AddedFlag::switch("has_sve2"),
    AddedFlag { name: "sve_bits", words: LENGTHS },
];

/// The vector length that these features guarantee.
pub(crate) fn sve_bits(features: &[&str]) -> u32 {
    128 << LENGTHS.iter().position(|word| features.contains(word)).unwrap_or(0)
}

#[cfg(target_arch = "aarch64")]
#[expect(unsafe_code, reason = "asks whether this CPU can run code that is about to be called")]
pub(crate) fn of_host() -> Vec<&'static str> {
    use std::arch::{asm, is_aarch64_feature_detected};

    if !is_aarch64_feature_detected!("sve") {
        return Vec::new();
    }
    let bytes: u64;
    // SAFETY: the CPU has SVE, and this `rdvl x0, #1` writes only X0.
    unsafe { asm!(".inst 0x04bf5020", out("x0") bytes, options(nomem, nostack, preserves_flags)) };
    let lengths = LENGTHS.iter().copied().take(bytes.ilog2() as usize - 3);
    ["has_sve"]
        .into_iter()
        .chain(is_aarch64_feature_detected!("sve2").then_some("has_sve2"))
        .chain(lengths)
        .collect()
}

#[cfg(not(target_arch = "aarch64"))]
pub(crate) fn of_host() -> Vec<&'static str> {
    Vec::new()
}
