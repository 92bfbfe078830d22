//! What CPU features imply, where Cranelift's own flags do not say.

use cranelift_codegen::isa::TargetIsa;

/// Flags and presets, and what turning one on also turns on.
const IMPLIED: &[(&[&str], &[&str])] = &[
    (&["has_avx"], &["sse42"]),
    (&["has_avx2", "has_fma", "x86-64-v3"], &["sse42", "has_avx"]),
    (&["x86-64-v4"], &["has_avx", "has_avx512f"]),
    // Cranelift's presets for these CPUs leave out AVX and AVX2.
    (&["alderlake", "raptorlake", "meteorlake", "sierraforest", "grandridge", "knl", "knm"], &["haswell"]),
    (&["bdver4", "znver1", "znver2", "znver3", "znver4"], &["haswell"]),
    (&["has_zfh", "has_zvfh"], &["has_zfhmin"]),
];

/// The flags that every CPU with the flag or preset `name` has too.
pub(super) fn implied_by(name: &str) -> &'static [&'static str] {
    IMPLIED.iter().find(|(names, _)| names.contains(&name)).map_or(&[], |(_, implied)| implied)
}

/// The architecture's own flags that are on in `isa`.
pub(super) fn of_isa(isa: &dyn TargetIsa) -> Vec<&'static str> {
    isa.isa_flags().iter().filter(|flag| flag.as_bool() == Some(true)).map(|flag| flag.name).collect()
}

/// Whether the host has the parts of its native backend's baseline that Cranelift has no flag for.
pub(super) fn host_has_unnamed_features() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("f16c") && is_x86_feature_detected!("movbe");
    #[cfg(not(target_arch = "x86_64"))]
    return true;
}
